"""A study's models, checked and identified."""

import ast
import hashlib
import inspect
import json
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from ..errors import InputError
from ..inputs.settings import validate_options
from ..language.model import LanguageModel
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

    def repetitions(self, study: Study) -> int:
        return 1 if self.predictor.deterministic else study.repetitions

    @cached_property
    def identity(self) -> dict[str, Any]:
        """All that makes this model answer as it does. A file among its options counts by its contents."""
        options = _by_content(self.options.model_dump())
        identity = {"use": self.spec.use, "source": _source_hash(self.predictor), "options": fingerprint(options)}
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
    predictor = registry.find("predictor", spec.use, kind)
    if not isinstance(predictor.batch_size, int) or predictor.batch_size < 1:
        raise InputError(f"model {spec.label}: batch_size must be a whole number of at least 1")
    options = validate_options(predictor.Options, spec.options, spec.relative_to, f"model {spec.label}")
    model = Model(spec, predictor, options)
    _ = model.paid  # refuses a hosted model with no price
    return model


def _by_content(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _by_content(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_by_content(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(map(fingerprint, map(_by_content, value)))
    if isinstance(value, Path):
        return _hash_files(sorted(value.rglob("*")) if value.is_dir() else [value])
    return value


def _source_hash(predictor: type[Predictor]) -> str:
    """A hash of the code behind a predictor: its whole package, or its file and those beside it that it imports."""
    files: set[Path] = set()
    for base in predictor.__mro__:
        top = base.__module__.partition(".")[0]
        if top == "harness" or top in sys.stdlib_module_names:
            continue
        if folders := getattr(sys.modules.get(top), "__path__", None):
            files.update(file for folder in folders for file in Path(folder).rglob("*.py"))
            continue
        file = Path(inspect.getfile(base))
        files.add(file)
        if file.parent.name not in ("site-packages", "dist-packages"):
            files.update(_imported_beside(file))
    return fingerprint([predictor.__qualname__, _hash_files(sorted(files))])


def _imported_beside(file: Path) -> set[Path]:
    """The files in the same folder, or below it, that `file` imports, however indirectly."""
    found, pending = set(), [file]
    while pending:
        if (current := pending.pop()) in found:
            continue
        found.add(current)
        for node in ast.walk(ast.parse(current.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [a.name for a in node.names] if isinstance(node, ast.Import) else [node.module or ""]
                for top in filter(None, (name.partition(".")[0] for name in names)):
                    pending += file.parent.glob(f"{top}.py")
                    found.update((file.parent / top).rglob("*.py"))
    return found


def _hash_files(paths: list[Path]) -> str:
    hashes = []
    for path in filter(Path.is_file, paths):
        with path.open("rb") as file:
            hashes.append(hashlib.file_digest(file, "sha256").hexdigest())
    return fingerprint(hashes)
