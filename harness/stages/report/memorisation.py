"""The table of the check for memorisation."""

from harness.plugin.scorer import Figure
from harness.stages.report import words
from harness.stages.report.leaderboard import ShownLeaderboard
from harness.stages.report.tables import Table

_CAPTION = (
    "The same patients were predicted again with each measurement moved by at most 5%. A model that looks its "
    "patients up loses its score; one that reasons from the record keeps it. Text, categories, images and attached "
    "files were not changed, so a model that knows patients by those, or by a near match, would pass."
)


def memorisation(board: ShownLeaderboard) -> Figure:
    return Figure("memorisation", "Check for memorisation", _CAPTION, table=memorisation_table(board))


def memorisation_table(board: ShownLeaderboard) -> Table:
    return [
        {
            "Model": found["model"],
            "As recorded": words.score(found["value"]),
            "Nudged": words.score(found["second_value"]),
            "Fall, 95% interval": words.interval(found["fall_low"], found["fall_high"], signed=True),
            "Set against": found["set_against"] or "no other fitted model",
        }
        for found in board.in_order(board.records["memorisation"])
    ]
