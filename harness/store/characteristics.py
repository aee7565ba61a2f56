"""The rows of the table of patients. No cell counts fewer than `smallest` patients, and no free text is shown."""

import math
import re
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from harness.outcomes.kaplan_meier import kaplan_meier
from harness.outcomes.label_type import LabelType
from harness.store.records.study import Characteristic, CharacteristicCell

MAX_LEVELS = 12
"""Text with more values than this has its rarer ones put together."""
MAX_NUMBERS_AS_LEVELS = 5
MAX_LEVEL_LENGTH = 40
MIN_SHARED = 0.8
"""Text counts as free unless this share of the patients have a value that many others have too."""
MAX_AT_RISK_DAYS = 6
OTHER = "other"
MISSING = "missing"
ON_RECORD = "on record"

_STEPS_IN_DAYS = (1, 7, 14, 30, *(365.25 * years for years in (0.25, 0.5, 1, 2, 5, 10)))
_NAMED_AS_TEXT = re.compile(
    r"(?<![a-z])(notes?|comments?|remarks?|narrative|letter|report|text|history|(sur)?name|address)(?![a-z])",
    re.IGNORECASE,
)


class Describer:
    """`sides` says of each subject whether they belong to `development`, `test` or `all`."""

    def __init__(self, task: str, sides: dict[str, pl.Series], smallest: int) -> None:
        self.task = task
        self.sides = sides
        self.smallest = smallest

    def record(
        self,
        variable: str,
        level: str | None,
        statistic: str,
        cells: Sequence[CharacteristicCell | None],
        difference: float | None = None,
    ) -> Characteristic:
        by_side = dict(zip(self.sides, cells, strict=True))
        return {
            "task": self.task,
            "variable": variable,
            "level": level,
            "statistic": statistic,
            "development": by_side.get("development"),
            "test": by_side.get("test"),
            "all": by_side.get("all"),
            "standardised_difference": None if difference is None else round(difference, 3),
        }

    def outcome(
        self, subjects: pl.DataFrame, label_type: LabelType, horizon_days: float | None
    ) -> Iterator[Characteristic]:
        """The rows that need only the labels."""
        yield self.record("Patients", None, "patients", [{"patients": int(side.sum())} for side in self.sides.values()])
        if not label_type.is_censored:
            yield from self._levels("Class", self._common(subjects["label"]).fill_null(MISSING))
            return
        competing = subjects.get_column("competing", default=subjects["event"] & False)
        ending = pl.when(subjects["event"]).then(pl.lit("event")).when(competing).then(pl.lit("competing event"))
        yield from self._levels("Outcome", pl.select(ending.otherwise(pl.lit("censored"))).to_series())
        ended = subjects["event"] | competing
        cells = [self._follow_up(subjects["days"].filter(side), ended.filter(side)) for side in self.sides.values()]
        yield self.record("Follow-up in days", None, "quartiles", cells)
        days = _round_days(horizon_days or subjects["days"].quantile(0.9) or 0)
        by_side = [self._at_risk(subjects.filter(side), days) for side in self.sides.values()]
        for day, at_risk in zip(days, zip(*by_side, strict=True), strict=True):
            yield self.record("At risk", f"day {day:,}", "count", at_risk)

    def _at_risk(self, subjects: pl.DataFrame, days: list[int]) -> list[CharacteristicCell | None]:
        """Those who have joined before each day, and have had no event and are still followed as it begins.

        A count is hidden if it is small, or within a few patients of the whole side or of the last count shown.
        """
        entry = subjects["entry"].to_numpy() if "entry" in subjects.columns else 0
        cells: list[CharacteristicCell | None] = []
        last_shown = subjects.height
        for day in days:
            count = int(((subjects["days"].to_numpy() >= day) & (entry < day)).sum())
            gaps = count, abs(last_shown - count), subjects.height - count
            if any(0 < gap < self.smallest for gap in gaps):
                cells.append(None)
            else:
                cells.append({"patients": count, "share": count / subjects.height})
                last_shown = count
        return cells

    def _follow_up(self, days: pl.Series, ended: pl.Series) -> CharacteristicCell | None:
        """By the reverse Kaplan-Meier estimate. A quartile that it does not reach is null."""
        if (~ended).sum() < self.smallest:
            return None
        times, _, followed = kaplan_meier(days.to_numpy(), ended.to_numpy())
        places = np.searchsorted(1 - followed, np.array([0.25, 0.5, 0.75]) - 1e-12)
        lower, median, upper = (float(times[place]) if place < len(times) else None for place in places)
        return {"median": median, "lower_quartile": lower, "upper_quartile": upper}

    def variable(self, code: str, values: pl.DataFrame) -> Iterator[Characteristic]:
        numbers = values["number"]
        texts = values["text"]
        if values["present"].sum() < self.smallest:
            return
        is_measured = numbers.head(1000).n_unique() > MAX_NUMBERS_AS_LEVELS + 1
        if is_measured or numbers.drop_nulls().n_unique() > MAX_NUMBERS_AS_LEVELS:
            yield self._quartiles(code, numbers)
            if numbers.has_nulls():
                state = pl.when(numbers.is_not_null()).then(pl.lit(ON_RECORD)).when(texts.is_not_null())
                states = pl.select(state.then(pl.lit("not a number")).otherwise(pl.lit(MISSING))).to_series()
                yield from (record for record in self._levels(code, states) if record["level"] != ON_RECORD)
            return
        written = numbers.cast(pl.String).str.strip_suffix(".0").fill_null(texts)
        levels = self._common(written)
        is_free = texts.count() and (_NAMED_AS_TEXT.search(code) or (levels == OTHER).mean() > 1 - MIN_SHARED)  # type: ignore[operator]
        if is_free or not written.count():
            levels = values["present"].replace_strict({True: ON_RECORD, False: None}, return_dtype=pl.String)
        levels = levels.fill_null(MISSING)
        if levels.n_unique() > 1:
            yield from self._levels(code, levels)

    def _common(self, values: pl.Series) -> pl.Series:
        """The values, with the rare and the long ones as `other`."""
        counts = values.alias("value").drop_nulls().value_counts().sort("count", "value", descending=[True, False])
        is_shown = (pl.col("count") >= self.smallest) & (pl.col("value").str.len_chars() <= MAX_LEVEL_LENGTH)
        shown = counts.filter(is_shown)["value"].head(MAX_LEVELS)
        return values.set(~values.is_in(shown.implode()).fill_null(True), OTHER)

    def _quartiles(self, code: str, numbers: pl.Series) -> Characteristic:
        parts = [numbers.filter(side).drop_nulls().to_numpy() for side in self.sides.values()]
        cells: list[CharacteristicCell | None] = []
        for part in parts:
            if len(part) < self.smallest:
                cells.append(None)
            else:
                lower, median, upper = np.quantile(part, [0.25, 0.5, 0.75]).tolist()
                cells.append({"median": median, "lower_quartile": lower, "upper_quartile": upper})
        difference = None
        if len(parts) == 2 and all(cells):
            difference = _standardised([part.mean() for part in parts], [part.var(ddof=1) for part in parts])
        return self.record(code, None, "quartiles", cells, difference)

    def _levels(self, variable: str, levels: pl.Series) -> Iterator[Characteristic]:
        counted = [dict(levels.filter(side).value_counts().iter_rows()) for side in self.sides.values()]
        names = sorted(set().union(*counted), key=_level_order)
        hidden = [cells_to_hide(counts, self.smallest) for counts in counted]
        sizes = [sum(counts.values()) for counts in counted]
        for name in names:
            shares = [counts.get(name, 0) / size for counts, size in zip(counted, sizes, strict=True)]
            cells: list[CharacteristicCell | None] = [
                None if name in unseen else {"patients": counts.get(name, 0), "share": share}
                for counts, unseen, share in zip(counted, hidden, shares, strict=True)
            ]
            difference = None
            if len(cells) == 2 and all(cells):
                difference = _standardised(shares, [share * (1 - share) for share in shares])
            yield self.record(variable, name, "count", cells, difference)


