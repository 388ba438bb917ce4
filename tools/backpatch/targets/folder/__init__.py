"""Folders as targets: read them, find their projects, and change them all or nothing."""
