"""The ALLCoP paper's figures for ALLIUM, and how the guarantee fails when its cohorts are swapped.

    python examples/conformal/reproduce.py [TABLE.csv]

Without a path, the authors' score table is downloaded.
"""

import sys

import polars as pl

import harness

ALPHAS = [0.15, 0.1, 0.075]
ST_JUDE, OTHERS = ["SJC-DS-1009"], ["GSE161501", "GSE181157", "GSE227832", "GSE228632"]


def calibrated_on(data, cohorts, name):
    split = {"by": "dataset", "development": cohorts}
    study = {"task": "all_subtype", "data": data, "model": "scores", "split": split, "scoring": {"alpha": ALPHAS}}
    return harness.score(out=harness.predict(out=harness.prepare(**study, out=f"runs/allcop-{name}")))


def sets(results, group, alpha=None):
    which = {"rule": "overall", "alpha": alpha} if alpha else {"rule": "call"}
    return results.table("conformal_sets").filter(group=group, **which).row(named=True)


def main(data="allcop"):
    paper = calibrated_on(data, ST_JUDE, "paper")
    everyone = calibrated_on(data, ST_JUDE + OTHERS, "everyone")
    swapped = calibrated_on(data, OTHERS, "swapped")

    print("| Alpha | Threshold | FNR | Mean size | FNR, multi-label | Unknown: empty / one / several | FNR, swapped |")
    print("|---" * 7 + "|")
    for alpha in ALPHAS:
        threshold = paper.table("set_thresholds").filter(rule="overall", alpha=alpha)["threshold"][0]
        single, unknown = sets(paper, "all", alpha), sets(everyone, "unknown", alpha)
        sizes = " / ".join(f"{unknown[size] * unknown['subjects']:.0f}" for size in ("empty", "single", "larger"))
        print(
            f"| {alpha} | {threshold:.6f} | {single['fnr']:.2%} | {single['set_size']:.3f} "
            f"| {sets(paper, 'multi-label', alpha)['fnr']:.2%} | {sizes} | {sets(swapped, 'all', alpha)['fnr']:.1%} |"
        )
    single, several = (sets(paper, group)["fnr"] for group in ("all", "multi-label"))
    print(f"\nALLIUM's own call misses {single:.2%}, and {several:.2%} in multi-label samples.\n")

    splits = paper.table("conformal_splits").filter(pl.col("alpha").is_in([0.1, 0.2, 0.3]) | pl.col("most_single"))
    for row in splits.iter_rows(named=True):
        shares = f"{row['empty']:.1%} empty, {row['single']:.1%} single, {row['larger']:.1%} larger"
        best = " (the most single sets)" if row["most_single"] else ""
        print(f"{row['splits']:,} splits at alpha {row['alpha']}: FNR {row['fnr']:.1%}; {shares}{best}")
    print()
    for row in swapped.table("conformal_transfer").filter(pl.col("cohort").is_null()).iter_rows(named=True):
        print(f"Swapped, at alpha {row['alpha']}: the guarantee {row['verdict']} (p = {row['p_value']:.1g})")


if __name__ == "__main__":
    main(*sys.argv[1:])
