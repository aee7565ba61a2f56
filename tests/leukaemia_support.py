"""Score tables, matrices and stand-ins for the three classifiers."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl

import harness

SUBTYPES = ["BCR::ABL1", "DUX4-r", "high hyperdiploid"]
SYMBOLS = ["CD19", *(f"G{n}" for n in range(1, 60))]
ENSEMBL = [f"ENSG{n:011}" for n in range(60)]
IDS = [f"s{n}" for n in range(12)]
TRUTH = [SUBTYPES[n % 3] for n in range(12)]


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)
    return name


def run(data, model, out="run", **settings):
    """By default every sample is tested. No report is made."""
    study = {"split": {"development": 0}, "scoring": {"bootstrap": 0}} | settings
    harness.predict(out=harness.prepare(task="all_subtype", data=data, model=model, out=out, **study))
    return harness.score(out=out)


def accuracy(results, model):
    rows = results.scores.filter(model=model, metric="accuracy", view="penalised", group="all")
    return rows["value"].item()


def answers(results):
    return {row["subject_id"]: row for row in results.predictions.iter_rows(named=True)}


def counts():
    """Of the first three genes, that of the sample's subtype is the highest."""
    values = np.random.default_rng(0).integers(30, 90, (12, 60)).astype(float)
    values[np.arange(12), np.arange(12) % 3] = 5000
    return values


def cohort(values, genes, ids=IDS):
    """Write a matrix with genes in rows, and its labels."""
    matrix = pl.DataFrame(values.T, ids, orient="row").insert_column(0, pl.Series("gene", genes))
    matrix.write_csv("matrix.csv")
    pl.DataFrame({"id": IDS, "subtype": TRUTH}).write_csv("labels.csv")
    return {"use": "matrix.csv", "labels": "labels.csv"}


def allium():
    """Stand-ins have the tools' interfaces, and score each of three subtypes by its gene's share."""
    write("allium/data/signatures/signature_genes_v3.csv", "Gene ID\n" + "\n".join(ENSEMBL[:20]))
    write("allium/src/allium/__init__.py", "")
    write(
        "allium/src/allium/gex_classifier.py",
        f"""
class GEXClassifier:
    def __init__(self, version):
        print("loading", version)

    def get_predictions(self, samples):
        scores = 2 ** samples[{ENSEMBL[:3]}].set_axis({SUBTYPES}, axis=1)
        scores = scores.div(scores.sum(axis=1), axis=0)
        others = {{"aneuploidy.classifier.proba": 0.5, "iAMP21.classifier.proba": float("nan")}}
        return scores.add_suffix(".classifier.proba").assign(**others, GEX_subtype_V2=scores.idxmax(axis=1))
""",
    )
    return {"use": "allium", "checkout": "allium", "python": sys.executable}


def allsorts(monkeypatch, recent=False):
    write("site/ALLSorts/__init__.py", "")
    write(
        "site/ALLSorts/common.py",
        f"""
import pathlib, types

def root_dir():
    return pathlib.Path(__file__).parent

class Model:
    steps = [("preprocess", types.SimpleNamespace(genes={SYMBOLS[:20]}))]

    def predict_proba(self, samples, parents):
        scores = samples[{SYMBOLS[:3]}].set_axis(["Ph", "DUX4", "High hyperdiploid"], axis=1)
        return scores.div(scores.sum(axis=1), axis=0)

    def predict(self, samples):
        return list(self.predict_proba(samples, False).idxmax(axis=1))
""",
    )
    later = "def get_predictions(x, model):\n    return {'Prediction': model.predict(x)}, model.predict_proba(x, False)"
    write("site/ALLSorts/allsorts.py", later if recent else "")
    write("site/ALLSorts/models/allsorts/allsorts.pkl.gz", "cALLSorts.common\nModel\n)R.")  # a pickle of Model()
    monkeypatch.setenv("PYTHONPATH", str(Path("site").absolute()))
    return {"use": "allsorts", "python": sys.executable}


def allcatchr(monkeypatch):
    write("package/DESCRIPTION", "Package: ALLCatchR\nVersion: 0.0\n")
    write("package/NAMESPACE", "export(allcatch)\n")
    write(
        "package/R/allcatch.R",
        """
ID_conversion <- data.frame(
  symbol = c("CD19", paste0("G", 1:19)), ensemble_ID = sprintf("ENSG%011d", 0:19), entrez_ID = c(101:119, NA)
)
allcatch <- function(Counts.file = NA, ID_class = "symbol", sep = "\\t") {
  cat("counts loaded...\\n")
  counts <- utils::read.csv(Counts.file, sep = sep, row.names = 1, check.names = FALSE)
  shares <- prop.table(t(counts[as.character(ID_conversion[1:3, ID_class]), , drop = FALSE]), 1)
  subtypes <- c("Ph-pos", "DUX4", "Hyperdiploid")
  scores <- cbind(shares, shares, 0)
  colnames(scores) <- c(paste0("ML_", subtypes), paste0("NN_", c(subtypes, "Unassigned")))
  calls <- data.frame(sample = colnames(counts), Prediction = subtypes[max.col(shares)], Confidence = "candidate")
  utils::write.table(cbind(calls, scores), "predictions.tsv", sep = "\\t", row.names = FALSE)
}
""",
    )
    Path("library").mkdir()
    install = ["R", "CMD", "INSTALL", "--no-test-load", "--no-docs", "--library=library", "package"]
    subprocess.run(install, check=True, capture_output=True)
    monkeypatch.setenv("R_LIBS", str(Path("library").absolute()))
    return {"use": "allcatchr", "rscript": "Rscript"}
