"""Real results against the record types that define them."""

import json
import shutil
from typing import get_type_hints

import pytest
from pydantic import TypeAdapter
from support import ROOT
from typing_extensions import TypedDict

import harness
from harness.store.records.fields import Mark, marked, variant_of
from harness.store.records.results_file import ResultsFile, record_types
from harness.store.records.study import Characteristic, CharacteristicCell, CohortAlarm, CohortFlow, Setting


def for_pydantic(record_type):
    """Before Python 3.12 it takes only the `TypedDict` of typing_extensions."""
    hints = get_type_hints(record_type, include_extras=True)
    if record_type is CohortFlow:
        hints["alarms"] = list[for_pydantic(CohortAlarm)]
    if "settings" in hints:
        hints |= dict.fromkeys(["settings", "learnt"], list[for_pydantic(Setting)])
    if record_type is Characteristic:
        hints |= dict.fromkeys(["development", "test", "all"], for_pydantic(CharacteristicCell) | None)
    return TypedDict(record_type.__name__, hints, total=False)


@pytest.mark.parametrize("out", ["refused_0.2.0", "class_run", "ordinal_run"])
def test_every_field_is_declared_with_its_type(out):
    shutil.copytree(ROOT / "tests/format_1", "copy")
    results = harness.score(out=f"copy/{out}", plugin=[])
    for name, record_type in record_types().items():
        adapter = TypeAdapter(for_pydantic(record_type))
        for record in results.get(name, ()):
            assert record_type.__required_keys__ <= set(record), name
            assert set(record) - set(variant_of(record)) <= set(record_type.__annotations__), name
            adapter.validate_python(record, strict=True)


def test_a_release_shows_only_marked_fields():
    shutil.copytree(ROOT / "tests/format_1/frozen_run", "run")
    released = json.loads((harness.release(out="run") / "results.json").read_text())
    for name in marked(ResultsFile, Mark.RELEASED):
        shown = set(marked(record_types()[name], Mark.RELEASED))
        filled = {field for record in released[name] for field, value in record.items() if value is not None}
        made_afresh = {"enough", "rank", "on_cost_frontier", "on_time_frontier"}
        assert filled - shown <= {"data", *made_afresh}, name  # `data` is a fixed phrase
    assert {verdict["first"][0] for verdict in released["verdicts"]} <= {"System A", "random"}
