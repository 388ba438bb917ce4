"""Release 0.1.0 held each table of series.toml as text. Today's are tomlkit's, also with `get`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import tomlkit


@dataclass
class Block:
    name: str
    above: str
    header: str
    keys: str

    def get(self, key: str) -> Any:
        return tomlkit.parse(self.keys).unwrap().get(key)
