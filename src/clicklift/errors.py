"""The failures that users are told about without a traceback."""


class ClickliftError(Exception):
    """A failure whose message says what happened and what to do. Commands exit with status 1."""


class InputError(ClickliftError):
    """A log, config or argument that the user has to mend. Commands exit with status 2."""
