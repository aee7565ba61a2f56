"""The marks that say who may see a field, the tags that most records share, and helpers for any record.

A field without a mark stays with the custodian: `harness release` leaves it out.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from enum import Enum, auto
from typing import Annotated, Any, NotRequired, TypedDict, TypeVar, cast, get_args, get_origin, get_type_hints

T = TypeVar("T")
Record = Mapping[str, Any]
"""A record of any list, a scorer's own included."""


class Mark(Enum):
    RELEASED = auto()
    """A release may show it."""
    ESSENTIAL = auto()
    """Every frozen study has it. If it is missing, `harness verify` reports a fault, not a difference of version."""
    REWORDABLE = auto()
    """A later version may reword it, and `harness verify` still passes."""


Released = Annotated[T, Mark.RELEASED]
Essential = Annotated[T, Mark.RELEASED, Mark.ESSENTIAL]
Rewordable = Annotated[T, Mark.RELEASED, Mark.REWORDABLE]


class LeaderboardTags(TypedDict):
    task: Essential[str]
    evidence: Essential[str]


class EntryTags(LeaderboardTags):
    model: Essential[str]


def marked(record_type: type, mark: Mark) -> list[str]:
    """The fields of a record type, or the entries of `ResultsFile`, that have this mark."""
    names = []
    for name, hint in get_type_hints(record_type, include_extras=True).items():
        if get_origin(hint) is NotRequired:
            (hint,) = get_args(hint)
        if get_origin(hint) is Annotated and mark in get_args(hint):
            names.append(name)
    return names


def variant_of(score: Record) -> dict[str, Any]:
    """The settings of a score's metric, such as `alpha`. Empty for a record that is no score."""
    fields = list(score)
    if "metric" not in fields or "view" not in fields:
        return {}
    return {name: score[name] for name in fields[fields.index("metric") + 1 : fields.index("view")]}


def grouped(records: Iterable[T], field: str) -> dict[Any, list[T]]:
    """The records by their value of `field`, which is `None` if they lack it. Any other value gives an empty list."""
    groups: dict[Any, list[T]] = defaultdict(list)
    for record in records:
        groups[cast(Record, record).get(field)].append(record)
    return groups
