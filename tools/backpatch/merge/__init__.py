"""The three-way engine: carries a patch's effect on one release over to another."""

from backpatch.merge.engine import merge
from backpatch.merge.result import MergeResult, Placement

__all__ = ["MergeResult", "Placement", "merge"]
