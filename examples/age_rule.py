"""The smallest predictor: harness run task=os_breast plugin=examples/age_rule.py model=cox,age_rule"""

import harness


class AgeRule(harness.Predictor):
    """Gives older patients less time."""

    def predict(self, case: harness.Case) -> float:
        return 36500 / case.value("AGE")


@harness.hookimpl
def register_predictors(register):
    register("age_rule", AgeRule)
