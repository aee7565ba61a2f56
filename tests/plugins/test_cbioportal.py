import shutil
import tarfile
from pathlib import Path

import pytest
from cohorts import flow, prepared, shared

import harness

FILES = {
    "clinical_patient": """#PATIENT_ID|OS_STATUS|OS_MONTHS
#STRING|STRING|NUMBER
PATIENT_ID|AGE|PATH_STAGE|HISTORY|OS_STATUS|OS_MONTHS|DFS_STATUS|DFS_MONTHS
a|61|Stage #2|later|1:DECEASED|20|1:Recurred/Progressed|10
b|50|[Not Available]|later|0:LIVING|30|0:DiseaseFree|30
early|50|I|later|0:LIVING|30||
unknown|50|I|later||30||""",
    "clinical_sample": """PATIENT_ID|SAMPLE_ID|SAMPLE_TYPE|CANCER_TYPE|GRADE
a|a1|Primary|Breast Cancer|2
a|a2|Metastasis|Breast Cancer|3
b|b1|Primary|Breast Cancer|1
early|e1|Primary|Breast Cancer|1
unknown|u1|Primary|Breast Cancer|1""",
    "timeline_treatment": """PATIENT_ID|START_DATE|STOP_DATE|EVENT_TYPE|TREATMENT_TYPE|AGENT|TREATMENT_OUTCOME
a|320|400|TREATMENT|Chemotherapy|Capecitabine|Progressive
a|5|30|Treatment|Radiation Therapy||
a|8|9|Treatment|Ancillary Treatment|Ondansetron|
a|40|120|Treatment|Chemotherapy|Doxorubicin + Cyclophosphamide|Progressive
a|130|300|Treatment|Hormone Therapy|Tamoxifen|
b|13|90|Treatment|Hormone Therapy|Tamoxifen|
early|-200|90|Treatment|Hormone Therapy|Tamoxifen|
unknown|1|90|Treatment|Hormone Therapy|Tamoxifen|""",
    "timeline_diagnosis": "PATIENT_ID|START_DATE|STOP_DATE|EVENT_TYPE|STAGE\na|0||Diagnosis|Stage IV",
    "timeline_specimen": "PATIENT_ID|START_DATE|STOP_DATE|EVENT_TYPE|SAMPLE_ID\nb|500||Specimen|b1",
    "timeline_empty": "PATIENT_ID|START_DATE|STOP_DATE|EVENT_TYPE",
}


def study(**changed):
    Path("study").mkdir(exist_ok=True)
    for name, text in (FILES | changed).items():
        Path(f"study/data_{name}.txt").write_text(text.replace("|", "\t") + "\n")
    return "study"


@pytest.mark.parametrize("packing", [None, "gztar", "zip"])
def test_a_study_needs_no_mapping(packing):
    data = study() if packing is None else shutil.make_archive("packed", packing, ".", study())
    labels, cases = prepared(data)
    assert labels == {"a": (609 - 40, 1), "b": (913 - 13, 0)}
    assert cases["a"].text().splitlines() == [
        *("Day -40", "AGE: 61", "DIAGNOSIS//breast", "PATH_STAGE: Stage #2"),
        *("Day 0", "LINE_OF_THERAPY: 1", "SYSTEMIC_THERAPY//cyclophosphamide", "SYSTEMIC_THERAPY//doxorubicin"),
    ]
    assert prepared(data, "ttnt_breast")[0]["a"] == (320 - 40, 1)
    assert flow(data, split={"development": 0})["excluded"] == {
        "first line before entering the cohort (immortal time)": 1,
        "no follow-up after the landmark": 1,
    }


def test_listed_attributes_are_dated_by_their_sample():
    cases = prepared({"use": study(), "attributes": ["history", "GRADE"]})[1]
    assert (cases["a"].value("HISTORY"), cases["a"].value("GRADE"), cases["b"].value("GRADE")) == ("later", 2, None)


@pytest.mark.parametrize("name", ["STOP_DATE", "TREATMENT_OUTCOME", "OS_MONTHS", "DFS_STATUS", "STAGE", "SAMPLE_ID"])
def test_stop_dates_outcomes_and_diagnosis_rows_cannot_be_listed(name):
    with pytest.raises(harness.InputError, match=f"data.attributes: .*{name}.*never"):
        prepared({"use": study(), "attributes": name})


def test_a_study_without_drugs_needs_the_users_word_to_start_on_day_zero():
    data = study(timeline_treatment=FILES["timeline_empty"])
    with pytest.raises(harness.InputError, match=r"data\.start=day_zero"):
        prepared(data)
    assert prepared({"use": data, "start": "day_zero"})[0]["a"] == (609, 1)


def test_an_error_inside_an_archive_names_the_archive():
    shutil.make_archive("packed", "zip", study(clinical_patient=FILES["clinical_patient"].replace("1:DEC", "2:DEC")))
    with pytest.raises(harness.InputError, match=r"packed\.zip.data_clinical_patient\.txt, row 4, column OS_STATUS"):
        prepared("packed.zip")


def test_a_damaged_or_oversized_archive_is_refused():
    huge = tarfile.TarInfo("data_clinical_patient.txt")
    huge.size = 3 * 2**30
    Path("huge.tar").write_bytes(huge.tobuf())
    Path("broken.zip").write_text("not an archive")
    for name, message in (("huge.tar", "may hold at most"), ("broken.zip", "not a readable archive")):
        with pytest.raises(harness.InputError, match=message):
            prepared(name)


