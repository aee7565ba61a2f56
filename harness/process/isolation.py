"""How a frozen study keeps its predictors apart from the answers, the keys and each other."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from harness.config.blind import Blind
from harness.errors import InputError
from harness.inputs.settings import paths_in
from harness.plugin.models import Model
from harness.plugin.predictor import JobContext, Predictor
from harness.plugin.registry import Registry
from harness.process.command import Command
from harness.process.sandbox import Sandbox, why_unavailable
from harness.process.untrusted_plugins import UntrustedPredictor, stand_ins
from harness.process.worker_proxy import WorkerProxy


@dataclass(frozen=True)
class Isolation:
    """The rules by which a frozen study's predictors are sandboxed. It is pickled with each job."""

    blind: Blind
    files: tuple[Path, ...]
    """Every plugin file."""
    hidden: tuple[Path, ...]
    """The run folder and the source data."""

    @property
    def trusted(self) -> list[Path]:
        return [file for file in self.files if file.name in self.blind.trusted]

    def registry(self) -> Registry:
        """The plugins, with stand-ins for the untrusted files, which an ordinary `Registry` would import."""
        registry = Registry(self.trusted)
        for file in self.files:
            if file not in self.trusted:
                waived = self.blind.waive_isolation is True
                sandbox = None if waived else self._sandbox(registry, f"the plugin {file.name}", [file])
                registry.items += stand_ins(file, sandbox)
        return registry

    def _sandbox(self, registry: Registry, what: str, reads: Iterable[Path]) -> Sandbox:
        reason = why_unavailable()
        if reason:
            raise InputError(
                f"{what} must be isolated, but {reason}. To go without, the protocol needs blind.waive_isolation=true"
            )
        for path in reads:
            if any(path.resolve().is_relative_to(hidden.resolve()) for hidden in self.hidden):
                raise InputError(f"{what} needs {path}, but may see neither the run folder nor the source data")
        readable = tuple(path.expanduser().absolute() for path in self.blind.readable)
        return Sandbox((*self.hidden, *_task_folders(registry)), readable)

    def sandbox_of(self, model: Model, registry: Registry) -> Sandbox | None:
        if model.api.is_language_model or self.blind.waives(model.spec.label):
            return None
        for path in self.blind.readable:
            if not path.expanduser().exists():
                raise InputError(f"blind.readable: {path} does not exist; give its path on this machine")
        return self._sandbox(registry, f"the model {model.spec.label}", _reads(model))

    def build(self, model: Model, registry: Registry, job: JobContext) -> Predictor:
        """The predictor for one job: itself, or a proxy for a worker that runs it."""
        plugin = model.predictor
        sandbox = self.sandbox_of(model, registry)
        if issubclass(plugin, Command):
            return plugin.for_job(model.options, job, sandbox)
        if sandbox is None and not issubclass(plugin, UntrustedPredictor):
            return plugin.for_job(model.options, job)
        files = [file for file in self.files if file.name == model.registered.origin]
        return WorkerProxy.for_plugin(plugin, model.spec, job, sandbox, files, _reads(model))


def _reads(model: Model) -> list[Path]:
    return [*paths_in(model.options.model_dump()), *model.predictor.reads(model.spec.use, model.options)]


def _task_folders(registry: Registry) -> list[Path]:
    """Installed packages of tasks, which are hidden because they may hold their cohorts with the labels."""
    predicting = {item.module.partition(".")[0] for item in registry.serving("predictor")}
    files = [item for item in registry.serving("task") if item.module.partition(".")[0] not in predicting]
    return list(dict.fromkeys(item.value.parent for item in files if (item.value.parent / "__init__.py").exists()))
