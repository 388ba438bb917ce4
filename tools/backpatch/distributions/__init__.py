"""Wheels and sdists: their names, files, metadata and records."""
