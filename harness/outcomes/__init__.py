"""Outcome kinds: what an answer looks like, when it is valid, and how repetitions combine."""

from collections.abc import Sequence

from .classes import Classes, Ordinal
from .kind import OutcomeKind
from .times import TimeToEvent

__all__ = ["OutcomeKind", "kind_of"]

_KINDS = {kind.name: kind for kind in (TimeToEvent, Classes, Ordinal)}


def kind_of(name: str, classes: Sequence[str] = ()) -> OutcomeKind:
    return _KINDS[name](classes)
