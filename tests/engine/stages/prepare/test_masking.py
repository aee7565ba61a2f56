"""Dates and identifiers leave the text, and clinical facts stay. The landmark is 1 March 2020."""

from datetime import timedelta

import polars as pl
import pytest
from hypothesis import given, strategies as st
from support import DAY_ZERO

from harness.stages.prepare import masking


def mask(*texts, id="AB1234", landmark=DAY_ZERO):
    rows = pl.DataFrame({"text_value": texts}).with_columns(
        position=pl.lit(0, pl.UInt32), code=pl.lit("NOTE"), numeric_value=pl.lit(None, pl.Float64)
    )
    rows, counts = masking.mask_rows(rows, pl.Series([id]), pl.Series([landmark], dtype=pl.Datetime))
    return rows["text_value"].to_list(), counts


MASKED = {
    "[day -16]": "2020-02-14|2020/2/14|2020.02.14|2020-02-14T09:30:00Z|20200214|14/02/2020|2/14/2020|14.02.2020|"
    "14. 2. 2020|14-2-2020|14 Feb 2020|14th of February, 2020|14-FEB-2020|14FEB2020|February 14, 2020|Feb. 14th 2020|"
    "Feb 14 2020|14. Februar 2020|14 février 2020|14 de febrero de 2020|2020年2月14日|2020-Feb-14",
    "[day -28]": "02/02/2020",
    "[day 0]": "1 March 2020",
    "[about day -46]": "January 2020|Jan 2020|jan-2020|01/2020",
    "[about day 0]": "March 2020",
    "[date]": "03/04/2019|3.4.2019|14/02/20|2-14-20|14.02.20|14-Feb-20|14FEB20|February 14|Feb 14th|14 February|"
    "3rd of May|14 Feb 20|Feb 14, '20",
    "[later date]": "2020-03-02|30 June 2021|April 2020",
    "[phone]": "(617) 555-0142|617-555-0142|617.555.0142|617 555 0142|1-617-555-0142|+1 617 555 0142|+1 (617) 555-0142|"
    "+44 20 7946 0958|+44 (0)20 7946 0958|020 7946 0958|07700 900123|(02) 5550 1234|+49 30 901820|030/9018200|"
    "01 99 00 12 34|01.99.00.12.34|+33 1 99 00 12 34|+16175550142",
    "[email]": "jane.doe@example.org|JANE_DOE+1@mail.example.co.uk|müller@example.de|ab1234@example.org",
    "[id]": "AB1234|ab1234|078-05-1120",
}


@pytest.mark.parametrize(("shown", "spellings"), MASKED.items(), ids=range(len(MASKED)))
def test_each_spelling_is_masked(shown, spellings):
    for frame in ("{}", "Seen {}, stable.", "Seen\n({}) and {}."):
        written = spellings.split("|")
        found = dict(zip(written, mask(*(frame.replace("{}", each) for each in written))[0], strict=True))
        assert found == dict.fromkeys(written, frame.replace("{}", shown))


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("MRN: 00482913 DOB: 04/23/1958", "MRN: [id] DOB: [day -22593]"),
        ("MRN#A-4829-13, MRN4829130", "MRN#[id], MRN[id]"),
        ("Medical record number 4829130.", "Medical record number [id]."),
        ("NHS No. 943 476 5919; Hospital no: RX482913", "NHS No. [id]; Hospital no: [id]"),
        ("Patient ID: 99812 Accession # S20-12345", "Patient ID: [id] Accession # [id]"),
        ("Tel: 555-0142, fax 5550143, call 6175550142", "Tel: [phone], fax [phone], call [phone]"),
        ("scan_AB1234_2020-02-14.pdf", "scan_[id]_[day -16].pdf"),
        ("13/01/2020-14/02/2020 L breast, 50 Gy", "[day -48]-[day -16] L breast, 50 Gy"),
        ("MRN:\r\n 4829130, **MRN:** 4829130, MRN | 4829130", "MRN:\r\n [id], **MRN:** [id], MRN | [id]"),
        ('{"mrn": "4829130", "phone": "5550142"} <MRN>4829130<', '{"mrn": "[id]", "phone": "[phone]"} <MRN>[id]<'),
        ("14\u00a0Feb\u00a02020, 617\u2011555\u20110142, MRN\u00a04829130", "[day -16], [phone], MRN [id]"),
        ("10\u201320\u00a0mg", "10\u201320\u00a0mg"),
        ("Tel 617/555-0142, Mobile: 0171/1234567, Tel: +353 1 234 5678", "Tel [phone], Mobile: [phone], Tel: [phone]"),
        ("Last contact 2020/02/14, call on 14.02.2020 10:30", "Last contact [day -16], call on [day -16] 10:30"),
        ("contact 2020 Feb 14, since 2020-01 or Jan '20", "contact [day -16], since [about day -46] or [date]"),
        ("Grade 2 January 2020", "Grade 2 [about day -46]"),
        ("a\x00b 2020-02-14 $0", "a b [day -16] $0"),
    ],
)
def test_labels_and_neighbours_stay(text, shown):
    assert mask(text)[0] == [shown]


