"""Prediction sets under conformal risk control."""

import harness

SCORERS: dict[str, type[harness.Scorer]] = {}
