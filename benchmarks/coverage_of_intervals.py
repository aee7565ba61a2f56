"""How often the plain, paired and adjusted intervals of Uno's C hold the truth, in simulated studies.

Each study has 300 or 400 patients, exponential times, uniform censoring and nine models of differing quality, so 36
pairs. The truth is each model's concordance among 400,000 uncensored patients. Every study goes through
`harness.score`. An adjusted study counts as covered only if all 36 intervals hold their truth.
"""

import os

import numpy as np
import polars as pl

import harness

STUDIES = int(os.environ.get("STUDIES", 400))
HORIZON = 1826
NOISE = {f"m{number}": noise for number, noise in enumerate(np.linspace(0.6, 2.2, 9))}
DESIGNS = {20: (300, 29_000), 200: (400, 2450)}
"""By expected events: the patients, and the mean days to the event at average risk."""


def draw(patients, mean_days, random, *, censored=True):
    risk = random.normal(size=patients)
    death = random.exponential(mean_days * np.exp(-0.7 * risk))
    followed = random.uniform(500, 4000, patients) if censored else np.inf
    ids = pl.Series("subject_id", np.arange(patients))
    labels = pl.DataFrame([ids]).with_columns(days=np.minimum(death, followed), event=(death <= followed).astype(int))
    guesses = {model: np.exp(-risk + random.normal(0, noise, patients)) for model, noise in NOISE.items()}
    return labels, pl.DataFrame([ids]).with_columns(**guesses).unpivot(
        index="subject_id", variable_name="model", value_name="days"
    )


def score(labels, predictions, **scoring):
    results = harness.score(labels, predictions, horizon_days=HORIZON, metrics="uno_c", **scoring)
    return (frame.filter(view="penalised") for frame in (results.scores, results.comparisons))


def main():
    for events, (patients, mean_days) in DESIGNS.items():
        random = np.random.default_rng(events)
        truth = dict(
            next(score(*draw(400_000, mean_days, random, censored=False), bootstrap=0))["model", "value"].rows()
        )
        true, gap = (pl.col(name).replace_strict(truth) for name in ("model", "baseline"))
        gap, held = true - gap, []
        for seed in range(STUDIES):
            scores, pairs = score(*draw(patients, mean_days, random), seed=seed)
            plain = scores.select(true.is_between("low", "high").mean(), pl.col("events").first()).row(0)
            paired = gap.is_between("low", "high").mean().alias("paired")
            held.append((*plain, *pairs.select(paired, gap.is_between("adjusted_low", "adjusted_high").all()).row(0)))
        held = np.array(held, dtype=float)
        (plain, seen, paired, adjusted), errors = held.mean(axis=0), held.std(axis=0) / np.sqrt(STUDIES)
        print(
            f"{seen:.0f} events, {STUDIES} studies: plain {plain:.1%} (± {errors[0]:.1%}), paired {paired:.1%} "
            f"(± {errors[2]:.1%}), all 36 adjusted {adjusted:.1%} (± {errors[3]:.1%}); each aims at 95%",
            flush=True,
        )


if __name__ == "__main__":
    main()
