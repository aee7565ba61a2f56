"""`harness export` for a model host, and `harness kit` for a builder."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from harness.blind.frozen import FrozenStudy
from harness.blind.record import CustodianRecord
from harness.blind.split_checks import development_cases
from harness.config.kit import TASK_FILE, KitTask
from harness.config.task import Task
from harness.errors import InputError
from harness.inputs.settings import validate
from harness.plugin.case import Cases
from harness.process.case_files import write_cases, write_labels
from harness.store.answer_key import AnswerKey
from harness.store.evidence import IMAGES, TaskEvidence
from harness.store.folder import EVIDENCE, FROZEN, PROTOCOL, SCRATCH, RunFolder
from harness.store.permissions import GITIGNORE, IGNORE_ALL, make_private

_DRAFT = f"{SCRATCH}draft"


def write_export(frozen: FrozenStudy, record: CustodianRecord, to: Path) -> None:
    """An earlier export of the same study is brought up to date, and keeps its journal."""
    folder = frozen.folder
    target = RunFolder(to)
    development = development_cases(folder, record.handed_out())
    earlier = FrozenStudy(target) if target.is_frozen() else None
    updating = earlier is not None and earlier.exported and earlier.first_digest == frozen.first_digest
    if not updating:
        check_new_folder(to, folder)
    with target.locked() if updating else nullcontext(), filling_folder(to) as draft:
        (draft / GITIGNORE).write_bytes(IGNORE_ALL)  # it holds patient data
        make_private(to)
        for name in (EVIDENCE, FROZEN):
            shutil.copytree(folder / name, draft / name, copy_function=shutil.copyfile)
        RunFolder(draft).write(PROTOCOL, frozen.fixed["protocol"])
        record.hand_out("export", development, protocol=frozen.digest)


def write_kit(folder: RunFolder, record: CustodianRecord, to: Path) -> dict[str, int]:
    """The development cases of each task, as a command's fit step would get them. Returns how many each has."""
    development = development_cases(folder, record.handed_out())
    protocol = folder.read(PROTOCOL)
    counts = {}
    if not development:
        raise InputError(f"{folder.path} has no development split")
    with filling_folder(to) as draft:
        (draft / GITIGNORE).write_bytes(IGNORE_ALL)  # it holds patient data
        for task, cohort in zip(protocol["tasks"], AnswerKey(folder).about()["cohorts"], strict=True):
            evidence = TaskEvidence(folder / EVIDENCE / task["name"])
            name = task["name"]
            for condition in protocol["study"]["evidence"]:
                _write_condition(evidence, condition, draft / name / condition, draft / IMAGES)
            split = evidence.splits()[0]
            parsed = validate(Task, task, PROTOCOL)
            about = KitTask(
                task=name,
                question=parsed.question,
                kind=parsed.outcome.kind,
                horizon_days=split.horizon_days(parsed),
                classes=list(evidence.classes),
                title=parsed.title,
                outcome=parsed.outcome.name,
                ranking=protocol["study"]["scoring"].get("ranking") or parsed.ranking,
                cuts_days=cohort.get("cuts_days", []),
                simulated=cohort["simulated"],
            )
            (draft / name / TASK_FILE).write_text(about.model_dump_json(indent=1) + "\n", encoding="utf-8")
            counts[name] = split.development.height
        record.hand_out("kit", development)
    return counts


def _write_condition(evidence: TaskEvidence, condition: str, folder: Path, images: Path) -> None:
    def place(image: Path) -> str:
        images.mkdir(exist_ok=True)
        shutil.copyfile(image, images / image.name)
        return f"../../{IMAGES}/{image.name}"

    labels = evidence.splits(condition)[0].development
    by_id = evidence.cases_by_id(condition)
    cases = Cases(by_id[id] for id in labels["case_id"].to_list())
    folder.mkdir(parents=True)
    write_cases(cases, folder, place)
    write_labels(cases, labels.drop("case_id"), folder)


def check_new_folder(to: Path, source: RunFolder) -> None:
    if to.resolve().is_relative_to(source.path.resolve()):
        raise InputError(f"to: {to} is inside the run folder; choose a folder outside it")
    if to.exists() and (not to.is_dir() or any(path.name != _DRAFT for path in to.iterdir())):
        raise InputError(f"to: {to} is not empty; choose a new folder, so that nothing else goes out with it")


@contextmanager
def filling_folder(to: Path) -> Iterator[Path]:
    """Write to the folder given; its contents move to `to` only once they are complete."""
    existed = to.exists()
    draft = to / _DRAFT
    shutil.rmtree(draft, ignore_errors=True)  # of a process that was killed
    try:
        draft.mkdir(parents=True)
        yield draft
        for path in sorted(draft.iterdir()):
            shutil.rmtree(to / path.name, ignore_errors=True)
            path.replace(to / path.name)
    except OSError as error:  # it may be on another disk than the run folder, which would get the blame
        cause = error.args[0][0][2] if isinstance(error, shutil.Error) else error
        raise InputError(f"to: {to} was not written: {cause}") from error
    finally:
        shutil.rmtree(draft, ignore_errors=True)
        if not existed:
            with suppress(OSError):  # unless it has been filled
                to.rmdir()
