import hashlib
import os
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from leukaemia_support import accuracy, answers, run, write
from support import ROOT

import harness
from harness_plugins.leukaemia import allcop
from harness_plugins.leukaemia.native import FORMATS
from harness_plugins.leukaemia.score_table import ScoreTable
from harness_plugins.leukaemia.subtypes import Names, _listed

SHARED = ROOT.parent / "shared/data/leukemia/allcop"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="needs the real files in ../shared/data/leukemia")

TABLE = """id,dataset,predicted_class,known_class,Ph,DUX4,iAMP21
a,one,Ph,BCR::ABL1,0.9,0.1,0
b,one,,DUX4-r,0.1,0.4,0
c,two,iAMP21,iAMP21,0.7,0.1,0.6
d,two,"Ph,DUX4","BCR::ABL1, DUX4-r",0.8,0.8,0
e,two,low hyperdiploid,B-other,0.2,0.1,0
f,two,,DUX4-r,,,
"""


def test_a_table_gives_its_own_scores_and_calls():
    results = run(write("t.csv", TABLE), "scores")
    rows = answers(results)
    assert [rows[id]["call"] for id in "abcde"] == ["BCR::ABL1", None, "iAMP21", "BCR::ABL1,DUX4-r", None]
    assert (rows["c"]["score:BCR::ABL1"], rows["c"]["score:iAMP21"], rows["f"]["status"]) == (0.7, 0.6, "missing")
    assert accuracy(results, "scores") == 2 / 4
    assert results["cohorts"][0]["notes"][1].startswith("Calls of low hyperdiploid, which no sample has")
    assert results.execution["cost_usd", "median_seconds"].row(0) == (None, None)


@pytest.mark.parametrize("name", ["t.tsv", "t.parquet", "t.xlsx"])
def test_columns_are_matched_by_name_in_any_format(name):
    table = pl.read_csv(TABLE.encode()).rename({"known_class": "Known Class"})
    writers = {"t.tsv": partial(pl.DataFrame.write_csv, separator="\t"), "t.parquet": pl.DataFrame.write_parquet}
    writers.get(name, pl.DataFrame.write_excel)(table[:, ::-1], name)
    assert answers(run(name, "scores")) == answers(run(write("t.csv", TABLE), "scores", out="plain"))


def test_a_table_may_have_classes_of_its_own_and_no_calls():
    write("t.csv", "id,known_class,site,age,A,B\n1,A,x,4,0.6,0.4\n2,B,y,5,0.7,0.3\n3,,y,6,0.1,0.9\n")
    results = run({"use": "t.csv", "facts": "age"}, "scores", split={"by": "site", "development": ["x"]})
    assert [answers(results)[id]["call"] for id in "23"] == ["A", "B"]
    assert accuracy(results, "scores") == 0
    with pytest.raises(harness.InputError, match="'C' is not a column of scores"):
        run(write("t.csv", "id,known_class,A,B\n1,C,0.6,0.4\n"), "scores")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (",iAMP21\n", ",iAMP22\n", "header: 'iAMP22' is not a known subtype"),
        ("B-other", "low hyperploid", "row 6, column known_class: 'low hyperploid' is not a known subtype"),
        ("one,Ph,", "one,Ph-lik,", "row 2, column predicted_class: 'Ph-lik' is not"),
        (",iAMP21\n", ",Ph-pos\n", "two columns hold the scores of BCR::ABL1"),
        (",iAMP21\n", ",Ph\n", "'Ph' appears twice"),
        ("0.9,", "90,", "row 2, column Ph: '90' is not a score between 0 and 1"),
        ("0.9,", ",", "row 2, column Ph: the cell is empty"),
        ("0.9,", "high,", "row 2, column Ph: the cell is not a finite number"),
        ("b,one", "a,one", "row 3, column id: 'a' repeats"),
    ],
)
def test_a_bad_table_is_refused(old, new, message):
    with pytest.raises(harness.InputError, match=message):
        run(write("t.csv", TABLE.replace(old, new)), "scores")


