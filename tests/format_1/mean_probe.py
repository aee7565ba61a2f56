import numpy as np

import harness
from harness_plugins.baselines import Probe


class MeanProbe(Probe):
    def embed(self, cases):
        return np.nan_to_num(cases.numbers(["N"])[1])


@harness.hookimpl
def register_predictors(register):
    register("mean_probe", MeanProbe)
