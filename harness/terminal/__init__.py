"""What the command line prints: progress on standard error, results on standard output."""

from .blind import show_export as show_export
from .blind import show_frozen as show_frozen
from .blind import show_kit as show_kit
from .blind import show_receipt as show_receipt
from .blind import show_release as show_release
from .blind import show_seal as show_seal
from .blind import show_verified as show_verified
from .case import show_case as show_case
from .cohorts import show_cohort as show_cohort
from .console import show_next as show_next
from .listing import show_registry as show_registry
from .plan import show_plan as show_plan
from .results import show_results as show_results
from .spending import Watcher as Watcher
