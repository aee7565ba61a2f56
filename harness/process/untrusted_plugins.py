"""Plugin files that are never imported here. A worker reads each one, and stand-ins are registered in its place."""

import base64
import io
from pathlib import Path
from typing import Any, ClassVar

import polars as pl
from pydantic import BaseModel, ConfigDict, Field, create_model

from harness.config.plugin_specs import ModelSpec
from harness.errors import Failure, InputError, SafeFailure, Stopped
from harness.inputs.settings import NonNegative, paths_in, validate
from harness.plugin import loading
from harness.plugin.called_models import ModelChoice
from harness.plugin.deadlines import run_to_end
from harness.plugin.error_messages import describe_error
from harness.plugin.predictor import JobContext, Predictor
from harness.plugin.registry import Registered
from harness.plugin.source_hash import content_hash
from harness.process.sandbox import Sandbox
from harness.process.worker_proxy import WorkerProxy

SECONDS_TO_ANSWER = 600


class _Listed(BaseModel):
    what: str
    name: str = Field(pattern=r"^[^\p{Cc}]{1,200}$")
    kinds: list[str] = []
    defines: list[str] = []
    paths: dict[str, bool] = {}
    """Its `Path` options, and whether each one's contents count towards its identity."""
    models: list[str] = []
    """Its options that name language models. Only the study can fill them, so that it picks no server or key."""


class _Listing(BaseModel):
    registered: list[_Listed]


class _Traits(BaseModel):
    deterministic: bool
    uses_seed: bool
    batch_size: int = Field(ge=1)
    max_usd_per_case: NonNegative
    defines: list[str]
    measured: bool
    version: Any


class _AnyOptions(BaseModel):
    model_config = ConfigDict(extra="allow", frozen=True, protected_namespaces=())


class UntrustedPredictor(Predictor):
    """What a worker reported of a predictor. It is never instantiated: `WorkerProxy` runs the real one."""

    file: ClassVar[Path]
    sandbox: ClassVar[Sandbox | None]
    registered_as: ClassVar[str]
    defined: ClassVar[list[str]]
    traits: ClassVar[_Traits]
    described: ClassVar[dict[str, type[Predictor]]]
    """The result of `configured`, by options."""
    file_hash: ClassVar[str]

    @classmethod
    def hash_source(cls, registered_by: str) -> str:
        return f"{cls.registered_as}:{cls.file_hash}"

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
        key = repr(_as_given(options))
        if key not in cls.described:
            traits = validate(_Traits, cls._ask("describe", options), f"plugin: {cls.file}")
            about = traits.model_dump(include={"deterministic", "uses_seed", "batch_size", "max_usd_per_case"})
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
        spec = ModelSpec.model_validate({**given, "use": cls.registered_as})
        reads = list(paths_in(given))
        return _inquire(cls.file, cls.sandbox, reads, step, model=(spec, cls.kinds[0]))


def stand_ins(file: Path, sandbox: Sandbox | None) -> list[Registered]:
    if not file.is_file():
        raise InputError(f"plugin: {file} is not a file")
    found = []
    code = content_hash(file)
    for item in validate(_Listing, _inquire(file, sandbox, [], "list"), f"plugin: {file}").registered:
        if item.what != "predictor":
            raise InputError(
                f"plugin: {file} registers a {item.what}, which would run beside the test labels or the keys. "
                f"If you trust its code, list it: blind.trusted={file.name}"
            )
        fields: dict[str, Any] = {
            name: (Path | list[Path] | None, Field(default=None, exclude=not counts))
            for name, counts in item.paths.items()
        }
        fields |= dict.fromkeys(item.models, (ModelChoice | list[ModelChoice] | None, None))
        options = create_model("Options", __base__=_AnyOptions, **fields)
        about: dict[str, Any] = {"file": file, "sandbox": sandbox, "registered_as": item.name, "defined": item.defines}
        about |= {"described": {}, "Options": options, "kinds": tuple(item.kinds), "file_hash": code}
        found.append(Registered("predictor", item.name, type(file.stem, (UntrustedPredictor,), about), file.name, ""))
    return found


def _as_given(options: BaseModel) -> dict[str, Any]:
    return {name: value for name, value in options if name in options.model_fields_set}


def _inquire(file: Path, sandbox: Sandbox | None, reads: list[Path], step: str, **sent: object) -> dict[str, Any]:
    seconds = loading.SECONDS_TO_LOAD if step == "list" else SECONDS_TO_ANSWER
    spec = ModelSpec(use="", relative_to=file.parent)
    host = WorkerProxy.for_plugin(Predictor, spec, JobContext(timeout=seconds), sandbox, [file], reads)
    try:
        return run_to_end(host.inquire(step, **sent))
    except SafeFailure:
        raise InputError(f"plugin: {file} had not loaded after {seconds:g} seconds; do slow work in __init__") from None
    except (Failure, Stopped) as error:
        raise InputError(f"plugin: {file}: {describe_error(error, [])}") from None
