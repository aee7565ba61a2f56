"""How a study names a model or a data source, and gives its options."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, ConfigDict, Field, model_validator

from harness.config.code_selection import CodeSelection
from harness.config.model_objects import OBJECT_FAMILY, ModelObject, is_object, name_of
from harness.inputs.frames import FRAME, is_frame
from harness.inputs.settings import Many, NonNegative, Options

_SECRET_NAME = re.compile(
    r"(^|(api|access|auth|bearer|hf|private|secret|session)[-_]?)(key|token)$|(password|secret|authorization)$",
    re.IGNORECASE,
)


def _check_label(name: str) -> str:
    if not name.isprintable() or not 0 < len(name) <= 200:
        raise ValueError("a name must be one line of at most 200 characters")
    return name


def _secret_in(value: Any, name: str = "") -> str | None:
    """The name of the first option that is named like a secret, or is an address with a password."""
    has_password = isinstance(value, str) and re.search(r"://[^/\s:]*:[^/\s]*@", value)
    if has_password or _SECRET_NAME.search(name):
        return name
    if isinstance(value, Mapping):
        found = [_secret_in(item, str(key)) for key, item in value.items()]
    elif isinstance(value, list):
        found = [_secret_in(item, name) for item in value]
    else:
        found = []
    return next(filter(None, found), None)


class PluginSpec(Options):
    """A plugin by name. Further keys are its options."""

    model_config = ConfigDict(extra="allow")

    relative_to: Path = Field(default_factory=Path.cwd)
    """The folder against which paths are read: that of the YAML file, else the working folder."""

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"use": str(value)} if isinstance(value, str | Path) else value

    @property
    def options(self) -> dict[str, Any]:
        return dict(self.model_extra or {})

    @model_validator(mode="after")
    def _no_secret(self) -> Self:
        name = _secret_in(self.options | {"use": getattr(self, "use", None)})
        if name:
            raise ValueError(f"{name!r} would be saved in the run folder; keys come from the environment")
        return self


class ModelSpec(PluginSpec):
    use: str
    """The predictor, as `harness list` names it. From Python, also a predictor class, a function or an estimator."""
    name: Annotated[str, AfterValidator(_check_label)] | None = None
    """The model's name in the results. Default: the value of `use`."""
    hourly_rate_usd: NonNegative | None = None
    """What this model's machine costs, if it differs from `scoring.hourly_rate_usd`."""
    include: Many[str] = []
    """The only codes or columns that this model sees. `*` stands for any run of characters."""
    exclude: Many[str] = []
    """Those that it does not see."""
    python_object: Any = Field(default=None, exclude=True, repr=False)
    """The `ModelObject`, if `use` was given as one."""

    @model_validator(mode="before")
    @classmethod
    def _from_object(cls, value: Any) -> Any:
        given = {"use": value} if is_object(value) else value
        if not isinstance(given, Mapping) or not is_object(given.get("use")):
            return value
        name = name_of(given["use"])
        held = {"use": OBJECT_FAMILY + name, "python_object": ModelObject(given["use"])}
        return {**given, **held, "name": given.get("name") or name}

    @property
    def selection(self) -> CodeSelection:
        return CodeSelection(tuple(self.include), tuple(self.exclude))

    @property
    def label(self) -> str:
        return self.name or self.use


class DataSpec(PluginSpec):
    use: str | None = None
    """A source's name or a path. Default: each task's own cohort."""
    frame: Any = Field(default=None, exclude=True, repr=False)
    """A table in memory, from the Python API."""

    @model_validator(mode="before")
    @classmethod
    def _from_frame(cls, value: Any) -> Any:
        if is_frame(value):
            return {"use": FRAME, "frame": value}
        if not isinstance(value, Mapping):
            return value
        use = value.get("use")
        if is_frame(use):
            return {**value, "use": FRAME, "frame": use}
        if use is None and "tables" in value:  # the keys of a mapping file
            return {**value, "use": "mapping"}
        return {**value, "use": str(use)} if isinstance(use, Path) else value
