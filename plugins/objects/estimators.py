"""A scikit-learn or scikit-survival estimator as a predictor."""

import re
from typing import Any, ClassVar

import numpy as np
import polars as pl

import harness

from ..answers import AS_ANSWER, AnswerName
from .frames import Frames

PROBED_ROWS = 200


class Estimator(harness.Predictor):
    """Each fit has its own clone. Any `random_state` that is unset takes the study's seed."""

    answers_version = 1
    kinds = ("time_to_event", "class", "ordinal")
    deterministic = True
    uses_layout = True
    batch_size = 1024
    given: ClassVar[Any]

    class Options(harness.Predictor.Options):
        answer: AnswerName | None = None
        """What its `predict` gives. Needed only for a survival estimator that is not scikit-survival's."""

    @classmethod
    def needs_horizon(cls, options: Options) -> bool:
        return options.answer == "risk"

    def check(self, cases: harness.Cases) -> None:
        from sklearn.base import is_classifier

        classifies = hasattr(self.given, "__sklearn_tags__") and is_classifier(self.given)
        if self.task.classes and not classifies and not hasattr(self.given, "predict_proba"):
            raise harness.InputError("it is no classifier, but the task has classes")
        if not self.task.classes and classifies:
            raise harness.InputError("it is a classifier, but the task has a time to an event")

    def fit(self, cases: harness.Cases, labels: pl.DataFrame) -> None:
        from sklearn.base import clone

        if self.layout:  # a forest's draws, for one, follow the order of the rows
            places = {case.id: place for place, case in enumerate(cases)}
            order = [places[id] for id in self.layout.development_order if id in places]
            if len(order) == len(cases):
                cases = harness.Cases(cases[place] for place in order)
                labels = labels[order]
        self._frames = Frames(cases, self.layout.columns if self.layout else None)
        frame = self._frames.of(cases)
        outcomes = _classes(labels, self.task.classes) if self.task.classes else _follow_up(labels)
        self.model = clone(self.given)
        unset = [name for name, value in self.model.get_params().items() if _is_seed(name) and value is None]
        self.model.set_params(**dict.fromkeys(unset, self.seed))
        try:
            self.model.fit(frame, outcomes)
        except ValueError as error:
            if self._frames.text_columns and "could not convert string to float" in str(error):
                advice = "put an encoder such as sksurv.preprocessing.OneHotEncoder before it in a pipeline"
                raise harness.Failure(
                    "fit_error", f"it takes only numbers, but some columns hold text; {advice}"
                ) from None
            raise
        except TypeError as error:
            if str(outcomes.dtype) in str(error):
                advice = "use one that takes scikit-survival's outcomes, or fit it in a predictor class"
                raise harness.Failure("fit_error", f"it cannot learn from a time and an event; {advice}") from None
            raise
        if not self.task.classes:
            self._as_answer = self._meaning(frame.head(PROBED_ROWS))
            # With competing events, its curve would be that of a world without them.
            self._has_curve = "competing" not in labels.columns and _gives_curves(self.model, frame.head(1))

    def _meaning(self, frame: Any) -> Any:
        if self.options.answer:
            return AS_ANSWER[self.options.answer]
        predictions = np.asarray(self.model.predict(frame))
        extremes = frame.iloc[[predictions.argmax(), predictions.argmin()]]
        if _higher_is_worse(self.model, extremes):
            return harness.RiskScore
        return float if (predictions > 0).all() else lambda value: harness.RiskScore(-value)

    def predict_many(self, cases: harness.Cases) -> Any:
        frame = self._frames.of(cases)
        if self.task.classes:
            return self._class_answers(frame)
        answers = list(map(self._as_answer, np.ravel(self.model.predict(frame)).tolist()))
        return list(zip(answers, _curves(self.model, frame), strict=True)) if self._has_curve else answers

    def _class_answers(self, frame: Any) -> list[Any]:
        """Without probabilities, margins are squeezed between 0 and 1, in their order."""
        from scipy.special import expit, softmax

        calls = [str(label) for label in np.ravel(self.model.predict(frame)).tolist()]
        if hasattr(self.model, "predict_proba"):
            scores = np.asarray(self.model.predict_proba(frame))
        elif hasattr(self.model, "decision_function"):
            margins = np.asarray(self.model.decision_function(frame))
            scores = expit(np.column_stack([-margins, margins])) if margins.ndim == 1 else softmax(margins, axis=1)
        else:
            return calls
        names = [str(label) for label in np.asarray(self.model.classes_).tolist()]
        rows = zip(scores.tolist(), calls, strict=True)
        return [harness.Scores(dict(zip(names, row, strict=True)), [call]) for row, call in rows]


def _is_seed(parameter: str) -> bool:
    return parameter.rpartition("__")[2] == "random_state"


def _classes(labels: pl.DataFrame, classes: tuple[str, ...]) -> Any:
    """Classes that are whole numbers stay numbers, as a `class_weight` may name them."""
    if labels["label"].str.contains(",", literal=True).any():
        raise harness.Failure("fit_error", "an estimator takes one class for each patient, but some have several")
    are_numbers = all(re.fullmatch(r"0|-?[1-9]\d{0,15}", name) for name in classes)
    return (labels["label"].cast(pl.Int64) if are_numbers else labels["label"]).to_numpy()


def _follow_up(labels: pl.DataFrame) -> Any:
    if "entry" in labels.columns and (labels["entry"] > 0).any():
        raise harness.Failure(
            "fit_error", "scikit-survival cannot allow for delayed entry; use cox, or a predictor class"
        )
    return _structured(labels["event"].to_numpy(), labels["days"].to_numpy())


def _structured(event: Any, days: Any) -> Any:
    outcomes = np.empty(len(event), dtype=[("event", bool), ("time", np.float64)])
    outcomes["event"] = event
    outcomes["time"] = days
    return outcomes


def _higher_is_worse(model: Any, extremes: Any) -> bool:
    """Asks the estimator's own concordance whether the row with the highest prediction should end first."""
    from sklearn.frozen import FrozenEstimator
    from sklearn.pipeline import Pipeline
    from sksurv.base import SurvivalAnalysisMixin

    if isinstance(model, Pipeline):
        for _, step in model.steps[:-1]:
            extremes = extremes if step in (None, "passthrough") else step.transform(extremes)
        return _higher_is_worse(model[-1], extremes)
    if isinstance(model, SurvivalAnalysisMixin):
        return bool(SurvivalAnalysisMixin.score(model, extremes, _structured([True, True], [1, 2])) >= 0.5)
    for name in ("estimator",) if isinstance(model, FrozenEstimator) else ("best_estimator_", "estimator_"):
        if hasattr(model, name):
            return _higher_is_worse(getattr(model, name), extremes)
    raise harness.Failure("fit_error", "say what its predictions are, with answer: risk_score, risk or days")


def _gives_curves(model: Any, row: Any) -> bool:
    """Some have the method, and refuse under their parameters."""
    try:
        _curves(model, row)
    except (AttributeError, ValueError, NotImplementedError, TypeError):
        return False
    return True


def _curves(model: Any, frame: Any) -> harness.Curve:
    model = getattr(model, "best_estimator_", model)
    days = model.predict_survival_function(frame.head(1))[0].x
    return harness.Curve(days, model.predict_survival_function(frame, return_array=True))
