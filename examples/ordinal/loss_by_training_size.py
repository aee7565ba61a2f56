"""Does a loss that knows the order of the classes beat cross-entropy, and by more when data are few?

Holds out 25% of each data set, fits on stratified shares of the rest, and prints each model's paired gain over
cross-entropy. Every data set gets a run folder with its report, and the same command resumes.
"""

import argparse
from pathlib import Path

import polars as pl

import harness

SHARES = [0.05, 0.1, 0.25, 0.5, 0.75, 0.99]
LOSSES = ["cross_entropy", "scaled", "wrong_classes", "expected_cost"]
MODELS = [*({"use": "mlp", "name": loss, "loss": loss} for loss in LOSSES), "proportional_odds", "middle"]
SYNTHETIC = {
    "linear": {},
    "sparse": {"features": 50, "sparsity": 0.9},
    "noisy": {"noise": 0.5},
    "low_rank": {"features": 50, "rank": 5},
    "nonlinear": {"features": 10, "nonlinearity": 0.8},
}


def study(name, subjects):
    if name not in SYNTHETIC:
        return {"task": "survival_quartile_ovary", "data": name}
    data = {"use": "synthetic_ordinal", "subjects": subjects, "seed": list(SYNTHETIC).index(name)} | SYNTHETIC[name]
    return {"task": Path(__file__).with_name("synthetic_grade.yaml"), "data": data}


def gains(name, options):
    results = harness.run(
        **study(name, options.subjects),
        model=MODELS,
        baseline="cross_entropy",
        split={"shares": options.shares, "repeats": options.repeats or (10 if name in SYNTHETIC else 50)},
        out=options.out / Path(name).stem,
    )
    return results.comparisons.filter(view="penalised", group="all").with_columns(data=pl.lit(Path(name).stem))


def show(title, rows, cell):
    print(f"\n{title}")
    table = rows.sort("share", maintain_order=True).with_columns(cell=cell, share=text("{:.0%}", "share"))
    with pl.Config(tbl_formatting="MARKDOWN", tbl_hide_column_data_types=True, tbl_hide_dataframe_shape=True):
        print(table.pivot("share", index="model", values="cell"))


def text(template, *columns):
    return pl.struct(columns).map_elements(lambda row: template.format(*row.values()), pl.String)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="*", default=[*SYNTHETIC, "ova"], help="synthetic sets, ova, or mapping files")
    parser.add_argument("--repeats", type=int, help="draws of each share; default: 50, but 10 of a synthetic set")
    parser.add_argument("--shares", type=float, nargs="+", default=SHARES)
    parser.add_argument("--subjects", type=int, default=10_000, help="in each synthetic set")
    parser.add_argument("--out", type=Path, default=Path("runs/ordinal"))
    options = parser.parse_args(arguments)

    rows = pl.concat((gains(name, options) for name in options.data), how="diagonal_relaxed")
    rows.write_csv(options.out / "gains.csv")
    points = rows.filter(pl.col("share") < 1, metric="accuracy").with_columns(pl.col("difference", "low", "high") * 100)
    pl.Config(tbl_cols=-1, tbl_width_chars=200)
    for (name,), part in points.group_by("data", maintain_order=True):
        title = f"{name}: accuracy points over cross-entropy, with 95% intervals"
        show(title, part, text("{:+.1f} ({:+.1f} to {:+.1f})", "difference", "low", "high"))
    synthetic = points.filter(pl.col("data").is_in(list(SYNTHETIC)))
    if synthetic.height:
        mean = synthetic.group_by("model", "share", maintain_order=True).agg(pl.col("difference").mean())
        show("The mean of the synthetic sets", mean, text("{:+.1f}", "difference"))


if __name__ == "__main__":
    main()
