"""The table of modelled instructions. An opcode must match with every one of its modifiers."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from dataclasses import dataclass

from .program import PtxError

Handler = Callable[..., None]


@dataclass(frozen=True)
class Model:
    run: Handler
    width: int  # how many neighbouring threads must execute it together
    reschedules: bool  # it may move or suspend threads


_MODELS: list[tuple[re.Pattern[str], Model]] = []


def models(
    pattern: str, *, width: int = 1, reschedules: bool = False
) -> Callable[[Handler], Handler]:
    """Register `handler(lanes, *operands, **named groups of the pattern)`. A "." is a plain dot."""

    def register(handler: Handler) -> Handler:
        _MODELS.append(
            (re.compile(pattern.replace(".", r"\.")), Model(handler, width, reschedules))
        )
        return handler

    return register


@functools.cache
def model_of(opcode: str) -> Model:
    for pattern, model in _MODELS:
        if match := pattern.fullmatch(opcode):
            run = functools.partial(model.run, **match.groupdict())
            return Model(run, model.width, model.reschedules)
    raise PtxError("this instruction is not modelled")
