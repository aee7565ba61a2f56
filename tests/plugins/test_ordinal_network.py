from itertools import pairwise

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.neural_network import MLPClassifier

from harness_plugins.ordinal.losses import LOSSES, to_slopes
from harness_plugins.ordinal.network import Network, gradient


def layers(parameters, sizes):
    for inputs, outputs in pairwise(sizes):
        layer, parameters = np.split(parameters, [(inputs + 1) * outputs])
        yield layer[:-outputs].reshape(inputs, outputs), layer[-outputs:]


def written_out(loss, parameters, sizes, features, truth, weights):
    """The losses as the manual states them."""
    for matrix, biases in layers(parameters, sizes):
        logits = features @ matrix + biases
        features = np.maximum(logits, 0)
    p, rows = softmax(logits, axis=1), np.arange(len(truth))
    far, entropy = 2.0 ** np.abs(np.arange(sizes[-1]) - truth[:, None]), -np.log(p[rows, truth])
    each = {
        "cross_entropy": entropy,
        "scaled": entropy * far[rows, p.argmax(axis=1)],
        "wrong_classes": -((far - 1) * np.log1p(-p)).sum(axis=1),
        "expected_cost": entropy + ((far - 1) * p).sum(axis=1),
    }
    return np.mean(weights * each[loss])


@pytest.mark.parametrize("sizes", [[3, 2], [4, 6, 5, 4], [2, 5, 7]])
@pytest.mark.parametrize("loss", LOSSES)
def test_gradients_equal_central_differences(loss, sizes):
    random = np.random.default_rng(len(sizes))
    parameters = random.normal(0, 0.6, sum((a + 1) * b for a, b in pairwise(sizes)))
    data = np.array(sizes), random.normal(size=(9, sizes[0])), random.integers(sizes[-1], size=9), random.random(9)
    expected = [
        (written_out(loss, parameters + step, *data) - written_out(loss, parameters - step, *data)) / 2e-6
        for step in 1e-6 * np.eye(len(parameters))
    ]
    assert gradient(parameters, *data, LOSSES.index(loss)) == pytest.approx(expected, rel=1e-5, abs=1e-6)


def test_a_sure_wrong_call_still_has_a_gradient():
    logits = np.array([[0, 0, 0, 500]], dtype=np.float32)
    to_slopes(logits, np.array([0]), np.ones(1), LOSSES.index("wrong_classes"))
    assert logits[0] == pytest.approx([-7 / 3, -7 / 3, -7 / 3, 7])


def network(**options):
    defaults = {"loss": "cross_entropy", "hidden": [8, 8], "epochs": 30, "batch": 32, "learning_rate": 0.01, "seed": 0}
    return Network(**defaults | options)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_from_one_start_it_trains_as_scikit_learn_does():
    random = np.random.default_rng(0)
    features = random.normal(size=(60, 3))
    labels = np.digitize(features.sum(axis=1), [-1, 0, 1])
    start, ours = network(epochs=0), network(batch=60)
    for model in (start, ours):
        model.fit(features, np.eye(4, dtype=bool)[labels], np.ones(60))

    # The first epoch only builds the layers. The peer remembers its loss, and would stop early for not beating it.
    peer = MLPClassifier((8, 8), alpha=0, batch_size=60, learning_rate_init=0.01, warm_start=True, random_state=1)
    peer.set_params(max_iter=1, n_iter_no_change=30).fit(features, labels)
    peer.coefs_, peer.intercepts_ = map(list, zip(*layers(start.parameters.astype(float), start.sizes), strict=True))
    peer.set_params(max_iter=30).fit(features, labels)
    assert peer.n_iter_ == 30
    assert ours.probabilities(features) == pytest.approx(peer.predict_proba(features), abs=1e-5)


def test_weights_move_the_probabilities():
    model = network(epochs=200, batch=100)
    model.fit(np.zeros((100, 1)), np.tile(np.eye(2, dtype=bool), (50, 1)), np.tile([1.0, 3.0], 50))
    assert model.probabilities(np.zeros((1, 1)))[0] == pytest.approx([0.25, 0.75], abs=0.01)
