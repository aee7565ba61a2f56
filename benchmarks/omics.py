"""The nested SVM protocol: 10 folds, each with 500 permutations, RFE, and 300 trials of 5 oversampled inner folds.

Ours is the whole `harness run`, from start-up to the report, with no early end to the tuning. The plain way is
scikit-learn, imbalanced-learn and optuna as their manuals use them, extrapolated from one fold with 5 permutations and
30 trials. Both are in CPU seconds. The series is simulated, in the shape of GSE132348, unless HODGKIN names that file.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import optuna
from imblearn.over_sampling import SVMSMOTE
from imblearn.pipeline import make_pipeline
from measure import show, usage
from scipy.stats import mannwhitneyu
from sklearn.feature_selection import RFE, mutual_info_classif
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from harness_plugins.omics import spaces
from harness_plugins.omics.geo_files import read_series
from harness_plugins.omics.selection import PermutationFilter

FOLDS, PERMUTATIONS, TRIALS = 10, 500, 300
TIMED_PERMUTATIONS, TIMED_TRIALS = 5, 30
STUDY = f"""
task: response_hodgkin
model: {{use: svm_rfe, smote: true, tune: {{trials: {TRIALS}, patience: {TRIALS}}}}}
split: {{folds: {FOLDS}, repeats: 1}}
"""


def simulate(path):
    random = np.random.default_rng(0)
    positive = np.arange(103) < 21
    values = random.normal(8, 1.5, (765, 103)) - 0.8 * np.outer(np.arange(765) < 40, positive)
    facts = [[f"interim pet response: {'positive' if one else 'negative'}" for one in positive]]
    facts += [["stage: II A"] * 103, ["lmr>2.1: yes"] * 103]
    lines = [["!Sample_characteristics_ch1", *row] for row in facts]
    lines += [["!series_matrix_table_begin"], ["ID_REF", *(f"GSM{n}" for n in range(103))]]
    lines += [[f"G{n}", *map(str, row.round(2))] for n, row in enumerate(values)] + [["!series_matrix_table_end"]]
    path.write_text("".join("\t".join(line) + "\n" for line in lines))
    return path


def cpu(work):
    started = time.process_time()
    work()
    return time.process_time() - started


def plain_fold(X, y):
    """The CPU seconds of one outer fold's filter, RFE and tuning."""
    random = np.random.default_rng(0)
    passes = [cpu(lambda: mutual_info_classif(X, random.permutation(y))) for _ in range(TIMED_PERMUTATIONS)]
    filtering = np.mean(passes) * (PERMUTATIONS + 1) + cpu(lambda: mannwhitneyu(X[y], X[~y]))
    X = PermutationFilter(random_state=0).fit_transform(X, y)
    rfe = RFE(SVC(kernel="linear"), n_features_to_select=14)
    eliminating = cpu(lambda: rfe.fit(X, y))
    X = StandardScaler().fit_transform(rfe.transform(X))

    def objective(trial):
        model = make_pipeline(SVMSMOTE(random_state=0), SVC(max_iter=1_000_000, **spaces.svm(trial, len(y))))
        return cross_val_score(model, X, y, cv=5, scoring="f1").mean()

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=0))
    tuning = cpu(lambda: study.optimize(objective, TIMED_TRIALS)) * TRIALS / TIMED_TRIALS
    return filtering, eliminating, tuning


def main():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(os.environ.get("HODGKIN") or simulate(Path(folder, "series_matrix.txt")))
        series = read_series(path)
        y = np.array([known["INTERIM_PET_RESPONSE"] == "positive" for known in series.facts])[:103]
        training, _ = next(StratifiedKFold(FOLDS, shuffle=True, random_state=0).split(y, y))
        X, y = series.values[training], y[training]
        filtering, eliminating, tuning = plain_fold(X, y)
        Path(folder, "study.yaml").write_text(STUDY)
        run = [sys.executable, "-m", "harness", "run", Path(folder, "study.yaml")]
        ours = usage(*run, f"data={path}", f"out={folder}/run")

    show("The nested protocol", ours.cpu, "the plain way", FOLDS * (filtering + eliminating + tuning), at_least=30)
    selector = PermutationFilter(random_state=0)
    show("One fold's filter", cpu(lambda: selector.fit(X, y)), "scikit-learn", filtering, at_least=2)


if __name__ == "__main__":
    main()
