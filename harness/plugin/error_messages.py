"""Keeps keys and patient text out of the error messages that are shown and saved."""

import re
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path
from types import FrameType

import polars as pl

from harness.api_keys import without_secrets
from harness.errors import Deferred, Failure, SafeFailure, SafeStop, Stopped
from harness.plugin.case import Case, Cases
from harness.plugin.source_hash import is_users_code, package_of

MAX_MESSAGE = 300
_NOTEBOOK_CELL = re.compile(r"ipykernel_\d+/|^<ipython-input-")
_WORD = re.compile(r"\d+(?:\.\d+)?|[^\W\d_]+")


_ESCAPE = re.compile(r"\\+(?:[abfnrtv]|x([0-9a-f]{2})|u([0-9a-f]{4})|U([0-9a-f]{8}))")


def describe_error(error: BaseException, cases: Sequence[Case], private: Sequence[str] = ()) -> str:
    """One safe line on an exception that was raised while `cases` were at hand.

    Every word or number of the message that occurs in those cases' rows, or in `private`, is blanked,
    unless it is part of a phrase written in the code that raised it.
    """
    frames = list(traceback.walk_tb(error.__traceback__))
    message = without_secrets(str(error)).strip().partition("\n")[0][:MAX_MESSAGE]
    message = _ESCAPE.sub(_unescape, message)
    constants = [constant for frame, _ in frames for constant in frame.f_code.co_consts]
    phrases = {text for text in constants if isinstance(text, str) and " " in text.strip() and text in message}
    if isinstance(error, KeyError):  # a column's name, if the code that asked for it spells it out
        phrases |= {message for text in constants if isinstance(text, str) and repr(text) == message}
    pattern = "|".join(map(re.escape, sorted(phrases, key=len, reverse=True))) or "(?!)"
    parts = re.split(f"({pattern})", message)
    if (cases or private) and any(_WORD.search(part) for part in parts[::2]):
        rows = cases[0].events if len(cases) == 1 else Cases(cases).events
        parts[::2] = _blank(parts[::2], rows, private)
    line = "".join(character if character.isprintable() else " " for character in "".join(parts))
    if isinstance(error, Failure | Stopped):
        return line
    return f"{type(error).__name__}{': ' if line else ''}{line}{place_of(error)}"


def place_of(error: BaseException) -> str:
    """Where an exception arose, in brackets: the innermost line of the user's own code, however deep a library went.

    Without any such line, it is the innermost one of the plugin that the engine called.
    """
    frames = list(traceback.walk_tb(error.__traceback__))
    outside = [(frame, line) for frame, line in frames if _package(frame) != "harness"]
    own = [(frame, line) for frame, line in outside if is_users_code(frame.f_globals)]
    if not own and (not frames or _package(frames[-1][0]) == "harness"):
        return ""
    called = [(frame, line) for frame, line in outside if _package(frame) not in sys.stdlib_module_names] or outside
    frame, line = (own or [place for place in called if _package(place[0]) == _package(called[0][0])])[-1]
    file = Path(frame.f_code.co_filename)
    if _NOTEBOOK_CELL.search(file.as_posix()):
        return f" ({frame.f_code.co_qualname}, line {line} of its cell)"
    return f" ({file.name}, line {line})"


def _package(frame: FrameType) -> str:
    return package_of(str(frame.f_globals.get("__name__")))


def _unescape(match: re.Match[str]) -> str:
    """`repr` and JSON write a line break as a backslash and a letter, which would hide the word after it."""
    digits = next(filter(None, match.groups()), None)
    return chr(min(int(digits, 16), 0x10FFFF)) if digits else " "


def _blank(parts: list[str], rows: pl.DataFrame, private: Sequence[str]) -> list[str]:
    texts = "\n".join({*rows["text_value"].drop_nulls().to_list(), *rows["code"].to_list(), *private}).casefold()
    measured = pl.concat([rows["numeric_value"], rows["day"].cast(pl.Float64)])
    numbers = {f"{abs(number):.10g}" for number in set(measured.drop_nulls().to_list())}

    def blank(match: re.Match[str]) -> str:
        word = match[0].casefold()
        if word[0].isdigit():
            hide = word in texts or f"{float(word):.10g}" in numbers
        else:  # a longer word may be the cut-off start of one in the record
            hide = word in texts and (
                len(word) > 3 or not word.isascii() or bool(re.search(rf"(?<![a-z]){word}(?![a-z])", texts))
            )
        return "…" if hide else match[0]

    return [re.sub(r"…(\W{0,3}…)+", "…", _WORD.sub(blank, part)) for part in parts]


def as_failure(error: Exception, cases: Sequence[Case]) -> Failure:
    """Any exception as a failure whose message is safe to show."""
    if isinstance(error, Deferred):
        return error
    message = describe_error(error, [] if isinstance(error, SafeFailure) else cases)
    if isinstance(error, Failure):
        return error.reworded(message)
    kind = "timeout" if isinstance(error, TimeoutError) else "error"
    return Failure(kind, message, transient=isinstance(error, ConnectionError))


def as_safe_stop(stop: Stopped, cases: Sequence[Case]) -> SafeStop:
    """A stop whose message is safe to show."""
    return stop if isinstance(stop, SafeStop) else SafeStop(describe_error(stop, cases))
