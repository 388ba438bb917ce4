"""series.toml as text, edited so that a person's comments and layout stay where they are."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import Array

from ..errors import BackpatchError

_HEADER = re.compile(r"[ \t]*\[\[?([^\[\]]+)\]\]?[ \t]*(#.*)?\r?\n?")
_LONGEST_LIST = 80
_KEY_ORDER = ("id", "title", "symptom", "links", "affects", "upstream", "needs")


@dataclass
class Block:
    """One table. tomlkit files a comment under the table before it, so it sees only `keys`."""

    name: str  # "fix.patch", or "" at the top of the file
    above: str  # blank lines and comments
    header: str
    keys: str

    def get(self, key: str) -> Any:
        return tomlkit.parse(self.keys).unwrap().get(key)


class SeriesText:
    def __init__(self, text: str, place: str) -> None:
        self._place = place
        self._newline = "\r\n" if text.count("\r\n") * 2 > text.count("\n") else "\n"
        self._blocks = _split(text)
        self._ending = _take_tail(self._blocks[-1])

    def __str__(self) -> str:
        text = ""
        for block in self._blocks:
            if text and not text.endswith("\n"):
                text += self._newline
            text += block.above + block.header + block.keys
        return text + self._ending

    @property
    def top(self) -> Block:
        return self._blocks[0]

    def fix(self, fix_id: str) -> Block:
        for block in self._blocks:
            if block.name == "fix" and block.get("id") == fix_id:
                return block
        raise self._inline("fix")

    def tables(self, fix_id: str, name: str) -> list[Block]:
        """The fix's [[fix.patch]] or [fix.probe] tables."""
        fix = self.fix(fix_id)
        if fix.get(name) is not None:
            raise self._inline(f"fix.{name}")
        return [block for block in self._inside(fix) if block.name == f"fix.{name}"]

    def set(self, block: Block, key: str, value: object) -> None:
        """Give a key a value. None removes it."""
        document = tomlkit.parse(block.keys)
        if key not in document:
            if value is not None:
                self._insert_key(block, key, value)
            return
        old = document[key]
        if value is None:
            del document[key]
        elif isinstance(old, list) and isinstance(value, list):
            # Item by item, for the sake of comments between them.
            for item in [item for item in old if item not in value]:
                old.remove(item)
            old.extend(item for item in value if item not in old)
        else:
            document[key] = tomlkit.value(self._literal(value))
        block.keys = self._with_newlines(document.as_string(), like=block.keys)

    def add_fix(self, values: Mapping[str, object], before: str | None = None) -> None:
        if self.top.get("fix") is not None:
            raise self._inline("fix")
        at = self._position(self.fix(before)) if before else len(self._blocks)
        self._insert(at, "[[fix]]", values)

    def add_patch(self, fix_id: str, values: Mapping[str, object], position: int) -> None:
        fix, patches = self.fix(fix_id), self.tables(fix_id, "patch")
        end = self._position([fix, *self._inside(fix)][-1]) + 1
        at = self._position(patches[position]) if position < len(patches) else end
        self._insert(at, "[[fix.patch]]", values)

    def add_probe(self, fix_id: str, values: Mapping[str, object]) -> None:
        self._insert(self._position(self.fix(fix_id)) + 1, "[fix.probe]", values)

    def map_folder(self, source: str, installed: str) -> None:
        if self.top.get("layout") is not None:
            raise self._inline("layout")
        if layout := next((block for block in self._blocks if block.name == "layout"), None):
            self.set(layout, source, installed)
        else:
            self._insert(1, "[layout]", {source: installed})

    def remove_all(self, name: str) -> None:
        for block in [block for block in self._blocks if block.name.partition(".")[0] == name]:
            self._remove(block)

    def remove(self, block: Block) -> None:
        """Remove a table, those inside it, and the comments that touch them."""
        for doomed in [block, *self._inside(block)]:
            self._remove(doomed)

    def _remove(self, block: Block) -> None:
        at = self._position(block)
        del self._blocks[at]
        # A comment that a blank line sets apart, such as a heading, is not this table's.
        apart = re.sub(r"(?m)(^[ \t]*#.*\n)+\Z", "", block.above)
        if apart.strip():
            kept = apart.rstrip() + self._newline
            if at < len(self._blocks):
                self._blocks[at].above = kept + self._blocks[at].above
            else:
                self._ending = kept + self._ending

    def _position(self, block: Block) -> int:
        return next(at for at, other in enumerate(self._blocks) if other is block)

    def _inside(self, table: Block) -> Iterator[Block]:
        for block in self._blocks[self._position(table) + 1 :]:
            if block.name == table.name:
                return
            if block.name.startswith(f"{table.name}."):
                yield block

    def _insert(self, at: int, header: str, values: Mapping[str, object]) -> None:
        keys = "".join(self._line(key, value) for key, value in values.items() if value is not None)
        above = self._newline
        if at == len(self._blocks) and self._ending.strip():
            above, self._ending = self._ending.rstrip() + self._newline * 2, ""
        self._blocks.insert(at, Block(header.strip("[]"), above, header + self._newline, keys))

    def _insert_key(self, block: Block, key: str, value: object) -> None:
        later = _KEY_ORDER[_KEY_ORDER.index(key) + 1 :] if key in _KEY_ORDER else ()
        keys = block.keys if block.keys[-1:] in ("", "\n") else block.keys + self._newline
        starts = re.finditer(r"(?m)(?:^[ \t]*#.*\n)*^[ \t]*([\w-]+)[ \t]*=", keys)
        cuts = (m.start() for m in starts if m[1] in later and _is_whole(keys[: m.start()]))
        cut = next(cuts, len(keys))
        block.keys = keys[:cut] + self._line(key, value) + keys[cut:]

    def _line(self, key: str, value: object) -> str:
        return f"{tomlkit.key(key).as_string()} = {self._literal(value)}{self._newline}"

    def _literal(self, value: object) -> str:
        item = tomlkit.item(value)
        if isinstance(item, Array) and len(item.as_string()) > _LONGEST_LIST:
            item.multiline(True)
        return item.as_string().replace("\n", self._newline)

    def _with_newlines(self, text: str, like: str) -> str:
        """tomlkit ends the lines that it adds with LF, whatever the rest have."""
        all_crlf = "\n" in like and like.count("\n") == like.count("\r\n")
        return re.sub(r"\r?\n", "\r\n", text) if all_crlf else text

    def _inline(self, name: str) -> BackpatchError:
        return BackpatchError(
            f"{self._place}: '{name}' is written inline, which backpatch reads but cannot edit. "
            "Give each of its tables a header of its own."
        )


def _split(text: str) -> list[Block]:
    blocks = [Block("", "", "", "")]
    for line in re.findall(r"[^\n]*\n|[^\n]+", text):
        header = _HEADER.fullmatch(line)
        # Inside a long string or list, a line only looks like a header.
        if header and _is_whole(blocks[-1].keys):
            name = re.sub(r"""[\s"']""", "", header[1])
            blocks.append(Block(name, _take_tail(blocks[-1]), line, ""))
        else:
            blocks[-1].keys += line
    return blocks


def _take_tail(block: Block) -> str:
    """Cut off the blank lines and comments after the last key."""
    lines = re.findall(r"[^\n]*\n|[^\n]+", block.keys)
    end = len(lines)
    while end and lines[end - 1].strip()[:1] in ("", "#") and _is_whole("".join(lines[: end - 1])):
        end -= 1
    block.keys = "".join(lines[:end])
    return "".join(lines[end:])


def _is_whole(text: str) -> bool:
    try:
        tomlkit.parse(text)
    except TOMLKitError:
        return False
    return True
