"""The signs that a leaderboard may mislead: `alarms` in the results. They are raised before the verdicts are made."""

from collections.abc import Iterator

from harness.plugin.registry import Registry
from harness.plugin.scorer_figures import scorer_alarms
from harness.stages.score.implausible_scores import implausible_scores
from harness.stages.score.leak_alarms import memorised, suspect_field
from harness.stages.score.partial import partial_summary_alarm
from harness.stages.score.weak_orders import dependent_censoring, ties
from harness.store.leaderboards import Leaderboard
from harness.store.partial_alarm import has_partial_alarm
from harness.store.records.decisions import Alarm
from harness.store.records.fields import Record

_WHY_MIXED = {
    "horizon": "its answers are for each task's own horizon. Go by each task, or give them one with task.horizon_days.",
    "fit": "its risk scores come from a separate fit for each. Go by each task, or have it answer with a curve.",
    "unknown": "its curves in the file end before this horizon. Go by each task, or score the run folder with out=.",
}


def alarms_of(results: Record, registry: Registry) -> list[Record]:
    boards = Leaderboard.all_of(results)
    of_tasks = [board for board in boards if not board.parts]
    of_models = list(implausible_scores(of_tasks, registry))
    of_models += [alarm for board in of_tasks for alarm in memorised(board)]
    of_models += [alarm for board in boards for alarm in _mixed_scales(board)]
    of_summaries = [alarm for board in boards if board.parts for alarm in _inherited(board, of_models)]
    of_summaries += [partial_summary_alarm(board) for board in boards if board.parts and _covers_partial_task(board)]
    others = [
        alarm for board in of_tasks for alarm in (*suspect_field(board), *dependent_censoring(board), *ties(board))
    ]
    return [*of_models, *of_summaries, *_cohort_alarms(of_tasks), *others, *scorer_alarms(results, registry)]


def _mixed_scales(board: Leaderboard) -> Iterator[Alarm]:
    for found in board.records["mixed_scales"]:
        model = found["model"]
        alarm = f"{model} cannot be judged across {' and '.join(board.task['tasks'])}: {_WHY_MIXED[found['scale']]}"
        yield {**board.tags, "kind": "mixed_scales", "model": model, "alarm": alarm}


def _covers_partial_task(board: Leaderboard) -> bool:
    return has_partial_alarm(board.cohort) or any(map(_covers_partial_task, board.parts))


def _inherited(summary: Leaderboard, alarms: list[Alarm]) -> Iterator[Alarm]:
    """A model that is in doubt on one task is in doubt in every summary of it."""
    for part in summary.parts:
        for alarm in _inherited(part, alarms):
            yield {**alarm, **summary.tags}
        for alarm in alarms:
            is_of_part = (alarm["task"], alarm["evidence"]) == (part.task["task"], part.evidence)
            if is_of_part and alarm["model"] in summary.places:
                yield {**alarm, **summary.tags, "alarm": f"In {alarm['task']}, {alarm['alarm']}"}


def _cohort_alarms(boards: list[Leaderboard]) -> Iterator[Alarm]:
    for board in boards:
        for found in board.cohort.get("alarms", ()):
            yield {**board.tags, "kind": found["kind"], "model": None, "alarm": found["alarm"]}
