"""The ranges that tuning searches. Each function draws one model's parameters from an optuna trial."""

from typing import Any


def svm(trial: Any, rows: int) -> dict[str, Any]:
    kernel = trial.suggest_categorical("kernel", ["linear", "rbf", "poly", "sigmoid"])
    drawn = {
        "kernel": kernel,
        "C": trial.suggest_float("C", 1, 100),
        "shrinking": trial.suggest_categorical("shrinking", [True, False]),
    }
    if kernel != "linear":
        drawn["gamma"] = trial.suggest_categorical("gamma", ["scale", "auto"])
    if kernel in ("poly", "sigmoid"):
        drawn["coef0"] = trial.suggest_int("coef0", -20, 20)
    return drawn


def knn(trial: Any, rows: int) -> dict[str, Any]:
    return {
        "n_neighbors": trial.suggest_int("n_neighbors", 2, min(40, rows)),
        "weights": trial.suggest_categorical("weights", ["uniform", "distance"]),
    }


def tree(trial: Any, rows: int) -> dict[str, Any]:
    return _growth(trial) | {
        "splitter": trial.suggest_categorical("splitter", ["best", "random"]),
        "max_features": trial.suggest_categorical("max_features", [None, "sqrt", "log2"]),
    }


def forest(trial: Any, rows: int) -> dict[str, Any]:
    return _growth(trial) | {"n_estimators": trial.suggest_int("n_estimators", 20, 200, step=10)}


def xgboost(trial: Any, rows: int) -> dict[str, Any]:
    return {
        "learning_rate": trial.suggest_float("learning_rate", 1e-4, 0.9, log=True),
        "reg_alpha": trial.suggest_float("reg_alpha", 1e-4, 0.1, log=True),
        "n_estimators": trial.suggest_int("n_estimators", 20, 500, step=10),
    }


def _growth(trial: Any) -> dict[str, Any]:
    return {
        "criterion": trial.suggest_categorical("criterion", ["gini", "entropy"]),
        "max_depth": trial.suggest_int("max_depth", 1, 40),
        "min_samples_split": trial.suggest_int("min_samples_split", 2, 20),
        "min_samples_leaf": trial.suggest_int("min_samples_leaf", 1, 20),
        "ccp_alpha": trial.suggest_float("ccp_alpha", 1e-4, 0.2, log=True),
    }
