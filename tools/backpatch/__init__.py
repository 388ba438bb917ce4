"""Carry fixes across the released versions of a Python project."""

from ._compat import serve_old_paths

__version__ = "0.1.0"

serve_old_paths()
