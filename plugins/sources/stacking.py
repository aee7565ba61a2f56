"""Joins many small frames of events into one event table, in little memory."""

from collections.abc import Sequence

import polars as pl

_COLUMNS = pl.Schema(
    {
        "subject_id": pl.String(),
        "time": pl.Datetime("us"),
        "code": pl.Categorical(),
        "numeric_value": pl.Float64(),
        "text_value": pl.String(),
        "available_time": pl.Datetime("us"),
        "modality": pl.Categorical(),
        "path": pl.String(),
    }
)


def stack_events(parts: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """The distinct events of frames whose cells are already checked, for a `Dataset` that is `checked`.

    A frame needs `subject_id`, and `code` and `modality` as categories. It may lack the other columns, which then take
    no memory unless another frame has them: a wide table gives a frame per column, and tens of millions of events.
    """
    distinct = [_distinct(pl.concat(alike, how="diagonal")) for alike in _sharing_codes(parts)]
    events = pl.concat(distinct, how="diagonal")
    unused = (pl.lit(None, dtype).alias(name) for name, dtype in _COLUMNS.items() if name not in events.columns)
    return events.with_columns(unused).select(_COLUMNS.names())


def _sharing_codes(parts: Sequence[pl.DataFrame]) -> list[list[pl.DataFrame]]:
    """The frames in groups, of which no two can hold the same event."""
    codes = [part["code"].unique().to_list() for part in parts]
    in_mixed_frames = {code for names in codes if len(names) > 1 for code in names}
    groups: dict[str | None, list[pl.DataFrame]] = {}
    for part, names in zip(parts, codes, strict=True):
        groups.setdefault(None if names[0] in in_mixed_frames else names[0], []).append(part)
    return list(groups.values())


def _distinct(events: pl.DataFrame) -> pl.DataFrame:
    return events if events["subject_id"].n_unique() == events.height else events.unique(maintain_order=True)
