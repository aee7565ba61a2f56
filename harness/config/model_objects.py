"""Models that are given as Python objects: a predictor class, a function or an estimator."""

import pickle
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.errors import InputError

OBJECT_FAMILY = "python/"
"""Before an object's name, in `use`."""


@dataclass(eq=False)
class ModelObject:
    value: Any
    hash: str | None = None
    """Of its code and parameters. It is taken once, before the object runs, and travels with it to any worker."""

    def __reduce__(self) -> tuple[Any, ...]:
        """For a cluster. A worker cannot import what a notebook defined, so the code goes along."""
        import cloudpickle

        try:
            return _unpickled, (cloudpickle.dumps(self.value), self.hash)
        except (TypeError, pickle.PicklingError) as error:
            raise InputError(f"model {name_of(self.value)} cannot be sent to a worker: {error}") from None


def _unpickled(value: bytes, hash: str | None) -> ModelObject:
    return ModelObject(pickle.loads(value), hash)


def is_object(value: object) -> bool:
    return callable(value) or hasattr(value, "fit") or hasattr(value, "predict")


def name_of(value: Any) -> str:
    """A pipeline is called after its last step."""
    steps = getattr(value, "steps", None)
    if isinstance(steps, list) and steps and not isinstance(value, type):
        return name_of(steps[-1][-1])
    return str(getattr(value, "__name__", type(value).__name__)).strip("<>")


def as_specs(models: Any) -> Any:
    """`model=` as a list, if it holds objects: alone, in a list, or by name in a dictionary.

    Objects that would share a label are numbered. Any other value is returned as it is.
    """
    if isinstance(models, Mapping) and "use" not in models and any(map(_holds_object, models.values())):
        return [{**_as_spec(model), "name": name} for name, model in models.items()]
    listed = list(models) if isinstance(models, list | tuple) else [models]
    if not any(map(_holds_object, listed)):
        return models
    seen: Counter[str] = Counter()
    specs = []
    for model in listed:
        spec = _as_spec(model) if _holds_object(model) else model
        if _holds_object(model) and not spec.get("name"):
            name = name_of(spec["use"])
            seen[name] += 1
            spec["name"] = name if seen[name] == 1 else f"{name} {seen[name]}"
        specs.append(spec)
    return specs


def _as_spec(model: Any) -> dict[str, Any]:
    return dict(model) if isinstance(model, Mapping) else {"use": str(model) if isinstance(model, Path) else model}


def _holds_object(model: Any) -> bool:
    return is_object(model.get("use") if isinstance(model, Mapping) else model)
