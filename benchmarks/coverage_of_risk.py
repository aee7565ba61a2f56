"""The bias of each survival score, and how often its interval holds the truth, in simulated studies of 200 events.

The truth comes from the simulation's own probabilities, and uses none of the scorers. There are four designs: censoring
alone, competing events, delayed entry, and both. Each is scored by resampling and by influence functions, which are
forced on here at this small size. One model gives the true risks, one overstates them, and one is too extreme.
"""

import os
from collections import defaultdict

import numpy as np
import polars as pl

import harness
from harness.stages.score import estimates

STUDIES = int(os.environ.get("STUDIES", 300))
HORIZON = 1826
DAYS = np.arange(1, 11) * HORIZON / 10
THRESHOLD = 0.3
MODELS = {"true": (0, 1), "high": (0.4, 1), "extreme": (0, 1.6)}
"""What each adds to the true log hazard, and by what it multiplies it."""
DESIGNS = {"censoring": 600, "competing": 760, "entry": 690, "competing and entry": 860}
"""The patients that give about 200 events by the horizon."""


def risk_by(day, log_hazard, competing):
    """With competing events, by Fine and Gray's model."""
    at_average = 0.6 * -np.expm1(-day / 3000) if competing else -np.expm1(-day / 4000)
    return 1 - (1 - at_average) ** np.exp(log_hazard)


def population(size, competing, random):
    """Each patient's log hazard, the day of their first event, and whether it is the one of interest."""
    log_hazard = random.normal(0, 0.7, size)
    at_average = 1 - random.random(size) ** np.exp(-log_hazard)
    if not competing:
        return log_hazard, -4000 * np.log1p(-np.minimum(at_average, 1 - 1e-12)), np.ones(size, bool)
    event = at_average < 0.6
    days = -3000 * np.log1p(-np.where(event, at_average / 0.6, 0))
    return log_hazard, np.where(event, days, random.exponential(2500, size)), event


def study(design, random):
    competing = "competing" in design
    log_hazard, days, event = population(2 * DESIGNS[design], competing, random)
    entry = np.ceil(random.uniform(-800, 1200, len(days))).clip(0) * ("entry" in design)
    followed = entry + np.ceil(random.uniform(300, 4000, len(days)))
    rows = pl.DataFrame({"log_hazard": log_hazard, "entry": entry, "days": np.minimum(np.ceil(days), followed)})
    rows = rows.with_columns(event=event & (days <= followed), competing=~event & (days <= followed))
    rows = rows.filter(pl.col("days") > pl.col("entry")).head(DESIGNS[design]).with_row_index("subject_id")
    answers = []
    for model, (shift, factor) in MODELS.items():
        guess = shift + factor * rows["log_hazard"].to_numpy()
        curves = {f"risk:{day:g}": risk_by(day, guess, competing) for day in DAYS}
        answers.append(rows.select("subject_id", model=pl.lit(model), **curves))
    return rows.drop("log_hazard"), pl.concat(answers)


def truth(design):
    competing = "competing" in design
    log_hazard, days, event = population(4_000_000, competing, np.random.default_rng(0))
    other = np.roll(np.arange(len(days)), 1)
    is_in_order = log_hazard > log_hazard[other]
    case = event & (days <= HORIZON)
    concordance = is_in_order[case & ((days[other] > days) | ~event[other])].mean()
    auc = is_in_order[case & ~case[other]].mean()
    log_hazard = log_hazard[:1_000_000]
    actual = risk_by(HORIZON, log_hazard, competing)
    overall = actual.mean()
    values = {}
    for model, (shift, factor) in MODELS.items():
        pairs = [
            (risk_by(day, log_hazard, competing), risk_by(day, shift + factor * log_hazard, competing)) for day in DAYS
        ]
        briers = [np.mean(true * (1 - true) + (true - given) ** 2) for true, given in pairs]
        given = pairs[-1][1]
        scores = {
            "uno_c": concordance,
            "time_auc": auc,
            "brier": briers[-1],
            "ipa": 1 - briers[-1] / (overall * (1 - overall)),
            "integrated_brier": np.trapezoid([0, *briers]) / len(DAYS),
            "oe_ratio": overall / given.mean(),
            "calibration_slope": 1 / factor,
            "ici": np.abs(actual - given).mean(),
            "net_benefit": np.mean((given > THRESHOLD) * (actual - (1 - actual) * THRESHOLD / (1 - THRESHOLD))),
        }
        values |= {(model, metric): value for metric, value in scores.items()}
    return values


def simulate(design, method):
    estimates.FEWEST_SUBJECTS, estimates.FEWEST_EVENTS = (0, 0) if method == "influence" else (10**9, 10**9)
    true = truth(design)
    metrics = list(dict.fromkeys(metric for _, metric in true))
    random = np.random.default_rng(1)
    found = defaultdict(list)
    for seed in range(STUDIES):
        labels, answers = study(design, random)
        results = harness.score(labels, answers, horizon_days=HORIZON, thresholds=THRESHOLD, metrics=metrics, seed=seed)
        for score in results["scores"]:
            if score["view"] == "penalised":
                value = true[score["model"], score["metric"]]
                found[score["metric"], score["model"]].append(
                    (score["low"] <= value <= score["high"], score["value"] - value)
                )
        for pair in results["comparisons"]:
            gap = true[pair["model"], pair["metric"]] - true[pair["baseline"], pair["metric"]]
            if pair["view"] == "penalised" and gap:
                found[pair["metric"], "paired"].append((pair["low"] <= gap <= pair["high"], pair["difference"] - gap))
        found["events"].append(results["scores"][0]["events"])
    print(f"{design}, by {method}: {np.mean(found['events']):.0f} events, {STUDIES} studies; coverage (bias)")
    for metric in metrics:
        means = {name: np.mean(found[metric, name], axis=0) for name in [*MODELS, "paired"] if found[metric, name]}
        cells = (f"{name} {covered:.1%} ({bias:+.4f})" for name, (covered, bias) in means.items())
        print(f"  {metric:18}", "  ".join(cells), flush=True)


def added_value(design):
    """How often a noisy copy of the true risks is said to add to them, and they to it."""
    random = np.random.default_rng(2)
    rejected = []
    for _ in range(STUDIES):
        labels, answers = study(design, random)
        true = answers.filter(model="true").select("subject_id", "model", risk=f"risk:{HORIZON}")
        noise = pl.Series(np.exp(random.normal(0, 0.5, true.height)))
        both = pl.concat([true, true.with_columns(model=pl.lit("noisy"), risk=1 - (1 - pl.col("risk")) ** noise)])
        settings = {"horizon_days": HORIZON, "bootstrap": 0, "metrics": "uno_c"}
        tests = [harness.score(labels, both, baseline=name, **settings)["added_value"][0] for name in ("true", "noisy")]
        rejected.append([test["clear"] for test in tests])
    false, real = np.mean(rejected, axis=0)
    print(f"{design}: added value found where there is none {false:.1%}, and where there is some {real:.1%}")


def main():
    limits = estimates.FEWEST_SUBJECTS, estimates.FEWEST_EVENTS
    for design in DESIGNS:
        for method in os.environ.get("METHODS", "resampling influence").split():
            simulate(design, method)
        added_value(design)
    estimates.FEWEST_SUBJECTS, estimates.FEWEST_EVENTS = limits


if __name__ == "__main__":
    main()
