"""What the command line prints: progress on standard error, results on standard output."""

from .cohorts import show_cohort
from .console import ProgressBars, show_next
from .listing import show_registry
from .plan import show_plan
from .results import show_results

__all__ = ["ProgressBars", "show_cohort", "show_next", "show_plan", "show_registry", "show_results"]
