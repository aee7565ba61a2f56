"""The page's sections, and the overview above them."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from harness.outcomes.label_type import LabelType
from harness.stages.report.absolute_risk import added_value_sentences, calibration_sentences
from harness.stages.report.cautions import failure_sentences
from harness.stages.report.findings import findings
from harness.stages.report.gains import gain_findings
from harness.stages.report.leaderboard import ShownLeaderboard
from harness.stages.report.saved_figures import SavedFigure
from harness.stages.report.verdict_text import VerdictText, verdict_text

MOST_OPEN = 4
"""With more sections than this, each is folded."""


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
    def findings(self) -> list[str]:
        return findings(self.board)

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
        """Each alarm, once for all the tasks that raise it under the same conditions. A summary's only repeat them.

        The scorers' and the failures come first, because the page folds the later ones.
        """
        raised: dict[tuple[str, ...], list[Section]] = defaultdict(list)
        for task in self.by_task:
            sections = [section for section in task.values() if not section.board.parts]
            for alarm in dict.fromkeys(alarm for section in sections for alarm in section.alarms):
                own = [section for section in sections if alarm in section.alarms]
                raised[alarm, *(section.board.evidence for section in own)] += own
        scorers = {record["alarm"] for section in self.sections for record in section.board.records["alarms"]}
        failures = {alarm for section in self.sections for alarm in failure_sentences(section.board)}
        lines = [(key[0], sections) for key, sections in raised.items()]
        return sorted(lines, key=lambda line: (line[0] not in scorers, line[0] not in failures))


def in_reading_order(boards: list[ShownLeaderboard]) -> list[ShownLeaderboard]:
    """Each headline, then the tasks that it covers. The conditions keep the study's order, whatever they score."""
    names = [n for b in boards if b.is_headline for n in (b.task["task"], *b.task["tasks"])]
    order = list(dict.fromkeys([*names, *(board.task["task"] for board in boards)]))
    return sorted(boards, key=lambda board: order.index(board.task["task"]))
