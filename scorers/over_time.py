"""Survival predictions over the course of follow-up."""

import harness

SCORERS: dict[str, type[harness.Scorer]] = {}
