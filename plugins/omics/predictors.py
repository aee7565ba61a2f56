"""The classifiers as predictors."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

import harness

from . import options, spaces
from .classifier import Classifier

MAX_TREE_ROWS = 2000


def _threads(rows: int) -> int:
    """One thread for a small fold, where more would cost more than they save; otherwise all."""
    return 1 if rows < 1000 else -1


class Logistic(Classifier):
    """Ridge logistic regression on every gene and clinical field."""

    answers_version = 2

    class Options(options.Steps):
        alpha: options.Positive | None = None
        """The ridge penalty. Default: chosen by cross-validation inside the training fold."""

    def estimator(self, rows: int) -> Any:
        from .logistic import RidgeLogistic

        return RidgeLogistic(self.options.alpha, self._seed)


class Svm(Classifier):
    """A support vector machine."""

    answers_version = 2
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

    answers_version = 2

    class Options(Svm.Options):
        filter: options.Filter | None = Field(default_factory=options.Filter)
        """The permutation filter's settings, or `false`."""
        rfe: options.Rfe | None = Field(default_factory=options.Rfe)
        """SVM-RFE's settings, or `false`."""


class Knn(Classifier):
    """A vote among the nearest training cases."""

    answers_version = 2
    space = spaces.knn

    class Options(options.TunableSteps):
        neighbours: int = Field(default=5, ge=1)
        """How many training cases vote."""

    def estimator(self, rows: int) -> Any:
        from sklearn.neighbors import KNeighborsClassifier

        return KNeighborsClassifier(min(self.options.neighbours, max(rows * 2 // 3, 1)))


class Tree(Classifier):
    """A decision tree."""

    answers_version = 2
    space = spaces.tree

    def estimator(self, rows: int) -> Any:
        from sklearn.tree import DecisionTreeClassifier

        return DecisionTreeClassifier(random_state=self._seed)


class Forest(Classifier):
    """A random forest on every gene and clinical field."""

    answers_version = 2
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

    answers_version = 2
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

    answers_version = 2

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
