import harness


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
