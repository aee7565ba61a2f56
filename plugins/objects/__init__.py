"""Functions and estimators that are passed to `model=` from Python."""

from collections.abc import Callable
from typing import Any

import harness

from .estimators import Estimator
from .functions import function_predictor


class PythonObject(harness.Predictor):
    """From Python only: a function, or a scikit-learn or scikit-survival estimator, as in model=pipeline."""

    answers_version = 1
    kinds = Estimator.kinds

    @classmethod
    def wrapping(cls, model: Any) -> type[harness.Predictor]:
        name = getattr(model, "__name__", type(model).__name__)
        if isinstance(model, harness.Predictor):
            raise harness.InputError(f"model {name}: give the class {name} itself; each fit makes its own instance")
        if isinstance(model, type):
            raise harness.InputError(f"model {name}: give an estimator such as {name}(), or a harness.Predictor class")
        if hasattr(model, "get_params") and hasattr(model, "fit"):
            return type(name, (Estimator,), {"given": staticmethod(model)})
        if callable(model):
            return function_predictor(model)
        raise harness.InputError(f"model {name}: it is no scikit-learn estimator; wrap it in a harness.Predictor class")

    def predict(self, case: harness.Case) -> Any:
        raise NotImplementedError("`wrapping` gives the class that predicts")


@harness.hookimpl
def register_predictors(register: Callable[[str, type[harness.Predictor]], None]) -> None:
    register("python/*", PythonObject)
