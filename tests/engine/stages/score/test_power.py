import numpy as np
import polars as pl
import pytest
from scipy import stats
from sksurv.metrics import concordance_index_ipcw
from sksurv.util import Surv
from support import ROOT

import harness
from harness.outcomes.labels import label_type_of
from harness.stages.score.power import expected_power, power_of


def factor(events, comparisons=1):
    return stats.t.isf(0.025 / comparisons, events - 1) + stats.norm.ppf(0.8)


def test_the_events_needed_are_the_fewest_that_detect_the_target():
    power = power_of(0.02, 100, 6)
    assert power["smallest_difference"] == pytest.approx(0.02 * factor(100, 6))
    needed = power["events_needed"]
    enough, too_few = (0.02 * np.sqrt(100 / events) * factor(events, 6) for events in (needed, needed - 1))
    assert enough <= 0.02 < too_few
    assert power_of(1e-9, 100, 1)["events_needed"] == 10


def test_a_planned_auc_has_the_variance_of_mann_and_whitney():
    labels = pl.DataFrame({"label": ["a"] * 300 + ["b"] * 100})
    power = expected_power(label_type_of("class", ["a", "b"]), labels, None, 1, correlation=0.5)
    assert power["events"] == 100
    assert power["smallest_difference"] / factor(100) == pytest.approx(np.sqrt(401 / (12 * 300 * 100)), rel=0.01)


def test_a_planned_concordance_varies_as_guesses_do_in_scikit_survival():
    random = np.random.default_rng(0)
    happens, leaves = random.exponential(1000, 120), random.uniform(0, 1500, 120)
    labels = pl.DataFrame({"days": np.minimum(happens, leaves), "event": happens < leaves})
    outcomes = Surv.from_arrays(labels["event"].to_numpy(), labels["days"].to_numpy())
    guesses = [concordance_index_ipcw(outcomes, outcomes, random.random(120), tau=1100)[0] for _ in range(300)]
    power = expected_power(label_type_of("time_to_event"), labels, 1100, 1, correlation=0.5)
    assert power["smallest_difference"] / factor(power["events"]) == pytest.approx(np.std(guesses), rel=0.1)
    assert expected_power(label_type_of("time_to_event"), labels.head(9), 1100, 1, correlation=0.5) is None


def test_a_run_says_what_its_two_best_models_could_show(breast):
    (found,) = breast["detectable"]
    pair = breast.comparisons.filter(metric="uno_c", view="penalised", model="cox", baseline="forest").row(named=True)
    assert (found["model"], found["baseline"], found["events"], found["comparisons"]) == ("forest", "cox", 185, 6)
    assert found["smallest_difference"] == pytest.approx(pair["sd"] * factor(185, 6))


def test_plan_counts_the_events_and_comparisons_that_the_scores_will_have(breast):
    (found,) = breast["detectable"]
    alike, unlike = harness.plan(task="os_breast")["detectable"]
    assert (alike["events"], alike["comparisons"]) == (found["events"], found["comparisons"])
    assert 0.02 < alike["smallest_difference"] < unlike["smallest_difference"] < 0.1
    main_study = harness.plan(ROOT / "examples/main_study_keyless.yaml", data={"subjects": 60}, subgroups=[])
    assert {record["comparisons"] for record in main_study["detectable"]} == {108}
