import csv
from datetime import date
from pathlib import Path

import polars as pl
import pytest
import yaml
from cohorts import MAPPINGS, flow, prepared, shared

import harness
from harness_plugins.sources.mapped import MappedTables

EXAMPLE = MAPPINGS / "one_row_per_patient.yaml"
PEOPLE = "id,died,days,stage,secret\n01,1.0,100,II,x\n02,0.0,400,?,y\n"
COURSE = [
    {"code": "DIAGNOSIS//breast", "time": {"days": 0}},
    {"code": "LINE_OF_THERAPY", "value": 1, "time": {"days": 10}},
    {"code": "MEDS_DEATH", "time": {"days": "days"}, "where": {"died": 1}},
    {"code": "LAST_CONTACT", "time": {"days": "days"}, "where": {"died": 0}},
]


def mapping(*events, people=PEOPLE, more=(), **settings):
    Path("people.csv").write_bytes(people if isinstance(people, bytes) else people.encode())
    tables = [{"file": "people.csv", "events": [*COURSE, *events]}, *more]
    Path("map.yaml").write_text(yaml.safe_dump({"subject": "id", "tables": tables, **settings}))
    return "map.yaml"


def texts(data):
    return {subject: case.text() for subject, case in prepared(data)[1].items()}


def test_only_mapped_columns_become_evidence():
    labels, cases = prepared(mapping({"columns": ["stage"], "time": {"days": 0}}, missing="?"))
    assert labels == {"01": (90, 1), "02": (390, 0)}
    assert cases["01"].text() == "Day -10\nDIAGNOSIS//breast\nstage: II\nDay 0\nLINE_OF_THERAPY: 1"
    assert cases["02"].value("stage") is None


def test_a_long_table_with_units_filters_and_availability():
    rows = ["01;Hb;13,5;1;2;", "01;CEA;<5;1;;", "01;Hb;9;1;11;", "01;Hb;7;3;;void", "01;Hb;8;;;", "01;Na;-9;1;;"]
    Path("labs.tsv").write_text("\n".join(["id;test;result;week;signed;flag", "(ID);;;;;", *rows]))
    event = {"code": "LAB//{test}", "value": "result", "scale": 10, "unit": "g/L"}
    event |= {"time": {"weeks": "week"}, "available": {"days": "signed"}}
    labs = {"file": "labs.tsv", "extra_header_rows": 1, "missing": -9, "unless": {"flag": "*"}, "events": event}
    assert "Day -3\nLAB//CEA: <5\nLAB//Hb: 135 g/L\nDay 0" in texts(mapping(more=[labs]))["01"]
    assert texts("map.yaml")["01"].count("LAB") == 2


def test_a_file_is_found_beside_its_table():
    slide = {"code": "SLIDE", "modality": "pathology", "path": "slides/{stage}.svs", "time": {"days": 0}}
    source = MappedTables(MappedTables.Options(), Path(mapping(slide, missing="?")))
    slides = harness.read_events(source.load().events).filter(code="SLIDE")
    assert slides["subject_id", "modality", "path"].rows() == [("01", "pathology", str(Path.cwd() / "slides/II.svs"))]


def test_western_text_needs_no_setting_and_any_other_can_be_stated():
    event = {"code": "STAGE", "text": "stage", "time": {"days": 0}}
    assert "STAGE: élevé" in texts(mapping(event, people=PEOPLE.replace("II", "élevé").encode("cp1252")))["01"]
    polish = PEOPLE.replace("II", "węzłów").encode("cp1250")
    assert "STAGE: węzłów" in texts(mapping(event, people=polish, encoding="cp1250"))["01"]
    with pytest.raises(harness.InputError, match=r"people\.csv: not utf-8 text.*encoding"):
        texts({"use": mapping(event, people=polish), "encoding": "utf-8"})


def test_a_death_without_a_date_is_not_taken_for_survival():
    cohort = flow(mapping(people=PEOPLE + "03,1,,I,z\n"), split={"development": 0})
    assert cohort["excluded"] == {"outcome without a date": 1}


