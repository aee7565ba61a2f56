from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import stats
from sksurv.metrics import concordance_index_censored
from support import cli, patients, plugin, row, study, table

import harness
from harness.stages.score.resampling import count_blocks

CONDITIONS = ["ehr", "ehr+pathology", "ehr+radiology", "ehr+pathology+radiology", "all"]
READS_GRADE = "def predict(self, case): return case.value('GRADE') or 1 + case.value('N') * 7 % 11"


@pytest.fixture
def results():
    """The grade, which 30 patients have, gives the outcome away. 20 have a scan."""
    ends = patients().filter(pl.col("code").is_in(["MEDS_DEATH", "LAST_CONTACT"]))["time"].dt.epoch("d")
    more = [row(f"p{n}", -1, "GRADE", ends[n], modality="pathology") for n in range(30)]
    more += [row(f"p{n}", -1, "SCAN", modality="radiology") for n in range(20, 40)]
    data = pl.concat([patients(), table(more)])
    return harness.run(**study(data=data, plugin=plugin(READS_GRADE), model=["mine", "random"], evidence=CONDITIONS))


def gains(results):
    pairs = results.comparisons.filter(view="penalised", metric="harrell_c", model="mine")
    return pairs.filter(pl.col("evidence") != pl.col("baseline_evidence"))


@pytest.mark.slow
def test_the_gain_is_paired_on_the_same_patients_and_counts_in_the_family(results):
    assert set(gains(results)["evidence", "baseline_evidence", "baseline", "eligible"].rows()) == {
        ("ehr+pathology", "ehr", "mine", 30),
        ("ehr+radiology", "ehr", "mine", 20),
        ("ehr+pathology+radiology", "ehr", "mine", 10),
        ("ehr+pathology+radiology", "ehr+pathology", "mine", 10),
        ("ehr+pathology+radiology", "ehr+radiology", "mine", 10),
        ("all", "ehr", "mine", 40),
    }
    assert set(results.comparisons["family"]) == {5 + 2 * 6}

    wide = results.predictions.filter(model="mine").pivot("evidence", index="subject_id", values="value")
    everyone = pl.read_csv("run/answers/labels.csv").join(wide, on="subject_id").sort("subject_id")

    def gain(counts):
        rows = everyone[np.repeat(np.arange(40), counts)].drop_nulls("ehr+pathology")
        event, days = rows["event"].to_numpy() == 1, rows["days"].to_numpy()
        more, less = (concordance_index_censored(event, days, -rows[c].to_numpy())[0] for c in ("ehr+pathology", "ehr"))
        return more - less

    found = gains(results).filter(evidence="ehr+pathology").row(named=True)
    resampled = [gain(counts) for block in count_blocks(40, 50, 0) for counts in block]
    margin = stats.t.ppf(1 - 0.025 / 17, found["events"] - 1) * np.std(resampled, ddof=1)
    assert found["difference"] == pytest.approx(gain(np.ones(40, dtype=int)), abs=1e-12)
    assert [found["low"], found["high"]] == pytest.approx(np.quantile(resampled, [0.025, 0.975]))
    assert found["adjusted_low"] == pytest.approx(found["difference"] - margin)
    assert gains(results).filter(evidence="ehr+radiology")["difference", "low", "high"].row() == (0, 0, 0)


@pytest.mark.slow
def test_the_terminal_and_the_report_show_it_and_the_two_files_give_it_again(results):
    sentence = "On the same 30 patients, adding pathology to ehr clearly helped mine."
    printed = cli("score", "out=run").stdout
    assert sentence in printed
    assert "Preparing the evidence took" in printed
    harness.report(out="run")
    assert sentence in Path("run/report.html").read_text()
    assert "mine: pathology to ehr" in Path("run/charts/os_breast_ehr+pathology-gains.svg").read_text()
    assert "mine − mine" not in Path("run/report.html").read_text()

    again = harness.score("run/answers/labels.csv", "run/predictions.csv", bootstrap=50)
    columns = ["evidence", "baseline_evidence", "eligible", "difference", "low"]
    assert sorted(gains(again)[columns].rows()) == sorted(gains(results)[columns].rows())
