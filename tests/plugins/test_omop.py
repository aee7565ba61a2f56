import gzip
import os
import shutil
import zipfile
from datetime import date, datetime
from pathlib import Path

import pandas as pd
import polars as pl
import pytest
from cohorts import prepared
from omop_support import PARENTS, Cdm, day, events, loaded

import harness
from harness_plugins.omop import files


def two_patients():
    cdm = Cdm().patient(1).patient(2, end=700)
    cdm.add("death", 1, day(300), cause_concept_id=6)
    cdm.add("drug_exposure", 1, day(100), 12)
    cdm.add("drug_exposure", 2, day(200), 14)
    cdm.add("drug_exposure", 1, day(-9), 15, drug_exposure_end_date=day(299), stop_reason="died", days_supply=308)
    cdm.add("condition_occurrence", 1, day(-30), 4, condition_end_date=day(299))
    cdm.add("procedure_occurrence", 1, day(-8), 23)
    cdm.add("measurement", 1, day(-7), 20, 1.25, unit_concept_id=8840)
    cdm.add("measurement", 1, day(-6), 21, None, value_as_concept_id=22, value_source_value="POS")
    cdm.add("measurement", 1, day(1), 20, 9.5, unit_concept_id=8840)
    cdm.add("observation", 1, day(-5), 24, None, value_as_string="never")
    cdm.add("note", 1, day(-4), 'Grade 3, "ductal".\nTaken 2020-03-07.', note_class_concept_id=25, note_title="Core")
    return cdm


def test_the_record_has_every_table_by_name_and_nothing_later():
    labels, cases = prepared(two_patients().write())
    assert labels == {"1": (300, 1), "2": (700, 0)}
    rows = cases["1"].events.filter(pl.col("code") != "MEDS_BIRTH").rows()
    assert rows == [
        (None, "SEX", None, "female"),
        (-30, "CONDITION//Ménière's disease", None, None),
        (-20, "CONDITION//Ductal carcinoma, left breast", None, None),
        (-20, "DIAGNOSIS//breast", None, None),
        (-9, "DRUG//aspirin", None, None),
        (-8, "PROCEDURE//Mastectomy", None, None),
        (-7, "MEASUREMENT//Creatinine//mg/dL", 1.25, None),
        (-6, "MEASUREMENT//Estrogen receptor", None, "Positive"),
        (-5, "OBSERVATION//Smoking status", None, "never"),
        (-4, "NOTE//Pathology report", None, 'Core\nGrade 3, "ductal".\nTaken [day -8].'),
        (0, "AGE", 59.7, None),
        (0, "LINE_OF_THERAPY", 1.0, None),
        (0, "SYSTEMIC_THERAPY//paclitaxel", None, None),
    ]


def test_another_brand_or_dose_starts_no_line():
    assert prepared(two_patients().write(), "ttnt_breast")[0] == {"1": (300, 1), "2": (200, 1)}


def capitals(name, table, folder):
    table.rename(str.upper).write_csv(folder / f"{name.upper()}.CSV", quote_style="always")


def from_excel(name, table, folder):
    text = table.write_csv(separator=";", decimal_comma=True, date_format="%d.%m.%Y", line_terminator="\r\n")
    (folder / f"{name}.csv").write_bytes(text.encode("cp1252"))


def from_r(name, table, folder):
    table.write_csv(folder / f"cdm.{name}.tsv", separator="\t", null_value="NA", quote_style="non_numeric")


def from_pandas(name, table, folder):
    table.to_pandas().to_csv(folder / f"{name}.csv.zip")


def gzipped_pieces(name, table, folder):
    for number, piece in enumerate([table.head(1), table.slice(1)]):
        (folder / f"{name}_00{number}.csv.gz").write_bytes(gzip.compress(piece.write_csv().encode()))


def parquet(name, table, folder):
    table.write_parquet(folder / f"{name}.parquet")


def from_spark(name, table, folder):
    for number, piece in enumerate([table.head(1), table.slice(1)]):
        piece.write_parquet(folder / name / f"part-0000{number}-c000.snappy.parquet", mkdir=True)


@pytest.mark.parametrize("save", [capitals, from_excel, from_r, from_pandas, gzipped_pieces, parquet, from_spark])
def test_every_way_of_saving_gives_the_same_events(save):
    everything = ("time", "numeric_value", "text_value", "modality")
    expected = events(loaded(two_patients().write()), "", *everything)
    folder = Path("saved/export")
    folder.mkdir(parents=True)
    for name, table in two_patients().tables():
        save(name, table, folder)
    (folder / "._person.csv").write_bytes(b"\0\5")
    archive = Path(shutil.make_archive("saved", "zip", "saved"))
    for path in (folder, archive) if save in (gzipped_pieces, from_spark) else (folder,):
        assert files.is_export(path)
        assert events(loaded(path, dates="day_first"), "", *everything) == expected


