"""The embedded leukaemia cohort."""

import harness

SOURCES: dict[str, type[harness.Source]] = {}
