"""Whether a study of the size that `plan` asks for finds a true difference 80% of the time, and the report agrees.

Two models see each patient's true risk through correlated noise. Their true difference and rank correlation are taken
from one very large cohort. Each simulated study then has the fewest patients for which `plan` calls that detectable.
"""

import os

import numpy as np
import polars as pl
from scipy.stats import spearmanr

from harness.config.study import Study
from harness.outcomes.labels import label_type_of
from harness.plugin.registry import Registry
from harness.progress import Progress
from harness.stages.score.from_files import predictions_from_files
from harness.stages.score.own_files import earlier_scoring
from harness.stages.score.power import expected_power
from harness.stages.score.stage import score_all

STUDIES = int(os.environ.get("STUDIES", "200"))
HORIZON = 1826
REGISTRY = Registry()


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
    study = Study(scoring=settings | {"bootstrap": bootstrap})
    predictions = pl.concat(map(rows, risks, risks.values()))
    tasks = predictions_from_files(labels, predictions, study, REGISTRY, earlier_scoring(labels, predictions))
    results = score_all(tasks, study, REGISTRY, None, Progress())
    return results, next(pair for pair in results["comparisons"] if pair["view"] == "penalised")


def check(kind, noise, shared):
    labels, risks = simulate(kind, 300_000, noise, shared, 0)
    difference = abs(score(kind, labels, risks, 0)[1]["difference"])
    correlation = spearmanr(*risks.values()).statistic
    label_type = label_type_of(kind, ["no", "yes"] if kind == "class" else [])
    patients = 500
    for _ in range(3):
        cohorts = (labels.slice(number * patients, patients) for number in range(50))
        plans = [expected_power(label_type, cohort, HORIZON, 1, correlation) for cohort in cohorts]
        patients = round(patients * (np.mean([plan["smallest_difference"] for plan in plans]) / difference) ** 2)
    studies = [score(kind, *simulate(kind, patients, noise, shared, 1 + seed), 200) for seed in range(STUDIES)]
    found = np.mean([pair["clear"] for _, pair in studies])
    reported = np.mean([results["detectable"][0]["smallest_difference"] for results, _ in studies])
    events = np.mean([pair["events"] for _, pair in studies])
    print(
        f"{kind}: a difference of {difference:.3f} at correlation {correlation:.2f} was found in {found:.0%} of "
        f"studies of {events:.0f} events. Their reports called {reported:.3f} detectable.",
        flush=True,
    )


def main():
    for kind in ("time_to_event", "class"):
        check(kind, noise=1.5, shared=0.88)
        check(kind, noise=1.9, shared=0.3)


if __name__ == "__main__":
    main()
