"""`memorisation=true`: a copy of each test case whose measurements are moved too little to matter clinically.

A copy is an ordinary case with the role `nudged`, so its predictions are planned, budgeted and journalled like any.
"""

import hashlib

import numpy as np
import polars as pl

from harness.errors import InputError
from harness.files import read_parquet
from harness.plugin.case import SCHEMA, case_digests, digest_with_images
from harness.stages.prepare.cohort import Cohort
from harness.stages.prepare.holdout import seeded_uniform
from harness.store.evidence import IS_MAIN_SPLIT, NUDGED, SPLIT_TAGS, TaskEvidence, nudged_ids

FEWEST_VALUES = 11
LARGEST_SHARE_OF_ONE_VALUE = 0.25
"""A code with fewer distinct numbers, or with more of its rows on one number besides 0, is taken for a category."""
STEP_OF_VALUE, STEP_OF_SD = 0.02, 0.05
"""A number moves by the smaller of these, in whole units of its code's last decimal, and by at least one unit."""
MOST_OF_VALUE, MOST_OF_SD = 0.05, 0.2
"""It stays as it is if one unit is more than either of these, as for a count of 3 nodes."""
MOST_DECIMALS = 6

_VALUE = pl.col("numeric_value")


def add_nudged_copies(cohort: Cohort, store: TaskEvidence, seed: int) -> str:
    """Add the copies to evidence that has been written, and a note to the cohort's flow. Returns a hash of them."""
    scales = measurement_scales(cohort.rows)
    splits = read_parquet(store.path / "splits.parquet")
    tested = store.tested()
    added = pl.concat(_add_under(condition, store, tested, scales, seed) for condition in cohort.evidence)
    copied = added["original"].unique()
    if copied.is_empty():
        raise InputError(
            f"memorisation: {cohort.task.name} on {cohort.data.name} has no measurement that can be nudged. "
            f"It needs a code with at least {FEWEST_VALUES} different numbers; text and categories stay as they are"
        )
    is_copied = pl.col("case_id").is_in(copied.implode())
    numbered = splits.with_columns(_split=pl.struct(SPLIT_TAGS).rle_id())
    copies = numbered.filter(IS_MAIN_SPLIT, is_copied, role="test")
    copies = copies.with_columns(nudged_ids(copies["case_id"]), role=pl.lit(NUDGED))
    together = pl.concat([numbered, copies]).sort("_split", maintain_order=True).drop("_split")
    store.write_splits(together, store.classes)
    for path in (store.path / "attached").glob("*.parquet"):
        table = read_parquet(path)
        of_copies = table.filter(is_copied)
        store.write_attached(path.stem, pl.concat([table, of_copies.with_columns(nudged_ids(of_copies["case_id"]))]))
    cohort.flow["notes"].append(
        f"To check for memorisation, {len(copied):,} test patients are predicted again with their measurements nudged."
    )
    return hashlib.sha256(added.write_csv().encode()).hexdigest()


def measurement_scales(rows: pl.DataFrame) -> pl.DataFrame:
    """For each `code` that is a measurement: its `sd`, its `lowest` and `highest`, and its `units` in 1."""
    numbers = rows.select(pl.col("code").cast(pl.String), _VALUE).filter(_VALUE.is_finite())
    units = pl.coalesce(
        *(pl.when(_VALUE.round(decimals).eq(_VALUE).all()).then(10.0**decimals) for decimals in range(MOST_DECIMALS)),
        10.0**MOST_DECIMALS,
    )
    commonest = _VALUE.filter(_VALUE != 0).unique_counts().max()
    scales = numbers.group_by("code").agg(
        # Rounded, so that the order in which the rows were summed cannot change a nudge.
        sd=_VALUE.std().round_sig_figs(6),
        lowest=_VALUE.min(),
        highest=_VALUE.max(),
        units=units,
        is_measured=(_VALUE.n_unique() >= FEWEST_VALUES) & (commonest <= LARGEST_SHARE_OF_ONE_VALUE * pl.len()),
    )
    return scales.filter("is_measured").drop("is_measured")


def nudged(events: pl.DataFrame, digests: pl.Series, scales: pl.DataFrame, seed: int) -> pl.Series:
    """The new `numeric_value` of each row. `events` has the `case` of each, by its position in `digests`.

    A case's values of one code all move the same way, so that trends stay. They keep within the code's range.
    """
    scales = scales.with_columns(draw=seeded_uniform(scales["code"], seed, "nudge"))
    rows = events.select("case", "code", _VALUE).join(scales, on="code", how="left", maintain_order="left")
    of_case = seeded_uniform(digests, seed, "nudge").gather(rows["case"])
    is_up = (of_case * pl.col("draw") * 2**20).floor() % 2 == 1

    size, sd, units = _VALUE.abs(), pl.col("sd"), pl.col("units")
    steps = (pl.min_horizontal(STEP_OF_VALUE * size, STEP_OF_SD * sd) * units).round().clip(1)
    may_move = 1 / units <= pl.min_horizontal(MOST_OF_VALUE * size, MOST_OF_SD * sd)
    up, down = (((_VALUE * units).round() + sign * steps) / units for sign in (1, -1))
    goes_up = (is_up & (up <= pl.col("highest"))) | (down < pl.col("lowest"))
    moved = pl.when(goes_up).then(up).otherwise(down)
    return rows.select(pl.when(may_move).then(moved).otherwise(_VALUE).alias("numeric_value")).to_series()


def _add_under(
    condition: str, store: TaskEvidence, tested: pl.DataFrame, scales: pl.DataFrame, seed: int
) -> pl.DataFrame:
    """Copy the test cases in which some number moves. Returns each copy's `original` and `digest`."""
    index = store.index(condition)
    events = store.events(condition)
    originals = index.with_row_index("case").join(tested, on="case_id", how="semi", maintain_order="left")
    rows = events.filter(pl.col("case").is_in(originals["case"].implode()))
    moved = nudged(rows, index["digest"], scales, seed)
    is_changed = moved.ne_missing(rows["numeric_value"])
    changed = pl.col("case").is_in(rows["case"].filter(is_changed).unique().implode())
    rows = rows.with_columns(moved).filter(changed).select(*SCHEMA)
    originals = originals.filter(changed)

    images = {case.id: case.images for case in store.cases(condition) if case.images}
    ids = nudged_ids(originals["case_id"])
    of_rows = case_digests(rows, originals["rows"].to_numpy().astype(np.int64))
    digests = [
        digest_with_images(own, images.get(id, ())) for own, id in zip(of_rows, originals["case_id"], strict=True)
    ]
    copies = pl.DataFrame([ids, pl.Series("digest", digests, pl.String), originals["rows"]])
    store.write_cases(condition, pl.concat([index, copies]), pl.concat([events.select(*SCHEMA), rows]))
    if images:
        pairs = zip(ids, originals["case_id"], strict=True)
        store.write_images(condition, images | {id: images[original] for id, original in pairs if original in images})
    return copies.select("digest", original=originals["case_id"])
