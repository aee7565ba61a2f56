"""Plugin files that are never imported here. A worker reads each one, and stand-ins are registered in its place."""

import base64
import io
from pathlib import Path
from typing import Any, ClassVar

import polars as pl
from pydantic import BaseModel, ConfigDict, Field, create_model

from .. import watchdog
from ..calls import OwnFailure, run_to_end
from ..errors import Failure, InputError, Stopped
from ..inputs.settings import validate
from ..predictor import Brief, Predictor
from ..privacy import describe
from ..registry import Registered
from ..study import ModelSpec
from .hosted import Hosted
from .reading import content_hash, paths_in
from .sandbox import Sandbox

SECONDS_TO_ANSWER = 600


class _Listed(BaseModel):
    what: str
    name: str = Field(pattern=r"^[^\p{Cc}]{1,200}$")
    kinds: list[str] = []
    defines: list[str] = []
    paths: dict[str, bool] = {}
    """Its `Path` options, and whether each one's contents count towards its identity."""


class _Listing(BaseModel):
    registered: list[_Listed]


class _Traits(BaseModel):
    deterministic: bool
    uses_seed: bool
    batch_size: int = Field(ge=1)
    defines: list[str]
    measured: bool
    version: Any


class _Given(BaseModel):
    model_config = ConfigDict(extra="allow", frozen=True, protected_namespaces=())


class Untrusted(Predictor):
    """What a worker reported of a predictor. It is never instantiated: `Hosted` runs the real one."""

    file: ClassVar[Path]
    sandbox: ClassVar[Sandbox | None]
    registered_as: ClassVar[str]
    defined: ClassVar[list[str]]
    traits: ClassVar[_Traits]
    described: ClassVar[dict[str, type[Predictor]]]

    @classmethod
    def defines(cls, method: str) -> bool:
        return method in cls.defined

    @classmethod
    def measured(cls, options: Any) -> bool:
        return cls.traits.measured

    @classmethod
    def identify(cls, use: str, options: Any) -> Any:
        return cls.traits.version

    @classmethod
    def configured(cls, options: Any) -> type[Predictor]:
        """The worker also checks the options."""
        if (key := repr(_as_given(options))) not in cls.described:
            traits = validate(_Traits, cls._ask("describe", options), f"plugin: {cls.file}")
            about = traits.model_dump(include={"deterministic", "uses_seed", "batch_size"})
            cls.described[key] = type(cls.__name__, (cls,), about | {"defined": traits.defines, "traits": traits})
        return cls.described[key]

    @classmethod
    def attachment(cls, options: Any) -> pl.DataFrame | None:
        if not cls.defines("attachment"):
            return None
        table = cls._ask("attachment", options).get("table")
        try:
            return pl.read_parquet(io.BytesIO(base64.b64decode(table))) if table else None
        except (TypeError, ValueError, pl.exceptions.PolarsError):
            raise InputError(f"plugin: {cls.file}: its attachment is no table") from None

    @classmethod
    def _ask(cls, step: str, options: BaseModel) -> dict[str, Any]:
        given = _as_given(options)
        spec, reads = ModelSpec.model_validate({**given, "use": cls.registered_as}), list(paths_in(given))
        return _inquire(cls.file, cls.sandbox, reads, step, model=(spec, cls.kinds[0]))


def stand_ins(file: Path, sandbox: Sandbox | None) -> list[Registered]:
    if not file.is_file():
        raise InputError(f"plugin: {file} is not a file")
    found, code = [], content_hash(file)
    for item in validate(_Listing, _inquire(file, sandbox, [], "list"), f"plugin: {file}").registered:
        if item.what != "predictor":
            raise InputError(
                f"plugin: {file} registers a {item.what}, which would run beside the answers or the keys. "
                f"If you trust its code, list it: blind.trusted={file.name}"
            )
        fields: dict[str, Any] = {
            name: (Path | list[Path] | None, Field(default=None, exclude=not counts))
            for name, counts in item.paths.items()
        }
        options = create_model("Options", __base__=_Given, **fields)
        about: dict[str, Any] = {"file": file, "sandbox": sandbox, "registered_as": item.name, "defined": item.defines}
        about |= {"described": {}, "Options": options, "kinds": tuple(item.kinds), "_code": f"{item.name}:{code}"}
        found.append(Registered("predictor", item.name, type(file.stem, (Untrusted,), about), file.name, ""))
    return found


def _as_given(options: BaseModel) -> dict[str, Any]:
    return {name: value for name, value in options if name in options.model_fields_set}


def _inquire(file: Path, sandbox: Sandbox | None, reads: list[Path], step: str, **sent: object) -> dict[str, Any]:
    seconds = watchdog.SECONDS_TO_LOAD if step == "list" else SECONDS_TO_ANSWER
    given: dict[str, Any] = {"files": [file], "visible": reads, "_sandbox": sandbox, "_timeout": seconds}
    host = Hosted._build(Hosted.Options(folder=file.parent), Brief(), 0, **given)
    try:
        return run_to_end(host.inquire(step, **sent))
    except OwnFailure:
        raise InputError(f"plugin: {file} had not loaded after {seconds:g} seconds; do slow work in __init__") from None
    except (Failure, Stopped) as error:
        raise InputError(f"plugin: {file}: {describe(error, [])}") from None
