"""A small cohort with classes, and plugins for it."""

from pathlib import Path

import numpy as np
from support import plugin, row, table

TASK = """
question: Which subtype?
population: {diagnosis: DIAGNOSIS//breast}
landmark: {code: SAMPLE, line: null}
ranking: hits
outcome: %s
"""
HITS = """
kinds, views, chance = ("class", "ordinal"), ("accepted", "penalised", "fallback"), 0.5

def score(self, counts):
    weights = counts * self.sample.weights
    return weights @ (self.sample.calls == self.sample.truth).all(axis=1) / weights.sum(axis=1)

def tables(self):
    sample, calibration = self.sample, self.sample.calibration
    ids = [] if calibration is None else calibration.labels["subject_id"].to_list()
    return {"seen": [{"tested": sample.labels.height, "calibrating": ids, "fits": list(sample.fits)}]}
"""
NEAREST_MEAN = """
kinds, deterministic = ("class", "ordinal"), True

def fit(self, cases, labels):
    truth, values = self.task.indicators(labels), cases.numbers(["X"])[1]
    self.means, self.seen = values.T @ truth / np.maximum(truth.sum(axis=0), 1), len(cases)

def learnt(self):
    return {"seen": self.seen}

def predict_many(self, cases):
    return 1 / (1 + abs(cases.numbers(["X"])[1] - self.means))
"""
CUT = """
kinds = ("class", "ordinal")

def predict(self, case):
    return self.task.classes[int(case.value("X") > 1)]
"""


def sample(subject, x, *labels, site="north"):
    rows = [row(subject, 0, "DIAGNOSIS//breast"), row(subject, 0, "SAMPLE"), row(subject, 0, "X", x)]
    return [*rows, row(subject, 0, "SITE", text=site), *(row(subject, 0, "TYPE", text=label) for label in labels)]


def samples(count=60, *more):
    """A third are of class B, whose X is 2 higher."""
    noise = np.random.default_rng(0).normal(size=count)
    rows = [
        sample(f"s{n}", noise[n] + 2 * (n % 3 == 0), "AB"[n % 3 == 0], site=("north", "South")[n % 2])
        for n in range(count)
    ]
    return table([line for lines in (*rows, *more) for line in lines])


def class_study(outcome="{kind: class, label: TYPE, unknown: keep}", **settings):
    Path("typed.yaml").write_text(TASK % outcome)
    plugins = [plugin(HITS, "hits", "Scorer"), plugin(NEAREST_MEAN, "nearest"), plugin(CUT, "cut")]
    defaults = {"task": "typed.yaml", "data": samples(), "plugin": plugins, "model": ["nearest", "cut"], "out": "run"}
    return defaults | {"scoring": {"bootstrap": 50, "metrics": "hits"}} | settings
