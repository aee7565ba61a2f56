"""Prediction sets under conformal risk control."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import harness

from .metrics import ConformalFnr, Fnr, SetSize

if TYPE_CHECKING:
    from .tables import Tables


class Conformal(harness.Scorer):
    """Thresholds, tables and charts of the conformal sets, and the check that their guarantee transfers."""

    kinds = ("class",)
    views = ()

    def tables(self) -> dict[str, list[dict[str, Any]]]:
        return self._tables.all() if self._tables else {}

    def set_rules(self) -> harness.SetRules | None:
        return self._tables.set_rules() if self._tables else None

    @cached_property
    def _tables(self) -> "Tables | None":
        from .tables import Tables

        is_calibrated = self.sample.calibration is not None and self.sample.calibration.truth.any()
        return Tables(self.sample) if self.sample.scoring.alpha and is_calibrated else None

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
