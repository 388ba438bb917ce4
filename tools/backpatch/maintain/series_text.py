"""series.toml as a tomlkit document, edited so that a person's comments and layout stay."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Union

import tomlkit
from tomlkit.items import AoT, Array, Comment, InlineTable, Item, Key, Null, Table, Whitespace

from ..workspace import Range
from .range_edits import as_value

AnyTable = Union[tomlkit.TOMLDocument, Table, InlineTable]
_LONGEST_LIST = 80
_KEY_ORDER = ("id", "title", "symptom", "links", "affects", "upstream", "needs")


class SeriesText:
    """`edited` collects the ids of the fixes that were edited, and None for anything else."""

    def __init__(self, text: str, place: str = "") -> None:
        self._document = tomlkit.parse(text.replace("\r\n", "\n").removesuffix("\n") + "\n")
        self.edited: set[str | None] = set()
        self._text: str | None = text
        self._newline = "\r\n" if text.count("\r\n") * 2 > text.count("\n") else "\n"
        self._fixes = self._find_fixes()
        self._owners: dict[int, tuple[AnyTable, str]] = {}
        # tomlkit files a comment under the table before it, and people mean the one after it.
        self._above: dict[int, tuple[Table, str]] = {}
        self._ending = _take_trailing_comments(self.top)
        for table in _headed_tables(self.top):
            self._above[id(table)] = table, self._ending + table.trivia.indent
            self._ending = _take_trailing_comments(table.value)

    @property
    def top(self) -> tomlkit.TOMLDocument:
        return self._document

    def __str__(self) -> str:
        if self._text is None:
            self._text = self._rendered().replace("\n", self._newline)
        return self._text

    def __deepcopy__(self, memo: object) -> SeriesText:
        copy = SeriesText(str(self))
        copy.edited = set(self.edited)
        return copy

    def fix_ids(self) -> list[str]:
        return list(self._fixes)

    def fix(self, fix_id: str) -> AnyTable:
        fix = self._fixes[fix_id]
        self._owners[id(fix)] = fix, fix_id
        return fix

    def tables(self, fix_id: str, name: str) -> list[AnyTable]:
        """The fix's [[fix.patch]] or [fix.probe] tables."""
        tables = _children(self._fixes[fix_id], name)
        self._owners.update((id(table), (table, fix_id)) for table in tables)
        return tables

    def set(self, block: AnyTable, key: str, value: object) -> None:
        """Give a key a value. None removes it."""
        old, value = block.get(key), as_value(value) if isinstance(value, Range) else value
        if value == old:
            return
        self._note_edit(self._owners.get(id(block), (block, None))[1])
        if value is None:
            del block[key]
        elif isinstance(old, list) and isinstance(value, list):
            # Item by item, for the sake of comments between them.
            for item in [item for item in old if item not in value]:
                old.remove(item)
            old.extend(item for item in value if item not in old)
        elif old is None and key in _KEY_ORDER and isinstance(block, Table):
            # tomlkit only appends, so the keys that belong below this one are added again.
            below = _take_keys(block, _KEY_ORDER[_KEY_ORDER.index(key) + 1 :])
            block[key] = _item(value)
            for name, item in below:
                block.raw_append(name, item)
        else:
            block[key] = _item(value)

    def add_fix(self, values: Mapping[str, object], before: str | None = None) -> None:
        fixes = _children(self.top, "fix")
        at = _position(fixes, self._fixes[before]) if before else len(fixes)
        _insert(self.top, "fix", values, at)
        self._fixes = self._find_fixes()
        self._note_edit(str(values["id"]))

    def add_origin(self, fix_id: str, values: Mapping[str, object]) -> None:
        _insert(self.fix(fix_id), "origin", values, len(self.tables(fix_id, "origin")))
        self._note_edit(fix_id)

    def add_patch(self, fix_id: str, values: Mapping[str, object], position: int) -> None:
        _insert(self.fix(fix_id), "patch", values, position)
        self._note_edit(fix_id)

    def add_probe(self, fix_id: str, values: Mapping[str, object]) -> None:
        fix = self.fix(fix_id)
        fix["probe"] = _table(values, inline=isinstance(fix, InlineTable))
        self._note_edit(fix_id)

    def map_folder(self, source: str, installed: str) -> None:
        self.top.setdefault("layout", tomlkit.table())[source] = installed
        self._note_edit(None)

    def remove_all(self, name: str) -> None:
        self.top.pop(name, None)
        self._fixes = self._find_fixes()
        self._note_edit(None)

    def remove(self, block: AnyTable) -> None:
        """Remove a fix or one of its tables, with the comments that touch it."""
        fix_id = self._owners[id(block)][1]
        is_fix = self._fixes[fix_id] is block
        parent: Any = self.top if is_fix else self._fixes[fix_id]
        name = next(n for n in parent if any(each is block for each in _children(parent, n)))
        self._keep_heading(block)
        siblings = _children(parent, name)
        if len(siblings) == 1:
            del parent[name]
        else:
            del parent[name][_position(siblings, block)]
        if is_fix:
            del self._fixes[fix_id]
        self._note_edit(fix_id)

    def _find_fixes(self) -> dict[str, AnyTable]:
        return {str(fix.get("id")): fix for fix in _children(self.top, "fix")}

    def _note_edit(self, fix_id: str | None) -> None:
        self.edited.add(fix_id)
        self._text = None

    def _keep_heading(self, removed: AnyTable) -> None:
        """A comment that a blank line sets apart from a table goes to the next one."""
        above = self._above.get(id(removed), (None, ""))[1]
        heading = re.sub(r"(?m)(^[ \t]*#.*\n)+[ \t]*\Z", "", above).rstrip()
        if not heading:
            return
        tables = list(_headed_tables(self.top))
        at = _position(tables, removed)
        if later := tables[at + 1 + len(list(_headed_tables(removed))) :]:
            self._above[id(later[0])] = later[0], f"{heading}\n{self._text_above(later[0])}"
        else:
            self._ending = f"{heading}\n{self._ending}"

    def _text_above(self, table: Table) -> str:
        return self._above.get(id(table), (table, "\n"))[1]

    def _rendered(self) -> str:
        tables = list(_headed_tables(self.top))
        for table in tables:
            _take_trailing_comments(table.value)  # only the blank lines that tomlkit adds
            # tomlkit respells a header such as [[ fix.patch ]], so its name goes along, in NULs.
            table.trivia.indent = f"{self._text_above(table)}\0{table.display_name or ''}\0"
        text = self.top.as_string() + self._ending
        for table in tables:
            table.trivia.indent = self._text_above(table).rpartition("\n")[2]  # new keys copy it
        return re.sub(r"\0(.*)\0(\[\[.*?]])?", _header_as_written, text)