@pytest.mark.parametrize("names", [{}, {"B-ALL": "B-ALL"}])
def test_a_familys_name_can_be_a_class_of_its_own(names):
    write("t.csv", "id,known_class,B-ALL,T-ALL\na,B-ALL,0.9,0.1\nb,T-ALL,0.3,0.7\n")
    rows = answers(run({"use": "t.csv", "names": names}, "scores"))
    assert [(rows[id]["call"], rows[id]["score:B-ALL"]) for id in "ab"] == [("B-ALL", 0.9), ("T-ALL", 0.3)]


def test_a_table_of_nothing_but_subtypes_scores_is_recognised():
    write("t.csv", "ID;B-ALL;Ph;DUX4\n" + "".join(f"s{n};1;0.9;0.1\n" for n in range(60)))
    assert set(run("t.csv", "scores").predictions["call"]) == {"BCR::ABL1"}
    assert not ScoreTable.claims(Path(write("genes.csv", "id,HLF,DUX4,CD19\na,1,0,1\n")))


def test_other_numbers_beside_a_few_subtypes_are_not_taken_for_classes():
    write("t.csv", "id,known_class,Ph,DUX4,relapse,male\na,Ph,0.9,0,1,0\nb,DUX4,0,0.9,0,1\n")
    with pytest.raises(harness.InputError, match=r"'relapse' is not a known subtype.*data\.facts"):
        run("t.csv", "scores")
    assert accuracy(run({"use": "t.csv", "facts": ["relapse", "male"]}, "scores"), "scores") == 1


@pytest.mark.parametrize(
    ("tool", "text"),
    [
        ("allium", "id,HLF.classifier.proba,DUX4-r.Classifier.Proba ,GEX_subtype_V2\na,0.2,0.8,DUX4-r\n"),
        ("allsorts", ",HLF,DUX4,Pred,\na,0.2,0.8,DUX4,\n"),
        ("allsorts", "Pred,DUX4,HLF,id\nDUX4,0.8,0.2,a\n"),
        ("allcatchr", ",sample,Prediction,Confidence,ML_HLF,NN_HLF,ml_DUX4,nn_DUX4\n1,a,DUX4,,0.1,0.3,0.8,0.8\n"),
    ],
)
def test_a_native_output_that_was_saved_again_keeps_its_ids_and_subtypes(tool, text):
    sheet = FORMATS[tool].read([Path(write("output.csv", text))], Names())
    assert sheet.to_dicts() == [{"subject_id": "a", "SCORE//HLF": 0.2, "SCORE//DUX4-r": 0.8, "CALL": "DUX4-r"}]


def test_names_adds_spellings_and_subtypes():
    write("t.csv", TABLE.replace("iAMP21", "ZEB2").replace("one,Ph,", "one,Philadelphia,"))
    rows = answers(run({"use": "t.csv", "names": {"ZEB2": "ZEB2", "Philadelphia": "Ph"}}, "scores"))
    assert (rows["a"]["call"], rows["c"]["call"]) == ("BCR::ABL1", "ZEB2")
    assert Names({"Other": "unknown"}).common("other", "") is None


def test_no_spelling_has_two_meanings():
    listed = _listed()
    spellings = [spelling for name, others in listed["subtypes"].items() for spelling in (name, *others)]
    spellings = [spelling.casefold() for spelling in (*spellings, *listed["none"], *listed["families"])]
    assert len(set(spellings)) == len(spellings)
    assert Names().common("LOW  hypodiploid", "") == "low hypodiploid" != Names().common("Low hyperdiploid", "")


def test_scores_needs_a_score_table():
    with pytest.raises(harness.InputError, match="needs a score table"):
        run("chiaretti", "scores")


