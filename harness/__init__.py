"""Compare outcome predictors on cancer patients.

Names load on first use, so that `harness --help` imports neither polars nor a plugin.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .api import amend as amend
    from .api import apply as apply
    from .api import calibrate as calibrate
    from .api import export as export
    from .api import freeze as freeze
    from .api import kit as kit
    from .api import plan as plan
    from .api import predict as predict
    from .api import prepare as prepare
    from .api import release as release
    from .api import report as report
    from .api import run as run
    from .api import score as score
    from .api import verify as verify
    from .case import Case as Case
    from .case import Cases as Cases
    from .errors import Failure as Failure
    from .errors import Inestimable as Inestimable
    from .errors import InputError as InputError
    from .errors import Stopped as Stopped
    from .extras import require_extra as require_extra
    from .hookspecs import hookimpl as hookimpl
    from .image import Image as Image
    from .image import ImageSettings as ImageSettings
    from .inputs.events import read_events as read_events
    from .inputs.settings import Options as Options
    from .language.messages import ApiError as ApiError
    from .language.messages import Limits as Limits
    from .language.messages import Outcome as Outcome
    from .language.messages import Reply as Reply
    from .language.messages import Request as Request
    from .language.messages import Usage as Usage
    from .language.model import LanguageModel as LanguageModel
    from .outcomes.classes import Scores as Scores
    from .outside.command import Command as Command
    from .predictor import Brief as Brief
    from .predictor import Predictor as Predictor
    from .renderer import Renderer as Renderer
    from .renderer import Series as Series
    from .renderer import reading_image as reading_image
    from .results import Results as Results
    from .scorer import Figure as Figure
    from .scorer import Sample as Sample
    from .scorer import Scorer as Scorer
    from .source import Dataset as Dataset
    from .source import Source as Source
    from .study import Scoring as Scoring
    from .survival import kaplan_meier as kaplan_meier
    from .survival import restricted_mean as restricted_mean

_EXPORTS = {
    "api": (
        "amend",
        "apply",
        "calibrate",
        "export",
        "freeze",
        "kit",
        "plan",
        "predict",
        "prepare",
        "release",
        "report",
        "run",
        "score",
        "verify",
    ),
    "case": ("Case", "Cases"),
    "errors": ("Failure", "Inestimable", "InputError", "Stopped"),
    "extras": ("require_extra",),
    "hookspecs": ("hookimpl",),
    "image": ("Image", "ImageSettings"),
    "inputs.events": ("read_events",),
    "inputs.settings": ("Options",),
    "language.messages": ("ApiError", "Limits", "Outcome", "Reply", "Request", "Usage"),
    "language.model": ("LanguageModel",),
    "outcomes.classes": ("Scores",),
    "outside.command": ("Command",),
    "predictor": ("Brief", "Predictor"),
    "renderer": ("Renderer", "Series", "reading_image"),
    "results": ("Results",),
    "scorer": ("Figure", "Sample", "Scorer"),
    "source": ("Dataset", "Source"),
    "study": ("Scoring",),
    "survival": ("kaplan_meier", "restricted_mean"),
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names}

if not TYPE_CHECKING:
    __all__ = sorted(_MODULES)

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'harness' has no attribute {name!r}")
        globals()[name] = value = getattr(import_module(f".{_MODULES[name]}", __name__), name)
        return value

    def __dir__() -> list[str]:
        return __all__