def _round_days(last: float) -> list[int]:
    """A few days up to the last, a round number of weeks, months or years apart."""
    step = next((step for step in _STEPS_IN_DAYS if last / step < MAX_AT_RISK_DAYS + 1), last / MAX_AT_RISK_DAYS)
    days = (round(step * number) for number in range(1, MAX_AT_RISK_DAYS + 1))
    return [day for day in days if day <= last + 1]


def cells_to_hide(counts: dict[str, int], smallest: int) -> set[str]:
    """The small cells, and as many of the next smallest as keep them from being worked out from the total."""
    hidden: set[str] = set()
    for name in sorted(counts, key=lambda name: (counts[name], name)):
        if counts[name] < smallest or 0 < sum(counts[other] for other in hidden) < smallest:
            hidden.add(name)
    return hidden


def _level_order(name: str) -> tuple[int, float, str]:
    number = float(name) if re.fullmatch(r"-?\d+(\.\d+)?", name) else math.inf
    return {OTHER: 1, MISSING: 2}.get(name, 0), number, name.casefold()


def _standardised(means: Sequence[float], variances: Sequence[float]) -> float | None:
    """Test minus development, over the root of their mean variance."""
    spread = math.sqrt(sum(variances) / 2)
    return float((means[1] - means[0]) / spread) if 0 < spread < math.inf else None
