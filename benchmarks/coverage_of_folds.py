"""How often cross-validated intervals hold the truth, as they are given and as the resamples alone would give them.

Survival: 200 patients, ten features, five folds and the built-in ridge Cox head. The truth is the concordance, on
20,000 new pairs, of the model fitted on all 200. Hodgkin: 106 patients, 21 of them positive, 765 genes of pure noise,
and ten stratified folds repeated five times, so the true AUC is 0.5. Every study goes through `harness.score`.
Set `STUDIES` for more than 100 of each design; ridge logistic regression, which is slow, gets a quarter as many.
"""

import os
from functools import partial

import folds
import numpy as np
import polars as pl

import harness

STUDIES = int(os.environ.get("STUDIES", 100))
PAIRS = 20_000


def survival(random, effect):
    x, days, event = folds.survival_patients(random, 200, effect=effect)
    predictions = folds.out_of_fold_days(x, days, event, random.integers(5, size=200))
    new, death, _ = folds.survival_patients(random, 2 * PAIRS, effect=effect, censored=False)
    risk = (new @ folds.cox(x, days, event).coefficients).reshape(2, -1)
    death = death.reshape(2, -1)
    truth = ((risk[0] > risk[1]) == (death[0] < death[1]))[death.min(axis=0) < folds.HORIZON].mean()
    labels = folds.survival_labels(days, event)
    return harness.score(labels, predictions, horizon_days=folds.HORIZON, metrics="uno_c", bootstrap=400), truth


def hodgkin(random, learner):
    positive = np.arange(106) < 21
    repeats = [folds.stratified_folds(random, positive, 10) for _ in range(5)]
    predictions = folds.out_of_fold_scores(random.normal(size=(106, 765)), positive, repeats, learner)
    labels = pl.DataFrame({"subject_id": range(106), "label": np.where(positive, "positive", "negative")})
    return harness.score(labels, predictions, metrics="auc", bootstrap=400), 0.5


DESIGNS = {
    "Survival, noise": (partial(survival, effect=0), STUDIES),
    "Survival, weak signal": (partial(survival, effect=0.4), STUDIES),
    "Survival, strong signal": (partial(survival, effect=1), STUDIES),
    "Hodgkin, nearest centroid": (partial(hodgkin, learner=folds.centroid), STUDIES),
    "Hodgkin, 14 genes chosen in each fold": (partial(hodgkin, learner=folds.selected), STUDIES),
    "Hodgkin, ridge logistic": (partial(hodgkin, learner=folds.logistic), STUDIES // 4),
}


def main():
    print("| Design | Studies | Truth | Covered | Without widening | Beats guessing | Alarm |\n" + "|---" * 7 + "|")
    for number, (name, (simulate, studies)) in enumerate(DESIGNS.items()):
        random = np.random.default_rng(200 + number)
        rows = []
        for _ in range(studies):
            results, truth = simulate(random)
            score = results["scores"][0]
            unwidened = score["value"] + results["tasks"][0]["widening"] * (truth - score["value"])
            covered = [score["low"] <= each <= score["high"] for each in (truth, unwidened)]
            rows.append([truth, *covered, results["ranks"][0]["beats_chance"], bool(results["alarms"])])
        truth, *shares = np.mean(rows, axis=0)
        print(f"| {name} | {studies} | {truth:.2f} | {' | '.join(f'{share:.1%}' for share in shares)} |", flush=True)


if __name__ == "__main__":
    main()
