"""The settings of the classifiers' steps. A step is off unless it is given as `true` or with settings."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

import harness

Share = Annotated[float, Field(gt=0, le=1)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Filter(harness.Options):
    p: Share = 0.1
    permutations: int = Field(default=500, ge=0, le=100_000)
    """With 0, only the rank test is used."""
    alternative: Literal["two-sided", "less", "greater"] = "two-sided"


class Rfe(harness.Options):
    features: int = Field(default=14, ge=1)


class Biclusters(harness.Options):
    iterations: int = Field(default=9, ge=1, le=100)
    lift: Positive = 1.3
    levels: int = Field(default=10, ge=3, le=50)
    patterns: int = Field(default=250, ge=1, le=5000)
    min_rows: int = Field(default=4, ge=2)
    min_columns: int = Field(default=3, ge=1)
    p: Share = 1.0
    tolerance: float | None = Field(default=None, ge=0, allow_inf_nan=False)


class Tune(harness.Options):
    trials: int = Field(default=300, ge=1, le=10_000)
    patience: int = Field(default=150, ge=1)


class Steps(harness.Predictor.Options):
    filter: Filter | None = None
    rfe: Rfe | None = None
    biclusters: Biclusters | None = None
    smote: bool = False
    threshold: Annotated[float, Field(ge=0, le=1)] | None = None
    """The score from which the last of two classes is called. Default: the best F1 on inner folds."""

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

    @model_validator(mode="after")
    def _can_tune(self) -> Self:
        if self.tune:
            harness.require_extra("omics", "optuna", what="tune")
        return self
