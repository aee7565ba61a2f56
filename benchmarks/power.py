"""Whether a difference of the size that `plan` and the report call detectable is found in 80% of simulated studies.

Two models see each patient's true risk through correlated noise. The second's noise is raised until its true score is
lower by the stated difference, and the share of studies that call the difference clear is counted.
"""

import os

import numpy as np
import polars as pl
from scipy.optimize import fsolve
from scipy.stats import spearmanr

import harness
from harness.outcomes.labels import label_type_of
from harness.stages.score.power import expected_power

STUDIES = int(os.environ.get("STUDIES", "100"))
HORIZON = 1826


def simulate(kind, patients, noise, shared, seed):
    """The labels, and both models' risks. `shared` is the correlation of their errors."""
    random = np.random.default_rng(seed)
    risk, common, own = random.normal(size=(3, patients))
    risks = {"a": risk + common, "b": risk + noise * (shared * common + np.sqrt(1 - shared**2) * own)}
    labels = pl.DataFrame({"subject_id": range(patients)})
    if kind == "class":
        is_positive = random.logistic(size=patients) < 1.2 * risk - 1
        return labels.with_columns(label=np.where(is_positive, "yes", "no")), risks
    days = random.exponential(3000 * np.exp(-risk))
    censored = random.uniform(300, 4000, patients)
    return labels.with_columns(days=np.minimum(days, censored), event=days < censored), risks


def score(kind, labels, risks, bootstrap):
    def rows(model, risk):
        chance = 1 / (1 + np.exp(-risk))
        answers = {"score:no": 1 - chance, "score:yes": chance} if kind == "class" else {"risk_score": risk}
        return pl.DataFrame({"subject_id": labels["subject_id"], "model": model, **answers})

    metric = "auc" if kind == "class" else "uno_c"
    settings = {"metrics": metric, "ranking": metric} | ({} if kind == "class" else {"horizon_days": HORIZON})
    results = harness.score(labels, pl.concat(map(rows, risks, risks.values())), bootstrap=bootstrap, **settings)
    return results, next(pair for pair in results["comparisons"] if pair["view"] == "penalised")


def models_that_differ_by(kind, difference, correlation):
    """The second model's noise and its shared part, found on one large cohort."""

    def misses(point):
        labels, risks = simulate(kind, 40_000, point[0], np.tanh(point[1]), 0)
        found = abs(score(kind, labels, risks, 0)[1]["difference"])
        return found - difference, spearmanr(*risks.values()).statistic - correlation

    noise, shared = fsolve(misses, [1.5, 1.2 if correlation > 0.7 else 0.1], epsfcn=1e-3, xtol=1e-3)
    return noise, np.tanh(shared)


def check(kind, patients, correlation):
    label_type = label_type_of(kind, ["no", "yes"] if kind == "class" else [])
    labels = (simulate(kind, patients, 1, 0, seed)[0] for seed in range(20))
    plans = [expected_power(label_type, each, HORIZON, 1, correlation) for each in labels]
    planned = np.mean([plan["smallest_difference"] for plan in plans])

    def studies(difference):
        models = models_that_differ_by(kind, difference, correlation)
        return [score(kind, *simulate(kind, patients, *models, 1 + seed), 200) for seed in range(STUDIES)]

    at_planned = studies(planned)
    reported = np.mean([results["detectable"][0]["smallest_difference"] for results, _ in at_planned])
    found = [np.mean([pair["clear"] for _, pair in each]) for each in (at_planned, studies(reported))]
    events = np.mean([plan["events"] for plan in plans])
    print(
        f"{kind}, {events:.0f} events, correlation {correlation}: plan says {planned:.3f}, found in {found[0]:.0%}; "
        f"the report says {reported:.3f}, found in {found[1]:.0%}",
        flush=True,
    )


def main():
    for kind in ("time_to_event", "class"):
        for patients, correlation in ((200, 0.9), (600, 0.5)):
            check(kind, patients, correlation)


if __name__ == "__main__":
    main()
