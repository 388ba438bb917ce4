"""What the commands that change a workspace share."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from . import options
from .output import console

if TYPE_CHECKING:
    from ..maintain.draft import SeriesDraft
    from ..maintain.editor import SeriesEditor


def open_editor(draft: SeriesDraft) -> SeriesEditor:
    from ..maintain.editor import SeriesEditor

    editor = SeriesEditor(draft, options.current_stock_files(), console.note)
    click.get_current_context().call_on_close(editor.close)
    return editor
