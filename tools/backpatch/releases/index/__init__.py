"""The package index, reached by the user's pip and uv settings."""