def test_parquet_and_zip_are_not_taken_for_meds_or_cbioportal():
    Path("cdm").mkdir()
    for name, table in two_patients().tables():
        parquet(name, table, Path("cdm"))
    for path in ("cdm", shutil.make_archive("cdm", "zip", "cdm")):
        with pytest.raises(harness.InputError, match="No condition descends from a malignant tumour of the lung"):
            prepared(path, "os_lung")


def test_meds_that_was_made_from_omop_is_left_to_its_own_source():
    for name in ("person", "measurement"):
        pl.DataFrame({"subject_id": [1], "code": "A"}).write_parquet(f"meds/data/{name}.parquet", mkdir=True)
    assert not files.is_export(Path("meds"))


def with_relationships_only(cdm):
    cdm.rows["concept_ancestor"].clear()
    for concept, parents in PARENTS.items():
        for parent in parents:
            cdm.add("concept_relationship", concept, parent, "Is a")
            cdm.add("concept_relationship", parent, concept, "Subsumes")
    cdm.add("concept_relationship", 4, 443388, "Is a", invalid_reason="D")
    return cdm


@pytest.mark.parametrize("vocabulary", [lambda cdm: cdm, with_relationships_only])
def test_cancers_and_drugs_are_found_through_the_hierarchy(vocabulary):
    cdm = vocabulary(Cdm())
    for id, (cancer, drug) in enumerate([(1, 12), (2, 14), (3, 15), (4, 16), (None, 17), (None, None)], 1):
        cdm.patient(id, cancer=cancer, drug=drug)
    cdm.add("condition_occurrence", 5, day(-3), 0, condition_source_concept_id=5)
    cdm.add("condition_occurrence", 6, day(-3), 1, condition_status_concept_id=7)
    data = loaded(cdm.write())
    assert events(data, "DIAG") == [("1", "DIAGNOSIS//breast"), ("2", "DIAGNOSIS//lung"), ("5", "DIAGNOSIS//lung")]
    assert events(data, "SYSTEMIC") == [("1", "SYSTEMIC_THERAPY//paclitaxel"), ("2", "SYSTEMIC_THERAPY//tamoxifen")]
    assert [id for id, _ in events(data, "CONDITION")] == list("12345")


def test_cancers_and_drugs_can_be_given_by_id_code_or_words():
    path = Cdm().patient(1, cancer=6, drug=15).patient(2, cancer=2, drug=12).patient(3, cancer=1, drug=14).write()
    data = loaded(path, cancers={"Colon": "OF COLON", "lung": [1]}, drugs=["aspir*", "atc//L01"])
    assert events(data, "DIAG") == [("1", "DIAGNOSIS//colon"), ("3", "DIAGNOSIS//breast"), ("3", "DIAGNOSIS//lung")]
    assert events(data, "SYSTEMIC") == [("1", "SYSTEMIC_THERAPY//aspirin"), ("2", "SYSTEMIC_THERAPY//paclitaxel")]


def test_a_vocabulary_from_athena_can_lie_elsewhere():
    cdm = two_patients()
    cdm.rows["concept"][0]["concept_name"] = '"Unclosed'
    Path("athena").mkdir()
    for name, table in cdm.tables():
        if name.startswith("concept"):
            table.write_csv(f"athena/{name.upper()}.csv", separator="\t", quote_style="never")
            cdm.rows[name].clear()
    with pytest.raises(harness.InputError, match=r"concept is missing.*data\.vocabulary=.*no drug in an ATC class"):
        prepared(cdm.write())
    assert len(prepared({"use": "cdm", "vocabulary": "athena"})[0]) == 2


