"""Plumbing that knows nothing of patches."""
