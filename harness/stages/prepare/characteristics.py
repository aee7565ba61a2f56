"""Who the patients are: each variable's spread and missingness, the follow-up and the numbers at risk, by side."""

from itertools import pairwise

import numpy as np
import polars as pl

from harness.plugin.case import BLOCK_ROWS
from harness.stages.prepare.cohort import Cohort
from harness.store.characteristics import Describer
from harness.store.evidence import IS_MAIN_SPLIT
from harness.store.records.study import Characteristic

MAX_VARIABLES = 60


def characteristics(cohort: Cohort, smallest: int) -> list[Characteristic]:
    """Under cross-validation there is one side, `all`."""
    sides = _sides(cohort)
    describer = Describer(cohort.task.name, sides, smallest)
    records = list(describer.outcome(cohort.subjects, cohort.label_type, cohort.task.horizon_days))
    rows = cohort.rows.select("position", "code", "numeric_value", "text_value", "modality")
    chosen = _commonest_codes(cohort, rows, smallest)
    if not chosen:
        return records
    numbered = rows.select("code").with_row_index("row").filter(pl.col("code").is_in(chosen))
    places = numbered.partition_by("code", as_dict=True, include_key=False)
    values = rows.select("position", "numeric_value", "text_value")
    for code in chosen:
        records += describer.variable(code, _latest(values[places[code,]["row"]], cohort.subjects.height))
    return records


def code_counts(cohort: Cohort, condition: str) -> pl.DataFrame:
    """Each `code` of the evidence, and the number of `patients` who have it."""
    rows = cohort.evidence[condition]
    codes = rows["code"]
    if not isinstance(codes.dtype, pl.Enum):
        codes = codes.cast(pl.Enum(codes.unique()))
    assert isinstance(codes.dtype, pl.Enum)
    names = codes.dtype.categories
    patients = np.zeros(len(names), dtype=np.int64)
    # The rows are in the order of their patients, so no patient is in two of these blocks.
    positions = rows["position"].to_numpy()
    starts = np.unique(np.searchsorted(positions, positions[::BLOCK_ROWS])).tolist()
    for start, end in pairwise([*starts, rows.height]):
        pairs = positions[start:end].astype(np.int64) << 32 | codes[start:end].to_physical().to_numpy()
        pairs.sort()
        distinct = pairs[np.diff(pairs, prepend=-1) != 0]
        patients += np.bincount(distinct & 0xFFFF_FFFF, minlength=len(names))
    return pl.DataFrame({"code": names, "patients": patients.astype(np.uint32)}).filter(pl.col("patients") > 0)


def _sides(cohort: Cohort) -> dict[str, pl.Series]:
    main = cohort.splits.filter(IS_MAIN_SPLIT)
    positions = pl.int_range(cohort.subjects.height, dtype=pl.UInt32, eager=True)
    tested = positions.is_in(main.filter(role="test")["position"].implode())
    developing = positions.is_in(main.filter(pl.col("role") != "test")["position"].implode())
    if (tested & developing).any():
        return {"all": tested | developing}
    return {name: side for name, side in (("development", developing), ("test", tested)) if side.any()}


def _commonest_codes(cohort: Cohort, rows: pl.DataFrame, smallest: int) -> list[str]:
    """In the table's order, or else by name. Genes are left out."""
    counts = rows.filter(pl.col("modality") != "expression")["code"].value_counts().cast({"code": pl.String})
    order = cohort.data.codes if cohort.data.table else sorted(cohort.data.codes)
    places = {code: place for place, code in enumerate(order)}
    common = [(code, count) for code, count in counts.iter_rows() if count >= smallest]
    common.sort(key=lambda item: (0 if cohort.data.table else -item[1], places.get(item[0], -1)))
    return sorted((code for code, _ in common[:MAX_VARIABLES]), key=lambda code: places.get(code, -1))


def _latest(rows: pl.DataFrame, subjects: int) -> pl.DataFrame:
    """A row per subject: whether the code is `present`, and its latest `number` or else `text`."""
    positions = rows["position"].to_numpy()
    text = pl.when(pl.col("numeric_value").is_null()).then("text_value")
    if np.array_equal(positions, np.arange(subjects)):
        return rows.select(number="numeric_value", text=text, present=True)
    valued = np.flatnonzero((rows["numeric_value"].is_not_null() | rows["text_value"].is_not_null()).to_numpy())
    places = np.full(subjects, -1)
    places[positions[valued]] = valued
    present = np.zeros(subjects, dtype=bool)
    present[positions] = True
    latest = rows.select(pl.col("numeric_value", "text_value").gather(pl.Series(places).replace(-1, None)))
    return latest.select(number="numeric_value", text=text, present=pl.Series(present))
