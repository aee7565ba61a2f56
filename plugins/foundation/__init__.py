"""Frozen foundation models under a linear head."""

from collections.abc import Callable

import harness

from .coverage import Coverage
from .precomputed import Precomputed
from .pretrained import Pretrained


@harness.hookimpl
def register_predictors(register: Callable[[str, type[harness.Predictor]], None]) -> None:
    register("probe/*", Pretrained)
    register("embeddings", Precomputed)


@harness.hookimpl
def register_scorers(register: Callable[[str, type[harness.Scorer]], None]) -> None:
    register("probe_coverage", Coverage)
