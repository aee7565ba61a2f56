"""The table of who the patients are."""

from decimal import Decimal

from harness.stages.report import words
from harness.stages.report.leaderboard import ShownLeaderboard
from harness.stages.report.tables import Table
from harness.store.records.fields import Record

_SIDES = ("development", "test", "all")


def characteristics_table(board: ShownLeaderboard) -> Table:
    """Empty for a summary, for predictions made elsewhere, and in a release."""
    records: list[Record] = [] if board.parts else board.records.get("characteristics", [])
    if not records:
        return []
    names = dict(zip(_SIDES, board.cohort.get("cohort_names", ()), strict=False))
    headings = {
        side: words.capital(side) + (f": {names[side]}" if side in names else "") for side in _SIDES if records[0][side]
    }
    table = []
    for record in records:
        row = {"Characteristic": _name(record)}
        row |= {heading: _cell(record["statistic"], record[side]) for side, heading in headings.items()}
        if len(headings) > 1:
            difference = record["standardised_difference"]
            row["Standardised difference"] = "" if difference is None else f"{difference:+z.2f}".replace("-", "−")
        table.append(row)
    return table


def _name(record: Record) -> str:
    if record["statistic"] == "quartiles":
        return f"{record['variable']}, median (quartiles)"
    return str(record["variable"] if record["level"] is None else f"{record['variable']}: {record['level']}")


def _cell(statistic: str, cell: Record | None) -> str:
    if cell is None:
        return words.patients(None)
    if statistic == "quartiles":
        median, lower, upper = (_number(cell[name]) for name in ("median", "lower_quartile", "upper_quartile"))
        return f"{median} ({lower} to {upper})"
    share = f" ({cell['share']:.1%})" if "share" in cell else ""
    return words.patients(cell["patients"]) + share


def _number(value: float | None) -> str:
    if value is None:
        return "not reached"
    return f"{Decimal(f'{value:z.0f}' if abs(value) >= 100 else f'{value:z.3g}'):,f}".replace("-", "−")
