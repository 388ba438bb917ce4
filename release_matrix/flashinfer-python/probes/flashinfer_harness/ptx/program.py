"""Reads one kernel out of a PTX module."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass


class PtxError(Exception):
    """The run cannot go on: the kernel faulted, hung, or used something that is not modelled."""


@dataclass(frozen=True)
class Instruction:
    opcode: str
    operands: tuple[str, ...]
    guard: str | None  # "%p1" or "!%p1"

    def __str__(self) -> str:
        return f"{self.opcode} {', '.join(self.operands)}".strip()


@dataclass(frozen=True)
class Kernel:
    instructions: tuple[Instruction, ...]
    labels: Mapping[str, int]  # a label, made unique, to the index of its instruction
    registers: frozenset[str]  # "%r" stands for %r0, %r1 and so on
    variables: Mapping[str, int]  # each one's address in its state space
    parameters: tuple[range, ...]  # the bytes that each takes up
    local_bytes: int


_PARAMETER = re.compile(r"\s*\.param \.align (\d+) \.b8 (\w+)\[(\d+)\]\s*")
_DYNAMIC_SHARED = re.compile(r"\.extern \.shared \.align \d+ \.b8 (\w+)\[\]")
_LOCAL = re.compile(r"\.local \.align \d+ \.b8\s+(\w+)\[(\d+)\]")
_TOKEN = re.compile(r"[{}]|[\w$]+:(?!:)|[^\s;][^;]*;")  # a scope's brace, a label, a statement
_STATEMENT = re.compile(r"(?:@(\S+)\s+)?(\S+)\s*(.*);", re.DOTALL)
_OPERAND = re.compile(r"\[[^\]]*\]|\{[^}]*\}|[^,\s]+")


def parse_kernel(module: str, name: str) -> Kernel:
    """The entry `name`, whose arguments must all be structs."""
    entry = re.search(rf"\.entry {re.escape(name)}\(([^)]*)\)[^{{]*", module)
    if entry is None:
        raise PtxError(f"the module has no kernel named {name}")
    parameters = _lay_out(entry[1].split(","))

    body = _Body()
    for token in _TOKEN.finditer(re.sub(r"//.*", "", module[entry.end() :])):
        body.add(token[0])
        if not body.scopes:
            break
    return Kernel(
        instructions=body.resolved(),
        labels=body.labels,
        registers=frozenset(body.registers),
        variables={
            **dict.fromkeys([*_DYNAMIC_SHARED.findall(module), *body.local], 0),
            **{parameter: place.start for parameter, place in parameters.items()},
        },
        parameters=tuple(parameters.values()),
        local_bytes=sum(body.local.values()),
    )


def _lay_out(declarations: list[str]) -> dict[str, range]:
    places, end = {}, 0
    for declaration in declarations:
        parameter = _PARAMETER.fullmatch(declaration)
        if parameter is None:
            raise PtxError(f"only structs are modelled as arguments: {declaration.strip()}")
        start = end + -end % int(parameter[1])
        end = start + int(parameter[3])
        places[parameter[2]] = range(start, end)
    return places


class _Body:
    """Collects a kernel's statements. Inline assembly reuses labels, so scopes qualify them."""

    def __init__(self) -> None:
        self.scopes: tuple[int, ...] = ()
        self.labels: dict[str, int] = {}
        self.registers: set[str] = set()
        self.local: dict[str, int] = {}
        self._scopes_opened = 0
        self._statements: list[tuple[Instruction, tuple[int, ...]]] = []

    def add(self, token: str) -> None:
        if token == "{":
            self._scopes_opened += 1
            self.scopes += (self._scopes_opened,)
        elif token == "}":
            self.scopes = self.scopes[:-1]
        elif token.endswith(":"):
            self.labels[f"{token}{self.scopes[-1]}"] = len(self._statements)
        elif token.startswith("."):
            self._declare(token)
        elif statement := _STATEMENT.fullmatch(token):
            guard, opcode, operands = statement.groups()
            instruction = Instruction(opcode, tuple(_OPERAND.findall(operands)), guard)
            self._statements.append((instruction, self.scopes))

    def _declare(self, directive: str) -> None:
        if directive.startswith(".reg"):
            names = directive.split(maxsplit=2)[2]
            self.registers.update(re.findall(r"[%A-Za-z_]\w*", names))
        elif (local := _LOCAL.match(directive)) and not self.local:
            self.local[local[1]] = int(local[2])
        elif not directive.startswith(".pragma"):
            raise PtxError(f"this directive is not modelled: {directive}")

    def resolved(self) -> tuple[Instruction, ...]:
        return tuple(self._resolve(*statement) for statement in self._statements)

    def _resolve(self, instruction: Instruction, scopes: tuple[int, ...]) -> Instruction:
        if instruction.opcode.partition(".")[0] != "bra":
            return instruction
        for scope in reversed(scopes):
            label = f"{instruction.operands[0]}:{scope}"
            if label in self.labels:
                return Instruction(instruction.opcode, (label,), instruction.guard)
        raise PtxError(f"no such label: {instruction}")
