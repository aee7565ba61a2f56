"""What reaches a hosted model, and that masking buys no call again."""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest
from support import ROOT, ask, cli, journal, patients, plugin, row, study, table

import harness
from harness.plugin.api_use import ApiUse
from harness.stages.predict.free_text import free_text_codes, is_hosted

LETTER = "Jane Roe, MRN 4829130, born 1958-04-23, tel 617-555-0142. Patient p{} had 80 mg/m2 on 14 Feb 2020."


def with_letters(count=6):
    return pl.concat(
        [patients(count), table([row(f"p{n}", -1, "LETTER", text=LETTER.format(n)) for n in range(count)])]
    )


def test_free_text_is_not_sent_without_the_setting_and_is_masked_with_it(server):
    settings = study(data=with_letters(), model=server.model("openai"), budget=10, deidentified=False)
    with pytest.raises(harness.InputError, match=r"llm is hosted or priced.* LETTER, NOTE\. Names .*deidentified=true"):
        harness.run(**settings)
    assert server.calls == []
    assert not Path("run").exists()

    harness.predict(out=harness.prepare(**settings), deidentified=True)
    shown = "Jane Roe, MRN [id], born [day -22593], tel [phone]. Patient [id] had 80 mg/m2 on [day -16]."
    assert [shown in call.text for call in server.calls] == [True] * 6
    harness.predict(out=harness.prepare(**settings))  # it has nothing to send
    assert len(server.calls) == 6


def test_plan_counts_what_is_masked_and_says_what_will_stop(server):
    with_letters().write_parquet("events.parquet")
    said = cli("plan", "task=os_breast", "data=events.parquet", f"model={json.dumps(server.model('openai'))}").stdout
    assert "Masked in the text: 12 dates, 6 " in said
    assert all(f"6 {kind}s" in said for kind in ("subject id", "record number", "phone number"))
    assert "Predict will stop. os_breast: llm is hosted or priced" in said
    assert list(Path().iterdir()) == [Path("events.parquet")]


@pytest.mark.parametrize("data", ["rotterdam", {"use": "simulated", "subjects": 20}])
def test_built_in_and_simulated_data_need_no_setting(server, data):
    ask(server.model("chat"), data=data, limit=1, deidentified=False)
    assert len(server.calls) == 1


def test_a_free_model_on_this_machine_needs_no_setting(server):
    ask(server.model("chat", price=None), limit=1, deidentified=False)
    assert "Confidential remark" in server.calls[0].text


@pytest.mark.parametrize("name", ["gpt-oss:120b-cloud", "glm-5:cloud"])
def test_a_cloud_model_behind_a_local_ollama_is_hosted(server, name):
    with pytest.raises(harness.InputError, match="llm is hosted"):
        ask(server.model("chat", use=f"chat/{name}", price=None), limit=1, deidentified=False)
    assert server.calls == []


@pytest.mark.parametrize(
    ("endpoint", "paid", "hosted"),
    [
        (None, False, False),
        ("", False, True),
        ("http://localhost:8000/v1", False, False),
        ("http://[::1]:8000/v1", False, False),
        ("http://127.0.0.1:8000/v1", True, True),
        ("http://192.0.2.7:8000/v1", False, True),
        ("https://localhost.example.org/v1", False, True),
    ],
)
def test_which_models_count_as_hosted(endpoint, paid, hosted):
    assert is_hosted(type("Use", (ApiUse,), {"endpoint": endpoint, "paid": paid})()) is hosted


def test_an_agent_is_as_hosted_as_the_models_that_it_calls(server):
    body = "class Options(harness.Options):\n    llm: harness.ModelChoice\ndef predict(self, case): return 1"
    unpriced = {"use": "openai/open-weights", "price": {"input": 0, "output": 0}}

    def stops(llm):
        agent = {"use": "mine", "llm": llm}
        return harness.plan(**study(plugin=plugin(body), model=agent, deidentified=False))["stops"]

    assert "mine is hosted or priced" in stops(unpriced)[0]
    assert stops(unpriced | {"base_url": server.url}) == []


