"""The operators in plain torch, tuned for CPUs. They read index tensors on the host."""

from .attention import paged, sparse
from .dcp import dcp_filter
from .merge import merge

__all__ = ["dcp_filter", "merge", "paged", "sparse"]
