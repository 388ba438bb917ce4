"""Instructions on a thread's own registers.

The approximate functions are computed to full precision, and .ftz does not flush subnormals.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from .machine import TYPES, Lanes, elements
from .memory import WINDOWS, Array
from .opcodes import models

_INTEGER = "(?P<type_>[su](?:16|32|64))"
_BITS = "(?P<type_>[bsu](?:16|32|64))"
_ANY = "(?P<type_>[bsu](?:16|32|64)|f32|pred)"

_OPERATIONS: dict[str, Callable[..., Array]] = {
    "abs": np.abs,
    "add": np.add,
    "and": np.bitwise_and,
    "div": np.divide,
    "ex2": np.exp2,
    "fma": lambda a, b, c: (a.astype(np.float64) * b + c).astype(np.float32),
    "lg2": np.log2,
    "mad": lambda a, b, c: a * b + c,
    "max": np.fmax,  # PTX, too, prefers a number to NaN
    "min": np.fmin,
    "mul": np.multiply,
    "neg": np.negative,
    "not": np.invert,
    "or": np.bitwise_or,
    "rcp": np.reciprocal,
    "sub": np.subtract,
    "xor": np.bitwise_xor,
}

_COMPARISONS: dict[str, Callable[[Array, Array], Array]] = {
    "eq": np.equal,
    "ne": lambda a, b: (a < b) | (a > b),  # false for NaN, unlike neu
    "neu": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}


@models(f"(?P<name>add|sub|min|max|neg|abs).{_INTEGER}")
@models(f"(?P<name>mul|mad).lo.{_INTEGER}")
@models("(?P<name>and|or|xor|not).(?P<type_>b16|b32|b64|pred)")
@models("(?P<name>add|sub|mul|fma|min|max|neg|abs)(?:.rn)?(?:.ftz)?.(?P<type_>f32)")
@models("(?P<name>mul).(?P<type_>f64)")
@models("(?P<name>div|rcp|ex2|lg2).approx(?:.ftz)?.(?P<type_>f32)")
def _operate(lanes: Lanes, result: str, *sources: str, name: str, type_: str) -> None:
    lanes.write(result, _OPERATIONS[name](*[lanes.read(source, type_) for source in sources]))


@models("mul.(?P<part>wide|hi).(?P<sign>[su])32")
def _multiply(lanes: Lanes, result: str, a: str, b: str, *, part: str, sign: str) -> None:
    product = lanes.read(a, f"{sign}32").astype(TYPES[f"{sign}64"]) * lanes.read(b, f"{sign}32")
    lanes.write(result, product if part == "wide" else product >> 32)


@models(f"sh(?P<side>[lr]).{_BITS}")
def _shift(lanes: Lanes, result: str, a: str, by: str, *, side: str, type_: str) -> None:
    values = lanes.read(a, type_)
    # numpy agrees with PTX that a shift by the width or more leaves only sign bits.
    count = np.minimum(lanes.read(by, "u32"), 64).astype(values.dtype)
    lanes.write(result, values << count if side == "l" else values >> count)


@models("bfi.(?P<type_>b32|b64)")
def _insert_bits(
    lanes: Lanes, result: str, field: str, base: str, start: str, length: str, *, type_: str
) -> None:
    shift = lanes.read(start, "u8")
    mask = ~(~np.zeros(1, TYPES[type_]) << lanes.read(length, "u8")) << shift
    lanes.write(result, lanes.read(base, type_) & ~mask | lanes.read(field, type_) << shift & mask)


@models(f"setp.(?P<test>{'|'.join(_COMPARISONS)})(?:.ftz)?.{_ANY}")
def _compare(lanes: Lanes, result: str, a: str, b: str, *, test: str, type_: str) -> None:
    lanes.write(result, _COMPARISONS[test](lanes.read(a, type_), lanes.read(b, type_)))


@models(f"selp.{_ANY}")
def _select(lanes: Lanes, result: str, a: str, b: str, condition: str, *, type_: str) -> None:
    chosen = np.where(lanes.read(condition, "pred"), lanes.read(a, type_), lanes.read(b, type_))
    lanes.write(result, chosen)


@models(f"mov.{_ANY}")
def _move(lanes: Lanes, result: str, source: str, *, type_: str) -> None:
    if source[0] == "{":
        part = f"b{int(type_[1:]) // len(elements(source))}"
        lanes.write(result, lanes.read_vector(source, part).view(TYPES[type_])[:, 0])
    elif result[0] == "{":
        part = f"b{int(type_[1:]) // len(elements(result))}"
        lanes.write_vector(result, lanes.read_vector(source, type_).view(TYPES[part]))
    else:
        lanes.write(result, lanes.read(source, type_))


@models("cvt.(?P<to>[su](?:16|32|64)).(?P<from_>[su](?:16|32|64))")
@models("cvt.(?P<to>f32).(?P<from_>f16)")
@models("cvt.rn(?:.ftz)?.(?P<to>f32).(?P<from_>f64)")
@models("cvt.rn.(?P<to>f16).(?P<from_>f32)")
def _convert(lanes: Lanes, result: str, source: str, *, to: str, from_: str) -> None:
    lanes.write(result, lanes.read(source, from_).astype(TYPES[to]))


@models("cvt.rn.f16x2.f32")
def _convert_pair(lanes: Lanes, result: str, high: str, low: str) -> None:
    pair = lanes.read_vector(f"{{{low},{high}}}", "f32").astype(np.float16)
    lanes.write(result, pair.view(np.uint32)[:, 0])


@models("cvta(?P<to>.to)?.(?P<space>global|shared|local|param).u64")
def _convert_address(lanes: Lanes, result: str, source: str, *, to: str | None, space: str) -> None:
    lanes.write(result, lanes.read(source, "s64") + (-WINDOWS[space] if to else WINDOWS[space]))
