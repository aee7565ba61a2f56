"""A builder's submission. In a frozen study it is imported only in a sandbox."""

import harness


class Acme(harness.Predictor):
    deterministic = True

    def fit(self, cases, labels):
        self.scale = 55 * labels["days"].mean()

    def predict(self, case):
        return self.scale / case.value("AGE")


@harness.hookimpl
def register_predictors(register):
    register("acme", Acme)
