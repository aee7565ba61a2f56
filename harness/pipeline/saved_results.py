"""Reads a folder's results for the report, whichever release wrote them."""

from typing import Any

from harness.stages.score.decisions import with_decisions
from harness.store.folder import RESULTS, RunFolder
from harness.store.upgrades import has_current_decisions, upgrade_results


def read_results(folder: RunFolder) -> dict[str, Any]:
    results = upgrade_results(folder.read(RESULTS))
    return results if has_current_decisions(results) else with_decisions(results)
