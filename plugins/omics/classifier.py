"""What the classifiers share. Every step is fitted in `fit`, so it sees one training fold and nothing else."""

from typing import Any, ClassVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

import harness

from ..baselines.screening import targets_of
from . import options
from .matrix import Matrix

MAX_NAMED = 1000


class Classifier(harness.Predictor):
    """Filter, RFE and biclusters if asked for; then standardising, and the model with SMOTE, tuning and a threshold."""

    kinds = ("class",)
    deterministic = True
    batch_size = 4096
    Options: type[options.Steps] = options.TunableSteps
    space: ClassVar[Any] = None

    def estimator(self, rows: int) -> Any:
        """The untuned scikit-learn model, for a training set of this size."""
        raise NotImplementedError

    def fit(self, cases: harness.Cases, labels: pl.DataFrame) -> None:
        from sklearn.preprocessing import StandardScaler

        from .fitting import stratified_sample
        from .tuning import best_threshold, spare_rows

        rows, y = np.nonzero(self.task.indicators(labels))  # a case with several labels is an example of each
        if len(set(y)) < 2:
            raise harness.Failure("fit_error", "the training cases hold fewer than two classes")
        random = np.random.RandomState(self._seed)
        drawn = stratified_sample(y, self.options.max_cases, random)
        used, examples = np.unique(rows[drawn], return_inverse=True)
        self._matrix = Matrix(by_name=self.options.columns_by_name)
        self._cases = len(used)
        targets = targets_of(self.task, labels[used])
        X = self._matrix.fit_transform(harness.Cases(cases[place] for place in used), targets)[examples]
        if not X.size:
            raise harness.Failure("fit_error", "no code, number or category differs between training cases")
        self._steps = self._unfitted_steps()
        for step in self._steps.values():
            X = step.fit_transform(X, y[drawn])
        self._scaler = StandardScaler(copy=False)
        self._model = self._tuned(X)
        spare = spare_rows(y, drawn, random) if self._model.threshold == "f1" else drawn[:0]
        if len(spare):  # they set the threshold, so it needs no inner folds
            self._model.set_params(threshold=0.5)
        self._model.fit(self._scaler.fit_transform(_some_column(X)), y[drawn])
        if len(spare):
            scores = self._scores(harness.Cases(cases[place] for place in rows[spare]))
            self._model.threshold_ = best_threshold(scores[:, 1], y[spare] == y.max())

    def predict_many(self, cases: harness.Cases) -> list[harness.Scores]:
        seen = self._scores(cases)
        scores = np.zeros((len(cases), len(self.task.classes)))
        scores[:, self._model.classes_] = seen
        calls = [self.task.classes[call] for call in self._model.call(seen)]
        return [harness.Scores(row, call=[call]) for row, call in zip(scores.tolist(), calls, strict=True)]

    def learnt(self) -> dict[str, Any]:
        facts: dict[str, Any] = {"cases": self._cases, "features": len(self._matrix.names)}
        if len(self._model.classes_) == 2:
            facts["threshold"] = self._model.threshold_
        if self._model.n_trials_:
            facts |= {"parameters": self._model.best_params_, "trials": self._model.n_trials_}
        names = np.array(self._matrix.names)
        for name, step in self._steps.items():
            if name == "biclusters":
                facts |= {"patterns": len(step.patterns_), "search_cut_short": step.cut_short_}
            else:
                names = names[step.get_support()]
                facts[name] = len(names)
        if self._steps.keys() - {"biclusters"} and len(names) <= MAX_NAMED:
            facts["selected"] = np.unique(names).tolist()
        return facts

    def _scores(self, cases: harness.Cases) -> NDArray[np.float64]:
        """A column for each class that `fit` saw."""
        X = self._matrix.transform(cases)
        for step in self._steps.values():
            X = step.transform(X)
        return np.asarray(self._model.predict_proba(self._scaler.transform(_some_column(X))).clip(0, 1))

    def _unfitted_steps(self) -> dict[str, Any]:
        steps: dict[str, Any] = {}
        if self.options.filter or self.options.rfe:
            from .selection import PermutationFilter, SvmRfe

            if self.options.filter:
                steps["filter"] = PermutationFilter(random_state=self._seed, **self.options.filter.model_dump())
            if self.options.rfe:
                steps["rfe"] = SvmRfe(**self.options.rfe.model_dump())
        if self.options.biclusters:
            from .biclusters import Biclusters

            steps["biclusters"] = Biclusters(**self.options.biclusters.model_dump())
        return steps

    def _tuned(self, X: NDArray[np.float64]) -> Any:
        from sklearn.dummy import DummyClassifier

        from .tuning import TunedClassifier

        threshold = "f1" if self.options.threshold is None else self.options.threshold
        if not X.size:  # no pattern was found, which leaves the classes' shares
            return TunedClassifier(DummyClassifier(), threshold=0.5 if threshold == "f1" else threshold)
        model = TunedClassifier(self.estimator(len(X)), threshold=threshold, random_state=self._seed)
        tune = getattr(self.options, "tune", None)
        if tune:
            model.set_params(space=type(self).space, **tune.model_dump())
        if self.options.smote:
            from .smote import SvmSmote

            model.set_params(sampler=SvmSmote(random_state=self._seed))
        return model

    @property
    def _seed(self) -> int:
        return self.seed % 2**31


def _some_column(X: NDArray[np.float64]) -> NDArray[np.float64]:
    return X if X.size else np.zeros((len(X), 1))
