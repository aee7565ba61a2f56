"""Frozen foundation models: under a linear head, or answering as language models."""

from collections.abc import Callable

import harness

from .coverage import Coverage
from .open_model import OpenModel
from .precomputed import Precomputed
from .pretrained import Pretrained


@harness.hookimpl
def register_predictors(register: Callable[[str, type[harness.Predictor]], None]) -> None:
    register("probe/*", Pretrained)
    register("hf/*", OpenModel)
    register("embeddings", Precomputed)


@harness.hookimpl
def register_scorers(register: Callable[[str, type[harness.Scorer]], None]) -> None:
    register("probe_coverage", Coverage)
