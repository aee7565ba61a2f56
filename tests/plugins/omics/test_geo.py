import gzip
import os
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from omics_support import HODGKIN, hodgkin_like, matrix, needs_hodgkin, saved, soft

import harness
from harness import tables
from harness_plugins.omics import geo_files
from harness_plugins.omics.geo import Geo

VALUES = [[1.5, 9.25], [2.5, "null"], [3.5, 7.0]]
FACTS = [{"age": 30, "Stage": "II B", "site": "Liège"}, {"Stage": "I", "site": "-"}, {"age": 41.5, "Stage": "IVB"}]
SOFT, MATRIX = soft(VALUES, FACTS), matrix(VALUES, FACTS)


def load(text, name="file.txt", **options):
    path = saved(text, name)
    assert Geo.claims(path)
    return Geo(Geo.Options(**options), path).load()


def cells(dataset, code):
    rows = dataset.events.cast({"code": pl.String}).filter(code=code)
    return {row["subject_id"]: row.get("text_value") or row["numeric_value"] for row in rows.iter_rows(named=True)}


SAVED_AS = {
    "plain": str.encode,
    "gzipped": lambda text: gzip.compress(text.encode()),
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "latin-1": lambda text: text.encode("latin-1"),
    "utf-16": lambda text: text.encode("utf-16"),
    "blank lines": lambda text: text.replace("\n", "\n\n").encode(),
    "trailing tabs, no quotes": lambda text: text.replace('"', "").replace("\n", "\t\t\n").encode(),
    "spaces": lambda text: text.replace("\n", " \n").replace("II B", "II\xa0B").encode(),
    "decimal commas": lambda text: text.replace(".", ",").encode(),
}


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
@pytest.mark.parametrize("text", [SOFT, MATRIX], ids=["soft", "matrix"])
def test_both_formats_are_read_however_they_were_saved(text, save):
    dataset = load(save(text))
    assert cells(dataset, "GENE//G0") == {"GSM0": 1.5, "GSM1": 2.5, "GSM2": 3.5}
    assert cells(dataset, "GENE//G1") == {"GSM0": 9.25, "GSM2": 7}
    assert cells(dataset, "AGE") == {"GSM0": 30, "GSM2": 41.5}
    assert cells(dataset, "STAGE_RANK") == {"GSM0": 4, "GSM2": 8}
    assert cells(dataset, "SITE") == {"GSM0": "Liège"}
    assert dataset.notes == ()


def test_samples_may_list_their_genes_in_any_order():
    swapped = SOFT.replace("G0\t3.5\nG1\t7.0", "G2\t1\nG1\t7.0\nG0\t3.5")
    assert load(swapped).events.filter(pl.col("code") != "GENE//G2").rows() == load(SOFT).events.rows()


def test_one_odd_column_does_not_change_how_the_others_are_read():
    dataset = load(matrix([["1.250", "null"], ["NA", "2,5"], ["", " 3 "]], [{"age": 1}] * 3))
    assert cells(dataset, "GENE//G0") == {"GSM0": 1.25}
    assert cells(dataset, "GENE//G1") == {"GSM1": 2.5, "GSM2": 3}


def test_logs_are_taken_only_of_values_that_are_not_logs():
    text = soft([[0, 1023], [-4, 7]], [{}, {}])
    assert cells(load(text), "GENE//G1") == {"GSM0": 10, "GSM1": 3}
    assert cells(load(text), "GENE//G0") == {"GSM0": 0, "GSM1": 0}
    assert "log2(1 + x) was taken" in load(text).notes[0]
    assert cells(load(text, log=False), "GENE//G1") == {"GSM0": 1023, "GSM1": 7}


def test_a_patient_has_one_sample():
    facts = [{"patient id": n // 2, "tissue": ["normal", "tumor"][n % 2]} for n in range(4)]
    text = soft(np.eye(4), facts)
    assert cells(load(text), "TISSUE") == {"GSM0": "normal", "GSM2": "normal"}
    assert "2 later samples" in load(text).notes[0]
    assert cells(load(text, where={"Tissue": "Tumor"}), "TISSUE") == {"GSM1": "tumor", "GSM3": "tumor"}
    assert cells(load(text), "PATIENT_ID") == {}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"", "holds no samples"),
        (SOFT.replace("9.25", "high"), r"row 13, column VALUE: the cell is not a finite number"),
        (MATRIX.replace("9.25", "inf"), r"row 8, column GSM0: the cell is not a finite number"),
        (SOFT.replace("G1", "G0"), "row 13, column ID_REF: 'G0' appears twice"),
        (MATRIX.replace("GSM1", "GSM0"), "the sample GSM0 appears twice"),
        (MATRIX.replace('\t"age: 41.5"', ""), "2 cells for 3 samples"),
        (MATRIX.replace("9.25", "9\t25"), "more cells than its header"),
        (SOFT[:-20], "cut short"),
        (SOFT[: SOFT.index("^SAMPLE = GSM2")], "lists GSM2, which is not in the file"),
        (MATRIX[:-30], "cut short"),
        (gzip.compress(SOFT.encode())[:-30], "cut short"),
        (soft([[], []], [{}, {}]), "supplementary files"),
        (matrix([[], []], [{}, {}]), "supplementary files"),
        (soft([[1], [2]], [{}, {"platform": "GPL2"}]), "data.where.platform=GPL1"),
    ],
    ids=range(14),
)
def test_a_bad_file_is_named_with_the_cause(text, message):
    with pytest.raises(harness.InputError, match=f"bad.soft.*{message}"):
        load(text, "bad.soft")


