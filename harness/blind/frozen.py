"""A frozen run folder: its protocol with each amendment, and whether its files are still those that were fixed."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from harness.blind import terms
from harness.blind.chain import Altered, Chain, Link
from harness.blind.hashes import SALT, faults, hashes_of, private_hashes, read_listing, sha256
from harness.blind.record import CustodianRecord
from harness.config.plugin_specs import ModelSpec
from harness.config.study import Study, plugin_files
from harness.config.task import Task
from harness.errors import InputError
from harness.pipeline.added_models import with_models
from harness.pipeline.tasks import resolve_again
from harness.plugin.registry import Registry
from harness.process.isolation import Isolation
from harness.store.as_written import study_as_written
from harness.store.folder import ANSWERS, EVIDENCE, FROZEN, PROTOCOL, RECORD, SETTINGS, RunFolder
from harness.store.kept_models import KeptModels
from harness.store.protocol import public_spec, read_saved_study

LISTING = f"{FROZEN}/evidence.sha256"
UNUSED_PLUGINS = "unused_plugins"
"""In the protocol: the plugin files that only models kept by `add_model` had. They need not exist any more."""


def isolation_of(study: Study, folder: RunFolder, sources: list[Path]) -> Isolation:
    named = [study.data.relative_to / Path(study.data.use).expanduser()] if study.data.use else []
    hidden = [path.resolve() for path in (folder.path, *sources, *named) if path.exists() or path == folder.path]
    return Isolation(study.blind, plugin_files(study), tuple(dict.fromkeys(hidden)))


def _relative_to_existing_folder(specs: list[ModelSpec], home: Path) -> list[ModelSpec]:
    """The study's folder may have moved since the freeze."""
    return [spec if spec.relative_to.is_dir() else spec.model_copy(update={"relative_to": home}) for spec in specs]


@dataclass(frozen=True)
class OpenedStudy:
    study: Study
    tasks: list[Task]
    isolation: Isolation
    registry: Registry