def test_short_categories_are_not_free_text():
    surnames = ["Roe", "Doe", "Poe", "Bloggs", "Public", "Mustermann", "Dupont", "Rossi", "Jansen", "Perez"]
    columns = {
        "HISTOLOGY": ["Infiltrating duct carcinoma, NOS"] * 6 + ["Lobular carcinoma"] * 2 + ["Mucinous", "Tubular"],
        "VARIANT": [f"p.Arg{n}His" for n in range(10)],
        "SIZE": [f"{n} x 2 cm" for n in range(10)],
        "BIOPSY_DAY": [f"[day -{n}]" for n in range(10)],
        "DRUG_NAME": ["tamoxifen", "letrozole"] * 5,
        "KIN": surnames,
        "LONG": ["a"] * 9 + ["word " * 13],
        "NOTE//nursing": ["none"] * 9 + ["Saw Jane Roe"],
        "PLAN": ["none"] * 9 + ["Ring Jane on [phone]"],
    }
    events = pl.DataFrame(columns).with_row_index("case").unpivot(index="case", variable_name="code")
    assert free_text_codes(events.rename({"value": "text_value"})) == ["KIN", "LONG", "NOTE//nursing", "PLAN"]


def test_a_column_of_ids_and_dates_without_a_calendar_are_not_shown():
    pl.DataFrame({"id": range(100, 106), "days": 50, "note": "Seen 2020-02-14"}).write_csv("t.csv")
    at_start = ["code: DIAGNOSIS//breast", "code: LINE_OF_THERAPY, value: 1", "columns: {NUMBER: id, SAID: note}"]
    events = "".join(f"{{{event}, time: {{days: 0}}}}, " for event in at_start)
    events += "{code: MEDS_DEATH, time: {days: days}}"
    Path("m.yaml").write_text(f"subject: id\ntables: [{{file: t.csv, events: [{events}]}}]")
    harness.prepare(**study(data="m.yaml"))
    shown = pl.read_parquet("run/evidence/os_breast/all.events.parquet").filter(
        pl.col("code").is_in(["NUMBER", "SAID"])
    )
    assert set(shown["numeric_value", "text_value"].rows()) == {(None, "[id]"), (None, "Seen [date]")}


def test_a_blind_study_is_refused_at_the_freeze_and_its_host_needs_no_setting(server):
    settings = study(data=with_letters(), model=server.model("openai"), budget=10)
    with pytest.raises(harness.InputError, match="deidentified=true"):
        harness.freeze(**settings | {"deidentified": False})
    assert not Path("run").exists()
    harness.freeze(**settings)
    harness.predict(out=harness.export(out="run"))
    assert ["MRN [id]" in call.text for call in server.calls] == [True] * 6


@pytest.mark.slow
def test_calls_on_unmasked_text_are_neither_bought_again_nor_added_to_unasked(server):
    model = server.model("openai")
    ask(model, data=with_letters(), mask=False)
    kept = ask(model, data=with_letters(), deidentified=False)
    assert len(server.calls) == 6
    assert "were not masked" in kept["cohorts"][0]["notes"][-1]

    with pytest.raises(harness.InputError, match="Give mask=true to mask it and make those calls again, or mask=false"):
        ask(model, data=with_letters(7))
    ask(model, data=with_letters(), mask=True)
    assert ["4829130" in call.text for call in server.calls] == [True] * 6 + [False] * 6
    assert ask(model, data=with_letters())["cohorts"][0]["masked"]["date"] == 12
    assert len(server.calls) == 12


def test_a_folder_of_0_2_with_dates_in_its_notes_reruns_with_no_setting_and_no_call(server):
    shutil.copytree(ROOT / "tests/format_1/dated_0.2.0", "run")
    released = json.loads(Path("run/results.json").read_text())
    settings = json.loads(Path("run/settings.json").read_text())["study"]
    with pytest.raises(harness.InputError, match="an earlier release prepared without masking"):
        harness.predict(out="run", model=server.model("openai"), deidentified=True)

    settings |= {"task": "os_breast", "data": ROOT / "tests/format_1/dated.csv", "split": {"development": 0}}
    for _ in range(2):  # no server listens at the saved address
        assert (
            harness.score(out=harness.predict(out=harness.prepare(**settings, out="run")))["spend"] == released["spend"]
        )
    assert server.calls == []
    assert journal("SELECT count(*) FROM calls") == [(6,)]
