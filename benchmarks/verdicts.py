"""Whole simulated studies of three equally good models: how often one is called better, and how often alarms fire.

A model is called better if the verdict chooses it, or says that it beats another. The hazard depends equally on three
blocks of three features. Each model is a Cox regression on one block, fitted in five folds; under holdout, it is that
block's true score. With failures, one model fails on 5% of the cases at random and another on 2%. Every study goes
through `harness.score`. Set `STUDIES` for more than 100 of each design.
"""

import os
from collections import Counter
from itertools import product

import numpy as np
import polars as pl
from folds import HORIZON, out_of_fold_days, survival_labels, survival_patients

import harness

STUDIES = int(os.environ.get("STUDIES", 100))
DESIGNS = {20: (300, 42_000), 200: (440, 2450)}
"""By expected events: the patients, and the mean days to the event at average risk."""
FAILING = (0.05, 0.02, 0)


def study(random, patients, mean_days, *, cross_validated):
    """The labels, and each model's predictions."""
    x, days, event = survival_patients(random, patients, effect=1.2, mean_days=mean_days, features=9)
    labels = survival_labels(days, event)
    blocks = np.hsplit(x, 3)
    if not cross_validated:
        return labels, [labels.select("subject_id", days=pl.Series(np.exp(-block.sum(axis=1)))) for block in blocks]
    folds = random.integers(5, size=patients)
    return labels, [out_of_fold_days(block, days, event, folds, alpha=1) for block in blocks]


def score(random, labels, models, failing):
    rows = []
    for number, (answers, share) in enumerate(zip(models, failing, strict=True)):
        answered = answers.filter(random.random(answers.height) >= share)
        rows.append(answered.with_columns(model=pl.lit(f"m{number}")))
    return harness.score(labels, pl.concat(rows), horizon_days=HORIZON, metrics="uno_c", bootstrap=200)


def main():
    print("| Split | Events | Failures | Called better | Chosen | Alarms |\n|---|---|---|---|---|---|")
    for cross_validated, (events, design) in product([False, True], DESIGNS.items()):
        random = np.random.default_rng([events, cross_validated])
        tallies = {(0, 0, 0): Counter(), FAILING: Counter()}
        for _ in range(STUDIES):
            labels, models = study(random, *design, cross_validated=cross_validated)
            for failing, tally in tallies.items():
                results = score(random, labels, models, failing)
                (verdict,) = results["verdicts"]
                tally["better"] += bool(verdict["choice"] or verdict["beaten"])
                tally["chosen"] += bool(verdict["choice"])
                tally["events"] += results["scores"][0]["events"]
                tally.update({alarm["kind"] for alarm in results["alarms"]})
        for failing, tally in tallies.items():
            seen, better, chosen = (tally.pop(name) / STUDIES for name in ("events", "better", "chosen"))
            alarms = ", ".join(f"`{kind}` {count / STUDIES:.1%}" for kind, count in tally.most_common()) or "None"
            split = "Five folds" if cross_validated else "Holdout"
            cells = [split, f"{seen:.0f}", "Yes" if any(failing) else "No", f"{better:.1%}", f"{chosen:.1%}", alarms]
            print(f"| {' | '.join(cells)} |", flush=True)
    print(f"{STUDIES} studies in each row. The limit is 5%, and for alarms it holds in the rows without failures.")


if __name__ == "__main__":
    main()