class FrozenStudy:
    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        self.chain = Chain(folder, FROZEN)
        if not self.chain.links:
            if folder.is_frozen():
                raise Altered(folder, [f"{FROZEN}/ is missing"])
            if not folder.path.exists():
                raise InputError(
                    f"{folder.path} does not exist; give the frozen folder, or start with 'harness freeze'"
                )
            raise InputError(f"{folder.path} is not frozen; start with 'harness freeze'")

    @property
    def fixed(self) -> Link:
        """The protocol in force."""
        return self.chain.links[-1]

    @property
    def digest(self) -> str:
        return self.fixed.digest

    @property
    def first_digest(self) -> str:
        """The digest that was first published."""
        return self.chain.links[0].digest

    @property
    def release(self) -> str:
        """The version of the harness that wrote the protocol in force."""
        return str(self.fixed["protocol"]["packages"]["onco-harness"])

    @property
    def kept(self) -> KeptModels:
        return KeptModels.of(self.fixed["protocol"])

    @cached_property
    def exported(self) -> bool:
        """Whether this is a model host's copy."""
        return not any((self.folder / name).exists() for name in (ANSWERS, SETTINGS, RECORD))

    def shared_faults(self) -> list[str]:
        """What is altered or missing among the files that the host has too. No answer is read."""
        try:
            protocol = self.folder.read(PROTOCOL)
            same = (protocol if self.exported else terms.for_host(protocol)) == self.fixed["protocol"]
        except (InputError, LookupError, TypeError):
            same = False
        found = [] if same else [f"{PROTOCOL} {'was altered' if (self.folder / PROTOCOL).exists() else 'is missing'}"]
        listed = (self.folder / LISTING).read_bytes() if (self.folder / LISTING).exists() else b""
        if sha256(listed) != self.fixed["evidence"]:
            return [*found, f"{LISTING} {'was altered' if listed else 'is missing'}"]
        return found + faults(read_listing(listed), hashes_of(self.folder, [EVIDENCE]))

    def private_faults(self) -> list[str]:
        found = faults(self.fixed["private"], private_hashes(self.folder))
        return [fault for fault in found if fault.startswith(SALT)] or found  # under another salt, all would differ

    def intact_record(self) -> CustodianRecord:
        """For a step of the custodian's: the record, once every frozen file has been checked."""
        if self.exported:
            raise InputError(f"{self.folder.path} has no answers; this step belongs in the custodian's folder")
        found = self.shared_faults() + self.private_faults()
        if found:
            raise Altered(self.folder, found)
        return CustodianRecord.of_frozen(self.folder, self.chain.links)

    def open(self, given: Mapping[str, Any], *, predicting: bool) -> OpenedStudy:
        """The study as it was frozen, with this machine's paths. Anything else in `given` that differs is refused.

        Only to predict are the models' files needed. No plugin is loaded before its hash has been checked.
        """
        then, study, tasks = read_saved_study(self.folder, given)
        terms.refuse_sample(study)
        if study.add_model:
            study, tasks = self._with_added_models(then, study, tasks)
        home = next((spec.relative_to for spec in study.model if spec.relative_to.is_dir()), Path.cwd())
        then, study = (
            one.model_copy(update={"model": _relative_to_existing_folder(one.model, home)}) for one in (then, study)
        )
        tasks = [task.model_copy(update={"models": _relative_to_existing_folder(task.models, home)}) for task in tasks]
        fixed = self.fixed["plugins"]
        unused = self.fixed["protocol"].get(UNUSED_PLUGINS, ())
        needed = [name for name in fixed if name not in unused and (predicting or name in then.blind.trusted)]
        named = plugin_files(study) if "plugin" in given else ()
        here = {file.name: file for file in (*map(Path, needed), *plugin_files(then), *named) if file.exists()}
        absent = [name for name in needed if name not in here]
        if absent:
            raise InputError(f"the protocol needs the plugin file {absent[0]}; give its path, as in plugin={absent[0]}")
        checked = [*needed, *(file.name for file in named if file.name in here)]
        found = terms.plugins_of(here[name].resolve() for name in checked)
        self.refuse({"plugins": {name: fixed[name] for name in checked if name in fixed}}, {"plugins": found})
        study = study.model_copy(update={"plugin": [here[name] for name in needed]})
        self.refuse(self._settings(then, tasks), self._settings(study, tasks))

        saved = self.folder.read(SETTINGS) if (self.folder / SETTINGS).exists() else {}
        isolation = isolation_of(study, self.folder, list(map(Path, saved.get("sources", []))))
        registry = isolation.registry()
        asked = resolve_again(study, tasks, registry) if given.get("task") else tasks
        # Both are parsed with the current pydantic classes, since a folder of an earlier release lacks newer settings.
        self.refuse(self._settings(*self.as_written()), self._settings(study, asked))
        if predicting:
            kept = {label: self.fixed["models"][label] for label in self.kept.labels}
            self.require(models=kept | terms.models_of(*self.kept.left_out_of(study, tasks), registry))
        else:
            self.refuse(*({"models": {m.label: {"": public_spec(m)} for m in s.model}} for s in (then, study)))
        return OpenedStudy(study, tasks, isolation, registry)

    def _with_added_models(self, then: Study, study: Study, tasks: list[Task]) -> tuple[Study, list[Task]]:
        """A later step may repeat the `add_model` of an amendment. Those models are then checked like any others."""
        for spec in study.add_model:
            if spec.label not in self.fixed["models"]:
                raise InputError(
                    f"{self.folder.path} is frozen, so the custodian has to add {spec.label} on the record: "
                    f"harness amend out={self.folder.path} add_model=MODEL reason=WHY"
                )
        return with_models(study.model_copy(update={"model": then.model}), tasks, [*study.model, *study.add_model])

    def as_written(self) -> tuple[Study, list[Task]]:
        """The study and its tasks by `protocol.json` alone, so that they are the same on every machine."""
        return study_as_written(self.folder)

    def refuse(self, was: terms.Terms, now: terms.Terms) -> None:
        terms.refuse(terms.changes(was, now), self.folder.path)

    def require(self, **now: Any) -> None:
        """Refuse unless these terms, and the harness's own code, are those of the protocol."""
        if self.fixed["harness"] != terms.engine_hash():
            how = f"changed: the protocol has the code of onco-harness {self.release}"
            terms.refuse([terms.Change(("harness",), how)], self.folder.path)
        self.refuse({key: self.fixed[key] for key in now}, now)

    def _settings(self, study: Study, tasks: list[Task]) -> terms.Terms:
        return terms.settings_of(self._as_visible_here(terms.as_protocol(study, tasks)))

    def _as_visible_here(self, protocol: terms.Terms) -> terms.Terms:
        return terms.for_host(protocol) if self.exported else protocol
