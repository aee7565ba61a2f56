"""What a comparison of classifiers shows about genes."""

import harness

SCORERS: dict[str, type[harness.Scorer]] = {}
