"""The program that runs a Python plugin for `WorkerProxy`. It is sent pickles, and answers only in JSON."""

import base64
import io
import json
import logging
import os
import pickle
import sys
from functools import partial
from pathlib import Path
from typing import Any

from harness.errors import Failure, InputError, Stopped
from harness.inputs.settings import mentions_path
from harness.outcomes.labels import label_type_of
from harness.plugin.attempt_context import CURRENT_ATTEMPT, AttemptContext
from harness.plugin.called_models import CURRENT_BROKER, names_models
from harness.plugin.case import Case, Cases
from harness.plugin.deadlines import call_plugin, call_predict_many, run_to_end
from harness.plugin.error_messages import as_failure, describe_error
from harness.plugin.models import Model, resolve_predictor
from harness.plugin.predictor import JobContext, Predictor
from harness.plugin.registry import Registered, Registry
from harness.process.questions import PipeBroker

METHODS = ("attachment", "check", "fit", "learnt", "predict", "predict_many")
WorkerReply = dict[str, Any]


class Worker:
    """Each step is a method. `list`, `describe` and `attachment` look at a plugin without running it on a case."""

    predictor: Predictor
    _cases: dict[str, Case]

    def __init__(self) -> None:
        self._call = partial(call_plugin, timeout=None)

    async def reply(self, message: dict[str, Any]) -> WorkerReply:
        sent = self._arguments_of(message)
        CURRENT_ATTEMPT.set(AttemptContext(message.get("repetition", 1)))
        try:
            reply: WorkerReply = await getattr(self, f"_{message['step']}")(**sent)
        except Exception as error:
            if isinstance(error, InputError) and message["step"] not in ("start", "fit", "predict"):
                return {"error": str(error), "refuse": True}
            return _error_reply(error, sent.get("cases", []))
        if not hasattr(self, "predictor"):
            return reply
        charged = {case.id: self.predictor.take_charged_seconds(case.id) for case in sent.get("cases", [])}
        return reply | {"charged": {id: seconds for id, seconds in charged.items() if seconds}}

    def _arguments_of(self, message: dict[str, Any]) -> dict[str, Any]:
        if message["step"] == "predict":
            return {"cases": Cases(map(self._cases.__getitem__, message["cases"])), "alone": "alone" in message}
        sent = {path.stem: pickle.loads(path.read_bytes()) for path in Path(message["folder"]).glob("*.pickle")}
        return sent | ({"cases": Cases.over(*sent["cases"])} if "cases" in sent else {})

    async def _list(self, files: list[Path]) -> WorkerReply:
        return {"registered": [_about(item) for item in Registry(files).items if item.origin == files[0].name]}

    async def _describe(self, files: list[Path], model: tuple[Any, str]) -> WorkerReply:
        found = _resolve(files, model)
        traits = {name: getattr(found.predictor, name) for name in ("deterministic", "uses_seed", "batch_size")}
        traits["max_usd_per_case"] = found.max_usd_per_case
        return traits | {
            "defines": _defined(found.predictor),
            "measured": found.predictor.measured(found.options),
            "version": found.predictor.identify(found.spec.use, found.options),
        }

    async def _attachment(self, files: list[Path], model: tuple[Any, str]) -> WorkerReply:
        found = _resolve(files, model)
        file = io.BytesIO()
        table = found.predictor.attachment(found.options)
        if table is None:
            return {"table": None}
        table.write_parquet(file)
        return {"table": base64.b64encode(file.getvalue()).decode()}

    async def _start(self, files: list[Path], model: tuple[Any, str], job: JobContext) -> WorkerReply:
        found = _resolve(files, model)
        self.predictor = await self._call(found.predictor.for_job, found.options, job)
        await self._call(self.predictor.open_job)
        self._answers = label_type_of(job.task.kind, job.task.classes).answers
        return {"learnt": {} if self.predictor.defines("fit") else self.predictor.learnt()}

    async def _check(self, cases: Cases) -> WorkerReply:
        self._cases = {case.id: case for case in cases}
        await self._call(self.predictor.check, cases)
        return {"batch_size": self.predictor.batch_size}

    async def _fit(self, cases: Cases, labels: Any) -> WorkerReply:
        await self._call(self.predictor.fit, cases, labels)
        return {"learnt": self.predictor.learnt()}

    async def _predict(self, cases: Cases, alone: bool) -> WorkerReply:
        if alone:
            answers = [await self._call(self.predictor.predict, cases[0])]
        else:
            answers = await call_predict_many(self.predictor.predict_many, cases, timeout=None)
        return {"answers": {case.id: self._accept(answer, case) for case, answer in zip(cases, answers, strict=True)}}

    def _accept(self, answer: object, case: Case) -> Any:
        try:
            if isinstance(answer, Failure):
                return _error_reply(answer, [case])
            return self._answers.accept(answer, self.predictor.task.horizon_days)
        except Failure as invalid:
            return _error_reply(invalid, [])


def _resolve(files: list[Path], model: tuple[Any, str]) -> Model:
    return resolve_predictor(*model, Registry(files))


def _defined(predictor: type[Predictor]) -> list[str]:
    return [method for method in METHODS if predictor.defines(method)]


def _about(item: Registered) -> WorkerReply:
    if item.what != "predictor" or item.value.defines("api_use"):
        return {"what": "language model" if item.what == "predictor" else item.what, "name": item.name}
    fields = item.value.Options.model_fields
    paths = {name: not field.exclude for name, field in fields.items() if mentions_path(field.annotation)}
    about = {"kinds": item.value.kinds, "defines": _defined(item.value), "paths": paths}
    about["models"] = [name for name, field in fields.items() if names_models(field.annotation)]
    return {"what": item.what, "name": item.name, **about}


def _error_reply(error: Exception, cases: list[Case]) -> WorkerReply:
    if isinstance(error, Stopped):
        return {"error": describe_error(error, cases), "stop": True}
    failure = as_failure(error, cases)
    return {"error": str(failure), **vars(failure)}


async def _serve(messages: io.BufferedReader, replies: io.TextIOWrapper) -> None:
    worker = Worker()

    def write(line: dict[str, Any]) -> None:
        line |= broker.take_spent()
        print(json.dumps(line, default=lambda array: array.tolist()), file=replies, flush=True)

    broker = PipeBroker(write, lambda: json.loads(messages.readline()))
    CURRENT_BROKER.set(broker)
    for line in messages:
        write(await worker.reply(json.loads(line)))
    if hasattr(worker, "predictor"):
        await worker.predictor.close_job()


def main() -> None:
    # The plugin gets neither pipe, so that what it prints or reads cannot disturb the exchange.
    messages = os.fdopen(os.dup(0), "rb")
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    logging.getLogger("harness").setLevel(logging.ERROR)  # the plugins that are out of sight cannot be loaded
    run_to_end(_serve(messages, replies))
    sys.stderr.flush()
    os._exit(0)  # a thread of the plugin's must not keep it alive


if __name__ == "__main__":
    main()
