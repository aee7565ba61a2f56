"""Prediction sets under conformal risk control."""

from collections.abc import Mapping
from typing import Any

import harness

from .metrics import ConformalFnr, Fnr, SetSize


class Conformal(harness.Scorer):
    """Thresholds, tables and charts of the conformal sets, and the check that their guarantee transfers."""

    kinds = ("class",)
    views = ()

    def tables(self) -> dict[str, list[dict[str, Any]]]:
        from .tables import Tables

        calibrated = self.sample.calibration is not None and self.sample.calibration.truth.any()
        return Tables(self.sample).all() if self.sample.scoring.alpha and calibrated else {}

    @classmethod
    def figures(cls, records: Mapping[str, list[dict[str, Any]]]) -> list[harness.Figure]:
        from .figures import Figures

        return Figures(records).all() if records.get("conformal_sets") else []


SCORERS: dict[str, type[harness.Scorer]] = {
    "fnr": Fnr,
    "conformal_fnr": ConformalFnr,
    "set_size": SetSize,
    "conformal": Conformal,
}
