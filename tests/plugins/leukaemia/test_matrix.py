import gzip
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from leukaemia_support import write
from support import patients

import harness
from harness_plugins.leukaemia.expression import Expression
from harness_plugins.leukaemia.score_table import ScoreTable
from harness_plugins.sources import matrix
from harness_plugins.sources.matrix import read_matrix


@settings(max_examples=60)
@given(
    shape=st.tuples(st.integers(1, 5), st.integers(2, 70)),
    separator=st.sampled_from(",;\t"),
    corner=st.sampled_from(["", "id", None]),
    turned=st.booleans(),
    quote=st.sampled_from(["", '"']),
    ending=st.sampled_from(["\n", "\r\n", "\n\n"]),
    packed=st.booleans(),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_any_layout_gives_the_same_matrix(shape, separator, corner, turned, quote, ending, packed, encoding):
    values = np.random.default_rng(shape).normal(size=shape)
    samples, genes = [f"00{n}é" for n in range(shape[0])], [f"ENSG{n:011}" for n in range(shape[1])]
    rows, columns, cells = (genes, samples, values.T) if turned else (samples, genes, values)
    lines = [[quote + name + quote for name in ([] if corner is None else [corner]) + columns]]
    lines += [[quote + name + quote, *map(repr, row)] for name, row in zip(rows, cells.tolist(), strict=True)]
    text = "".join(separator.join(line) + ending for line in lines).encode(encoding)
    path = Path("m.csv.gz" if packed else "m.csv")
    path.write_bytes(gzip.compress(text) if packed else text)
    read = read_matrix(path)
    assert (read.samples.to_list(), read.genes.to_list()) == (samples, genes)
    np.testing.assert_array_equal(read.values, values)


@pytest.mark.parametrize(
    "text",
    [
        "# Program:featureCounts\nGeneid\tChr\tStart\tEnd\tStrand\tLength\ta\tb\nCD19\t1;1\t5;9\t7;11\t+;+\t6\t1.5\t2\n"
        "X\t2\t5\t7\t-\t3\t3\tNA\n",
        "#1.2\n2\t2\nName\tDescription\ta\tb\nCD19\tone, two\t1.5\t2\nX\tthree\t3\t\n",
        "id,a,b,gene_name\nCD19,1.5,2,one\nX,3,,two\nTotal,4.5,2,\n",
        'id,a,description,b\n"CD19",1.5,"one, ""two""\nthree",2\nX,"3",5" long,""\n',
        "id,CD19,X\na,1.5,3\nb,2,\nTotal,3.5,3\n",
        "Hugo_Symbol\tEntrez_Gene_Id\ta\tb\nCD19\t930\t1.5\t2\nX\t7\t3\tNA\n",
        "gene;a;b\nCD19;1,5;2\nX;3;\n__no_feature;900;800\n",
        "My counts,,,\n,,,\ngene,a,b,\nCD19, 1.5 ,2,\nX,3,NaN,\n,,,\n",
    ],
)
def test_the_usual_exports_are_read(text):
    read = read_matrix(Path(write("m.txt", text)))
    assert (read.samples.to_list(), read.genes.to_list()) == (["a", "b"], ["CD19", "X"])
    np.testing.assert_array_equal(read.values, [[1.5, 3], [2, np.nan]])


def test_the_orientation_is_never_guessed():
    path = Path(write("m.csv", ",a,b\nc,1,2\nd,3,4\n"))
    with pytest.raises(harness.InputError, match=r"data\.samples=rows"):
        read_matrix(path)
    assert read_matrix(path, known=["b"]).samples.to_list() == ["a", "b"]
    assert read_matrix(path, "rows", known=["b"]).samples.to_list() == ["c", "d"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (",a,b\nCD19,1,2\nX,3,high\n", "row 3, column b: the cell is not a number"),
        (",a,b\nCD19,1,2\nX,inf,2\n", "row 3, column a"),
        (",a,b\nCD19,1,2\nY,1,2\nX,3\n", "row 4: 2 cells under 3 column names"),
        (',a,b\nCD19,1,2\nY,1,2\n"X,Z",3,4,5\n', "row 4: 4 cells under 3 column names"),
        (",a,a\nCD19,1,2\n", "the sample 'a' appears more than once"),
        (",a\nCD19,1\n1-Mar,2\n1-Mar,3\n", "turned gene names into dates"),
        (",a\nCD19,1\n,2\n", "gene number 2 has no name"),
        (";a;b\nCD19;1,234;2\n", "thousands comma or a decimal comma"),
        (";a;b\nCD19;1.234;2\n", "thousands point or a decimal point"),
        ("\ta\tb\nCD19\t1.234\t200\n", "thousands point or a decimal point"),
        (",2.02E+11,b\nCD19,1,2\n", "a spreadsheet has rounded"),
        ("gene,a,b\n", "no rows below the header"),
        ("", "expected a header"),
    ],
)
def test_a_bad_matrix_is_refused(text, message):
    with pytest.raises(harness.InputError, match=message):
        read_matrix(Path(write("m.csv", text)))


