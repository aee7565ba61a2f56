"""Runs each table of scikit-survival and lifelines that has one time and one event per row, as a user would.

The first command names the time, the event and the unit. If it is refused, a second one follows the message. Counts are
checked against pandas, and Uno's C against scikit-survival. Without lifelines, its tables are skipped.
"""

import importlib.util
import json
import re
import shlex
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import pandas as pd
from sksurv import datasets
from sksurv.metrics import concordance_index_ipcw
from sksurv.util import Surv

DAYS_PER = {"days": 1, "weeks": 7, "months": 30.44, "years": 365.25}

# The time, the event and the unit. Where the source gives no unit, it is taken for days.
SKSURV = {
    "aids": ("time", "censor", "days"),
    "bmt": ("ftime", "status", "months"),
    "breast_cancer": ("t.tdm", "e.tdm", "days"),
    "cgvhd": ("ftime", "status", "years"),
    "flchain": ("futime", "death", "days"),
    "gbsg2": ("time", "cens", "days"),
    "veterans_lung_cancer": ("Survival_in_days", "Status", "days"),
    "whas500": ("lenfol", "fstat", "days"),
}
LIFELINES = {
    "ACTG175.csv": ("days", "cens", "days"),
    "anderson.csv": ("t", "status", "weeks"),
    "canadian_senators.csv": ("diff_days", "observed", "days"),
    "dd.csv": ("duration", "observed", "years"),
    "divorce.dat": ("years", "div", "years"),
    "g3.csv": ("time", "event", "months"),
    "gbsg2.csv": ("time", "cens", "days"),
    "gehan.dat": ("time", "status", "weeks"),
    "kidney_transplant.csv": ("time", "death", "days"),
    "larynx.csv": ("time", "death", "years"),
    "lung.csv": ("time", "status", "days"),
    "lymph_node.csv": ("rectime", "censrec", "days"),
    "lymphoma.csv": ("Time", "Censor", "days"),
    "merrell1955.csv": ("time_between_diagnosis_and_last_observation_(years)", "dead", "years"),
    "multicenter_aids_cohort.tsv": ("T", "D", "years"),
    "psychiatric_patients.csv": ("T", "C", "years"),
    "regression.csv": ("T", "E", "days"),
    "rossi.csv": ("week", "arrest", "weeks"),
    "static_test.csv": ("t", "E", "days"),
    "waltons_dataset.csv": ("T", "E", "days"),
}
"""Left out: those with several rows for a subject, and those that are censored on the left or in intervals."""
LAYOUTS = {
    "anderson.csv": {"sep": " "},
    "divorce.dat": {"sep": r"\s{2,}", "engine": "python"},
    "gehan.dat": {"sep": r"\s+", "names": ["group", "time", "status"]},
    "multicenter_aids_cohort.tsv": {"sep": "\t"},
}


def tables():
    for name, columns in SKSURV.items():
        features, outcomes = getattr(datasets, f"load_{name}")()
        yield f"sksurv {name}", features.assign(**{field: outcomes[field] for field in outcomes.dtype.names}), columns
    lifelines = importlib.util.find_spec("lifelines")
    for name, columns in LIFELINES.items() if lifelines else ():
        path = Path(lifelines.origin).with_name("datasets") / name
        yield f"lifelines {path.stem}", pd.read_csv(path, **LAYOUTS.get(name, {})), columns


def harness(folder, *words):
    command = [sys.executable, "-m", "harness", "run", "data=table.csv", *words]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def following(message, events):
    """The settings that a message asks for. The user knows which values mean the event."""
    if "data.competing_values=" in message:
        return ["data.event_values=1", "data.competing_values=2"]
    if "data.event_values=" in message:
        return [f"data.event_values={events.max()}"]
    if "data.id=false" in message:
        return ["data.id=false"]
    return shlex.split(" ".join(re.findall(r"Leave it out with (.*), or use", message)))


def check(folder, table, time, event, unit):
    """Whether the counts agree with pandas, and the greatest difference in Uno's C from scikit-survival's."""
    run = Path(folder, "runs/survival")
    results = json.loads((run / "results.json").read_text())
    (cohort,) = results["cohorts"]
    happened = table[event].isin([1, True, "Yes"])
    counts_agree = (cohort["subjects"], cohort["eligible"], cohort["events"]) == (
        len(table),
        len(table),
        happened.sum(),
    )
    ids = [name for name in table if name in ("id", "pidnum")]
    index = table[ids[0]] if ids else pd.RangeIndex(1, len(table) + 1)
    truth = pd.DataFrame({"event": happened.to_numpy(), "days": table[time].to_numpy() * DAYS_PER[unit]}, index)
    differences = []
    for model, rows in pd.read_csv(run / "predictions.csv").groupby("model"):
        score = next(
            score["value"]
            for score in results["scores"]
            if (score["model"], score["metric"], score["view"]) == (model, "uno_c", "accepted")
        )
        if score is not None and not cohort.get("competing_events"):
            tested = Surv.from_dataframe("event", "days", truth.loc[rows["subject_id"]])
            horizon = results["tasks"][0]["horizon_days"]
            differences.append(abs(score - concordance_index_ipcw(tested, tested, -rows["value"], horizon, 0)[0]))
    failed = sorted({record["model"] for record in results["failures"]})
    return counts_agree and (run / "report.html").exists(), max(differences, default=None), failed


def main():
    tally = Counter()
    for name, table, (time, event, unit) in tables():
        with tempfile.TemporaryDirectory() as folder:
            table.to_csv(Path(folder, "table.csv"), index=False)
            is_advised = f"{time} looks like the time and {event} like the event" in harness(folder).stderr
            words = [f"data.time={time}", f"data.event={event}", f"data.unit={unit}"]
            done = harness(folder, *words)
            added = following(done.stderr, table[event]) if done.returncode else []
            if added:
                done = harness(folder, *words, *added)
            if done.returncode:
                print(f"{name}: MISSED. {done.stderr.splitlines()[-1]}", flush=True)
                tally["no report in two commands"] += 1
                continue
            agrees, difference, failed = check(folder, table, time, event, unit)
        tally["a report from the second command" if added else "a report from the first command"] += 1
        tally["counts agree"] += agrees
        tally["Uno's C compared"] += difference is not None
        tally["Uno's C agrees to 1e-9"] += difference is not None and difference < 1e-9
        tally["columns found from data= alone"] += is_advised
        remarks = [*added, *(f"{model} failed" for model in failed), *([] if is_advised else ["columns not found"])]
        print(f"{name}: {len(table):,} rows, counts agree: {agrees}, C differs by {difference}", *remarks, flush=True)
    print(*(f"{count} {what}" for what, count in tally.items()), sep="\n")


if __name__ == "__main__":
    main()
