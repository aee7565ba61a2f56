"""Scores of a classifier's calls and ranking."""

import harness

SCORERS: dict[str, type[harness.Scorer]] = {}
