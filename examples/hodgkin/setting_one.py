"""Why selecting genes on all samples gives an AUC near 1: it does so on shuffled labels too.

    python examples/hodgkin/setting_one.py GSE132348_family.soft.gz [SHUFFLES]

This is the paper's setting I: the filter and SVM-RFE see every label, and only then are ten stratified 70/30 splits
scored. It leaks on purpose, which is why it is a script and no task. Beside it, the same steps are fitted on each
training part alone. The SVM is linear and untuned, with no oversampling.
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.model_selection import StratifiedShuffleSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from harness_plugins.omics.geo import Geo
from harness_plugins.omics.selection import PermutationFilter, SvmRfe


def cohort(path):
    """The features and labels of the samples with complete records."""
    events = Geo(Geo.Options(), Path(path)).load().events
    flags = {"M": 1, "F": 0, "yes": 1, "no": 0, "positive": 1, "negative": 0}
    value = pl.coalesce("numeric_value", pl.col("text_value").replace_strict(flags, default=None))
    cells = events.select("subject_id", "code", value=value).drop_nulls()
    table = cells.pivot("code", index="subject_id").drop("subject_id").drop_nulls()
    return table.drop("INTERIM_PET_RESPONSE").to_numpy(), table["INTERIM_PET_RESPONSE"].to_numpy()


def aucs(X, y):
    """The mean AUC with selection on all samples, and with selection inside each split."""
    selection = make_pipeline(PermutationFilter(alternative="less", random_state=0), SvmRfe())
    splits = StratifiedShuffleSplit(10, test_size=0.3, random_state=0)
    svm = SVC(kernel="linear")
    leaky = cross_val_score(svm, selection.fit_transform(X, y), y, cv=splits, scoring="roc_auc")
    honest = cross_val_score(make_pipeline(selection, svm), X, y, cv=splits, scoring="roc_auc")
    return leaky.mean(), honest.mean()


def main(path, shuffles="10"):
    X, y = cohort(path)
    random = np.random.default_rng(0)
    real = aucs(X, y)
    null = np.array([aucs(X, random.permutation(y)) for _ in range(int(shuffles))])
    print(f"{len(y)} samples, {y.sum():.0f} positive, {X.shape[1]} features")
    print(f"{'Genes selected on':<22}{'True labels':<14}Shuffled labels: mean (range of {shuffles})")
    for name, value, shuffled in zip(["all samples", "training samples"], real, null.T, strict=True):
        print(f"{name:<22}{value:<14.2f}{shuffled.mean():.2f} ({shuffled.min():.2f} to {shuffled.max():.2f})")


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) > 1 else sys.exit(__doc__)
