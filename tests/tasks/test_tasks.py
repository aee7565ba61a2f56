from pathlib import Path

import pytest

import harness


@pytest.mark.slow
def test_the_four_tasks_and_their_default_cohorts():
    results = harness.run(task=["os_breast", "os_lung", "ttnt_breast", "ttnt_lung"], model="random")
    assert results.cohorts["data", "eligible", "simulated"].rows() == [
        ("rotterdam", 891, False),
        ("ncctg", 228, False),
        ("simulated", 1000, True),
        ("simulated", 1000, True),
    ]
    assert results.cohorts["events"][:2].to_list() == [409, 165]
    assert results.table("tasks")["horizon_days"].to_list() == [1826, 365, 1826, 365]


def test_ttnt_on_data_without_lines_says_so():
    (cohort,) = harness.plan(task="ttnt_breast", data="rotterdam")["cohorts"]
    assert "measures only time to death" in cohort["notes"][-1]


def test_every_key_that_a_task_file_lacks_is_named_at_once():
    Path("bare.yaml").write_text("landmark: {code: SAMPLE, line: null}")
    with pytest.raises(harness.InputError, match="question: field required; also missing: population, ranking"):
        harness.plan(task="bare.yaml")
