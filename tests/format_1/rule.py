import harness


class Rule(harness.Predictor):
    def fit(self, cases, labels):
        self.longest = labels["days"].max()

    def predict(self, case):
        if case.value("N") % 7 == 0:
            raise harness.Failure("refusal")
        return self.longest - case.value("N")


@harness.hookimpl
def register_predictors(register):
    register("rule", Rule)