@needs_shared
@pytest.mark.parametrize(("tool", "shared"), [("allium", 1042), ("allsorts", 292), ("allcatchr", 292)])
def test_native_outputs_give_the_authors_scores(tool, shared):
    theirs = pl.read_csv(SHARED / tool / "formatted_predictions_all.csv")
    ours = FORMATS[tool].read(sorted((SHARED / tool / "raw").iterdir()), Names())
    both = theirs.join(ours, left_on="id", right_on="subject_id")
    assert both.height == shared
    for name in theirs.columns[4:]:
        np.testing.assert_allclose(both[f"SCORE//{name}"], both[name], rtol=0, atol=1e-12)
    assert both["CALL"].to_list() == both["predicted_class"].fill_null("(no call)").to_list()


@needs_shared
def test_alliums_own_calls_miss_as_many_as_published():
    table = SHARED / "allium/formatted_predictions_all.csv"
    results = run(table, "scores", split={"by": "dataset", "development": ["SJC-DS-1009"]})
    assert accuracy(results, "scores") == pytest.approx(1 - 23 / 257)


@pytest.fixture
def mirror(monkeypatch, tmp_path):
    """A loopback server of the folder `mirror`, and the paths that it was asked for."""
    asked = []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            asked.append(self.path)

    for name in [name for name in os.environ if "proxy" in name.lower()]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path / "mirror")) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield {"use": "allcop", "url": f"http://127.0.0.1:{server.server_port}"}, asked
        server.shutdown()


def test_allcop_is_downloaded_once_and_compares_tools_on_shared_samples(mirror, monkeypatch):
    data, asked = mirror
    other = TABLE.replace("a,one", "z,one").replace("b,one,,", "b,one,DUX4,")
    for tool, text in {"allium": TABLE, "allsorts": other, "allcatchr": TABLE}.items():
        write(f"mirror/{tool}.csv", text)
        monkeypatch.setitem(allcop.TABLES, tool, (f"{tool}.csv", hashlib.sha256(text.encode()).hexdigest()))
    assert sorted(answers(run(data, "scores"))) == list("abcdef")
    both = data | {"tools": ["allium", "allsorts"]}
    results = run(both, ["allium", "allsorts"])
    assert sorted(answers(results)) == list("bcdef")
    assert (accuracy(results, "allium"), accuracy(results, "allsorts")) == (1 / 3, 2 / 3)
    assert len(asked) == 3
    with pytest.raises(harness.InputError, match="give model=allium,allsorts"):
        run(both, "scores")
    with pytest.raises(harness.InputError, match=r"name it in data\.tools"):
        run(both, "allcatchr")


def test_a_missing_or_altered_table_is_not_kept(mirror):
    with pytest.raises(harness.InputError, match=r"404.*give its path"):
        run(mirror[0], "scores")
    write(f"mirror/{allcop.TABLES['allium'][0]}", TABLE)
    with pytest.raises(harness.InputError, match="checksum"):
        run(mirror[0], "scores")
    assert not list(Path("cache").rglob("*.csv"))


@needs_shared
def test_the_checksums_are_those_of_the_authors_tables(mirror):
    for tool, (path, _) in allcop.TABLES.items():
        Path(write(f"mirror/{path}", "")).write_bytes((SHARED / tool / "formatted_predictions_all.csv").read_bytes())
    results = run(mirror[0] | {"tools": list(FORMATS)}, list(FORMATS))
    assert results.execution["predictions", "failed"].rows() == [(107, 0)] * 3


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_allsorts_own_true_column_gives_the_labels(encoding):
    rows = [",DUX4,Ph,True,Pred", "a,0.9,0.1,DUX4,DUX4", "b,0.2,0.8,Ph,Ph", "c,0.7,0.3,Ph,DUX4", "d,0.1,0.9,Ph,Ph"]
    Path("probabilities.csv").write_text("\n".join(rows), encoding)
    assert accuracy(run("probabilities.csv", "scores"), "scores") == 0.75
