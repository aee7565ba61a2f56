"""The class scorers against a scikit-learn bootstrap loop, and `mlp` against scikit-learn's MLPClassifier.

All on one core, by CPU time, without start-up. Our bootstrap covers the draws, which a study makes once for all its
scores. The loop is extrapolated from fewer resamples. The networks have the same layers, batches, epochs and optimiser.
"""

import statistics
import time
import warnings
from functools import partial
from types import SimpleNamespace

import numpy as np
from measure import show
from sklearn import metrics
from sklearn.neural_network import MLPClassifier
from threadpoolctl import threadpool_limits

from harness.stages.score.resampling import count_blocks
from harness_plugins.ordinal.network import Network
from harness_scorers import classes, ordinal

RESAMPLES = 1000
PEERS = {
    "auc": lambda truth, calls, scores: metrics.roc_auc_score(truth, scores[:, 1]),
    "f1": lambda truth, calls, scores: metrics.f1_score(truth, calls),
    "quadratic_kappa": lambda truth, calls, scores: metrics.cohen_kappa_score(truth, calls, weights="quadratic"),
}


def cpu_seconds(work):
    """The median of three rounds, after one that fills the caches."""
    times = [(work(), time.process_time())[1] for _ in range(4)]
    return statistics.median(np.diff(times))


def cohort(subjects, width):
    random = np.random.default_rng(subjects)
    features = random.normal(size=(subjects, 20))
    score = features @ random.normal(size=20) + random.normal(0, 1.5, subjects)
    return features, score.argsort().argsort() * width // subjects


def our_bootstrap(metric, truth, scores):
    one = np.eye(scores.shape[1], dtype=bool)
    sample = SimpleNamespace(classes=range(len(one)), predictions=scores, weights=np.ones(len(truth)))
    sample.truth, sample.calls = one[truth], one[scores.argmax(axis=1)]
    scorer = (classes.SCORERS | ordinal.SCORERS)[metric](sample)
    return np.concatenate([scorer.score(counts) for counts in count_blocks(len(truth), RESAMPLES, 0)])


def loop(metric, truth, scores, resamples):
    random, calls = np.random.default_rng(0), scores.argmax(axis=1)
    draws = (random.integers(len(truth), size=len(truth)) for _ in range(resamples))
    return [PEERS[metric](truth[rows], calls[rows], scores[rows]) for rows in draws]


def bootstraps():
    for subjects, timed in {103: 200, 10_000: 100, 100_000: 20}.items():
        for metric in PEERS:
            width = 4 if metric == "quadratic_kappa" else 2
            truth = cohort(subjects, width)[1]
            scores = np.random.default_rng(0).random((subjects, width)) * 0.8 + 0.2 * np.eye(width)[truth]
            ours, peer = partial(our_bootstrap, metric, truth, scores), partial(loop, metric, truth, scores, timed)
            assert np.allclose(ours()[:timed], peer()), "the same draws give other values"
            what = f"{RESAMPLES:,} resamples of {metric}, {subjects:,} subjects"
            show(what, cpu_seconds(ours), "scikit-learn", cpu_seconds(peer) * RESAMPLES / timed, at_least=2)


def networks():
    features, labels = cohort(10_000, 4)
    for rows, batch in ((375, 32), (7500, 32), (7500, 200)):
        ours = Network("cross_entropy", [32, 32], 50, batch, 0.001, 0)
        peer = MLPClassifier((32, 32), alpha=0, batch_size=batch, max_iter=50, n_iter_no_change=50, random_state=0)
        fit = partial(ours.fit, features[:rows], np.eye(4, dtype=bool)[labels[:rows]], np.ones(rows))
        peer_fit = partial(peer.fit, features[:rows].astype(np.float32), labels[:rows])
        what = f"50 epochs of {rows:,} rows in batches of {batch}"
        show(what, cpu_seconds(fit), "MLPClassifier", cpu_seconds(peer_fit), at_least=2)
        calls = ours.probabilities(features[7500:]).argmax(axis=1), peer.predict(features[7500:])
        print("  test accuracy: {:.3f} and {:.3f}".format(*np.mean(calls == labels[7500:], axis=1)))


def main():
    with threadpool_limits(1), warnings.catch_warnings(action="ignore", category=UserWarning):
        bootstraps()
        networks()


if __name__ == "__main__":
    main()
