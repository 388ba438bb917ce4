"""The package index, reached by the user's pip settings."""
