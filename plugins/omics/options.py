"""The settings of the classifiers' steps. A step is off unless it is given as `true` or with settings."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

import harness

Share = Annotated[float, Field(gt=0, le=1)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Filter(harness.Options):
    p: Share = 0.1
    """The largest p-value, in either test, with which a feature is kept."""
    permutations: int = Field(default=500, ge=0, le=100_000)
    """Shuffles of the labels in the test of mutual information. With 0, only the rank test is used."""
    alternative: Literal["two-sided", "less", "greater"] = "two-sided"
    """The side of the rank test. `less` keeps features that are lower in the positive class."""


class Rfe(harness.Options):
    features: int = Field(default=14, ge=1)
    """How many features are left."""


class Biclusters(harness.Options):
    iterations: int = Field(default=9, ge=1, le=100)
    """Rounds of mining and masking."""
    lift: Positive = 1.3
    """The least ratio of some class's share among a pattern's patients to its share among all."""
    levels: int = Field(default=10, ge=3, le=50)
    """How many expression levels a feature is cut into."""
    patterns: int = Field(default=250, ge=1, le=5000)
    """How many patterns each round looks for, and how many are kept."""
    min_rows: int = Field(default=4, ge=2)
    """The fewest patients in a pattern."""
    min_columns: int = Field(default=3, ge=1)
    """The fewest features in a pattern."""
    p: Share = 1.0
    """The largest binomial p-value kept. It assumes independent genes, and is not corrected for the search."""
    tolerance: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    """Give 1 if every level is this near the pattern's, else 0, in place of the Euclidean distance."""


class Tune(harness.Options):
    trials: int = Field(default=300, ge=1, le=10_000)
    """The most trials."""
    patience: int = Field(default=150, ge=1)
    """Stop after this many trials without a gain."""


class Steps(harness.Predictor.Options):
    filter: Filter | None = None
    """Keep the features that pass a rank test or a permutation test of mutual information: `true`, or settings."""
    rfe: Rfe | None = None
    """Keep the features that SVM-RFE leaves: `true`, or settings."""
    biclusters: Biclusters | None = None
    """Replace the features by distances to discriminative expression patterns: `true`, or settings."""
    smote: bool = False
    """Oversample the smaller classes with SVM-SMOTE. Needs the `omics` extra."""
    threshold: Annotated[float, Field(ge=0, le=1)] | None = None
    """The score from which the last of two classes is called. Default: the best F1 on held-out training cases."""
    max_cases: int | None = Field(default=None, ge=20)
    """Fit on a stratified draw of about this many training cases, if there are more. `null` uses them all."""

    columns_by_name: bool = False
    """Order features, and break their ties, by name, as release 0.2 did. Its calibrations are applied with this."""

    @field_validator("filter", "rfe", "biclusters", "tune", mode="before", check_fields=False)
    @classmethod
    def _switch(cls, value: Any) -> Any:
        return ({} if value else None) if isinstance(value, bool) else value

    @model_validator(mode="after")
    def _can_oversample(self) -> Self:
        if self.smote:
            harness.require_extra("omics", "imblearn", what="smote")
        return self


class TunableSteps(Steps):
    tune: Tune | None = None
    """Tune the model's parameters by TPE, on the F1 of inner folds: `true`, or settings. Needs the `omics` extra."""

    @model_validator(mode="after")
    def _can_tune(self) -> Self:
        if self.tune:
            harness.require_extra("omics", "optuna", what="tune")
        return self