CLINICAL = """Paclitaxel 80 mg/m2 on days 1/8/15, gemcitabine 1000 mg/m2 D1/8/15, then 1-0-1; cycle 2/6
Titrated 5/10/20 mg, then 10-20-30 Gy in 25 fractions; may 2000 mg be tried? dec 10% since; grade 2 may recur
Tumour 2.1 x 1.5 x 0.9 cm, 12.10.15 mm, 3/14 nodes, BP 120/80, Gleason 3+4=7, Ki-67 10-20%, titre 1/2000, 1:2000
Stage IIIA, pT2 pN1a M0, ypT1c, FIGO 2018, WHO 2016 grade 3, ECOG 0-1, RECIST 1.1, ICD-O 8500/3, C50.911
BRCA1 c.5266dupC, EGFR L858R, p.V600E, MARCH1, MARCH 5, SEPT9, SEPT 9, OCT4, Oct-4, Oct 4, Oct 3/4, DEC1, ID1, p53, CD20
t(9;22)(q34;q11.2), del(17)(p13.1), 46,XX, rs20200214, chr17:20200214, NM_007294.4, MRN complex, NCT01234567
Platelets 250000, WBC 11.2, CA 19-9 1200 U/mL, CA 15-3, 500-1000 mg, 100-200-1000 mg, 0.20200214, 20200214 copies
Hb 10.1/11.2/12, doses 5/10/15/20, levels 1/2/3, stations 4/7/10, exons 18-19-21, +2 oedema, +1.5 SD, pH 7.35-7.45
Ratio 0.032876352, 12,0333333333, +1.234567891
2 mg@night, ID 12 mm, patient number 2 of 3, NHS 2 week wait, contact 14 days ago, AB12345, XAB1234"""


def test_doses_measurements_stages_and_genes_stay():
    lines = CLINICAL.splitlines()
    assert mask(*lines) == (lines, {})


@pytest.mark.parametrize(
    ("id", "text", "shown"),
    [
        ("17", "Patient 17 has a 17 mm node, 17 of 170.", "Patient [id] has a 17 mm node, 17 of 170."),
        ("61", "Patient 61 years old, pt #61", "Patient 61 years old, pt #[id]"),
        ("p53", "Subject p53: p53 is positive", "Subject [id]: p53 is positive"),
        ("T2", "Stage T2, case T2", "Stage T2, case [id]"),
        ("50000", "50000 got 50000 IU, not 0.50000", "[id] got 50000 IU, not 0.50000"),
        ("TCGA-01-02-03", "tcga-01-02-03-01A", "[id]-01A"),
        ("north/P-0017", "P-0017 has 0017 and P-00171", "[id] has 0017 and P-00171"),
        ("a.b*(c", "Re a.b*(c and axb", "Re [id] and axb"),
    ],
)
def test_an_id_that_could_be_a_finding_is_masked_only_as_an_id(id, text, shown):
    assert mask(text, id=id)[0] == [shown]


@given(st.integers(0, 30_000), st.sampled_from(["%Y-%m-%d", "%d %B %Y", "%b %d, %Y", "%d/%m/%Y", "%m/%d/%Y", "%d%b%Y"]))
def test_a_date_becomes_its_day_or_a_placeholder(days, form):
    date = DAY_ZERO - timedelta(days)
    is_ambiguous = "/" in form and date.day <= 12 and date.day != date.month
    shown = "[date]" if is_ambiguous else f"[day {-days}]"
    assert mask(f"On {date:{form}}, 5 mg.", landmark=DAY_ZERO + timedelta(hours=9))[0] == [f"On {shown}, 5 mg."]


def test_the_counts_and_rows_do_not_depend_on_the_slices(monkeypatch):
    texts = ["AB1234 on 2020-02-14 and 03/04/2019", None, "plain", "a@b.org, 617-555-0142, MRN 48291", "May 2021"] * 3
    whole = mask(*texts)
    kinds = ["subject id", "date", "unclear date", "email", "phone number", "record number", "later date"]
    assert whole[1] == dict.fromkeys(kinds, 3)
    monkeypatch.setattr(masking, "SLICE_BYTES", 50)
    assert mask(*texts) == whole


def test_without_a_calendar_no_date_has_a_day():
    assert mask("2020-02-14 or May 2019", landmark=None) == (["[date] or [date]"], {"unclear date": 2})


def test_a_code_is_the_label_of_its_value_and_a_number_may_be_a_date():
    shown = {
        ("MRN", 4829130, None): (None, "[id]"),
        ("ADMIN//hospital_number", None, "RX-482913"): (None, "[id]"),
        ("HOME_PHONE", 6175550142, None): (None, "[phone]"),
        ("SurgeryDate", 20200214, None): (None, "[day -16]"),
        ("FIRST_CONTACT", None, "2020-02-14"): (None, "[day -16]"),
        ("VISIT_NUMBER", 3, None): (3, None),
        ("PID", None, "yes, in 2011"): (None, "yes, in 2011"),
        ("VIRAL_LOAD", 20200214, None): (20200214, None),
        ("LIPID", 4829, None): (4829, None),
    }
    shown |= {("OPERATED", 20200214 + day, None): (None, f"[day {day - 16}]") for day in range(5)}
    schema = {"code": pl.String, "numeric_value": pl.Float64, "text_value": pl.String}
    rows = pl.DataFrame(list(shown), schema, orient="row").with_columns(position=pl.lit(0, pl.UInt32))
    rows, counts = masking.mask_rows(rows, pl.Series(["AB1234"]), pl.Series([DAY_ZERO]))
    assert rows.select("numeric_value", "text_value").rows() == list(shown.values())
    assert counts == {"date": 7, "record number": 2, "phone number": 1}
