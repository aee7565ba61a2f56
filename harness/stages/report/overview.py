"""The page's sections, and the overview above them."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from harness.outcomes.label_type import LabelType
from harness.stages.report import words
from harness.stages.report.absolute_risk import added_value_sentences, calibration_sentences
from harness.stages.report.cautions import failure_sentences
from harness.stages.report.costs import cost_sentences
from harness.stages.report.drawing import draw, with_own_ids
from harness.stages.report.findings import findings
from harness.stages.report.gains import gain_findings
from harness.stages.report.leaderboard import ShownLeaderboard
from harness.stages.report.pareto import SMALL, TITLES, pareto
from harness.stages.report.power import power_sentences
from harness.stages.report.saved_figures import SavedFigure
from harness.stages.report.verdict_text import VerdictText, verdict_text

MOST_OPEN = 4
"""With more sections than this, each is folded."""
MOST_CARDS = 6
"""The most leaderboards whose charts open the page."""
_PLACED = (
    *("leaderboard", "metrics", "parts", "frontier", "cost", "time", "usage", "timing", "execution", "differences"),
    *("gains", "added-value", "risk", "coefficients", "failures", "scores", "patients", "flow"),
)
"""The figures that the templates show by name."""


@dataclass(frozen=True, eq=False)
class Section:
    anchor: str
    board: ShownLeaderboard
    own: dict[str, SavedFigure]
    """The report's own figures, by name."""
    added: list[SavedFigure]
    """The scorers' figures."""
    faults: list[str]
    alarms: list[str]

    @cached_property
    def verdict(self) -> VerdictText:
        return verdict_text(self.board)

    @property
    def brief_verdict(self) -> str:
        """For a cell that already names the first model."""
        verdict = self.board.verdict
        if verdict["choice"]:
            return f"choose {verdict['choice']}: {verdict['certainty']}"
        return "no clear lead" if verdict["no_choice"] in ("too_close", "same_score") else "no choice"

    @property
    def findings(self) -> list[str]:
        return findings(self.board)

    @property
    def further(self) -> list[SavedFigure]:
        """The report's own figures that have no place of their own on the page."""
        return [saved for name, saved in self.own.items() if name not in _PLACED]

    @property
    def power(self) -> list[str]:
        return power_sentences(self.board)

    @property
    def costs(self) -> list[str]:
        return cost_sentences(self.board)

    @cached_property
    def small_pareto(self) -> str:
        """As SVG, or empty if no cost or time is known."""
        board = self.board
        chart = pareto(board, board.leading_measure, SMALL)
        if not chart:
            return ""
        svg = draw(chart, TITLES[board.leading_measure], words.data_name(board.cohort), list(board.short_names))
        return with_own_ids(svg, self.anchor)

    @property
    def gains(self) -> list[str]:
        return gain_findings(self.board)

    @property
    def calibration(self) -> list[str]:
        return calibration_sentences(self.board)

    @property
    def added_value(self) -> list[str]:
        return added_value_sentences(self.board)


@dataclass(frozen=True)
class Overview:
    sections: list[Section]

    @property
    def folded(self) -> bool:
        return len(self.sections) > MOST_OPEN

    @property
    def leading(self) -> list[Section]:
        """The sections that no headline covers."""
        covered = {part for s in self.sections if s.board.is_headline for part in s.board.parts}
        return [section for section in self.sections if section.board not in covered]

    @property
    def cards(self) -> list[Section]:
        """Those whose charts open the page: the leading ones under the study's first condition, or one task's all."""
        first_of_each = [next(iter(task.values())) for task in self.by_task]
        leading = self.leading
        cards = [section for section in first_of_each if section in leading]
        return (cards if len(cards) > 1 else leading)[:MOST_CARDS]

    @property
    def costs(self) -> list[str]:
        """What holds for the costs of every card."""
        first, *others = (section.costs for section in self.cards)
        return [sentence for sentence in first if all(sentence in other for other in others)]

    @property
    def tasks(self) -> list[Section]:
        """The first section of each task that is no summary."""
        first_of_each = (next(iter(task.values())) for task in self.by_task)
        return [section for section in first_of_each if not section.board.parts]

    @property
    def label_types(self) -> list[LabelType]:
        """One for each way of wording, censored ones first."""
        by_wording = {section.board.label_type.wording: section.board.label_type for section in self.sections}
        return sorted(by_wording.values(), key=lambda label_type: not label_type.is_censored)

    @property
    def conditions(self) -> list[str]:
        return list(dict.fromkeys(section.board.evidence for section in self.sections))

    @property
    def by_task(self) -> list[dict[str, Section]]:
        """For each task or summary, its sections by evidence condition."""
        tasks: dict[str, dict[str, Section]] = defaultdict(dict)
        for section in self.sections:
            tasks[section.board.task["task"]][section.board.evidence] = section
        return list(tasks.values())

    @property
    def alarms(self) -> list[tuple[str, list[Section]]]:
        """Each alarm, once for all the tasks that raise it under the same conditions.

        Most of a summary's only repeat its tasks'. The scorers' and the failures come first, because the page folds
        the later ones.
        """
        raised: dict[tuple[str, ...], list[Section]] = defaultdict(list)
        for task in self.by_task:
            for alarm in dict.fromkeys(alarm for section in task.values() for alarm in _own_alarms(section)):
                own = [section for section in task.values() if alarm in _own_alarms(section)]
                raised[alarm, *(section.board.evidence for section in own)] += own
        scorers = {record["alarm"] for section in self.sections for record in section.board.records["alarms"]}
        failures = {alarm for section in self.sections for alarm in failure_sentences(section.board)}
        lines = [(key[0], sections) for key, sections in raised.items()]
        return sorted(lines, key=lambda line: (line[0] not in scorers, line[0] not in failures))


def _own_alarms(section: Section) -> list[str]:
    """Without those that a summary has from its tasks."""
    board = section.board
    if not board.parts:
        return section.alarms
    mixed_scales = [alarm["alarm"] for alarm in board.records["alarms"] if alarm["kind"] == "mixed_scales"]
    return mixed_scales if board.task["pooled"] else []


def in_reading_order(boards: list[ShownLeaderboard]) -> list[ShownLeaderboard]:
    """Each headline, then the tasks that it covers. The conditions keep the study's order, whatever they score."""
    names = [n for b in boards if b.is_headline for n in (b.task["task"], *b.task["tasks"])]
    order = list(dict.fromkeys([*names, *(board.task["task"] for board in boards)]))
    return sorted(boards, key=lambda board: order.index(board.task["task"]))
