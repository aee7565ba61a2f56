import shutil
import sys
from pathlib import Path

import leukaemia_support as stand_in
import numpy as np
import pytest
from leukaemia_support import ENSEMBL, IDS, SYMBOLS, accuracy, answers, cohort, counts, run, write
from support import journal

import harness

needs_r = pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R")


def assert_shares(results, model, values):
    """The stand-ins score DUX4-r by the second gene's share of the first three."""
    rows = answers(results)
    scores = [rows[id]["score:DUX4-r"] for id in IDS]
    np.testing.assert_allclose(scores, values[:, 1] / values[:, :3].sum(axis=1))
    assert accuracy(results, model) == 1
    assert results.execution["median_seconds"].item() > 0


@pytest.mark.slow
def test_allium_runs_and_runs_again_only_when_it_changes():
    data, model = cohort(np.log2(counts()), [f"{gene}.7" for gene in ENSEMBL]), stand_in.allium()
    assert_shares(run(data, model), "allium", counts())
    run(data, model)
    assert journal("select count(*) from attempts") == [(12,)]
    code = Path("allium/src/allium/gex_classifier.py")
    code.write_text(code.read_text().replace("idxmax", "idxmin"))
    assert accuracy(run(data, model), "allium") == 0


@pytest.mark.parametrize("recent", [False, True])
def test_allsorts_runs(monkeypatch, recent):
    assert_shares(run(cohort(counts(), SYMBOLS), stand_in.allsorts(monkeypatch, recent)), "allsorts", counts())


def test_a_program_may_be_named_from_the_home_folder(monkeypatch):
    program = Path(stand_in.allsorts(monkeypatch)["python"])
    monkeypatch.setenv("HOME", str(program.parent))
    results = run(cohort(counts(), SYMBOLS), {"use": "allsorts", "python": f"~/{program.name}"})
    assert accuracy(results, "allsorts") == 1


@pytest.mark.slow
def test_a_tool_that_is_installed_after_a_failed_run_is_still_hashed(monkeypatch):
    data = cohort(counts(), SYMBOLS)
    with pytest.raises(harness.InputError, match="ALLSorts did not start"):
        run(data, {"use": "allsorts", "python": sys.executable})
    assert accuracy(run(data, model := stand_in.allsorts(monkeypatch)), "allsorts") == 1
    code = Path("site/ALLSorts/common.py")
    code.write_text(code.read_text().replace("idxmax", "idxmin"))
    assert accuracy(run(data, model), "allsorts") == 0


@pytest.mark.slow
def test_allsorts_gets_zeros_for_missing_genes_only_on_request(monkeypatch):
    data, model = cohort(counts(), [*SYMBOLS[:2], "other", *SYMBOLS[3:]]), stand_in.allsorts(monkeypatch)
    with pytest.raises(harness.InputError, match="lacks 1 of the 20 genes that ALLSorts uses, such as G2"):
        run(data, model)
    assert set(run(data, model | {"max_missing": 0.05}).predictions["score:high hyperdiploid"]) == {0}


@needs_r
def test_allcatchr_runs_on_each_kind_of_identifier(monkeypatch):
    model = stand_in.allcatchr(monkeypatch)
    for genes in (SYMBOLS, ENSEMBL, [str(n) for n in range(101, 161)]):
        assert_shares(run(cohort(counts(), genes), model), "allcatchr", counts())
    with pytest.raises(harness.InputError, match="lacks 10 of the 20 genes"):
        run(cohort(counts(), [*SYMBOLS[:10], *(f"X{n}" for n in range(50))]), model)
    assert not Path("predictions.tsv").exists()


def with_gap(values):
    values[3, 5] = np.nan
    return values


