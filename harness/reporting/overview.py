"""The page's sections, and what leads a reader to them."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from .boards import Board
from .exhibits import Exhibit
from .findings import failure_alarms, findings
from .gains import gain_findings
from .verdicts import Verdict, verdict

MOST_OPEN = 4
"""With more sections than this, each is folded."""


@dataclass(frozen=True, eq=False)
class Section:
    anchor: str
    board: Board
    own: dict[str, Exhibit]
    """By name, for the page to place."""
    added: list[Exhibit]
    """The scorers'."""
    faults: list[str]
    alarms: list[str]

    @cached_property
    def verdict(self) -> Verdict:
        return verdict(self.board)

    @property
    def findings(self) -> list[str]:
        return findings(self.board)

    @property
    def gains(self) -> list[str]:
        return gain_findings(self.board)


@dataclass(frozen=True)
class Overview:
    sections: list[Section]

    @property
    def folded(self) -> bool:
        return len(self.sections) > MOST_OPEN

    @property
    def leading(self) -> list[Section]:
        """Those that no headline covers."""
        covered = {part for s in self.sections if s.board.is_headline for part in s.board.parts}
        return [section for section in self.sections if section.board not in covered]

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
        failures = {alarm for section in self.sections for alarm in failure_alarms(section.board)}
        lines = [(key[0], sections) for key, sections in raised.items()]
        return sorted(lines, key=lambda line: (line[0] not in scorers, line[0] not in failures))


def in_reading_order(boards: list[Board]) -> list[Board]:
    """Each headline, then the tasks that it covers. The conditions keep the study's order, whatever they score."""
    names = [n for b in boards if b.is_headline for n in (b.task["task"], *b.task["tasks"])]
    order = list(dict.fromkeys([*names, *(board.task["task"] for board in boards)]))
    return sorted(boards, key=lambda board: order.index(board.task["task"]))
