"""What `sample.controls=3` saves and costs: the share of the calls, the bias, the intervals' width and their coverage.

A simulated study has 3,000 test patients and two tasks, with a third of the patients censored before the horizon. Each
task has the stated share of events by the horizon, and about half of them are in patients who have the other task's
too. Two models answer three times each, with noise. The sample is the engine's own. The truth comes from two million
uncensored patients, and uses none of the scorers. The bias is against the same study's score on everyone.

STUDIES sets how many are simulated, and DESIGNS which: for example "0.05 0.05+competing 0.05+entry 0.05+influence".
"""

import os
from collections import defaultdict

import numpy as np
import polars as pl
from scipy.optimize import brentq

import harness
from harness.stages.prepare.sampling import sampling_weights
from harness.stages.score import estimates

STUDIES = int(os.environ.get("STUDIES", 20))
DESIGNS = os.environ.get("DESIGNS", "0.05 0.09 0.19").split()
WITH_EVERYONE = 5
"""Every fifth study is resampled with everyone too, for the widths."""
PATIENTS = 3000
CONTROLS = 3
REPETITIONS = 3
HORIZON = 1000
TASKS = ("first", "second")
MODELS = {"better": 0.4, "worse": 0.8}
"""The standard deviation of the error in each one's log hazard. Each repetition adds an error of 0.3."""
METRICS = ("uno_c", "time_auc", "brier", "ipa", "oe_ratio", "net_benefit")
THRESHOLD = 0.1


def population(size, scale, design, random):
    """By task, the day of the first event and whether it is the one of interest; and by model, each risk."""
    log_hazard = random.normal(0, 0.8, size)
    shared = random.exponential(1, size)
    other = random.exponential(4000, size) if "competing" in design else np.inf
    outcomes = {}
    for task in TASKS:
        days = np.where(random.random(size) < 0.7, shared, random.exponential(1, size)) * scale / np.exp(log_hazard)
        outcomes[task] = np.minimum(days, other), days < other
    risks = {}
    for model, error in MODELS.items():
        guesses = log_hazard + random.normal(0, error, size) + random.normal(0, 0.3, (REPETITIONS, size))
        risks[model] = -np.expm1(-HORIZON / scale * np.exp(guesses * 0.64 / (0.64 + error**2)))
    return outcomes, risks


def observed(days, event, design, random):
    """Each patient's labels in every task. With delayed entry, only those who entered are kept."""
    entry = random.uniform(-600, 400, len(days[0])).clip(0) * ("entry" in design)
    followed = entry + random.uniform(1, 3 * HORIZON, len(entry))
    for own, is_event in zip(days, event, strict=True):
        ended = own <= followed
        columns = {"days": np.minimum(own, followed), "event": ended & is_event, "competing": ended & ~is_event}
        rows = pl.DataFrame(columns | {"entry": entry, "subject_id": np.arange(len(entry)).astype(str)})
        yield rows.filter(own > entry)


def scale_for(design):
    """The time scale that gives the design's share of events."""

    def excess(log_scale):
        random = np.random.default_rng(0)
        days, event = population(200_000, np.exp(log_scale), design, random)[0][TASKS[0]]
        labels = next(observed([days], [event], design, random))
        return (labels["event"] & (labels["days"] <= HORIZON)).mean() - float(design.partition("+")[0])

    return np.exp(brentq(excess, 7, 12, xtol=1e-3))


def truth(scale, design):
    """By model and metric. The tasks are alike."""
    outcomes, answers = population(2_000_000, scale, design, np.random.default_rng(0))
    days, event = outcomes[TASKS[0]]
    case = event & (days <= HORIZON)
    cases = np.flatnonzero(case).repeat(20)
    others = np.random.default_rng(1).integers(len(days), size=len(cases))
    values = {}
    for model, repeated in answers.items():
        risks = np.median(repeated, axis=0)
        is_in_order = risks[cases] > risks[others]
        brier = np.mean((case - risks) ** 2)
        scores = {
            "uno_c": is_in_order[(days[others] > days[cases]) | ~event[others]].mean(),
            "time_auc": is_in_order[~case[others]].mean(),
            "brier": brier,
            "ipa": 1 - brier / case.var(),
            "oe_ratio": case.mean() / risks.mean(),
            "net_benefit": np.mean((risks > THRESHOLD) * (case - ~case * THRESHOLD / (1 - THRESHOLD))),
        }
        values |= {(model, metric): value for metric, value in scores.items()}
    return values