@pytest.mark.parametrize(
    ("tool", "values", "genes", "message"),
    [
        ("allium", counts(), ENSEMBL, "has raw counts"),
        ("allium", counts() / 7, ENSEMBL, "not logarithms"),
        ("allium", (counts() - counts().mean(axis=0)) / counts().std(axis=0), ENSEMBL, "centred on zero"),
        ("allium", np.log2(counts()), SYMBOLS, "needs Ensembl ids, but the matrix names its genes like 'CD19'"),
        ("allium", np.log2(counts()), ["ENSG99999999999", *ENSEMBL[1:]], "lacks 1 of the 20 genes"),
        ("allium", np.log2(counts()), [*ENSEMBL[:-1], ENSEMBL[0] + ".2"], "several versions"),
        ("allsorts", np.log2(counts()), SYMBOLS, "look like logarithms"),
        ("allsorts", counts() / 7, SYMBOLS, "fractions"),
        ("allsorts", with_gap(counts()), SYMBOLS, "empty cells, as for G5"),
        ("allsorts", counts(), ENSEMBL, "needs gene symbols"),
    ],
)
def test_unsuitable_input_stops_the_run(monkeypatch, tool, values, genes, message):
    with pytest.raises(harness.InputError, match=message):
        run(cohort(values, genes), stand_in.allium() if tool == "allium" else stand_in.allsorts(monkeypatch))


def test_a_matrix_the_wrong_way_round_is_caught(monkeypatch):
    data = {"use": cohort(counts(), SYMBOLS)["use"], "samples": "rows"}
    with pytest.raises(harness.InputError, match="If samples were read as genes"):
        run(data, stand_in.allsorts(monkeypatch))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"checkout": "elsewhere"}, "ALLIUM did not start: .*no folder src/allium"),
        ({"python": "env/bin/python"}, "env/bin/python"),
        ({"output": "labels.csv"}, "not both"),
        ({"checkout": None}, "Give its output"),
        ({"checkout": None, "output": "labels.csv"}, "Expected is ALLIUM's table"),
    ],
)
def test_a_wrong_installation_is_explained(change, message):
    with pytest.raises(harness.InputError, match=message):
        run(cohort(np.log2(counts()), ENSEMBL), stand_in.allium() | change)


ALLSORTS = ',High Sig,Ph,DUX4,Near haploid,Pred,True\ns0,0.9,0.8,0.1,0.7,"Ph,Near haploid",Ph\n'


def test_output_files_are_read_by_sample_id_and_need_not_stay():
    write("labels.csv", "s1,DUX4\ns0,Ph\ns2,Ph\ns3,B-other\n")
    write("one.csv", ALLSORTS)
    write("two.csv", "id,DUX4,Ph,Near haploid,Pred\ns3,0.1,0.2,0,Unclassified\ns1,0.6,0.3,0,DUX4\nx,0,0,0,Ph\n")
    model = {"use": "allsorts", "output": ["one.csv", "two.csv"]}
    harness.prepare(task="all_subtype", data="labels.csv", model=model, split={"development": 0}, out="run")
    Path("one.csv").unlink()
    results = harness.score(out=harness.predict(out="run"))
    assert {id: (row["status"], row["call"], row["score:BCR::ABL1"]) for id, row in answers(results).items()} == {
        "s0": ("accepted", "BCR::ABL1,near haploid", 0.8),
        "s1": ("accepted", "DUX4-r", 0.3),
        "s2": ("missing", None, None),
        "s3": ("accepted", None, 0.2),
    }
    assert results.execution["cost_usd"].item() is None


def test_an_output_file_can_be_the_data():
    rows = answers(run(write("probabilities.csv", ALLSORTS), "allsorts"))
    assert (rows["s0"]["call"], rows["s0"]["score:DUX4-r"]) == ("BCR::ABL1,near haploid", 0.1)


def test_bad_output_files_are_refused():
    data = cohort(counts(), SYMBOLS)
    write("one.csv", ALLSORTS)
    for text, message in [
        (ALLSORTS, "'s0' is in more than one"),
        (ALLSORTS.replace("DUX4", "HLF"), "differ in their subtypes"),
        (ALLSORTS.replace("DUX4", "DUX5"), "'DUX5' is not a known subtype"),
    ]:
        with pytest.raises(harness.InputError, match=message):
            run(data, {"use": "allsorts", "output": ["one.csv", write("two.csv", text)]})
