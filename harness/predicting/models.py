"""A study's models, checked and identified."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from ..code_hash import code_hash
from ..errors import InputError
from ..inputs.settings import validate_options
from ..language.model import LanguageModel
from ..outside.reading import content_hash
from ..predictor import Brief, Predictor
from ..protocol import fingerprint
from ..registry import Registry
from ..study import ModelSpec, Study
from ..task import Task


@dataclass(frozen=True)
class Model:
    spec: ModelSpec
    predictor: type[Predictor]
    options: BaseModel
    code: str

    def repetitions(self, study: Study) -> int:
        return 1 if self.predictor.deterministic else study.repetitions

    @cached_property
    def identity(self) -> dict[str, Any]:
        """All that makes this model answer as it does. A file among its options counts by its contents."""
        options = by_content(self.options.model_dump())
        identity: dict[str, Any] = {"use": self.spec.use, "source": self.code, "options": fingerprint(options)}
        if (version := self.predictor.identify(self.spec.use, self.options)) is not None:
            identity["version"] = version
        return identity | ({"endpoint": fingerprint(self.describe().endpoint)} if self.language else {})

    @property
    def language(self) -> type[LanguageModel] | None:
        return self.predictor if issubclass(self.predictor, LanguageModel) else None

    def describe(self, brief: Brief = Predictor.task) -> LanguageModel:
        """An instance of a language model that is not connected: it can measure and price, but not send."""
        assert self.language
        return self.language._build(self.options, brief, 0, self.spec.use)

    @property
    def paid(self) -> bool:
        return bool(self.language) and self.describe().paid

    def record(self, task: str) -> dict[str, Any]:
        """Its line in the protocol."""
        record = {"task": task, "model": self.spec.label, **self.identity}
        if self.language and (rates := self.describe().rates()):
            record["rates"] = json.loads(rates.json)
        return record


def resolve_models(study: Study, task: Task, registry: Registry) -> list[Model]:
    specs = study.model or task.models
    if not specs:
        raise InputError(f"the task {task.name} lists no models of its own; give model=NAME")
    return [resolve_model(spec, task.outcome.kind, registry) for spec in specs]


def resolve_model(spec: ModelSpec, kind: str, registry: Registry) -> Model:
    registered = registry.entry("predictor", spec.use, kind)
    predictor = registered.value
    options = validate_options(predictor.Options, spec.options, spec.relative_to, f"model {spec.label}")
    code = predictor._code or code_hash(predictor, registered.module)
    model = Model(spec, predictor.configured(options), options, code)
    _ = model.paid  # refuses a hosted model with no price
    return model


def by_content(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): by_content(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [by_content(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(map(fingerprint, map(by_content, value)))
    if isinstance(value, Path):
        return content_hash(value)
    return value
