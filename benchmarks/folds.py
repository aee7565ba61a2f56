"""Out-of-fold predictions on simulated patients, for the benchmarks of cross-validation."""

import numpy as np
import polars as pl

from harness_plugins.baselines.heads import RidgeCox, RidgeLogistic

HORIZON = 1826


def survival_patients(random, count, *, effect, mean_days=2450, features=10, censored=True):
    """Features, days and events. Every feature has the same share of `effect`, the SD of the log hazard."""
    x = random.normal(size=(count, features))
    death = random.exponential(mean_days * np.exp(-effect * x.sum(axis=1) / np.sqrt(features)))
    followed = random.uniform(500, 4000, count) if censored else np.inf
    return x, np.minimum(death, followed), death <= followed


def survival_labels(days, event):
    return pl.DataFrame({"subject_id": np.arange(len(days)), "days": days, "event": event.astype(int)})


def cox(x, days, event, alpha=None):
    """The built-in model's head, as a function from features to its answer in days."""
    head = RidgeCox(alpha, 0)
    head.fit(x, days, event, HORIZON)

    def predict(new):
        times, survival = head.curves(new)
        edges = np.minimum(np.append(times, HORIZON), HORIZON)
        return edges[0] + survival @ np.diff(edges)

    predict.coefficients = head.coefficients
    return predict


def out_of_fold_days(x, days, event, folds, alpha=None):
    predicted = np.empty(len(days))
    for fold in np.unique(folds):
        train = folds != fold
        predicted[~train] = cox(x[train], days[train], event[train], alpha)(x[~train])
    return pl.DataFrame({"subject_id": np.arange(len(days)), "fold": folds, "days": predicted})


def stratified_folds(random, positive, count):
    """As the harness draws them: the subjects of each class go to the folds in turn."""
    folds = np.empty(len(positive), int)
    folds[np.lexsort((random.random(len(positive)), positive))] = np.arange(len(positive)) % count
    return folds


def logistic(x, positive, new):
    """The built-in model's head, which tunes its own penalty."""
    head = RidgeLogistic(None, 0)
    head.fit(x, np.column_stack([~positive, positive]))
    return head.probabilities(new)[:, 1]


def centroid(x, positive, new, genes=None):
    """Nearest centroid, on the `genes` whose means differ most."""
    means = x[positive].mean(axis=0), x[~positive].mean(axis=0)
    gap = means[0] - means[1]
    chosen = np.argsort(-np.abs(gap))[:genes]
    margin = (new - (means[0] + means[1]) / 2)[:, chosen] @ gap[chosen]
    return 0.5 + np.arctan(margin) / np.pi


def selected(x, positive, new):
    return centroid(x, positive, new, genes=14)


def out_of_fold_scores(x, positive, repeats, learner):
    """`repeats` has the folds of each repeat."""
    frames = []
    for repeat, folds in enumerate(repeats, 1):
        scores = np.empty(len(positive))
        for fold in np.unique(folds):
            train = folds != fold
            scores[~train] = learner(x[train], positive[train], x[~train])
        columns = {"subject_id": np.arange(len(x)), "repeat": repeat, "fold": folds}
        frames.append(pl.DataFrame(columns | {"score:negative": 1 - scores, "score:positive": scores}))
    return pl.concat(frames)