def _header_as_written(found: re.Match[str]) -> str:
    written, array_header = found.groups("")
    return f"[[{written}]]" if written and array_header else array_header.replace(" ", "")


def _children(parent: AnyTable, name: str) -> list[AnyTable]:
    found = parent.get(name)
    values = found if isinstance(found, list) else [found]
    return [value for value in values if isinstance(value, (Table, InlineTable))]


def _headed_tables(parent: AnyTable) -> Iterator[Table]:
    """The tables inside `parent` that have a header, in the order in which they are written."""
    container = parent if isinstance(parent, tomlkit.TOMLDocument) else parent.value
    for key, item in container.body:
        for table in item.body if isinstance(item, AoT) else [item]:
            if isinstance(table, Table) and key and not key.is_dotted():
                if not table.is_super_table() or table.is_aot_element():
                    yield table
                yield from _headed_tables(table)


def _take_trailing_comments(container: Any) -> str:
    """Cut off the blank lines and comments below a table's last key."""
    text = ""
    for at, (key, item) in reversed(list(enumerate(container.body))):
        if isinstance(item, (Comment, Whitespace)):
            text = item.as_string() + text
            container.body[at] = None, Whitespace("")
        elif key and (key.is_dotted() or not isinstance(item, (Table, AoT))):
            break
    return text


def _take_keys(table: Table, starts: Sequence[str]) -> list[tuple[Key, Item]]:
    """Remove the values from the first of these keys on, each with the comments above it."""
    body, above, taken = table.value.body, list[int](), list[tuple[Key, Item]]()
    for at, (key, item) in enumerate(body):
        if key is None:
            above.append(at)
            continue
        if (taken or key.key in starts) and not isinstance(item, (Table, AoT)):
            for line in reversed(above):
                item.trivia.indent = body[line][1].as_string() + item.trivia.indent
                body[line] = None, Null()
            taken.append((key, item))
            table.remove(key)
        above = []
    return taken


def _insert(parent: AnyTable, name: str, values: Mapping[str, object], position: int) -> None:
    if name not in parent:
        parent[name] = tomlkit.array() if isinstance(parent, InlineTable) else tomlkit.aot()
    array: Any = parent[name]
    array.insert(position, _table(values, inline=isinstance(array, Array)))


def _position(tables: Sequence[AnyTable], table: AnyTable) -> int:
    """By identity, since two tables may hold the same values."""
    return [each is table for each in tables].index(True)


def _table(values: Mapping[str, object], *, inline: bool) -> AnyTable:
    table = tomlkit.inline_table() if inline else tomlkit.table()
    table.update({key: _item(value) for key, value in values.items() if value is not None})
    return table


def _item(value: object) -> Item:
    item: Item = tomlkit.item(value)
    if isinstance(item, Array) and len(item.as_string()) > _LONGEST_LIST:
        item.multiline(True)
    return item
