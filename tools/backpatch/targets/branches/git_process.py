"""GitPython's way to run git, kept to the one folder that it was given."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from git import Git

# Hooks, `git rebase --exec` and dotfile managers set these for another repository.
_REDIRECTING = (
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_DIFF_OPTS",
    "GIT_DIR",
    "GIT_GRAFT_FILE",
    "GIT_IMPLICIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_NAMESPACE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_QUARANTINE_PATH",
    "GIT_SHALLOW_FILE",
    "GIT_WORK_TREE",
)


class GitProcess(Git):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.update_environment(GIT_NO_REPLACE_OBJECTS="1")

    def execute(self, command: Any, *arguments: Any, **options: Any) -> Any:
        # GitPython can add to the environment, but not take from it.
        if unset := [word for name in _REDIRECTING if name in os.environ for word in ("-u", name)]:
            command = ["env", *unset, *command]
        return super().execute(command, *arguments, **options)
