"""Passes an event table through the gate, and puts what is left in order."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl

from harness.inputs.dates import DAYS_PER
from harness.inputs.events import MODALITIES
from harness.plugin.case import BLOCK_ROWS, SCHEMA
from harness.stages.prepare.codes import AGE, Codes
from harness.stages.prepare.gate import gate

SLICE_ROWS = 2**20
LONG_RUN = 2**12
"""Where a block's rows follow each other in runs this long, as a matrix's do, they are not copied out."""
_ORDER = ("rank", "time", "code", "signed", "numeric_value", "text_value", "modality", "path")


def known_at_landmark(events: pl.DataFrame, subjects: pl.DataFrame, codes: Codes) -> pl.DataFrame:
    """The rows that pass the gate, by `rank` and oldest first. Their order does not depend on the file's.

    The table is read a slice at a time and sorted a block of subjects at a time, so it is never copied whole.
    """
    landmarks = subjects.filter(pl.col("excluded").is_null()).select("subject_id", "rank", "landmark").rechunk()
    types = pl.Schema({"code": pl.Enum(codes.names), "modality": pl.Enum(MODALITIES)})
    passes = gate(codes)
    gives_age = codes.birth | codes.matching([AGE])
    day = (pl.col("time").dt.date() - pl.col("landmark").dt.date()).dt.total_days().cast(pl.Int32)
    # Of two rows for one moment, such as a report and its correction, the later signed is the latest.
    signed = pl.coalesce("available_time", "time")
    # Most tables have no files, and a column of no type takes no memory.
    path = pl.col("path") if events["path"].count() else pl.lit(None).alias("path")
    block = pl.col("rank") // max(1, min(subjects.height, subjects.height * BLOCK_ROWS // events.height))
    blocks: dict[int, list[pl.DataFrame]] = {}

    def keep(rows: pl.DataFrame) -> None:
        for key, part in _by_block(rows):
            blocks.setdefault(key, []).append(part)

    def read(rows: pl.DataFrame) -> pl.DataFrame:
        """Keep what passes the gate, and return those of its rows that tell an age."""
        known = (
            rows.hstack(_landmark_of_each(rows["subject_id"], landmarks))
            .lazy()
            .cast(types)
            .filter(pl.col("rank").is_not_null() & passes)
            .with_columns(day=day, signed=signed, block=block)
            .select("block", "rank", "time", "signed", *SCHEMA, "modality", path)
            .collect()
        )
        keep(known)
        return known.filter(gives_age)

    def in_order(key: int) -> pl.DataFrame:
        rows = pl.concat(blocks.pop(key), rechunk=True)
        return rows.drop("time", "signed")[_order_of(rows)]

    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        on_age = pl.concat(pool.map(read, events.select(pl.nth(range(8))).iter_slices(SLICE_ROWS)))
        keep(_ages(on_age, landmarks, codes))
        return pl.concat([on_age.clear().drop("block", "time", "signed"), *pool.map(in_order, sorted(blocks))])


def _landmark_of_each(ids: pl.Series, landmarks: pl.DataFrame) -> pl.DataFrame:
    """`rank` and `landmark`, or nulls for an excluded subject. A run of one subject's rows is looked up once."""
    runs = ids.rle().struct.unnest()
    found = runs.join(landmarks, left_on="value", right_on="subject_id", how="left", maintain_order="left")
    run_of_row = np.repeat(np.arange(runs.height, dtype=np.uint32), runs["len"].to_numpy())
    return found.select("rank", "landmark")[pl.Series(run_of_row)]


def _by_block(rows: pl.DataFrame) -> list[tuple[int, pl.DataFrame]]:
    """Parts that each hold rows of one block, after its number."""
    lengths, keys = rows["block"].rle().struct.unnest()
    if len(lengths) * LONG_RUN > rows.height:
        return [(key, part) for (key,), part in rows.partition_by("block", as_dict=True, include_key=False).items()]
    rows = rows.drop("block")
    runs = zip(keys, lengths.cum_sum() - lengths, lengths, strict=True)
    return [(key, rows.slice(start, length)) for key, start, length in runs]


def _order_of(rows: pl.DataFrame) -> pl.Series:
    """The places of the rows by `_ORDER`. Its first three columns sort faster as one number, and leave few ties."""
    columns = rows["rank"] - rows["rank"].min(), rows["time"].rank("dense").fill_null(0), rows["code"].to_physical()
    numbers = [column.to_numpy() for column in columns]
    keys = np.ravel_multi_index(numbers, [int(each.max()) + 1 for each in numbers])
    order = np.argsort(keys)
    keys = keys[order]
    is_like_next = np.append(keys[:-1] == keys[1:], False)
    is_tied = is_like_next | np.roll(is_like_next, 1)
    if is_tied.any():
        tied = order[is_tied]
        order[is_tied] = tied[rows[tied].select(pl.arg_sort_by(_ORDER)).to_series().to_numpy()]
    return pl.Series(order, dtype=pl.UInt32)


def _ages(known: pl.DataFrame, landmarks: pl.DataFrame, codes: Codes) -> pl.DataFrame:
    has_age = known.filter(codes.matching([AGE]))
    births = known.filter(codes.birth & pl.col("time").is_not_null()).join(has_age, on="rank", how="anti")
    ages = births.sort("time").unique("rank", keep="first").join(landmarks, on="rank")
    return ages.with_columns(
        time="landmark",
        signed="landmark",
        day=pl.lit(0, pl.Int32),
        code=pl.lit(AGE, known.schema["code"]),
        numeric_value=(-pl.col("day") / DAYS_PER["years"] * 10).floor() / 10,
        text_value=pl.lit(None, pl.String),
    ).select(known.columns)
