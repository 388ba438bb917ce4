"""Gives SGLang's merges, which work in natural log, the LSE that they expect from FlashInfer."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, Union

from torch import Tensor

from .announce import announce_fixes

_Attend = Callable[..., Union[Tensor, tuple[Tensor, Tensor]]]
_LN2 = math.log(2)


def with_natural_lse(attend: _Attend) -> _Attend:
    """Wrap a function that returns FlashInfer's ``(out, lse)``, or just ``out``."""

    @functools.wraps(attend)
    def converted(*args: Any, **kwargs: Any) -> Tensor | tuple[Tensor, Tensor]:
        announce_fixes()
        result = attend(*args, **kwargs)
        if isinstance(result, Tensor):
            return result
        out, lse = result
        # In place and in one launch: SGLang prefills eagerly, so the host's time counts.
        return out, lse.mul_(_LN2)

    return converted
