"""The operators in Triton. No launcher reads a tensor on the host, so CUDA graphs can hold them.

Modules with kernels do without ``from __future__ import annotations``: Triton 3.3's interpreter
does not recognise ``tl.constexpr`` as a string.
"""

from .dcp import dcp_filter
from .merge import merge
from .paged import paged
from .sparse import sparse

__all__ = ["dcp_filter", "merge", "paged", "sparse"]