def test_lines_come_from_numbered_regimens():
    cdm = Cdm().patient(1, cancer=None).patient(2).patient(3).patient(4)
    cdm.add("episode", 1, day(-25), 32533, 1, None, episode_id=1)
    cdm.add("episode", 1, day(-25), 31, 1, 1)
    cdm.add("episode", 1, day(-10), 32531, 23, 1)  # surgery
    cdm.add("episode", 1, day(0), 32941, 0, 1)
    cdm.add("episode", 1, day(0), 32531, 30, 1, episode_parent_id=1)
    cdm.add("episode", 1, day(21), 32532, 30, 2)  # a cycle
    cdm.add("episode", 1, day(80), 31, 1, 2)
    cdm.add("episode", 1, day(90), 32531, 30, 2, episode_parent_id=1)
    cdm.add("episode", 2, day(0), 32941, 30, 1)
    cdm.add("episode", 3, day(-5), 32533, 6, None, episode_id=2)
    cdm.add("episode", 3, day(0), 32531, 30, 1, episode_parent_id=2)
    data = loaded(cdm.write())
    assert [row[2:] for row in events(data, "LINE", "day", "numeric_value")] == [(0, 1), (90, 2), (0, 1)]
    assert events(data, "PROGRESSION", "day") == [("1", "PROGRESSION", 80)]
    assert "2 of the 4 treated persons with cancer have no numbered episode" in " ".join(data.notes)
    assert prepared("cdm", "ttnt_breast")[0] == {"1": (90, 1), "2": (400, 0)}


def test_a_regimen_of_the_5_3_extension_starts_a_line_without_showing_its_name():
    cdm = Cdm().patient(1, drug=None)
    cdm.add("episode", 1, None, 32531, 30, None, episode_start_datetime=datetime(2020, 3, 15))
    del cdm.rows["episode"][0]["episode_start_date"]
    labels, cases = prepared(cdm.write())
    assert labels == {"1": (400, 0)}
    assert "AC-T" not in cases["1"].text()


def test_what_was_not_yet_known_is_held_back():
    cdm = Cdm().patient(1, drug=None)
    cdm.add("drug_exposure", 1, day(0), 11, drug_exposure_start_datetime="2020-03-15 10:00:00")
    cdm.add("visit_occurrence", 1, 7, day(-3), day(4))
    cdm.add("visit_occurrence", 1, 8, day(-9), day(-6))
    cdm.add("condition_occurrence", 1, day(-3), 3, visit_occurrence_id=7)
    cdm.add("condition_occurrence", 1, day(-9), 4, visit_occurrence_id=8)
    stamps = [(0, "2020-03-15 09:00"), (-1, "1970-01-01 00:00"), (0, "2020-03-15 11:00"), (-1, "2020-03-16 01:00")]
    for value, (number, stamp) in enumerate([*stamps, (0, None)]):
        cdm.add("measurement", 1, day(number), 20, value, measurement_datetime=stamp)
    case = prepared(cdm.write())[1]["1"]
    assert case.events.filter(code="MEASUREMENT//Creatinine")["day", "numeric_value"].rows() == [(-1, 1), (0, 0)]
    assert "Ménière" in case.text()
    assert "Deposit" not in case.text()


def test_bounds_dates_and_rare_source_values_stay_text():
    cdm = Cdm()
    for id in range(1, 6):
        cdm.patient(id).add("measurement", id, day(-1), 0, 7, measurement_source_value="CRP", unit_source_value="mg/L")
    cdm.add("measurement", 1, day(-2), 20, 0.2, operator_concept_id=4171756, unit_concept_id=8840)
    cdm.add("measurement", 1, day(-3), 0, 3, measurement_source_value="for Mrs X")
    cdm.add("measurement", 1, day(-4), 999, 20210304)
    cdm.add("measurement", 1, day(-5), 20, 88, unit_source_value="umol/L")
    assert [row[1:] for row in events(loaded(cdm.write()), "MEAS", "numeric_value", "text_value")[:5]] == [
        ("MEASUREMENT//CRP//mg/L", 7, None),
        ("MEASUREMENT//Creatinine//mg/dL", None, "<0.2"),
        ("MEASUREMENT//Creatinine//other unit", 88, "umol/L"),
        ("MEASUREMENT//concept 999", None, "20210304"),
        ("MEASUREMENT//unmapped", 3, "for Mrs X"),
    ]


def test_follow_up_ends_with_the_last_period_that_has_a_real_end():
    cdm = Cdm().patient(1).patient(2).patient(3).patient(4).patient(5)
    cdm.add("observation_period", 1, day(500), day(600))
    cdm.rows["observation_period"][1]["observation_period_end_date"] = date(2099, 12, 31)
    cdm.add("procedure_occurrence", 2, day(50), 23)
    cdm.add("death", 3, day(100))
    cdm.add("death", 4, day(900))
    del cdm.rows["observation_period"][4]
    cdm.add("visit_occurrence", 5, 1, day(70), day(70))
    cdm.add("procedure_occurrence", 77, day(50), 23)
    data = loaded(cdm.write())
    assert [row[2] for row in events(data, "LAST_CONTACT", "day")] == [600, 50, 100, 400, 70]
    assert [row[2] for row in events(data, "COHORT_ENTRY", "day")] == [-1000] * 4
    for words in ("2 of the export's persons have no obs", "1 of the export's persons died", "persons have gaps"):
        assert words in " ".join(data.notes)
    assert "1 rows of procedure_occurrence belong to nobody" in " ".join(data.notes)


