"""Passes an event table through the gate, and puts what is left in order."""

from concurrent.futures import ThreadPoolExecutor

import polars as pl

from harness.inputs.dates import DAYS_PER
from harness.inputs.events import MODALITIES
from harness.plugin.case import BLOCK_ROWS, SCHEMA
from harness.stages.prepare.codes import AGE, Codes
from harness.stages.prepare.gate import gate

SLICE_ROWS = 2**20
_ORDER = ("rank", "time", "code", "signed", "numeric_value", "text_value", "modality", "path")


def known_at_landmark(events: pl.DataFrame, subjects: pl.DataFrame, codes: Codes) -> pl.DataFrame:
    """The rows that pass the gate, by `rank` and oldest first. Their order does not depend on the file's.

    The table is read a slice at a time and sorted a block of subjects at a time, so it is never copied whole.
    """
    landmarks = subjects.filter(pl.col("excluded").is_null()).select("subject_id", "rank", "landmark")
    types = pl.Schema({"code": pl.Enum(codes.names), "modality": pl.Enum(MODALITIES)})
    passes = gate(codes)
    gives_age = codes.birth | codes.matching([AGE])
    day = (pl.col("time").dt.date() - pl.col("landmark").dt.date()).dt.total_days().cast(pl.Int32)
    # Of two rows for one moment, such as a report and its correction, the later signed is the latest.
    signed = pl.coalesce("available_time", "time")
    # Most tables have no files, and a column of no type takes no memory.
    path = pl.col("path") if events["path"].count() else pl.lit(None).alias("path")
    block = pl.col("rank") // max(1, min(subjects.height, subjects.height * BLOCK_ROWS // events.height))
    blocks: dict[tuple[int], list[pl.DataFrame]] = {}

    def keep(rows: pl.DataFrame) -> None:
        for key, part in rows.partition_by("block", as_dict=True).items():
            blocks.setdefault(key, []).append(part.drop("block"))

    def read(rows: pl.DataFrame) -> pl.DataFrame:
        """Keep what passes the gate, and return those of its rows that tell an age."""
        known = (
            rows.lazy()
            .cast(types)
            .join(landmarks.lazy(), on="subject_id")
            .filter(passes)
            .with_columns(day=day, signed=signed, block=block)
            .select("block", "rank", "time", "signed", *SCHEMA, "modality", path)
            .collect()
        )
        keep(known)
        return known.filter(gives_age)

    def in_order(key: tuple[int]) -> pl.DataFrame:
        return pl.concat(blocks.pop(key), rechunk=True).sort(_ORDER).drop("time", "signed")

    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        on_age = pl.concat(pool.map(read, events.select(pl.nth(range(8))).iter_slices(SLICE_ROWS)))
        keep(_ages(on_age, landmarks, codes))
        return pl.concat([on_age.clear().drop("block", "time", "signed"), *pool.map(in_order, sorted(blocks))])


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
