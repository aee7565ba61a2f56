"""How a model was set, in the form in which a report may show it."""

import inspect
import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from harness.api_keys import without_secrets
from harness.plugin.models import Model
from harness.plugin.predictor import Brief
from harness.store.protocol import public_value
from harness.store.records.study import ModelDescription

MAX_SETTINGS = 80
MAX_TEXT_LENGTH = 20_000
MAX_COLLECTION_LENGTH = 300
"""A longer list or mapping may be data, so only its size is given."""


def describe(model: Model, task: Brief) -> ModelDescription:
    settings = dict(_settings(model, task))
    for called in model.called:
        settings |= {f"{called.spec.label}: {name}": value for name, value in _settings(called, task)}
    return {
        "use": model.spec.use,
        "summary": _summary(model),
        "language_models": [each.spec.use for each in (model, *model.called) if each.api.is_language_model],
        "settings": [
            {"name": name, "value": _as_text(value, model.spec.relative_to)}
            for name, value in list(settings.items())[:MAX_SETTINGS]
        ],
    }


def _summary(model: Model) -> str:
    """The first sentence of the plugin's docstring. That of a family of models says only how to name one."""
    if model.api.is_language_model:
        return "A language model."
    if model.spec.python_object:
        return "A Python object."
    first_line = inspect.cleandoc(model.registered.value.__doc__ or "").partition("\n")[0]
    return re.split(r"(?<=\.) (?=[A-Z])", first_line)[0]


def _settings(model: Model, task: Brief) -> Iterator[tuple[str, Any]]:
    """The options that decide its answers, defaults included."""
    options = model.options.model_dump() | model.predictor.api_use(model.spec.use, model.options, task).prompts()
    options |= {"include": model.spec.include, "exclude": model.spec.exclude, "version": model.identity.get("version")}
    if model.spec.python_object:
        options |= _estimator_parameters(model.spec.python_object.value)
    for name, value in options.items():
        if value is not None and not (isinstance(value, list | tuple | dict) and not value):
            yield name, value


def _estimator_parameters(estimator: Any) -> dict[str, Any]:
    """Its numbers, words and inner estimators. Any other parameter may be data."""
    if isinstance(estimator, type) or not hasattr(estimator, "get_params"):
        return {}
    parameters: dict[str, Any] = {"estimator": type(estimator).__name__}
    for name, value in estimator.get_params().items():
        if isinstance(value, int | float | str):
            parameters[name] = value
        elif hasattr(value, "get_params"):
            parameters[name] = type(value).__name__
    return parameters


def _as_text(value: Any, folder: Path) -> str:
    """Paths are cut to their last part, and keys are blanked."""
    if isinstance(value, str) and "\n" in value:
        return _cut(without_secrets(value))
    if isinstance(value, set | frozenset):
        value = sorted(map(str, value))
    public = public_value(value, folder)
    if isinstance(public, str):
        return _cut(public)
    text = json.dumps(public, ensure_ascii=False, skipkeys=True, default=lambda other: type(other).__name__)
    is_long = isinstance(public, list | Mapping) and len(text) > MAX_COLLECTION_LENGTH
    return f"{len(public):,} entries" if is_long else text


def _cut(text: str) -> str:
    return text if len(text) <= MAX_TEXT_LENGTH else f"{text[:MAX_TEXT_LENGTH]} [cut]"