def test_tables_that_a_failed_export_left_empty_or_misnamed_are_noted():
    Path(two_patients().write(), "death.csv").write_text("")
    Path("cdm/measurement.csv").rename("cdm/measurement (1).csv")
    notes = " ".join(loaded("cdm").notes)
    for words in ("everyone counts as alive", "missing or empty: measurement.", "table: measurement (1).csv."):
        assert words in notes


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("death.csv", None, "has no table death"),
        ("person.csv", None, "person is missing"),
        ("person.csv", "person_id,year_of_birth\n1,1960\n1,1961", "row 3, column person_id: '1' is a duplicate"),
        ("person.csv", "person_id,year_of_birth\n2.02E+11,1960", "a spreadsheet has rounded"),
        ("person.csv", "person_id,year_of_birth\n1,60", "row 2, column year_of_birth"),
        ("death.csv", "person_id,death_date\n001,2021-01-01", "none of its person_id values"),
        ("death.csv", "person_id,death_date\n1,03/04/2021", r"death\.csv, row 2.*data\.dates"),
        ("death.csv", "person_id,date\n1,2021-01-01", "no column named death_date"),
        ("drug_exposure.csv", "person_id,drug_concept_id,drug_exposure_start_date\n1,L01,2021-01-01", "row 2, col"),
        ("note.parquet", "", "both hold the table note"),
        ("site_b/person.csv", "", "both hold the table person"),
        ("death_2.csv", "", "both hold the table death"),
    ],
)
def test_a_fault_is_named(file, content, message):
    path = Path(two_patients().write(), file)
    if content is None:
        path.unlink()
    else:
        path.parent.mkdir(exist_ok=True)
        path.write_text(content)
    with pytest.raises(harness.InputError, match=message):
        loaded("cdm")


def test_a_packed_table_that_is_damaged_or_too_large_is_named(monkeypatch):
    Path(two_patients().write(), "note.csv").rename("cdm/note.csv.gz")
    archive = shutil.make_archive("cdm", "zip", "cdm")
    with pytest.raises(harness.InputError, match=r"cdm\.zip/note\.csv\.gz: cannot be unpacked"):
        loaded(archive)
    monkeypatch.setattr(files, "MAX_UNPACKED_GB", 1e-9)
    with pytest.raises(harness.InputError, match=r"person\.csv: a packed table may hold at most"):
        loaded(archive)


def eunomia(name):
    if "EUNOMIA_DATASETS" not in os.environ:
        pytest.skip("needs EUNOMIA_DATASETS, the path of a copy of OHDSI's repository EunomiaDatasets")
    return Path(os.environ["EUNOMIA_DATASETS"], "datasets", name, f"{name}_5.4.zip")


@pytest.mark.parametrize("name", ["Synthea27Nj", "Synthea27NjParquet"])
def test_eunomia_has_the_rows_that_pandas_counts(name):
    data = loaded(eunomia(name))
    with zipfile.ZipFile(eunomia("Synthea27Nj")) as archive:
        concepts = pd.read_csv(archive.open("CONCEPT.csv")).set_index("concept_id")["concept_name"]
        for table in ("CONDITION_OCCURRENCE", "DRUG_EXPOSURE", "PROCEDURE_OCCURRENCE", "MEASUREMENT", "OBSERVATION"):
            rows = pd.read_csv(archive.open(f"{table}.csv"), dtype={"person_id": str})
            names = rows.iloc[:, 2].map(concepts)
            expected = zip(rows["person_id"], names, rows.iloc[:, 3], strict=True)
            found = events(data, table.split("_")[0], pl.col("time").dt.strftime("%F"))
            assert len(found) == len(rows)
            found = {(id, code.split("//")[1], when) for id, code, when in found}
            assert {row for row in expected if isinstance(row[1], str)} <= found
    assert [len(events(data, code)) for code in ("MEDS_BIRTH", "MEDS_DEATH", "LAST_CONTACT")] == [28, 3, 28]
