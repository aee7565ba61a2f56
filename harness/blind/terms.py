"""What a frozen study fixes, as plain values that can be published and compared."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from pydantic_core import to_jsonable_python

from harness.api_keys import without_secrets
from harness.blind.chain import Link, listing
from harness.config.study import Study
from harness.config.task import Task
from harness.errors import InputError
from harness.hashing import fingerprint
from harness.inputs.settings import paths_in
from harness.plugin.models import Model, by_content, resolve_models
from harness.plugin.registry import Registry
from harness.plugin.source_hash import code_hash, content_hash
from harness.store.protocol import public_study, public_task

Terms = dict[str, Any]
_LONGEST_SHOWN = 30


class Change(NamedTuple):
    path: tuple[str, ...]
    how: str

    def __str__(self) -> str:
        first, *rest = self.path
        if first in ("models", "scorers"):  # then the name, and the task or the outcome kind
            rest = [rest[0], *(part for part in rest[2:] if part != "options")]
        if first in ("models", "plugins", "scorers", "tasks"):
            return f"{first[:-1]} {rest[0]}{': ' if rest[1:] else ''}{'.'.join(rest[1:])} {self.how}"
        return f"{'.'.join(self.path)} {self.how}"


def changes(was: Any, now: Any, path: tuple[str, ...] = ()) -> Iterator[Change]:
    """Values are quoted only if they are short, and never those that describe the source."""
    if isinstance(was, dict) and isinstance(now, dict):
        for key in dict.fromkeys([*was, *now]):
            if key in was and key in now:
                yield from changes(was[key], now[key], (*path, key))
            else:
                yield Change((*path, key), "was removed" if key in was else "was added")
    elif was != now:
        before, after = (json.dumps(value, ensure_ascii=False) for value in (was, now))
        private = "data" in path or path[-2:] == ("split", "development")
        shown = max(len(before), len(after)) <= _LONGEST_SHOWN and not private
        yield Change(path, f"changed from {before} to {after}" if shown else "changed")


def amended(protocol: Link) -> list[Change]:
    return [Change(tuple(change["path"]), change["how"]) for change in protocol["amendment"]["changes"]]


def refuse_sample(study: Study) -> None:
    if study.sample.controls:
        raise InputError(
            "sample.controls: a blind study asks about every test patient, since being drawn says something about "
            "the label; leave the setting out"
        )


def refuse(found: Iterable[Change], folder: Path) -> None:
    lines = list(dict.fromkeys(map(str, found)))
    if lines:
        raise InputError(
            f"{folder} is frozen, and this differs from its protocol:{listing(lines)}\n"
            "Undo that, or have the custodian record it: harness amend STUDY.yaml reason=WHY"
        )


def as_json(value: Any) -> Any:
    return json.loads(json.dumps(value, default=str))


def as_protocol(study: Study, tasks: list[Task]) -> Terms:
    """A study in the form that `protocol.json` has."""
    return {"study": as_json(public_study(study, tasks)), "tasks": as_json(list(map(public_task, tasks)))}


def settings_of(protocol: Mapping[str, Any]) -> Terms:
    """Without the models and plugins, which count by their contents, and two limits that change no answer."""
    left_out = "model", "plugin", "budget", "stop_after_failures"
    study = {key: value for key, value in protocol["study"].items() if key not in left_out}
    return study | {"tasks": {task["name"]: task | {"models": []} for task in protocol["tasks"]}}


def for_host(protocol: Mapping[str, Any]) -> Terms:
    """`protocol.json` with nothing about the source: its name, options or hash, or the values that split it."""

    def without_source(settings: dict[str, Any]) -> dict[str, Any]:
        split = settings["split"] | ({"by": None, "development": []} if settings["split"]["by"] else {})
        return settings | {"data": {}, "split": split}

    kept = {key: value for key, value in protocol.items() if key != "inputs"}
    return kept | {"study": without_source(protocol["study"]), "tasks": list(map(without_source, protocol["tasks"]))}


@cache
def engine_hash() -> str:
    """A hash of the engine's own code."""
    return content_hash(Path(__file__).parent.parent)


