"""Carry fixes across the released versions of a Python project."""

__version__ = "0.1.0"
