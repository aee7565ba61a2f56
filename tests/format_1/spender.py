import harness


class Spender(harness.Predictor):
    max_usd_per_case = 0.5

    def predict(self, case):
        self.spend(case, 0.25)
        return 100


@harness.hookimpl
def register_predictors(register):
    register("spender", Spender)
