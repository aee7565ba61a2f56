"""The base of every validated setting, and pydantic's errors in plain words."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from harness.errors import InputError, unknown_name

T = TypeVar("T")
ModelT = TypeVar("ModelT", bound=BaseModel)


def _listed(value: object) -> object:
    if isinstance(value, list | tuple):
        return list(value)
    return [] if value is None else [value]


Many = Annotated[list[T], BeforeValidator(_listed)]
"""A list that may be written as its only item."""

Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False)]


def _known_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except (LookupError, UnicodeError):
        raise ValueError(f"unknown encoding {name!r}; common ones are utf-8, cp1252, latin-1 and utf-16") from None
    return name


Encoding = Annotated[str, AfterValidator(_known_encoding)]


class Options(BaseModel):
    """Settings validated by pydantic. An unknown key is an error that suggests the nearest one."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, values: Any) -> Any:
        if not isinstance(values, Mapping) or cls.model_config.get("extra") != "forbid":
            return values
        checked = {}
        for key, value in values.items():
            name = key if key in cls.model_fields else str(key).lower()
            if name not in cls.model_fields:
                raise ValueError(_unknown_key(str(key), cls))
            if name in checked:
                raise ValueError(f"the key {name!r} is given twice")
            checked[name] = value
        return checked


class OwnOptions(Options):
    """The settings of a study or a task, as opposed to a plugin's."""

    @field_validator("*", mode="before")
    @classmethod
    def _check_true_is_no_number(cls, value: Any, info: ValidationInfo) -> Any:
        """pydantic would read `budget=true` as one dollar."""
        if value is True:
            annotation = cls.model_fields[info.field_name or ""].annotation
            if _mentions(annotation, int, float) and not _mentions(annotation, bool):
                raise ValueError("expected a number, not true")
        return value


def _groups_of(model: type[BaseModel]) -> dict[str, list[str]]:
    """The keys under each key that takes keys and values."""
    annotations = {name: field.annotation for name, field in model.model_fields.items()}
    classes = {name: annotation for name, annotation in annotations.items() if isinstance(annotation, type)}
    return {name: list(cls.model_fields) for name, cls in classes.items() if issubclass(cls, BaseModel)}


def _unknown_key(key: str, model: type[BaseModel]) -> str:
    nested = [f"'{group}.{key.lower()}'" for group, keys in _groups_of(model).items() if key.lower() in keys]
    if nested:
        return f"unknown key {key!r}; did you mean {' or '.join(nested)}?"
    return unknown_name("key", key, model.model_fields)


def validate(model: type[ModelT], values: object, where: str) -> ModelT:
    """Validate `values`, or raise an `InputError` that names `where`, the key and the cause."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        first, *others = error.errors()
        key = _key(first["loc"])
        cause = first["msg"].removeprefix("Value error, ")
        more = [_key(other["loc"]) for other in others if other["type"] == "missing"]
        if first["type"] == "missing" and more:
            cause += f"; also missing: {', '.join(more[:10])}"
        if first["type"] == "model_type":
            keys = _groups_of(model).get(key)
            example = f"{key}.{keys[0]}=VALUE" if keys else "{key: value}"
            cause = f"expected keys and values, such as {example}"
        raise InputError(": ".join(filter(None, [where, key, cause[0].lower() + cause[1:]]))) from None


def _key(place: tuple[int | str, ...]) -> str:
    return ".".join(str(part + 1 if isinstance(part, int) else part) for part in place)


def validate_options(model: type[ModelT], values: Mapping[str, Any], folder: Path, where: str) -> ModelT:
    """Validate a plugin's options, reading those typed as `Path` relative to `folder`. So is a default of `Path()`."""

    def rebase(value: Any) -> Any:
        if isinstance(value, list):
            return [rebase(item) for item in value]
        return folder / Path(value).expanduser() if isinstance(value, str | Path) else value

    paths = {name for name, field in model.model_fields.items() if mentions_path(field.annotation)}
    unset = paths - {str(key).lower() for key in values}
    values = {name: Path() for name in unset if model.model_fields[name].default == Path()} | dict(values)
    return validate(model, {k: rebase(v) if k in paths else v for k, v in values.items()}, where)


def mentions_path(annotation: object) -> bool:
    return _mentions(annotation, Path)


def _mentions(annotation: object, *types: type) -> bool:
    return annotation in types or any(_mentions(part, *types) for part in get_args(annotation))


def paths_in(value: Any) -> Iterator[Path]:
    if isinstance(value, Path):
        yield value
    elif isinstance(value, dict | list | tuple | set | frozenset):
        for item in value.values() if isinstance(value, dict) else value:
            yield from paths_in(item)
