"""GitPython's way to run git, kept to the one folder that it was given."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from git import Git

from ..._util.git_variables import GIT_REDIRECTS

# The user's hooks, and their distrust of bare repositories, are not meant for backpatch's own.
_OWN_SETTINGS = ("-c", f"core.hooksPath={os.devnull}", "-c", "safe.bareRepository=all")


class GitProcess(Git):
    def __init__(self, folder: Path, is_ours: bool) -> None:
        super().__init__(folder)
        self._settings = _OWN_SETTINGS if is_ours else ()
        self.update_environment(GIT_NO_REPLACE_OBJECTS="1")

    def execute(self, command: Any, *arguments: Any, **options: Any) -> Any:
        command = [command[0], *self._settings, *command[1:]]
        # GitPython can add to the environment, but not take from it.
        if unset := [word for name in GIT_REDIRECTS if name in os.environ for word in ("-u", name)]:
            command = ["env", *unset, *command]
        return super().execute(command, *arguments, **options)
