"""Runs ALLIUM or ALLSorts as a command. It runs in the tool's own environment, with Python 3.8."""

from __future__ import annotations

import json
import os
import sys
from importlib import import_module
from pathlib import Path
from typing import Any


class Allium:
    def __init__(self, options: dict[str, str]) -> None:
        checkout = Path(options["checkout"])
        self.version = options["version"]
        if not (checkout / "src" / "allium").is_dir():
            raise ImportError("the checkout has no folder src/allium")
        sys.path.insert(0, str(checkout / "src"))
        self.model = import_module("allium.gex_classifier").GEXClassifier(self.version)
        signatures = import_module("pandas").read_csv(checkout / f"data/signatures/signature_genes_{self.version}.csv")
        self.genes = {"Ensembl ids": signatures["Gene ID"].tolist()}

    def predict(self, samples: Any) -> Any:
        return self.model.get_predictions(samples)


class Allsorts:
    def __init__(self, options: dict[str, str]) -> None:
        self.package = import_module("ALLSorts.allsorts")
        root = Path(import_module("ALLSorts.common").root_dir())
        self.model = import_module("joblib").load(root / "models/allsorts/allsorts.pkl.gz")
        for _, step in self.model.steps:
            step.n_jobs = 1  # the model keeps the setting that it was trained with
        self.genes = {"gene symbols": list(self.model.steps[0][1].genes)}

    def predict(self, samples: Any) -> Any:
        # One absent column is enough to change most of version 0.1's calls. A column of zeros changes little.
        samples = samples.reindex(columns=self.genes["gene symbols"], fill_value=0).astype("int64")
        if hasattr(self.package, "get_predictions"):  # after version 0.1
            calls, scores = self.package.get_predictions(samples, self.model)
            return scores.assign(Pred=list(calls["Prediction"]))
        return self.model.predict_proba(samples, parents=False).assign(Pred=list(self.model.predict(samples)))


def main() -> None:
    del sys.path[0]  # the modules beside this file must not hide the tool's
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # both tools print as they work
    for line in sys.stdin:
        message = json.loads(line)
        reply: dict[str, Any]
        try:
            if message["step"] == "start":
                tool = (Allium if sys.argv[1] == "allium" else Allsorts)(message["options"])
                reply = {"learnt": {"genes": tool.genes}}
            else:
                matrix = Path(message["folder"], "matrix.csv")
                samples = import_module("pandas").read_csv(matrix, index_col=0, keep_default_na=False).T
                rows = tool.predict(samples).to_dict("records")
                reply = {"answers": {id: as_text(rows[at]) for at, id in enumerate(samples.index)}}
        except Exception as error:
            reply = {"error": f"{type(error).__name__}: {error}"}
        print(json.dumps(reply), file=replies, flush=True)


def as_text(row: dict[str, Any]) -> dict[str, str]:
    """JSON has no NaN."""
    return {name: str(cell) for name, cell in row.items()}


if __name__ == "__main__":
    main()
