"""SVM-SMOTE that copes with small training folds. Needs the `omics` extra."""

from typing import Any

import numpy as np
from imblearn.over_sampling import SMOTE, SVMSMOTE
from imblearn.over_sampling.base import BaseOverSampler


class SvmSmote(BaseOverSampler):  # type: ignore[misc]
    """Grows each smaller class towards the size of the largest, with imbalanced-learn's `SVMSMOTE` (Nguyen 2011).

    A class with few members uses fewer neighbours, and a class of one is left alone. If all of a class's support
    vectors are surrounded by other classes, SVM-SMOTE has nowhere to start, and plain SMOTE grows that class.
    """

    def __init__(self, sampling_strategy: Any = "auto", random_state: Any = None) -> None:
        self.sampling_strategy = sampling_strategy
        self.random_state = random_state

    def _fit_resample(self, X: Any, y: Any) -> tuple[Any, Any]:
        rows = [X]
        labels = [y]
        for label, more in self.sampling_strategy_.items():
            members = np.count_nonzero(y == label)
            if more and members > 1:
                settings = {"sampling_strategy": {label: members + more}, "k_neighbors": min(5, members - 1)}
                settings["random_state"] = self.random_state
                try:
                    grown = SVMSMOTE(m_neighbors=min(10, len(y) - 1), **settings).fit_resample(X, y)
                except ValueError:
                    grown = SMOTE(**settings).fit_resample(X, y)
                rows.append(grown[0][len(y) :])
                labels.append(grown[1][len(y) :])
        return np.vstack(rows), np.concatenate(labels)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        return tags
