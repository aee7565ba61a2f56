"""The exceptions that users and plugins meet."""

import math
from collections.abc import Iterable
from difflib import get_close_matches

WHILE_OTHERS_WERE_ANSWERED = " (every time, while the server answered other requests)"
"""Ends the saved error of a `ServerFault` that counts against the model."""


class InputError(Exception):
    """A setting or a file is wrong. The command line prints the message and exits with 2."""


class Stopped(Exception):
    """The run ended early through no fault of a model. Unfinished cases stay pending (exit 3)."""


class SafeStop(Stopped):
    """A `Stopped` whose message the engine wrote. It holds no key or patient text, so it is shown as it is."""


class BudgetReached(SafeStop):
    """The next call does not fit under the cap."""


class BatchesOut(SafeStop):
    """With `wait=false`: batches are at the provider, and the same command collects them later (exit 4)."""


class Inestimable(Exception):
    """Raised by a scorer that has no value to give. The message becomes the score's `reason`."""


class Failure(Exception):
    """Raised by a predictor to fail one attempt under a named kind, such as `refusal`.

    A `transient` failure is retried after a growing pause, or after `wait` seconds if that is given. A `final` one
    is not retried. One with `patience` is no fault of the model: it uses none of the retries and is never scored,
    but after that many in a row, with no answer to any case between them, the run stops.
    """

    def __init__(
        self,
        kind: str,
        message: str = "",
        *,
        transient: bool = False,
        wait: float | None = None,
        final: bool = False,
        patience: int = 0,
    ):
        if not kind.isidentifier() or kind == "accepted":
            raise ValueError("a failure's kind must be one word other than 'accepted'")
        wait = None if wait is None else float(wait)
        if wait is not None and not 0 <= wait < math.inf:
            raise ValueError("wait must be a number of seconds")
        super().__init__(message or kind)
        self.kind = kind
        self.transient = transient or wait is not None or patience > 0
        self.wait = wait
        self.final = final
        self.patience = patience

    def reworded(self, message: str) -> "Failure":
        """A copy with another message."""
        failure = Failure(self.kind, message)
        vars(failure).update(vars(self))
        return failure


def unknown_name(what: str, name: str, known: Iterable[str]) -> str:
    """Say that `name` is unknown, and suggest the nearest known one."""
    choices = sorted(known)
    spelt = {choice.lower(): choice for choice in choices}
    nearest = get_close_matches(name.lower(), spelt, n=1, cutoff=0.5)
    if nearest:
        return f"unknown {what} {name!r}; did you mean {spelt[nearest[0]]!r}?"
    if len(choices) > 40:
        choices[40:] = [f"and {len(choices) - 40:,} more"]
    return f"unknown {what} {name!r}; " + (f"choose from {', '.join(choices)}" if choices else "there are none")


class SafeFailure(Failure):
    """A `Failure` whose message the engine wrote. It holds no key or patient text, so it is shown as it is."""


class ServerFault(SafeFailure):
    """A server failed a model call. It counts against the model only if the case keeps failing while the server works.

    Its kind is `timeout` for silence, and otherwise `api_error`.
    """

    advice: str | None = None
    """The setting to change, if the server's reason points to one."""


class Deferred(SafeFailure):
    """The attempt needs a reply from a batch. It is not journalled, and is made again in the next round."""

    def __init__(self) -> None:
        super().__init__("deferred", "its call is in a batch")


class SetupError(InputError):
    """This machine cannot run a predictor, as when its program is missing. The run stops, and no case is failed."""
