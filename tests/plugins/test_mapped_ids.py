from pathlib import Path

import polars as pl
import pytest
import yaml
from cohorts import prepared

import harness
from harness_plugins.sources.mapped import MappedTables

NORTH = "id,site,age,days,died\n1,north,41,300,1\n2,north,52,900,0\n"
SOUTH = "id,site,age,days,died\n2,south,77,100,1\n3,south,63,500,0\n"
EVENTS = [
    {"code": "DIAGNOSIS//breast", "time": {"days": 0}},
    {"code": "LINE_OF_THERAPY", "value": 1, "time": {"days": 0}},
    {"code": "MEDS_DEATH", "time": {"days": "days"}, "where": {"died": 1}},
    {"code": "LAST_CONTACT", "time": {"days": "days"}, "where": {"died": 0}},
    {"columns": ["age"], "time": {"days": 0}},
]
LABS = {"file": "labs_*.csv", "events": {"code": "LAB//{test}", "value": "result", "time": {"days": 0}}}
APART = {"north-1": (300, 1), "north-2": (900, 0), "south-2": (100, 1), "south-3": (500, 0)}


def mapping(*files, more=(), **settings):
    Path("site_north.csv").write_text(NORTH)
    Path("site_south.csv").write_text(SOUTH)
    Path("both.csv").write_text(NORTH + SOUTH.partition("\n")[2])
    Path("labs_north.csv").write_text("id,test,result\n2,Hb,9\n2,Hb,9\n")
    Path("labs_south.csv").write_text("id,test,result\n2,Hb,14\n")
    listed = [{"file": file, "events": EVENTS} for file in files]
    Path("map.yaml").write_text(yaml.safe_dump({"subject": "id", "tables": [*listed, *more], **settings}))
    return "map.yaml"


@pytest.mark.parametrize("files", [["site_*.csv"], ["site_north.csv", "site_south.csv"]])
def test_two_files_that_list_one_id_are_refused(files):
    with pytest.raises(harness.InputError, match=r"north\.csv and .*south\.csv both list the patients '2'.*_prefix"):
        prepared(mapping(*files))


def test_two_patients_under_one_id_in_one_file_are_refused():
    with pytest.raises(harness.InputError, match="patients '2' have several rows, which differ in age"):
        prepared(mapping("both.csv"))
    assert prepared(mapping("both.csv", subject_prefix="{site}-"))[0] == APART


def test_a_prefix_keeps_each_sites_files_together_and_the_sites_apart():
    labels, cases = prepared(mapping("site_*.csv", more=[LABS], subject_prefix="*-"))
    assert labels == APART
    assert (cases["north-2"].value("LAB//Hb"), cases["south-2"].value("LAB//Hb")) == (9, 14)


def test_files_of_further_facts_share_ids_and_so_do_those_said_to():
    assert prepared(mapping("site_north.csv", more=[LABS]))[1]["2"].events["code"].to_list().count("LAB//Hb") == 2
    assert prepared(mapping("site_*.csv", same_subjects=True))[0]["2"] == (100, 1)


def test_an_event_that_two_tables_give_counts_once():
    again = {"file": "site_north.csv", "events": [EVENTS[-1], {"code": "LAB//Hb", "value": 9, "time": {"days": 0}}]}
    mapping("site_north.csv", more=[LABS, again])
    Path("labs_south.csv").write_text("id,test,result\n2,Na,140\n2,Hb,9\n")
    events = MappedTables(MappedTables.Options(), Path("map.yaml")).load().events
    assert events.filter(pl.col("code").is_in(["age", "LAB//Hb"]), subject_id="2").height == 2
    assert events.cast(harness.read_events(events).schema).equals(harness.read_events(events))


@pytest.mark.parametrize("event", [{"code": "SEEN", "text": "site"}, {"code": "SEEN//{site}"}])
def test_dates_reach_no_predictor_as_text_or_in_a_code(event):
    Path("seen.csv").write_text("id,site\n1,21NOV2020\n")
    with pytest.raises(harness.InputError, match="column site: holds dates"):
        prepared(mapping("site_north.csv", more=[{"file": "seen.csv", "events": event | {"time": {"days": 0}}}]))