def study(scale, design, seed):
    """The labels with their sampling weights, and every answer."""
    random = np.random.default_rng([1, seed])
    outcomes, risks = population(PATIENTS, scale, design, random)
    by_task = list(observed(*zip(*outcomes.values(), strict=True), design, random))
    is_case = pl.col("event") & (pl.col("days") <= HORIZON)
    weights = sampling_weights([rows.select("subject_id", is_case=is_case) for rows in by_task], CONTROLS, seed, "")
    labels = pl.concat(rows.with_columns(task=pl.lit(task)) for task, rows in zip(TASKS, by_task, strict=True))
    ids = np.arange(PATIENTS).astype(str)
    answers = pl.concat(
        pl.DataFrame({"subject_id": ids, "risk": own, "model": model, "repetition": number})
        for model, repeated in risks.items()
        for number, own in enumerate(repeated, 1)
    )
    return labels.join(weights, on="subject_id"), answers.join(labels["task", "subject_id"], on="subject_id")


def scored(labels, answers, **settings):
    """By task, model or `paired`, and metric: the value and its interval."""
    answers = answers.group_by("task", "model", "subject_id").agg(pl.col("risk").median())  # as the engine would
    settings |= {"horizon_days": HORIZON, "metrics": list(METRICS), "thresholds": THRESHOLD, "baseline": "worse"}
    results = harness.score(labels, answers, **settings)
    found = {}
    for score in results["scores"]:
        if score["view"] == "penalised":
            found[score["task"], score["model"], score["metric"]] = score["value"], score["low"], score["high"]
    for pair in results["comparisons"]:
        if pair["view"] == "penalised":
            found[pair["task"], "paired", pair["metric"]] = pair["difference"], pair["low"], pair["high"]
    return found


def simulate(design):
    limits = estimates.FEWEST_SUBJECTS, estimates.FEWEST_EVENTS
    if "influence" in design:
        estimates.FEWEST_SUBJECTS = estimates.FEWEST_EVENTS = 0
    scale = scale_for(design)
    true = truth(scale, design)
    true |= {("paired", metric): true["better", metric] - true["worse", metric] for metric in METRICS}
    covered, gaps, widths = defaultdict(list), defaultdict(list), defaultdict(list)
    shares = []
    for seed in range(STUDIES):
        labels, answers = study(scale, design, seed)
        shares.append((labels["sampling_weight"] > 0).mean())
        sampled = scored(labels, answers, seed=seed)
        has_widths = seed % WITH_EVERYONE == 0
        everyone = scored(labels.drop("sampling_weight"), answers, seed=seed, bootstrap=1000 * has_widths)
        for key, (value, low, high) in sampled.items():
            name = "paired" if key[1] == "paired" else "single", key[2]
            covered[name].append(low <= true[key[1:]] <= high)
            gaps[name].append(value - everyone[key][0])
            if has_widths:
                widths[name].append((high - low, everyone[key][2] - everyone[key][1]))
    estimates.FEWEST_SUBJECTS, estimates.FEWEST_EVENTS = limits
    print(f"Events {design}: {np.mean(shares):.0%} of the calls, {STUDIES} studies of {len(TASKS)} tasks")
    for metric in METRICS:
        cells = []
        for name in (("paired", metric), ("single", metric)):
            width = np.divide(*np.mean(widths[name], axis=0))
            error = np.reshape(gaps[name], (STUDIES, -1)).mean(axis=1).std() / np.sqrt(STUDIES)
            bias = f"{np.mean(gaps[name]):+.4f} (SE {error:.4f})"
            cells.append(f"{name[0]}: {width:.2f} as wide, covers {np.mean(covered[name]):.1%}, bias {bias}")
        print(f"  {metric:12}", "   ".join(cells), flush=True)


def added_value(design):
    """How often a noisy copy of a model's risks is said to add to them, at the 5% level."""
    scale = scale_for(design)
    rejected = []
    for seed in range(STUDIES):
        labels, answers = study(scale, design, seed)
        own = answers.filter(model="better", repetition=1)
        noise = np.exp(np.random.default_rng([2, seed]).normal(0, 0.5, own.height))
        noisy = own.with_columns(model=pl.lit("noisy"), risk=1 - (1 - pl.col("risk")) ** noise)
        settings = {"horizon_days": HORIZON, "bootstrap": 0, "metrics": "uno_c", "baseline": "better"}
        tests = harness.score(labels, pl.concat([own, noisy]), **settings)["added_value"]
        rejected += [test["p_value"] < 0.05 for test in tests]
    print(f"  Added value is found where there is none in {np.mean(rejected):.1%}", flush=True)


def main():
    for design in DESIGNS:
        simulate(design)
        added_value(design)


if __name__ == "__main__":
    main()
