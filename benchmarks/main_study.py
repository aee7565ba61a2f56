"""The main study's design against loopback stand-ins: memory while predicting, and scoring against scikit-survival.

There are 412 simulated test patients. One in four has 83 images, and the others 2 to 20. The images are noise, just
under the size limit, from a pool of 200. `text_probe` takes the probe's place. The peer scores only the 60 task rows
of Uno's C, from 20 resamples each, extrapolated to 1,000. Ours is the whole `score` stage, with every metric and table.
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import PIL.Image
import polars as pl
from measure import median_seconds, seconds, show, usage
from sksurv.metrics import concordance_index_ipcw
from sksurv.util import Surv

import harness
from harness_plugins.sources.simulated import Simulated

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from stand_in import KEY, StandIn

TASKS = ["os_breast", "ttnt_breast", "os_lung", "ttnt_lung"]
TESTED = {"breast": 271, "lung": 141}
PROVIDERS = ("openai", "anthropic", "google")
TIMED = 20


def write_cohort(folder):
    random = np.random.default_rng(0)
    for number in range(200):
        PIL.Image.fromarray(random.integers(0, 256, (380, 380, 3), dtype=np.uint8)).save(folder / f"{number}.jpg")
    events = Simulated(Simulated.Options(subjects=500)).load().events
    tested = [f"simulated-{cancer}-{n + 1}" for cancer, count in TESTED.items() for n in range(count)]
    rows = []
    for position, subject in enumerate(tested):
        count = 83 if position % 4 == 0 else int(random.integers(2, 21))
        modalities = ["pathology"] * (count * 33 // 83) + ["radiology"] * (count - count * 33 // 83)
        rows += zip([subject] * count, modalities, map("{}.jpg".format, random.permutation(200)), strict=False)
    starts = events.filter(code="LINE_OF_THERAPY", numeric_value=1).select("subject_id", "time")
    images = pl.DataFrame(rows, ["subject_id", "modality", "path"], orient="row").join(starts, on="subject_id")
    guesses = starts.with_columns(code=pl.lit("N"), numeric_value=random.integers(0, 90, starts.height))
    events = pl.concat([events, images.with_columns(code=pl.lit("IMAGE")), guesses], how="diagonal_relaxed")
    side = pl.when(pl.col("subject_id").is_in(tested)).then(pl.lit("test")).otherwise(pl.lit("development"))
    events.with_columns(split=side).write_parquet(folder / "events.parquet")
    return folder / "events.parquet"


def peer(predictions, labels):
    random = np.random.default_rng(0)
    for (task, *_), rows in predictions.join(labels, on=["task", "subject_id"]).group_by("task", "model", "evidence"):
        reference, truth = (Surv.from_arrays(r["event"] == 1, r["days"]) for r in (labels.filter(task=task), rows))
        risk = -rows["value"].to_numpy()
        for drawn in random.integers(rows.height, size=(TIMED, rows.height)):
            concordance_index_ipcw(reference, truth[drawn], risk[drawn], tau=1826)


def main():
    os.environ.update(OPENAI_API_KEY=KEY, ANTHROPIC_API_KEY=KEY, GEMINI_API_KEY=KEY)
    with StandIn() as server, tempfile.TemporaryDirectory() as folder:
        most = [0]

        def forget(call):
            most[0] = max(most[0], len(call.images))
            server.calls.clear()
            server.cached.clear()

        server.fault, out = forget, Path(folder, "run")
        models = [*(server.model(name, name=name) for name in PROVIDERS), "text_probe", "cox"]
        study = {"task": TASKS, "evidence": ["all", "ehr", "ehr+radiology"], "model": models, "baseline": "text_probe"}
        study["deidentified"] = True
        harness.prepare(**study, data=write_cohort(Path(folder)), images={"tiles": 33}, budget=100_000, out=out)
        used = usage(sys.executable, "-m", "harness", "predict", f"out={out}")
        print(f"predict: {used.seconds:.0f} s, {used.megabytes:,.0f} MB (limit 2,048); up to {most[0]} images a call")

        results = harness.score(out=out)
        rows = results.comparisons.filter(pl.col("task").is_in(TASKS), metric="uno_c", view="penalised")
        frontier = rows.filter(pl.col("model").is_in(PROVIDERS)).height
        print(
            f"{rows.height} task comparisons, {frontier} of frontier models; {results.execution['failed'].sum()} failed"
        )
        theirs = seconds(lambda: peer(results.predictions, pl.read_csv(out / "answers/labels.csv"))) * 1000 / TIMED
        show("score", median_seconds(lambda: harness.score(out=out), 3), "a scikit-survival loop", theirs, at_least=50)
        report = harness.report(out=out)
        print(f"report: {seconds(lambda: harness.report(out=out)):.1f} s, {report.stat().st_size / 1e6:.1f} MB")
        alone = median_seconds(lambda: harness.score(out=out, scoring={"metrics": "uno_c"}), 3)
        show("score, Uno's C alone", alone, "a scikit-survival loop", theirs, at_least=50)


if __name__ == "__main__":
    main()
