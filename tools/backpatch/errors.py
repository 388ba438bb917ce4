"""The errors that the command line turns into messages and exit codes."""


class BackpatchError(Exception):
    """Bad usage or input. The message names the cause and the next step."""

    exit_code = 2


class Finding(BackpatchError):
    """The input was sound and the answer is no: a conflict, a failed build, a missing fix."""

    exit_code = 1