def test_unreadable_and_oversized_files_are_refused(monkeypatch):
    Path("cut.csv.gz").write_bytes(gzip.compress(b",a\nCD19,1\n")[:-9])
    Path("odd.csv").write_bytes(b",a\nCD19,1\n\x81\x8d,2\n")
    write("large.csv", ",a,b\nCD19,1,2\nX,3,4\n")
    monkeypatch.setattr(matrix, "MAX_CELLS", 3)
    causes = {"cut.csv.gz": "gzip", "odd.csv": "UTF-8", "absent.csv": "No such file", "large.csv": "at most 3 values"}
    for name, cause in causes.items():
        with pytest.raises(harness.InputError, match=cause):
            read_matrix(Path(name))


def test_other_tables_are_left_to_their_sources():
    patients().with_columns(text_value=harness.read_events(patients())["code"].replace("N", "Pred")).write_csv("e.csv")
    write("breast.csv", "patient,age,subtype\n" + "".join(f"{n},50,Luminal A\n" for n in range(80)))
    write("numbers.csv", "patient,age,days\n" + "".join(f"{n},50,9\n" for n in range(80)))
    write("wide.csv", ",".join(["time", "event", *(f"x{n}" for n in range(60))]) + "\n" + ("1," * 61 + "1\n") * 80)
    for name in ("e.csv", "breast.csv", "numbers.csv", "wide.csv"):
        assert not Expression.claims(Path(name))
        assert not ScoreTable.claims(Path(name))


@pytest.mark.parametrize("cells", [1, 8, 13])
def test_blocks_of_any_size_give_the_same_matrix_and_name_the_same_row(monkeypatch, cells):
    monkeypatch.setattr(matrix, "BLOCK_CELLS", cells)
    text = "id,a,symbol,b\n" + "".join(f"ENSG{n:011},{n},x,{-n}{',' * (n % 2)}\n" for n in range(7))
    np.testing.assert_array_equal(read_matrix(Path(write("m.csv", text))).values, [range(7), range(0, -7, -1)])
    with pytest.raises(harness.InputError, match="row 8, column b"):
        read_matrix(Path(write("m.csv", text.replace("-6", "low"))))


def test_a_small_matrix_is_known_by_its_genes_or_the_message_names_its_source():
    write("labels.csv", "id,subtype\na,Ph\nb,DUX4\nTotal,2\n")
    study = {"task": "all_subtype", "model": "random", "split": {"development": 0}}
    data = {"use": write("m.csv", ",a,b\nCD19,1,2\nMME,3,4\n"), "labels": "labels.csv"}
    assert harness.plan(data=data, **study)["cohorts"][0]["eligible"] == 2
    write("m.csv", ",a,b\nCD22,1,2\nMME,3,4\n")
    with pytest.raises(harness.InputError, match=r"give data=expression.* with data\.file=m\.csv"):
        harness.plan(data=data, **study)
