"""The three-way engine: carries a patch's effect on one release over to another."""

from .engine import merge
from .result import MergeResult, Placement

__all__ = ["MergeResult", "Placement", "merge"]