def test_a_huge_series_is_refused(monkeypatch):
    monkeypatch.setattr(geo_files, "MAX_CELLS", 5)
    with pytest.raises(harness.InputError, match="at most 5 values"):
        load(SOFT)


def test_an_event_table_is_not_claimed():
    assert not Geo.claims(saved("subject_id,time,code\n", "events.txt"))


@pytest.fixture
def mirror(monkeypatch, tmp_path):
    """The address of a loopback server, and the file that it serves as GSE132348."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    for name in [name for name in os.environ if "proxy" in name.lower()]:
        monkeypatch.delenv(name)
    download = tables.download

    def loopback_only(url, *words, **settings):
        assert url.startswith("http://127.0.0.1:")
        return download(url, *words, **settings)

    monkeypatch.setattr(tables, "download", loopback_only)
    (folder := Path("GSE132nnn/GSE132348/soft").absolute()).mkdir(parents=True)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", folder / "GSE132348_family.soft.gz"
        server.shutdown()


def test_the_task_downloads_its_series_once(mirror):
    url, file = mirror
    plan = partial(harness.plan, task="response_hodgkin", data={"base_url": url})
    with pytest.raises(harness.InputError, match=r"404.*acc=GSE132348 and give data=PATH"):
        plan()
    file.write_text("<html>Please sign in</html>")
    with pytest.raises(harness.InputError, match=r"holds no samples.*give data=PATH"):
        plan()
    file.write_bytes(gzip.compress(soft(*hodgkin_like()).encode()))
    assert plan()["cohorts"][0]["eligible"] == 45
    file.unlink()
    assert plan()["cohorts"][0]["eligible"] == 45


@needs_hodgkin
def test_gse132348_equals_the_papers_table_in_both_formats():
    paths = [HODGKIN / f"GSE132348_{ending}" for ending in ("family.soft", "series_matrix.txt")]
    first, second = (Geo(Geo.Options(), path).load().events for path in paths)
    assert first.equals(second)
    paper = pl.read_csv(HODGKIN / "data_ipet.csv", infer_schema_length=None)
    genes = paper.drop("gender", "age", "stage", "lmr>2.1", "ipet2").unpivot(index="id")
    both = genes.join(
        first.cast({"code": pl.String}), left_on=["id", "GENE//" + pl.col("variable")], right_on=["subject_id", "code"]
    )
    assert both.height == 103 * 765
    assert (both["value"] == both["numeric_value"]).all()


def two_colour(*samples):
    """A SOFT file in which each sample has the characteristics of channel 1, and then those of channel 2."""
    text = ""
    for number, channels in enumerate(samples):
        text += f"^SAMPLE = GSM{number}\n"
        text += "".join(f"!Sample_characteristics_ch{n} = {c}\n" for n, cells in enumerate(channels, 1) for c in cells)
        text += "!sample_table_begin\nID_REF\tVALUE\nG0\t1.5\n!sample_table_end\n"
    return text


def test_the_patient_may_be_in_either_channel():
    reference = ["tissue: universal reference"]
    swapped = load(two_colour((reference, ["tissue: node", "age: 30"]), (["tissue: spleen", "age: 41"], reference)))
    assert cells(swapped, "AGE") == {"GSM0": 30, "GSM1": 41}
    assert cells(swapped, "TISSUE") == {"GSM0": "node", "GSM1": "spleen"}
    unnamed = load(two_colour((["tissue: HeLa"], ["tissue: node"]), (["tissue: HeLa"], ["tissue: spleen"])))
    assert cells(unnamed, "TISSUE") == {"GSM0": "node", "GSM1": "spleen"}
    assert cells(unnamed, "TISSUE_OTHER_CHANNEL") == {"GSM0": "HeLa", "GSM1": "HeLa"}


def test_a_repeated_key_keeps_every_value_and_dates_are_left_out():
    text = two_colour([["drug: A", "drug: B", "biopsy: 3-Mar-09"]], [["drug: A", "drug: A", "biopsy: 1-Apr-11"]])
    assert cells(load(text), "DRUG") == {"GSM0": "A; B", "GSM1": "A"}
    assert cells(load(text, where={"drug": "b"}), "DRUG") == {"GSM0": "A; B"}
    assert cells(load(text), "BIOPSY") == {}
    assert load(text).notes == ("Characteristics that hold dates are left out: BIOPSY.",)