@pytest.mark.parametrize(
    ("event", "people", "message"),
    [
        ({"code": "X", "time": "stage"}, PEOPLE, "some times are dates and others are offsets"),
        ({"code": "X"}, PEOPLE, "tables.1.events.5.time: field required"),
        ({"columns": ["grade"], "time": None}, PEOPLE, "people.csv: no column named grade"),
        ({"code": "X", "time": {"days": "stage"}}, PEOPLE, "row 2, column stage: the cell is not a finite number"),
        ({"code": "X", "time": {"years": "days"}}, PEOPLE, "row 3, column days: '400' years is over 150 years"),
        ({"code": "X", "time": None}, PEOPLE.replace("1.0", "yes"), "column died: no row has '1'"),
        (
            {"columns": {"T": "vital_status"}, "time": {"days": 0}},
            PEOPLE.replace("secret", "vital_status"),
            "T: its col",
        ),
    ],
)
def test_a_wrong_mapping_names_its_cause(event, people, message):
    with pytest.raises(harness.InputError, match=message):
        texts(mapping(event, people=people))


def test_ids_that_lost_their_zeros_are_refused():
    Path("more.csv").write_text("id,x\n1,5\n")
    with pytest.raises(harness.InputError, match="differ only in leading zeros"):
        texts(mapping(more=[{"file": "more.csv", "events": {"columns": ["x"], "time": None}}]))


def test_a_cutoff_date_needs_a_calendar():
    task = {"question": "?", "ranking": "uno_c", "population": {"diagnosis": "*"}, "outcome": {"cutoff": "2020-01-01"}}
    Path("own.yaml").write_text(yaml.safe_dump(task))
    with pytest.raises(harness.InputError, match="no calendar dates"):
        prepared(mapping(), "own.yaml")


def test_day_and_month_are_stated_or_refused():
    Path("t.csv").write_text("subject_id,start,days\na,03/04/2020,7\n")
    events = [{"code": "DIAGNOSIS//breast", "time": "start"}, {"code": "LINE_OF_THERAPY", "value": 1, "time": "start"}]
    events += [{"code": "MEDS_DEATH", "time": {"date": "start", "days": "days"}}]
    Path("u.csv").write_text("subject_id,born\na,2020-01-01\n")
    tables = [{"file": "t.csv", "events": events}, {"file": "u.csv", "events": {"code": "SEEN", "time": "born"}}]
    for order, start in (("day_first", date(2020, 4, 3)), ("month_first", date(2020, 3, 4))):
        Path("map.yaml").write_text(yaml.safe_dump({"tables": tables, "dates": order}))
        labels, cases = prepared("map.yaml")
        assert (labels["a"], cases["a"].events["day"][0]) == ((7, 1), (date(2020, 1, 1) - start).days)
    Path("map.yaml").write_text(yaml.safe_dump({"tables": tables}))
    with pytest.raises(harness.InputError, match="'03/04/2020' could be day first or month first"):
        prepared("map.yaml")


@pytest.mark.parametrize("suffix", [".xlsx", ".parquet"])
def test_the_example_reads_alike_from_every_format(suffix):
    frame = pl.read_csv(EXAMPLE.with_suffix(".csv"), try_parse_dates=True)
    frame.write_parquet("t.parquet")
    frame.write_excel("t.xlsx", position="B3")
    Path("map.yaml").write_text(EXAMPLE.read_text().replace("one_row_per_patient.csv", f"t{suffix}"))
    assert texts("map.yaml") == texts(EXAMPLE)
    labels, cases = prepared("map.yaml", "ttnt_breast")
    assert labels["invented-2"] == ((date(2019, 11, 14) - date(2019, 4, 8)).days, 1)
    assert (cases["invented-1"].value("GRADE"), cases["invented-2"].value("GRADE")) == (2, None)


def test_a_kept_column_splits_and_a_changed_table_changes_the_hash():
    assert flow(EXAMPLE, split={"by": "Hospital", "development": "North"})["development"] == 3
    protocols = []
    for people in (PEOPLE, PEOPLE.replace("x\n", "z\n")):
        out = harness.prepare(task="os_breast", data=mapping(people=people), split={"development": 0})
        protocols.append((out / "protocol.json").read_text())
    assert protocols[0] != protocols[1]


