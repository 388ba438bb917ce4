"""Carry fixes across the released versions of a Python project.

The names in `__all__` are the public API. Every submodule is private.
"""

from ._api import OpenWorkspace, open_workspace
from ._compat import serve_old_paths
from .errors import BackpatchError, Finding
from .planning.states import FixState

__all__ = ["BackpatchError", "Finding", "FixState", "OpenWorkspace", "open_workspace"]
__version__ = "0.1.0"

serve_old_paths()
