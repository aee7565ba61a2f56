"""The built-in scorers."""

from collections.abc import Callable

import harness

from . import classes, conformal, genes, ordinal
from .added_value import AddedValue
from .brier import Brier, IntegratedBrier, Ipa
from .calibration import CalibrationSlope, Ici, ObservedOverExpected
from .censoring_check import CensoringCheck
from .concordance import HarrellC, UnoC
from .execution import Execution
from .net_benefit import NetBenefit
from .over_time import RiskThirds, TimeAuc
from .tie_share import TieShare


@harness.hookimpl
def register_scorers(register: Callable[[str, type[harness.Scorer]], None]) -> None:
    register("uno_c", UnoC)
    register("harrell_c", HarrellC)
    register("execution", Execution)
    register("brier", Brier)
    register("ipa", Ipa)
    register("integrated_brier", IntegratedBrier)
    register("oe_ratio", ObservedOverExpected)
    register("calibration_slope", CalibrationSlope)
    register("ici", Ici)
    register("net_benefit", NetBenefit)
    register("added_value", AddedValue)
    register("time_auc", TimeAuc)
    register("risk_thirds", RiskThirds)
    register("censoring_check", CensoringCheck)
    register("tie_share", TieShare)
    for module in (classes, conformal, ordinal, genes):
        for name, scorer in module.SCORERS.items():
            register(name, scorer)
