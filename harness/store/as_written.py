"""A folder's study by `protocol.json` alone, which is the same on every machine and needs none of the models' files."""

import os
from pathlib import Path

from harness.config.study import Study
from harness.config.task import Task
from harness.inputs.settings import validate
from harness.store.folder import PROTOCOL, RunFolder


def study_as_written(folder: RunFolder) -> tuple[Study, list[Task]]:
    protocol = folder.read(PROTOCOL)
    nowhere = {"relative_to": Path(os.devnull)}
    study = protocol["study"] | {"model": [model | nowhere for model in protocol["study"]["model"]]}
    tasks = [task | {"models": [model | nowhere for model in task["models"]]} for task in protocol["tasks"]]
    return validate(Study, study, PROTOCOL), [validate(Task, task, PROTOCOL) for task in tasks]
