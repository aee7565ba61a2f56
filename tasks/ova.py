"""The embedded ovarian cancer cohort."""

import harness

SOURCES: dict[str, type[harness.Source]] = {}