@pytest.mark.slow
def test_tcga_breast():
    data = shared("cbioportal_brca_tcga_gdc")
    survival, next_line = flow(data), flow(data, "ttnt_breast")
    assert (survival["eligible"], survival["events"], survival["audit"]["copies"]) == (746, 55, {})
    assert next_line["event_types"] == {"death": 54, "next line": 8}
    by_new_agent = flow(data, "ttnt_breast", lines="new_agent")
    # It would be 392 if a bone agent that the study types as an ordinary drug could start a line.
    assert (by_new_agent["eligible"], by_new_agent["event_types"]["next line"]) == (746, 391)


@pytest.mark.parametrize(
    ("row", "counts"),
    [
        ("100||Status|radiographic_progression", True),
        ("100||Status|Local/Regional Recurrence", True),
        ("100||Relapse|", True),
        ("0||Diagnosis|Recurrence", False),
        *(
            (f"100||Status|{words}", False)
            for words in ("Negative for recurrence", "Recurrence: none", "Nonmetastatic")
        ),
    ],
)
def test_only_a_plainly_stated_and_dated_progression_starts_a_line(row, counts):
    data = study(timeline_status=f"PATIENT_ID|START_DATE|STOP_DATE|EVENT_TYPE|STATUS\na|{row}")
    assert prepared(data, "ttnt_breast")[0]["a"] == ((130 if counts else 320) - 40, 1)


def test_the_agent_counts_as_well_as_the_type_of_treatment():
    more = ["b|2||Treatment||Radiation|", "b|3||Treatment|Other|Zoledronic acid|"]
    more += ["b|7||Treatment|Chemotherapy with Radiation|Cisplatin|"]
    assert prepared(study(timeline_treatment="\n".join([FILES["timeline_treatment"], *more])))[0]["b"] == (913 - 7, 0)


@pytest.mark.parametrize(
    ("columns", "cells", "start"),
    [
        ("TREATMENT_TYPE", "Chemotherapy", 2),
        ("TREATMENT_TYPE", "Medical Therapy", 13),
        ("TREATMENT_TYPE|AGENT", "Chemotherapy|None", 13),
        ("TREATMENT_TYPE|AGENT", "Medical Therapy|Not Applicable", 13),
        ("TREATMENT_TYPE|AGENT", "Medical Therapy|Observation", 13),
        ("TREATMENT_TYPE|CHEMO_GIVEN", "Chemotherapy|No", 13),
        ("SUBTYPE", "Prior systemic therapy", 13),
        ("SUBTYPE", "No chemotherapy", 13),
    ],
)
def test_a_row_that_records_no_drug_starts_no_line(columns, cells, start):
    data = study(timeline_other=f"PATIENT_ID|START_DATE|EVENT_TYPE|{columns}\nb|2|Treatment|{cells}")
    assert prepared(data)[0]["b"] == (913 - start, 0)


@pytest.mark.parametrize("packing", [None, "gztar"])
def test_meta_files_name_the_data_files(packing):
    expected = prepared(study())[0]
    names = {"clinical_patient": "PATIENT_ATTRIBUTES", "clinical_sample": "SAMPLE_ATTRIBUTES"}
    for number, (name, datatype) in enumerate((names | {"timeline_treatment": "TIMELINE"}).items()):
        text = Path(f"study/data_{name}.txt").read_text()
        Path(f"study/data_{name}.txt").unlink()
        Path(f"study/table{number}.tsv").write_text(text, "utf-16")
        Path(f"study/meta_{number}.txt").write_text(f"datatype: {datatype}\r\ndata_filename: table{number}.tsv\r\n")

    def data():
        return shutil.make_archive("packed", packing, ".", "study") if packing else "study"

    assert prepared(data())[0] == expected
    Path("study/meta_2.txt").write_text("datatype: TIMELINE\ndata_filename: ../table2.tsv")
    with pytest.raises(harness.InputError, match=r"meta_2\.txt: names the file .* not in the study's folder"):
        prepared(data())


def relapsing(disease_free_months):
    """Twelve patients start treatment on day 300. All but the first stay free of disease for their 40 months."""
    patients = ["PATIENT_ID|CANCER_TYPE|OS_STATUS|OS_MONTHS|DFS_STATUS|DFS_MONTHS", "p0|Breast|0|40|1|10"]
    patients += [f"p{n}|Breast|0|40|0|{disease_free_months}" for n in range(1, 12)]
    drugs = ["PATIENT_ID|START_DATE|EVENT_TYPE|AGENT", "p0|400|Treatment|B", "p0|620|Treatment|C"]
    drugs += [f"p{n}|300|Treatment|A" for n in range(12)]
    return study(clinical_patient="\n".join(patients), timeline_treatment="\n".join(drugs))


def test_disease_free_months_count_from_the_first_treatment_unless_the_study_rules_that_out():
    assert prepared(relapsing(30), "ttnt_breast")[0]["p0"] == (320, 1)
    assert prepared({"use": relapsing(30), "dfs_from": "day_zero"}, "ttnt_breast")[0]["p0"] == (100, 1)
    assert prepared(relapsing(40), "ttnt_breast")[0]["p0"] == (100, 1)
    assert "outlast the follow-up of 11 patients" in " ".join(flow(relapsing(40))["notes"])


def test_an_archive_of_something_else_is_not_blamed_for_a_missing_file():
    Path("other").mkdir()
    Path("other/events.csv").touch()
    with pytest.raises(harness.InputError, match="no cBioPortal study; unpack any other data first"):
        prepared(shutil.make_archive("packed", "zip", "other"))


@pytest.mark.parametrize(("surgery_day", "stage"), [(20, "Stage #2"), (200, None), (600, "Stage #2")])
def test_a_pathological_stage_is_held_back_if_drugs_came_before_surgery(surgery_day, stage):
    data = study(timeline_surgery=f"PATIENT_ID|START_DATE|EVENT_TYPE\na|{surgery_day}|Surgery")
    assert prepared(data)[1]["a"].value("PATH_STAGE") == stage
