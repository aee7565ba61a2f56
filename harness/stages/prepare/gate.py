"""The gate: the one rule that decides what was known at the landmark."""

import polars as pl

from harness.stages.prepare.codes import Codes


def gate(codes: Codes) -> pl.Expr:
    """True for the rows that may be read at the time in their `landmark` column."""
    landmark = pl.col("landmark")
    midnight = landmark.dt.truncate("1d")

    def in_time(moment: pl.Expr) -> pl.Expr:
        # A bare date on the day of a landmark with a clock time may be from later that day.
        may_be_later = (moment == midnight) & (landmark > midnight) & ~codes.diagnosis
        return (moment <= landmark) & ~may_be_later

    happened = in_time(pl.col("time")).fill_null(codes.undated)
    available = in_time(pl.col("available_time")).fill_null(True)
    return happened & available & ~never_evidence(codes)


def never_evidence(codes: Codes) -> pl.Expr:
    """True for the rows that describe the outcome or the follow-up, whatever their date."""
    other_line = codes.line & ~codes.first_line
    return codes.label | codes.ending | codes.alive | codes.review | codes.progression | codes.entry | other_line
