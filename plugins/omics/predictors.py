"""The classifiers as predictors. Every step is fitted in `fit`, so it sees one training fold and nothing else."""

from typing import Any, ClassVar, Literal, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import Field, model_validator

import harness

from . import options, spaces
from .matrix import Matrix

MAX_NAMED = 1000
MAX_TREE_ROWS = 2000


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

        from .fitting import some_rows

        rows, y = np.nonzero(self.task.indicators(labels))  # a case with several labels is an example of each
        if len(set(y)) < 2:
            raise harness.Failure("fit_error", "the training cases hold fewer than two classes")
        drawn = some_rows(y, self.options.max_cases, np.random.RandomState(self._seed))
        (used, rows), y = np.unique(rows[drawn], return_inverse=True), y[drawn]
        self._matrix, self._cases = Matrix(), len(used)
        X = self._matrix.fit_transform(harness.Cases(cases[place] for place in used))[rows]
        if not X.size:
            raise harness.Failure("fit_error", "no code, number or category differs between training cases")
        self._steps = self._unfitted_steps()
        for step in self._steps.values():
            X = step.fit_transform(X, y)
        self._scaler = StandardScaler(copy=False)
        self._model = self._tuned(X).fit(self._scaler.fit_transform(_some_column(X)), y)

    def predict_many(self, cases: harness.Cases) -> list[harness.Scores]:
        X = self._matrix.transform(cases)
        for step in self._steps.values():
            X = step.transform(X)
        seen = self._model.predict_proba(self._scaler.transform(_some_column(X))).clip(0, 1)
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
            # A category is a patient's text, so only its code is named.
            facts["selected"] = sorted({name.partition("=")[0] for name in names})
        return facts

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
        if tune := getattr(self.options, "tune", None):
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


def _threads(rows: int) -> int:
    """On a small fold, threads cost more than they save."""
    return 1 if rows < 1000 else -1


class Logistic(Classifier):
    """Ridge logistic regression on every gene and clinical field."""

    class Options(options.Steps):
        alpha: options.Positive | None = None
        """The ridge penalty. Default: chosen by cross-validation inside the training fold."""

    def estimator(self, rows: int) -> Any:
        from .logistic import RidgeLogistic

        return RidgeLogistic(self.options.alpha, self._seed)


class Svm(Classifier):
    """A support vector machine."""

    space = spaces.svm

    class Options(options.TunableSteps):
        kernel: Literal["linear", "rbf", "poly", "sigmoid"] = "linear"
        """The kernel, unless `tune` picks one."""
        c: options.Positive = 1.0
        """The cost of a row on the wrong side of the margin."""
        max_cases: int | None = Field(default=1000, ge=20)
        """Fit on a stratified draw of about this many training cases. The cost grows with its square, or faster."""

    def estimator(self, rows: int) -> Any:
        from . import svm

        return svm.Svm(self.options.kernel, self.options.c)


class SvmRfe(Svm):
    """The in-fold pipeline: the permutation filter, SVM-RFE down to 14 features, and a linear SVM."""

    class Options(Svm.Options):
        filter: options.Filter | None = Field(default_factory=options.Filter)
        """The permutation filter's settings, or `false`."""
        rfe: options.Rfe | None = Field(default_factory=options.Rfe)
        """SVM-RFE's settings, or `false`."""


class Knn(Classifier):
    """A vote among the nearest training cases."""

    space = spaces.knn

    class Options(options.TunableSteps):
        neighbours: int = Field(default=5, ge=1)
        """How many training cases vote."""

    def estimator(self, rows: int) -> Any:
        from sklearn.neighbors import KNeighborsClassifier

        return KNeighborsClassifier(min(self.options.neighbours, max(rows * 2 // 3, 1)))


class Tree(Classifier):
    """A decision tree."""

    space = spaces.tree

    def estimator(self, rows: int) -> Any:
        from sklearn.tree import DecisionTreeClassifier

        return DecisionTreeClassifier(random_state=self._seed)


class Forest(Classifier):
    """A random forest on every gene and clinical field."""

    space = spaces.forest

    class Options(options.TunableSteps):
        trees: int = Field(default=100, ge=1, le=10_000)
        """How many trees are grown."""

    def estimator(self, rows: int) -> Any:
        from sklearn.ensemble import RandomForestClassifier

        draws = MAX_TREE_ROWS if rows > MAX_TREE_ROWS else None
        return RandomForestClassifier(
            self.options.trees, max_samples=draws, random_state=self._seed, n_jobs=_threads(rows)
        )


class Xgboost(Classifier):
    """Gradient-boosted trees."""

    space = spaces.xgboost

    class Options(Forest.Options):
        @model_validator(mode="after")
        def _installed(self) -> Self:
            harness.require_extra("omics", "xgboost", what="the model xgboost")
            return self

    def estimator(self, rows: int) -> Any:
        from xgboost import XGBClassifier

        return XGBClassifier(n_estimators=self.options.trees, random_state=self._seed, n_jobs=_threads(rows))


class NaiveBayes(Classifier):
    """Gaussian naive Bayes."""

    class Options(options.Steps):
        max_cases: int | None = Field(default=2000, ge=20)
        """Fit on a stratified draw of about this many training cases, if there are more. `null` uses them all."""

    def estimator(self, rows: int) -> Any:
        from . import bayes

        return bayes.NaiveBayes()


PREDICTORS: dict[str, type[harness.Predictor]] = {
    "logistic": Logistic,
    "svm": Svm,
    "svm_rfe": SvmRfe,
    "knn": Knn,
    "tree": Tree,
    "forest": Forest,
    "xgboost": Xgboost,
    "naive_bayes": NaiveBayes,
}
