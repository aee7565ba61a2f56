"""Scores of ordered classes."""

import harness

SCORERS: dict[str, type[harness.Scorer]] = {}
