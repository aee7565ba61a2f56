"""What the command line prints: progress on standard error, results on standard output."""

from .case import show_case
from .cohorts import show_cohort
from .console import show_next
from .listing import show_registry
from .plan import show_plan
from .results import show_results
from .spending import Watcher

__all__ = ["Watcher", "show_case", "show_cohort", "show_next", "show_plan", "show_registry", "show_results"]
