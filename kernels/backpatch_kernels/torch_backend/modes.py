"""Keeps the caller's autograd and autocast settings out of the arithmetic."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import torch

Function = TypeVar("Function", bound=Callable[..., Any])


def without_grad_or_autocast(function: Function) -> Function:
    @wraps(function)
    def run(*args: Any, **options: Any) -> Any:
        first, *_ = (*args, *options.values())
        with torch.no_grad(), torch.autocast(first.device.type, enabled=False):
            return function(*args, **options)

    return cast("Function", run)
