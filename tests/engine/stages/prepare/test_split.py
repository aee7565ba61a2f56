import polars as pl
import pytest
from support import patients, plugin, score_of, study

import harness


def held_out(task="os_breast", **settings):
    labels = pl.read_csv(harness.prepare(task=task, out="run", **settings) / "answers/labels.csv")
    return {task: set(rows["subject_id"]) for (task,), rows in labels.group_by("task")}


def test_a_subjects_side_depends_on_the_seed_and_on_no_task_or_other_subject():
    both = held_out(["os_breast", "ttnt_breast"], data=patients(200), audit={"remove": "N"})
    assert both["os_breast"] == both["ttnt_breast"]
    assert 115 < len(both["os_breast"]) < 155
    assert held_out(data=patients(50))["os_breast"] == both["os_breast"] & {f"p{n}" for n in range(50)}
    assert held_out(data=patients(200), seed=1, audit={"remove": "N"})["os_breast"] != both["os_breast"]


def test_a_larger_limit_keeps_the_patients_of_a_smaller_one():
    few, more = (held_out(limit=limit)["os_breast"] for limit in (5, 20))
    assert (len(few), len(more), few < more) == (5, 20, True)


def test_the_datas_own_split_wins_and_a_column_can_decide():
    low = pl.col("subject_id").str.len_chars() == 2
    data = patients().with_columns(Split=pl.when(low).then(pl.lit("held_out")).otherwise(pl.lit("Train")), site=low * 1)
    data = data.filter(pl.col("code") != "N")  # it would be out of range in the test set
    assert held_out(data=data, split={"development": 0.1})["os_breast"] == {f"p{n}" for n in range(10)}
    assert held_out(data=data, split={"by": "site", "development": [1]})["os_breast"] == {
        f"p{n}" for n in range(10, 40)
    }
    with pytest.raises(harness.InputError, match="has site '7'"):
        held_out(data=data, split={"by": "site", "development": [1, 7]})
    with pytest.raises(harness.InputError, match="has more than one value"):
        held_out(data=data.with_columns(site="code"), split={"by": "site", "development": "N"})


def test_source_order_does_not_reach_a_predictor():
    body = "position = 0\ndef predict(self, case):\n    self.position += 1\n    return self.position"
    results = harness.run(task="os_breast", plugin=plugin(body), model="mine", concurrency=1)
    assert score_of(results, "mine")["value"] == pytest.approx(0.5, abs=0.06)


@pytest.mark.slow
def test_results_do_not_depend_on_the_salt(breast):
    again = harness.run(task="os_breast")
    ids = [set(pl.read_csv(results.out / "answers/subjects.csv")["case_id"]) for results in (breast, again)]
    assert not ids[0] & ids[1]
    assert again.predictions.equals(breast.predictions)
    assert (again["scores"], again["comparisons"]) == (breast["scores"], breast["comparisons"])


def test_no_fold_fits_on_a_case_that_it_predicts_and_repeats_are_averaged():
    body = """
    def fit(self, cases, labels):
        self.seen = {case.id for case in cases}
    def predict(self, case):
        assert case.id not in self.seen
        return 100 - case.value("N") + 3 * len(self.seen)
    """
    results = harness.run(**study(plugin=plugin(body), model="mine", split={"folds": 4, "repeats": 2}))
    rows = results.predictions
    assert rows["status"].to_list() == ["accepted"] * 80
    assert rows.select("repeat", "subject_id").n_unique() == 80
    each = [harness.score("run/answers/labels.csv", part, horizon_days=1826) for part in rows.partition_by("repeat")]
    first, second = (score_of(repeat, "mine")["value"] for repeat in each)
    assert first != second
    assert score_of(results, "mine")["value"] == pytest.approx((first + second) / 2)
