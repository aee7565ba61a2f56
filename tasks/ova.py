"""The embedded ovarian cancer cohort."""

import harness

from .embedded import Embedded


class Ova(Embedded):
    """358 patients with advanced ovarian cancer, from two Dutch chemotherapy trials of around 1980."""

    file, cancer = "ova.csv", "ovary"
    notes = ("The ova data do not date diagnosis or therapy, so the clock starts when the trial's follow-up did.",)


SOURCES: dict[str, type[harness.Source]] = {"ova": Ova}
