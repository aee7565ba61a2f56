"""Resolves the models that a study names: each one's class, options and identity."""

import inspect
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from harness.config.model_objects import ModelObject
from harness.config.plugin_specs import ModelSpec
from harness.config.study import Study
from harness.config.task import Task
from harness.errors import InputError
from harness.hashing import fingerprint
from harness.inputs.settings import validate_options
from harness.outcomes.labels import label_type_of
from harness.plugin.api_use import ApiUse
from harness.plugin.called_models import IndirectUse, chosen_models
from harness.plugin.object_hash import object_hash
from harness.plugin.predictor import Brief, Predictor
from harness.plugin.registry import Registered, Registry
from harness.plugin.source_hash import code_hash, content_hash, package_of


@dataclass(frozen=True)
class Model:
    """A predictor class with one set of validated options."""

    spec: ModelSpec
    registered: Registered
    predictor: type[Predictor]
    """The registered class, or the one that its `configured` chose."""
    options: BaseModel
    source_hash: str
    """Of all its code."""
    code_id: str
    """What stands for its code in `identity`: `source_hash`, unless it declares an `answers_version`."""
    called: tuple["Model", ...] = ()
    """The language models among its options."""

    @property
    def max_usd_per_case(self) -> float:
        return float(self.predictor.max_usd_per_case)

    @property
    def learns(self) -> bool:
        """Whether development labels reach it, in `fit` or as examples. It then never predicts a development case."""
        return self.predictor.defines("fit") or self.api.example_count > 0

    def repetitions(self, study: Study) -> int:
        return 1 if self.predictor.deterministic else study.repetitions

    @cached_property
    def identity(self) -> dict[str, Any]:
        """All that makes this model answer as it does. Its saved predictions are reused while this stays the same.

        A file among the options counts by its contents. A declared `answers_version` covers the options' defaults, so
        that a new option does not change the identity. The same holds for any option that the engine declares.
        """
        is_versioned = self.code_id != self.source_hash
        options = self.options.model_dump(exclude_defaults=is_versioned, exclude=_engine_defaults(self.options))
        identity: dict[str, Any] = {
            "use": self.spec.use,
            "source": self.code_id,
            "options": fingerprint(by_content(options)),
        }
        revision = self.predictor.identify(self.spec.use, self.options)
        if revision is not None:
            identity["version"] = revision
        if self.api.endpoint is not None:
            identity["endpoint"] = fingerprint(self.api.endpoint)
        if self.called:
            identity["calls"] = {model.spec.label: model.identity for model in self.called}
        return identity | self.spec.selection.record()

    @cached_property
    def api(self) -> ApiUse:
        return self.api_for(Brief())

    def api_for(self, task: Brief) -> ApiUse:
        own = self.predictor.api_use(self.spec.use, self.options, task)
        if own.is_language_model or not (self.called or self.max_usd_per_case):
            return own
        return IndirectUse([model.api_for(task) for model in self.called], self.max_usd_per_case)

    def protocol_record(self, task: str) -> dict[str, Any]:
        """Its record in `models` of `protocol.json`."""
        record = {"task": task, "model": self.spec.label, **self.identity}
        rates = self.api.rates()
        return record | {"rates": rates} if rates else record


def declaring_package(options: BaseModel, name: str) -> str:
    """The package of the nearest class that declares this option."""
    bases = (base for base in type(options).__mro__ if name in inspect.get_annotations(base))
    return package_of(next(bases, type(options)).__module__)


def _engine_defaults(options: BaseModel) -> set[str]:
    return {
        name
        for name, field in type(options).model_fields.items()
        if declaring_package(options, name) == "harness" and getattr(options, name) == field.default
    }


def declared_versions(cls: type) -> dict[type[Predictor], int]:
    """The class and those of its bases that set `answers_version` themselves, nearest first."""
    return {base: vars(base)["answers_version"] for base in cls.__mro__ if vars(base).get("answers_version")}


