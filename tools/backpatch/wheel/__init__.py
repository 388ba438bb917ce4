"""Writing patched wheels."""
