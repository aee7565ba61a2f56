"""Finds the source that a study's `data` means, and builds it."""

import os
from pathlib import Path

from harness.config.plugin_specs import DataSpec
from harness.errors import InputError, unknown_name
from harness.inputs.settings import validate_options
from harness.plugin.registry import Registry
from harness.plugin.source import Source


def named_source(spec: DataSpec, registry: Registry) -> type[Source] | None:
    """The source that the settings alone select, by its name or by its options. No file is looked at."""
    if _is_source_name(spec, registry):
        source: type[Source] = registry.find("source", spec.use or "")
        return source
    keys = {str(key).lower() for key in spec.options}
    selected = (item.value for item in registry.serving("source") if keys & set(item.value.selected_by))
    return next(selected, None)


def chosen_source(spec: DataSpec, registry: Registry) -> Source:
    """The source with its options, and with the path or the data frame that it is to read."""
    source = named_source(spec, registry)
    path = _path_of(spec)
    if source and (spec.use is None or spec.frame is not None):
        return built(source, spec, None)
    if source and _is_source_name(spec, registry):
        is_its_folder = os.path.exists(path) and source.claims(path)  # noqa: PTH110 (this one never raises)
        return built(source, spec, path if is_its_folder else None)
    sources = registry.serving("source")
    if not os.path.exists(path):  # noqa: PTH110
        name = spec.use or ""
        if Path(name).suffix or len(Path(name).parts) > 1:
            raise InputError(f"data: {path} does not exist")
        raise InputError(f"data: {unknown_name('source or file', name, {item.name for item in sources})}")
    keys = {str(key).lower() for key in spec.options}
    if source and source.claims(path):  # only another source that takes the same options could be meant
        sources = [item for item in sources if item.value is source or keys <= set(item.value.Options.model_fields)]
    claims = [item.value for item in sources if item.value.claims(path)]
    if not claims:
        kinds = "a table is a .csv, .xlsx or .parquet file, and 'harness list' shows the other sources"
        raise InputError(f"data: no source reads {path}; {kinds}")
    claimant = max(claims, key=lambda claiming: claiming.priority)
    if claimant is not source:
        _refuse_options_of_other_sources(spec, claimant, registry)
    return built(claimant, spec, path)


def built(source: type[Source], spec: DataSpec, path: Path | None) -> Source:
    where = "data" if source.Options.model_fields else f"data, read as {source.__name__}"
    instance = source(validate_options(source.Options, spec.options, spec.relative_to, where), path)
    instance.frame = spec.frame
    instance.relative_to = spec.relative_to
    return instance


def advice_on(spec: DataSpec, registry: Registry) -> str | None:
    """What some source says that the user should give next, for data that came without a task."""
    path = None if spec.frame is not None else _path_of(spec)
    if path and not os.path.exists(path) and path.suffix:  # noqa: PTH110
        raise InputError(f"data: {path} does not exist")
    keys = {str(key).lower() for key in spec.options}
    for item in registry.serving("source"):
        source = item.value
        can_advise = source.advice is not Source.advice and keys <= set(source.Options.model_fields)
        if can_advise and (path is None or source.claims(path)):
            return built(source, spec, path).advice()
    return None


def _is_source_name(spec: DataSpec, registry: Registry) -> bool:
    return any(item.name.casefold() == (spec.use or "").casefold() for item in registry.serving("source"))


def _path_of(spec: DataSpec) -> Path:
    return spec.relative_to / os.path.expanduser(spec.use or "")  # noqa: PTH111 (this one never raises)


def _refuse_options_of_other_sources(spec: DataSpec, chosen: type[Source], registry: Registry) -> None:
    """The options may show that a file was meant for a source that did not recognise it."""
    keys = {str(key).lower() for key in spec.options}
    foreign = sorted(keys - set(chosen.Options.model_fields))
    sources = registry.serving("source")
    meant = [item.name for item in sources if foreign and {*keys, "file"} <= set(item.value.Options.model_fields)]
    if meant:
        ways = " or ".join(f"data={name}" for name in meant)
        raise InputError(
            f"data.{foreign[0]} is an option of the source {' or '.join(meant)}, but {spec.use} was not recognised "
            f"as a file of that kind. If it is one, give {ways}, with data.file={spec.use}"
        )