def resolve_models(study: Study, task: Task, registry: Registry) -> list[Model]:
    specs = study.model or task.models
    if not specs:
        raise InputError(f"the task {task.name} lists no models of its own; give model=NAME")
    models = [resolve_model(spec, task.outcome.kind, registry) for spec in specs]
    for model in models:
        if model.api_for(Brief(kind=task.outcome.kind)).asks_by_horizon:
            _check_horizon(model.spec.label, study, task)
        if model.predictor.needs_horizon(model.options) and not task.horizon_days:
            raise InputError(f"model {model.spec.label}: by which day are its risks? Give task.horizon_days=DAYS")
    return models


def _check_horizon(model: str, study: Study, task: Task) -> None:
    """Refuse to pay for risks that the scores could not use."""
    if not label_type_of(task.outcome.kind).is_censored:
        raise InputError(f"model {model}: ask is for a time to an event, which {task.name} does not predict")
    if not task.horizon_days:
        raise InputError(f"model {model}: a risk needs its day; give the task {task.name} a horizon_days")
    if study.scoring.horizon_days not in (None, task.horizon_days):
        raise InputError(
            f"model {model} would give risks by day {task.horizon_days:g}, the horizon of {task.name}, but "
            f"scoring.horizon_days is {study.scoring.horizon_days:g}; change the task's horizon_days instead"
        )


def resolve_model(spec: ModelSpec, kind: str, registry: Registry) -> Model:
    model = resolve_predictor(spec, kind, registry)
    where = f"model {spec.label}"
    called = [resolve_predictor(one, kind, registry) for one in chosen_models(model.options, spec.relative_to, where)]
    for one in called:
        if not one.api.is_language_model:
            raise InputError(f"{where}: {one.spec.label} is no language model")
        if one.api.is_batched:  # each round would run the predictor again, and it might then ask something else
            raise InputError(
                f"{where}: a model that a predictor calls cannot use batch; remove it from {one.spec.label}"
            )
    return replace(model, called=tuple(called)) if called else model


def resolve_predictor(spec: ModelSpec, kind: str, registry: Registry) -> Model:
    """Without the language models that it calls."""
    registered = registry.predictor(spec, kind)
    predictor = registered.value
    for key in spec.selection.record().keys() & predictor.Options.model_fields.keys():
        raise InputError(f"model {spec.label}: {key} selects a model's evidence, so its plugin must rename that option")
    options = validate_options(predictor.Options, spec.options, spec.relative_to, f"model {spec.label}")
    if spec.python_object is None:
        source_hash = predictor.hash_source(registered.module)
        code_id = _versioned_code_id(registered) or source_hash
    else:
        source_hash = _hash_of_object(spec.python_object, predictor)
        code_id = (predictor in declared_versions(predictor) and _versioned_code_id(registered)) or source_hash
    model = Model(spec, registered, predictor.configured(options), options, source_hash, code_id)
    _ = model.api.paid  # refuses a hosted model with no price
    return model


def _hash_of_object(held: ModelObject, predictor: type[Predictor]) -> str:
    if held.hash is None:
        held.hash = fingerprint([object_hash(held.value), list(declared_versions(predictor).values())])
    return held.hash


def by_content(value: Any) -> Any:
    """Options as JSON values, with each path replaced by a hash of what it holds."""
    if isinstance(value, dict):
        return {str(key): by_content(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [by_content(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(map(fingerprint, map(by_content, value)))
    if isinstance(value, Path):
        return content_hash(value)
    return value


def _versioned_code_id(registered: Registered) -> str | None:
    """The class's own version; or for a subclass of a versioned class, a hash of that version and of its own code."""
    cls = registered.value
    versions = declared_versions(cls)
    if not versions:
        return None
    if cls in versions:
        return f"answers_version {versions[cls]}"
    versioned_packages = {package_of(base.__module__) for base in versions} - {package_of(cls.__module__)}
    own_code = code_hash(cls, registered.module, frozenset(versioned_packages))
    return fingerprint([own_code, list(versions.values())])
