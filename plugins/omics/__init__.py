"""Classifiers of gene expression, and the GEO source.

The steps are scikit-learn estimators: `selection.PermutationFilter`, `selection.SvmRfe`, `biclusters.Biclusters`,
`smote.SvmSmote` and `tuning.TunedClassifier`.
"""

from collections.abc import Callable

import harness

from .geo import Geo
from .predictors import PREDICTORS


@harness.hookimpl
def register_predictors(register: Callable[[str, type[harness.Predictor]], None]) -> None:
    for name, predictor in PREDICTORS.items():
        register(name, predictor)


@harness.hookimpl
def register_sources(register: Callable[[str, type[harness.Source]], None]) -> None:
    register("geo", Geo)
