"""A small PTX executor. It knows nothing of FlashInfer, and stops on whatever it does not model.

Every thread of a grid is one lane of a numpy array. The executor follows one legal schedule, in
which asynchronous copies and multiplies finish at once, so it cannot show that there are no races.
"""

from .machine import Launch
from .memory import Buffer
from .program import Kernel, PtxError, parse_kernel
from .scheduler import execute

__all__ = ["Buffer", "Kernel", "Launch", "PtxError", "execute", "parse_kernel"]
