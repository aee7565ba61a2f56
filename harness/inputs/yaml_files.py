"""YAML files and `key=value` overrides."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import yaml

from harness.errors import InputError

MAX_BYTES = 1_000_000
MAX_DEPTH = 20
MAX_VALUES = 100_000

_MODEL_KEYS = ("model", "add_model")
_PATH_KEYS = {"out", "data", "data.test", "labels", "predictions"}


class _Loader(yaml.SafeLoader):
    """Reads `010`, `1:30` and `no` as written, where YAML 1.1 would give 8, 90 and false."""


def _whole_number(loader: _Loader, node: yaml.ScalarNode) -> int | str:
    return int(node.value) if re.fullmatch(r"[-+]?(0|[1-9][\d_]{0,30})", node.value) else str(node.value)


def _truth(loader: _Loader, node: yaml.ScalarNode) -> bool | str:
    return {"true": True, "false": False}.get(node.value.lower(), str(node.value))


_Loader.add_constructor("tag:yaml.org,2002:int", _whole_number)
_Loader.add_constructor("tag:yaml.org,2002:bool", _truth)


def read_yaml(path: Path) -> dict[str, Any]:
    """Read a YAML file of keys and values."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: a YAML file may hold at most {MAX_BYTES:,} bytes")
        values = _parse(path.read_bytes(), str(path))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if not isinstance(values, dict):
        raise InputError(f"{path}: expected lines of the form 'key: value'")
    return values


def parse_overrides(words: Iterable[str]) -> dict[str, Any]:
    """Turn `a.b=1` and `c=x,y` into `{"a": {"b": 1}, "c": ["x", "y"]}`."""
    values: dict[str, Any] = {}
    for word in words:
        key, equals, text = word.partition("=")
        if not equals or not key:
            raise InputError(f"expected key=value, but got {word!r}")
        value: Any = text
        if text.startswith(("[", "{", '"', "'")):
            value = _parse(text, key)
        elif key not in _PATH_KEYS:
            value = _parse(f"[{text}]" if "," in text else text, key)
        for part in reversed(key.lower().split(".")):
            value = {part: value}
        values = merge(values, value)
    return values


def merge(base: Mapping[str, Any], update: Mapping[str, Any]) -> dict[str, Any]:
    """Lay `update` over `base`. Options given for one named plugin join it: `data=X data.seed=1`."""
    merged = dict(base)
    for key, value in update.items():
        old = merged.get(key)
        if key == "task":
            value = _merge_tasks(old, value)
        elif isinstance(value, Mapping) and "use" not in value:
            if key in _MODEL_KEYS and isinstance(old, list) and len(old) == 1:
                old = old[0]
            if key in ("data", *_MODEL_KEYS) and isinstance(old, str | Path):
                old = {"use": old}
            if isinstance(old, Mapping):
                value = merge(old, value)
        elif key in ("data", *_MODEL_KEYS) and isinstance(value, str) and isinstance(old, Mapping):
            value = value if "use" in old else {**old, "use": value}
        merged[key] = value
    return merged


def with_lower_keys(values: Mapping[Any, Any]) -> dict[str, Any]:
    return {str(key).lower(): value for key, value in values.items()}


def is_whole_task(values: Mapping[str, Any]) -> bool:
    """Whether these keys are a task by themselves, and not changes to one."""
    return {"question", "population", "ranking"} <= with_lower_keys(values).keys()


def _merge_tasks(old: Any, new: Any) -> Any:
    """Keys without a task change each task that is named, before them or after: `task=a,b task.horizon_days=365`."""

    def are_changes(value: Any) -> bool:
        return isinstance(value, Mapping) and "use" not in value and not is_whole_task(value)

    if not old or not new or not (are_changes(old) or are_changes(new)):
        return new
    tasks, changes = (old, new) if are_changes(new) else (new, old)
    listed = tasks if isinstance(tasks, list | tuple) else [tasks]
    changed = [merge(task if isinstance(task, Mapping) else {"use": task}, changes) for task in listed]
    return changed if isinstance(tasks, list | tuple) else changed[0]


def _parse(text: str | bytes, where: str) -> Any:
    try:
        loader = _Loader(text)
        node = loader.get_single_node()
        if node is None:
            return None
        _check(node, where)
        return loader.construct_document(node)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{where}{line}: not valid YAML: {error.problem}") from None
    except yaml.reader.ReaderError as error:
        raise InputError(f"{where}, position {error.position}: not UTF-8 text ({error.reason})") from None
    except ValueError as error:
        raise InputError(f"{where}: not valid YAML: {error}") from None
    except RecursionError:
        raise InputError(f"{where}: nested more than {MAX_DEPTH} levels deep") from None


def _check(root: yaml.Node, where: str) -> None:
    """Refuse repeated keys, and a document that is too deep or too large once its aliases are expanded."""
    pending = [(root, 0)]
    for _ in range(MAX_VALUES):
        if not pending:
            return
        node, depth = pending.pop()
        if depth > MAX_DEPTH:
            raise InputError(f"{where}: nested more than {MAX_DEPTH} levels deep")
        if isinstance(node, yaml.SequenceNode):
            pending += [(item, depth + 1) for item in node.value]
        elif isinstance(node, yaml.MappingNode):
            seen = set()
            for key, item in node.value:
                line = f"{where}, line {key.start_mark.line + 1}"
                if not isinstance(key, yaml.ScalarNode):
                    raise InputError(f"{line}: a key must be a single word")
                if key.value in seen:
                    raise InputError(f"{line}: the key {key.value!r} is given twice")
                seen.add(key.value)
                pending.append((item, depth + 1))
    raise InputError(f"{where}: more than {MAX_VALUES:,} values")
