"""Running probes on stock and patched builds, and reporting what they show."""
