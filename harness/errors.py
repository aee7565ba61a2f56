"""The exceptions that users and plugins meet."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(Exception):
    """A setting or a file is wrong. The command line prints the message and exits with 2."""


class Stopped(Exception):
    """The run ended early through no fault of a model. Unfinished cases stay pending (exit 3)."""


class Inestimable(Exception):
    """Raised by a scorer that has no value to give. The message becomes the score's `reason`."""


class Failure(Exception):
    """Raised by a predictor to fail one attempt under a named kind, such as `refusal`.

    A `transient` failure is retried after a growing pause, or after `wait` seconds if that is given.
    """

    def __init__(self, kind: str, message: str = "", *, transient: bool = False, wait: float | None = None):
        if not kind.isidentifier() or kind == "accepted":
            raise ValueError("a failure's kind must be one word other than 'accepted'")
        super().__init__(message or kind)
        self.kind = kind
        self.transient = transient or wait is not None
        self.wait = wait


def unknown(what: str, name: str, known: Iterable[str]) -> str:
    """Say that `name` is unknown, and suggest the nearest known one."""
    choices = sorted(known)
    if nearest := get_close_matches(name.lower(), choices, n=1, cutoff=0.5):
        return f"unknown {what} {name!r}; did you mean {nearest[0]!r}?"
    return f"unknown {what} {name!r}; " + (f"choose from {', '.join(choices)}" if choices else "there are none")
