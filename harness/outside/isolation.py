"""How a frozen study keeps its predictors apart from the answers, the keys and each other."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..blind.settings import Blind
from ..errors import InputError
from ..predictor import Brief, Predictor
from ..registry import Registry
from .command import Command
from .hosted import Hosted
from .reading import paths_in
from .sandbox import Sandbox, why_unavailable
from .untrusted import Untrusted, stand_ins

if TYPE_CHECKING:
    from ..predicting.models import Model


@dataclass(frozen=True)
class Isolation:
    """It can be pickled, and travels with each job."""

    blind: Blind
    files: tuple[Path, ...]
    """Every plugin file."""
    hidden: tuple[Path, ...]
    """The run folder and the source data."""

    @property
    def trusted(self) -> list[Path]:
        return [file for file in self.files if file.name in self.blind.trusted]

    def registry(self) -> Registry:
        """Any process that runs the study's jobs needs this in place of its own, which would import every file."""
        registry = Registry(self.trusted)
        for file in self.files:
            if file not in self.trusted:
                waived = self.blind.waive_isolation is True
                sandbox = None if waived else self._sandbox(registry, f"the plugin {file.name}", [file])
                registry.items += stand_ins(file, sandbox)
        return registry

    def _sandbox(self, registry: Registry, what: str, reads: Iterable[Path]) -> Sandbox:
        if reason := why_unavailable():
            raise InputError(
                f"{what} must be isolated, but {reason}. To go without, the protocol needs blind.waive_isolation=true"
            )
        for path in reads:
            if any(path.resolve().is_relative_to(hidden.resolve()) for hidden in self.hidden):
                raise InputError(f"{what} needs {path}, but may see neither the run folder nor the source data")
        readable = tuple(path.expanduser().absolute() for path in self.blind.readable)
        return Sandbox((*self.hidden, *_task_folders(registry)), readable)

    def sandbox_of(self, model: "Model", registry: Registry) -> Sandbox | None:
        if model.language or self.blind.waives(model.spec.label):
            return None
        for path in self.blind.readable:
            if not path.expanduser().exists():
                raise InputError(f"blind.readable: {path} does not exist; give its path on this machine")
        return self._sandbox(registry, f"the model {model.spec.label}", _reads(model))

    def build(self, model: "Model", registry: Registry, brief: Brief, seed: int, given: Mapping[str, Any]) -> Predictor:
        """The predictor for one job: itself, or a worker that runs it."""
        plugin, sandbox = model.predictor, self.sandbox_of(model, registry)
        given = {**given, "_sandbox": sandbox}
        if not issubclass(plugin, Untrusted) and (issubclass(plugin, Command) or not sandbox):
            return plugin._build(model.options, brief, seed, model.spec.use, **given)
        origin = registry.entry("predictor", model.spec.use, brief.kind).origin
        given["files"] = [file for file in self.files if file.name == origin]
        given |= {"spec": model.spec, "visible": _reads(model)}
        options = Hosted.Options(folder=model.spec.relative_to)
        return Hosted.of(plugin)._build(options, brief, seed, model.spec.use, **given)


def _reads(model: "Model") -> list[Path]:
    return [*paths_in(model.options.model_dump()), *model.predictor.reads(model.spec.use, model.options)]


def _task_folders(registry: Registry) -> list[Path]:
    """An installed package of tasks may hold their cohorts, labels and all."""
    predicting = {item.module.partition(".")[0] for item in registry.serving("predictor")}
    files = [item for item in registry.serving("task") if item.module.partition(".")[0] not in predicting]
    return list(dict.fromkeys(item.value.parent for item in files if (item.value.parent / "__init__.py").exists()))
