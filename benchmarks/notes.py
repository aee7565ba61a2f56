"""Records with thousands of codes and long notes: the default run's memory, TF-IDF, and masking."""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from measure import show, usage
from sklearn.feature_extraction.text import TfidfVectorizer

from harness.store.evidence import TaskEvidence
from harness_plugins.baselines.terms import Terms

EVENTS, CODES, NOTES, VOCABULARY = 300, 5000, 6, 30_000
SHAPES = ((2000, 1500, 2), (20_000, 300, 3))
"""Patients, words in a note, and the limit in GB."""


def zipf(random, count, size):
    weights = 1 / np.arange(1, count + 1)
    return random.choice(count, size, p=weights / weights.sum())


def write_events(path, patients, words):
    """Words and codes follow Zipf's law. One word in 20 is a number, and each note has a date and a record number."""
    random = np.random.default_rng(0)
    ids = pl.Series("subject_id", [f"S{number:06}" for number in range(patients)])
    letters = np.array(list("abcdefghijklmnopqrstuvwxyz"))
    vocabulary = pl.Series(
        [
            f"{random.integers(300)}" if rank % 20 == 10 else "".join(random.choice(letters, random.integers(2, 11)))
            for rank in range(VOCABULARY)
        ]
    )

    def rows(each, day, code, **values):
        subject = ids.gather(np.repeat(np.arange(patients), each))
        return subject.to_frame().with_columns(day=day, code=code, **values)

    def notes(count):
        drawn = vocabulary.gather(zipf(random, VOCABULARY, count * words))
        return drawn.reshape((count, words)).arr.join(" ")

    age = random.integers(30, 90, patients)
    death, followed = random.exponential(1500 * np.exp((60 - age) / 20)), random.uniform(200, 3000, patients)
    size = patients * EVENTS
    code = zipf(random, CODES, size)
    number = pl.Series(np.where(code % 2, random.lognormal(1, 0.6, size).round(1), np.nan)).fill_nan(None)
    text = pl.concat([notes(100 * NOTES) for _ in range(patients // 100)])
    header = pl.format(
        "MRN: {} Seen 2019-11-{}. ", pl.int_range(pl.len()) // NOTES + 10**6, pl.int_range(pl.len()) % 20 + 10
    )
    parts = [
        rows(1, -400, pl.lit("DIAGNOSIS//breast")),
        rows(1, 0, pl.lit("LINE_OF_THERAPY"), numeric_value=1.0),
        rows(1, 0, pl.lit("AGE"), numeric_value=age),
        rows(1, np.minimum(death, followed).astype(int) + 1, np.where(death < followed, "MEDS_DEATH", "LAST_CONTACT")),
        rows(EVENTS, -random.integers(1, 400, size), "CODE//" + pl.Series(code).cast(pl.String), numeric_value=number),
        rows(NOTES, -random.integers(1, 60, len(text)), pl.lit("NOTE"), text_value=header + pl.lit(text)),
    ]
    events = pl.concat(parts, how="diagonal_relaxed")
    events.with_columns(time=pl.date(2020, 3, 1) + pl.duration(days="day")).drop("day").write_parquet(path)


def cpu_seconds(work):
    started = time.process_time()
    work()
    return time.process_time() - started


def tf_idf(run):
    """Both fit on a third of the cases and transform the rest. Ours also makes the text, which the peer is given."""
    cases = TaskEvidence(run / "evidence/os_breast").cases("all")
    third = len(cases) // 3
    texts = [case.text() for case in cases]
    ours = Terms(20_000)
    peer = TfidfVectorizer(ngram_range=(1, 2), min_df=3, max_features=20_000, sublinear_tf=True)
    our_seconds = cpu_seconds(lambda: (ours.fit_transform(cases[:third]), ours.transform(cases[third:])))
    peer_seconds = cpu_seconds(lambda: (peer.fit_transform(texts[:third]), peer.transform(texts[third:])))
    show("  TF-IDF, CPU", our_seconds, "TfidfVectorizer", peer_seconds, at_least=2)


def main():
    for patients, words, limit in SHAPES:
        with tempfile.TemporaryDirectory() as name:
            data, run = Path(name, "events.parquet"), Path(name, "run")
            write_events(data, patients, words)
            used = usage(sys.executable, "-m", "harness", "run", "task=os_breast", f"data={data}", f"out={run}")
            gigabytes = used.megabytes / 1024
            print(
                f"{patients:,} patients, {words:,}-word notes: {used.seconds:.0f} s, {used.cpu:.0f} s of CPU, "
                f"{gigabytes:.2f} GB (limit {limit}){'  MISSED' if gigabytes > limit else ''}",
                flush=True,
            )
            tf_idf(run)


if __name__ == "__main__":
    main()
