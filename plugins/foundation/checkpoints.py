"""Finds a model by folder or name, pins it to its contents or its commit, and keeps it loaded."""

import gc
import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import harness

Model = TypeVar("Model")
_KEPT: dict[type, dict[tuple[Any, ...], object]] = {}


def locate(name: str, revision: str | None, folder: Path) -> tuple[str, str]:
    """The model's folder or name, and the hash or commit that pins it. A folder wins over a name on the hub."""
    harness.require_extra("foundation", "torch", "transformers", what="a probe")
    local = (folder / Path(name).expanduser()).absolute()
    if local.is_dir():
        if revision:
            raise harness.InputError(f"{name} is a folder, so it has no revision {revision!r}")
        if not (local / "config.json").is_file():
            raise harness.InputError(f"{local} has no config.json; give the folder that save_pretrained wrote")
        files = [file for file in sorted(local.rglob("*")) if file.is_file() and _counts(file.relative_to(local))]
        return str(local), _contents(local, tuple((f, f.stat().st_size, f.stat().st_ctime_ns) for f in files))
    if name.startswith((".", "/", "~")):
        raise harness.InputError(f"{local} is not a folder")
    with explaining_load_errors(f"{name} is not a folder, and cannot be had from the Hugging Face hub"):
        return name, _commit(name, revision)


def stored_in(source: str) -> list[Path]:
    """Where a located model's files are: its folder and what that links to, or its part of the hub's cache."""
    folder = Path(source)
    if folder.is_absolute():
        return [folder, *(file.resolve() for file in folder.rglob("*") if file.is_symlink())]
    from huggingface_hub.constants import HF_HUB_CACHE

    return [Path(HF_HUB_CACHE, "--".join(["models", *source.split("/")]))]


def loaded(kind: type[Model], *settings: Any) -> Model:
    """A model that stays loaded for the next fold or task. Loading another of its kind first frees it."""
    kept = _KEPT.setdefault(kind, {})
    if settings not in kept:
        kept.clear()
        gc.collect()
        kept[settings] = kind(*settings)
    return cast(Model, kept[settings])


@contextmanager
def explaining_load_errors(what: str) -> Iterator[None]:
    """Turn whatever a library raises for a model that it cannot load into an `InputError`."""
    try:
        yield
    except Exception as error:
        if "trust_remote_code" in str(error):
            cause = "it brings code of its own; read that code, then give the model trust_remote_code: true"
        else:
            cause = " ".join(str(error).split())[:300] or type(error).__name__
        raise harness.InputError(f"{what}: {cause}") from None


def _counts(file: Path) -> bool:
    return not any(part.startswith(".") or part == "__pycache__" for part in file.parts)


@cache  # by each file's size and time of change
def _contents(folder: Path, files: tuple[tuple[Path, int, int], ...]) -> str:
    whole = hashlib.sha256()
    for path, _, _ in files:
        with explaining_load_errors(f"{path} cannot be read"), path.open("rb") as file:
            whole.update(path.relative_to(folder).as_posix().encode() + hashlib.file_digest(file, "sha256").digest())
    return whole.hexdigest()


@cache  # a branch that moves during a run must not change the model
def _commit(name: str, revision: str | None) -> str:
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(name, "config.json", revision=revision)).parent.name