def test_the_seer_example_on_an_invented_export():
    names = ["Patient ID", "Site recode ICD-O-3/WHO 2008", "Sequence number", "Year of diagnosis", "Survival months"]
    names += ["Vital status recode (study cutoff used)", "Age recode with <1 year olds", "Sex"]
    names += ["Race recode (W, B, AI, API)", "Combined Summary Stage (2004+)"]
    names += [f"{receptor} Status Recode Breast Cancer (1990+)" for receptor in ("ER", "PR")]
    rest = ["60-64 years", "Female", "Unknown", "Localized only", "Positive", "Blank(s)"]
    ends = {"01": ("0012", "Alive"), "02": ("0000", "Dead"), "03": ("9999", "Dead")}
    with Path("export.txt").open("w", newline="") as file:
        csv.writer(file).writerows(
            [names, *([n, "Breast", "One primary only", 2015, *e, *rest] for n, e in ends.items())]
        )
    labels, cases = prepared({"use": str(MAPPINGS / "seer.yaml"), "folder": "."})
    assert labels == {"01": (380, 0), "02": (15, 1)}
    assert (cases["01"].value("STAGE"), cases["01"].value("RACE")) == ("Localized only", None)


@pytest.mark.parametrize(
    ("cancer", "projects", "size"), [("breast", "BRCA", (750, 53)), ("lung", "LUAD LUSC", (307, 115))]
)
def test_tcga_tables(cancer, projects, size):
    folder, starts, expected = shared("tcga_tables"), {}, {}
    for drug in csv.DictReader((folder / "tcga_drugs.csv").read_text().splitlines()):
        if drug["start_day"] and drug["therapy_type"] != "ancillary":
            starts.setdefault(drug["patient"], []).append(float(drug["start_day"]))
    for person in csv.DictReader((folder / "tcga_patients.csv").read_text().splitlines()):
        start = min(starts.get(person["patient"], [-1]))
        if person["project"] in projects and 0 <= start < float(person["OS.time"] or 0):
            expected[person["patient"]] = (float(person["OS.time"]) - start, float(person["OS"]))
    data = {"use": str(MAPPINGS / "tcga_tables.yaml"), "folder": folder}
    assert prepared(data, f"os_{cancer}")[0] == expected
    assert (len(expected), sum(event for _, event in expected.values())) == size
    assert flow(data, f"ttnt_{cancer}")["audit"]["copies"] == {}


def test_biotab_takes_deaths_from_the_follow_up_file():
    folder = shared("tcga_biotab_lusc")
    labels, _ = prepared({"use": str(MAPPINGS / "tcga_biotab.yaml"), "folder": folder}, "os_lung")

    def dead(kind):
        rows = csv.DictReader(next(folder.glob(f"*{kind}*")).read_text("latin-1").splitlines(), delimiter="\t")
        return {row["bcr_patient_barcode"] for row in rows if row["vital_status"] == "Dead"} & set(labels)

    assert {subject for subject, (_, event) in labels.items() if event} == dead("patient") | dead("follow_up")
    assert dead("follow_up") - dead("patient")


@pytest.mark.parametrize(
    ("event", "people", "message"),
    [
        (
            {"columns": ["stage"]},
            PEOPLE + "03,deceased,50,I,z\n",
            "row 4, column died: .* vital status that no 'where'",
        ),
        ({"code": "T//{tumor_status}"}, PEOPLE.replace("secret", "tumor_status"), "tumor_status, has the name of"),
        ({"columns": ["secret"]}, PEOPLE.replace("x", "2021-01-05").replace("y\n", "5/1/2021\n"), "holds dates"),
    ],
)
def test_a_mapping_that_would_lose_a_death_or_show_the_outcome_is_refused(event, people, message):
    with pytest.raises(harness.InputError, match=message):
        prepared(mapping(event | {"time": {"days": 0}}, people=people))


def test_a_filter_need_not_match_in_each_of_several_files():
    Path("x_1.csv").write_text("id,kind\n01,a\n")
    Path("x_2.csv").write_text("id,kind\n02,b\n")
    several = {"file": "x_*.csv", "events": {"code": "A", "time": {"days": 0}, "where": {"kind": "a"}}}
    assert ["\nA\n" in text for _, text in sorted(texts(mapping(more=[several])).items())] == [True, False]