def plugins_of(files: Iterable[Path]) -> Terms:
    """Each plugin file's hash, by its name. None is imported."""
    hashes: Terms = {}
    for file in files:
        if not file.is_file():
            raise InputError(f"plugin: {file} is not a file")
        contents = content_hash(file)
        if hashes.setdefault(file.name, contents) != contents:
            raise InputError(f"plugin: two files are named {file.name}; in a frozen study each needs its own name")
    return hashes


def scorers_of(tasks: list[Task], registry: Registry) -> Terms:
    """Every scorer that could run, by name and outcome kind. The settings say which do."""
    found: Terms = {}
    for kind in dict.fromkeys(task.outcome.kind for task in tasks):
        for item in registry.serving("scorer", kind):
            found.setdefault(item.name, {})[kind] = code_hash(item.value, item.module)
    return found


def models_of(study: Study, tasks: list[Task], registry: Registry) -> Terms:
    """What is fixed of each model, by its label and then by task."""
    found: Terms = {}
    for task in tasks:
        for model in resolve_models(study, task, registry):
            if model.spec.python_object:
                raise InputError(
                    f"model {model.spec.label}: a frozen study takes no Python object; make it a plugin file"
                )
            found.setdefault(model.spec.label, {})[task.name] = as_json(_model_terms(model))
    return found


def _model_terms(model: Model) -> Terms:
    """A language model's prompts are here in full. Of a file, only a hash of the contents is."""
    unkeyed = [name for name, field in type(model.options).model_fields.items() if field.exclude]
    values = {name: getattr(model.options, name) for name in unkeyed}
    others = {name: value for name, value in values.items() if value and not any(paths_in(value))}
    options = by_content(to_jsonable_python(others, fallback=str) | model.options.model_dump())
    about: Terms = {"use": model.spec.use, "code": model.source_hash, "hourly_rate_usd": model.spec.hourly_rate_usd}
    about |= model.spec.selection.record()
    if "version" in model.identity:
        about["version"] = _without_paths(as_json(model.identity["version"]))
    if model.api.endpoint is not None:
        about["endpoint"] = without_secrets(model.api.endpoint) or "the provider's own"
    if model.called:
        calls: Any = {called.spec.label: _model_terms(called) for called in model.called}
        about["calls"] = calls
    return about | {"options": _without_paths(options)}


def portable(model: Model) -> dict[str, Any]:
    """The model's settings for the host, who has its files in the working folder.

    A prompt is written out. Of a file that only `prepare` reads, or one outside the study's folder, the name is kept.
    """
    spec = model.spec
    fields = type(model.options).model_fields
    values = spec.model_dump(exclude={"relative_to", *spec.options}, exclude_defaults=True)
    for key, value in model.predictor.portable_options(spec.options, model.options).items():
        name = key if key in fields else key.lower()
        path = getattr(model.options, name, None)
        if isinstance(path, Path) and fields[name].exclude and not path.is_dir():
            values[key] = path.name
        else:
            values[key] = _portable(value, spec.relative_to)
    return dict(as_json(values))


def _portable(value: Any, folder: Path) -> Any:
    if isinstance(value, dict):
        return {key: _portable(item, folder) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_portable(item, folder) for item in value]
    if isinstance(value, str | Path) and str(value).startswith(("/", "~/", "../")) and "\n" not in str(value):
        path = Path(os.path.normpath(folder / Path(value).expanduser()))
        return path.relative_to(folder).as_posix() if path.is_relative_to(folder) else path.name
    return value


def _without_paths(value: Any) -> Any:
    """Text that is a path but names no file, such as one inside a container, is fixed by its hash."""
    if isinstance(value, dict):
        return {key: _without_paths(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_without_paths, value))
    return fingerprint(value) if isinstance(value, str) and value.startswith(("/", "~/", "../")) else value
