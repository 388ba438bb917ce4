"""The versions of patched wheels."""

from __future__ import annotations

import re

from packaging.version import Version

_LABEL = re.compile(r"[+.]backpatch\.(subset\.\d+\.)?\d+\.h[0-9a-f]+$")


def patched_version(
    stock: Version, revision: int, digest: str, subset_size: int | None = None
) -> Version:
    """Keeps a label such as +cu129, which a project may read. Hex cannot spell another one.

    `subset_size` counts the fixes of a wheel that lacks some. A word sorts below any number, so
    such a wheel sorts below every full one.
    """
    rank = str(revision) if subset_size is None else f"subset.{revision}.{subset_size}"
    # The letter keeps a digest of only digits from being read as a number.
    return Version(f"{stock}{'.' if stock.local else '+'}backpatch.{rank}.h{digest[:12]}")


def is_patched(version: Version) -> bool:
    """Whether backpatch gave a wheel this version."""
    return bool(_LABEL.search(str(version)))


def stock_version(version: Version) -> Version:
    """The version that a patched wheel was built from, with its own label, such as +cu129."""
    return Version(_LABEL.sub("", str(version)))
