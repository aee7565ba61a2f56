"""`harness prepare` on 10 million events, against polars reading and sorting the same file."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from measure import show_preparation, usage

SUBJECTS, ROWS_EACH, CODES, ROUNDS = 100_000, 100, 2000, 5
PEER = "import sys, polars as pl; pl.{}.sort('subject_id', 'time')"
READERS = dict.fromkeys(["events.parquet", "sorted.parquet"], "read_parquet(sys.argv[1])")
READERS["events.csv"] = "read_csv(sys.argv[1], try_parse_dates=True)"


def write_events(folder):
    """Labs and notes in no order, four in five of them before the landmark, so that most rows become evidence."""
    random, size = np.random.default_rng(0), SUBJECTS * (ROWS_EACH - 3)
    everyone, start = np.arange(SUBJECTS), random.integers(16_000, 18_000, SUBJECTS) * 1440
    subject = random.integers(0, SUBJECTS, size)
    is_note = pl.Series(random.random(size) < 0.05)
    labs = pl.DataFrame(
        {
            "subject_id": subject,
            "time": start[subject] + random.integers(-800 * 1440, 200 * 1440, size),
            "code": (random.random(size) ** 3 * CODES).astype(int),
            "numeric_value": random.normal(100, 20, size).round(1),
        }
    ).with_columns(
        code=pl.when(is_note).then(pl.lit("NOTE//clinic")).otherwise(pl.format("LAB//{}//mg/dL", "code")),
        numeric_value=pl.when(~is_note).then("numeric_value"),
        text_value=pl.when(is_note).then(pl.format("Seen in clinic, with a score of {}.", "numeric_value")),
        available_time=pl.when(is_note).then(pl.col("time") + 3 * 1440),
    )
    ending = np.where(random.random(SUBJECTS) < 0.4, "MEDS_DEATH", "LAST_CONTACT")
    milestones = [
        {"time": start - 30 * 1440, "code": "DIAGNOSIS//breast"},
        {"time": start, "code": "LINE_OF_THERAPY", "numeric_value": 1.0},
        {"time": start + random.integers(200, 3000, SUBJECTS) * 1440, "code": ending},
    ]
    events = pl.concat([labs, *(pl.DataFrame({"subject_id": everyone, **m}) for m in milestones)], how="diagonal")
    events = events.with_columns((pl.col("time", "available_time") * 60_000_000).cast(pl.Datetime("us")))
    events.write_parquet(Path(folder, "events.parquet"))
    events.sort("subject_id", "time").write_parquet(Path(folder, "sorted.parquet"))
    events.write_csv(Path(folder, "events.csv"), datetime_format="%Y-%m-%d %H:%M:%S")


def main():
    with tempfile.TemporaryDirectory() as folder:
        write_events(folder)
        for name, reader in READERS.items():
            path = f"{folder}/{name}"
            prepare = ["-m", "harness", "prepare", "task=os_breast", f"data={path}", f"out={folder}/run"]
            rounds = [
                (*usage(sys.executable, *prepare), *usage(sys.executable, "-c", PEER.format(reader), path))
                for _ in range(ROUNDS)
            ]
            show_preparation(f"Preparing from {name}", rounds)


if __name__ == "__main__":
    main()
