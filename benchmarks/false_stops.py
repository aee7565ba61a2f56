"""How often the audit stops a leak-free record set with 5,000 codes. Give the number of studies; the default is 40."""

import sys

import numpy as np
import polars as pl

from harness.stages.prepare import leak_tests

CODES = 5000
DESIGNS = {
    "100 patients, 300 codes each": (100, 300, 1),
    "300 patients, 100 codes each": (300, 100, 1),
    "1,000 patients, 50 codes each": (1000, 50, 1),
    "300 patients, 4 classes": (300, 100, 4),
}
"""The development patients, the codes that each has, and the classes, or 1 for survival."""


def leak_free(seed: int, patients: int, codes_each: int, classes: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A few codes are common and most are rare. Half hold numbers, a quarter categories, and the rest nothing."""
    random = np.random.default_rng(seed)
    labels = pl.DataFrame({"position": np.arange(patients)})
    if classes > 1:
        labels = labels.with_columns(label=pl.Series(random.integers(classes, size=patients)).cast(pl.String))
    else:
        labels = labels.with_columns(days=random.integers(1, 2000, patients), event=random.random(patients) < 0.5)
    frequency = 1 / (np.arange(CODES) + 50)
    size = patients * codes_each
    code = random.choice(CODES, size, p=frequency / frequency.sum())
    rows = pl.DataFrame({"position": np.repeat(np.arange(patients), codes_each), "code": code})
    rows = rows.with_columns(
        pl.col("code").cast(pl.String),
        numeric_value=pl.when(pl.col("code") % 2 == 0).then(pl.Series(random.normal(size=size).round(1))),
        text_value=pl.when(pl.col("code") % 4 == 1).then(pl.Series(random.integers(2 + code % 3)).cast(pl.String)),
    )
    return leak_tests.latest_values(rows, labels), labels


def main(studies: int = 40) -> None:
    for name, (patients, codes_each, classes) in DESIGNS.items():
        stopped = 0
        suspected = 0
        for seed in range(studies):
            fields, labels = leak_free(seed, patients, codes_each, classes)
            stopped += bool((leak_tests.class_copies if classes > 1 else leak_tests.copies)(fields, labels))
            suspected += classes == 1 and bool(leak_tests.suspects(fields, labels))
        print(f"{name}: of {studies:,} studies, {stopped} stopped and {suspected} had a suspect field", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
