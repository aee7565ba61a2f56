"""The program that runs a Python plugin for `hosted.py`. What it is sent is pickled; all that it sends is JSON."""

import base64
import io
import json
import logging
import os
import pickle
import sys
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from ..calls import Caller, run_to_end
from ..case import Case, Cases
from ..errors import Failure, InputError, Stopped
from ..inputs.settings import mentions_path
from ..language.model import LanguageModel
from ..outcomes import kind_of
from ..predicting.models import Model, resolve_model
from ..predicting.retries import as_failure
from ..predictor import Predictor
from ..privacy import describe
from ..registry import Registered, Registry
from ..turn import TURN, Turn
from .command import Command

METHODS = ("attachment", "check", "fit", "learnt", "predict", "predict_many")
Reply = dict[str, Any]


class Worker:
    """Each step is a method. `list`, `describe` and `attachment` look at a plugin without running it on a case."""

    predictor: Predictor
    _cases: dict[str, Case]

    def __init__(self, caller: Caller) -> None:
        self._caller = caller
        self._call = partial(caller.call, timeout=None)

    async def reply(self, message: dict[str, Any]) -> Reply:
        sent = self._sent(message)
        TURN.set(Turn(message.get("repetition", 1)))
        try:
            reply: Reply = await getattr(self, f"_{message['step']}")(**sent)
        except Exception as error:
            if isinstance(error, InputError) and message["step"] not in ("start", "fit", "predict"):
                return {"error": str(error), "refuse": True}
            return _failed(error, sent.get("cases", []))
        charged = vars(self.predictor).get("_charged", {}) if hasattr(self, "predictor") else {}
        return reply | {"charged": {id: charged.pop(id) for id in list(charged)}}

    def _sent(self, message: dict[str, Any]) -> dict[str, Any]:
        if message["step"] == "predict":
            return {"cases": Cases(map(self._cases.__getitem__, message["cases"])), "alone": "alone" in message}
        sent = {path.stem: pickle.loads(path.read_bytes()) for path in Path(message["folder"]).glob("*.pickle")}
        return sent | ({"cases": Cases.over(*sent["cases"])} if "cases" in sent else {})

    async def _list(self, files: list[Path]) -> Reply:
        return {"registered": [_about(item) for item in Registry(files).items if item.origin == files[0].name]}

    async def _describe(self, files: list[Path], model: tuple[Any, str]) -> Reply:
        found = _resolve(files, model)
        traits = {name: getattr(found.predictor, name) for name in ("deterministic", "uses_seed", "batch_size")}
        return traits | {
            "defines": _defined(found.predictor),
            "measured": found.predictor.measured(found.options),
            "version": found.predictor.identify(found.spec.use, found.options),
        }

    async def _attachment(self, files: list[Path], model: tuple[Any, str]) -> Reply:
        found, file = _resolve(files, model), io.BytesIO()
        if (table := found.predictor.attachment(found.options)) is None:
            return {"table": None}
        table.write_parquet(file)
        return {"table": base64.b64encode(file.getvalue()).decode()}

    async def _start(self, files: list[Path], model: tuple[Any, str], brief: Any, seed: int, given: Any) -> Reply:
        found = _resolve(files, model)
        build = partial(found.predictor._build, **given)
        self.predictor = await self._call(build, found.options, brief, seed, found.spec.use)
        await self._call(self.predictor._open)
        self._kind = kind_of(brief.kind, brief.classes)
        learnt = self.predictor.learnt() if isinstance(self.predictor, Command) else {}
        return {"learnt": learnt}

    async def _check(self, cases: Cases) -> Reply:
        self._cases = {case.id: case for case in cases}
        await self._call(self.predictor.check, cases)
        return {"batch_size": self.predictor.batch_size}

    async def _fit(self, cases: Cases, labels: Any) -> Reply:
        await self._call(self.predictor.fit, cases, labels)
        return {"learnt": self.predictor.learnt()}

    async def _predict(self, cases: Cases, alone: bool) -> Reply:
        if alone:
            answers = [await self._call(self.predictor.predict, cases[0])]
        else:
            answers = await self._caller.call_many(self.predictor.predict_many, cases, timeout=None)
        return {"answers": {case.id: self._accept(answer, case) for case, answer in zip(cases, answers, strict=True)}}

    def _accept(self, answer: object, case: Case) -> Any:
        try:
            return _failed(answer, [case]) if isinstance(answer, Failure) else self._kind.accept(answer)
        except Failure as invalid:
            return _failed(invalid, [])


def _resolve(files: list[Path], model: tuple[Any, str]) -> Model:
    return resolve_model(*model, Registry(files))


def _defined(predictor: type[Predictor]) -> list[str]:
    return [method for method in METHODS if predictor.defines(method)]


def _about(item: Registered) -> Reply:
    if item.what != "predictor" or issubclass(item.value, LanguageModel):
        return {"what": "language model" if item.what == "predictor" else item.what, "name": item.name}
    fields = item.value.Options.model_fields
    paths = {name: not field.exclude for name, field in fields.items() if mentions_path(field.annotation)}
    about = {"kinds": item.value.kinds, "defines": _defined(item.value), "paths": paths}
    return {"what": item.what, "name": item.name, **about}


def _failed(error: Exception, cases: list[Case]) -> Reply:
    if isinstance(error, Stopped):
        return {"error": describe(error, cases), "stop": True}
    failure = as_failure(error, cases)
    return {"error": str(failure), **vars(failure)}


async def _serve(messages: io.BufferedReader, replies: io.TextIOWrapper) -> None:
    with closing(Caller()) as caller:
        worker = Worker(caller)
        for line in messages:
            reply = await worker.reply(json.loads(line))
            print(json.dumps(reply, default=lambda array: array.tolist()), file=replies, flush=True)
        if hasattr(worker, "predictor"):
            await worker.predictor._close()


def main() -> None:
    # The plugin gets neither pipe, so that what it prints or reads cannot disturb the exchange.
    messages, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    logging.getLogger("harness").setLevel(logging.ERROR)  # the plugins that are out of sight cannot be loaded
    run_to_end(_serve(messages, replies))
    sys.stderr.flush()
    os._exit(0)  # a thread of the plugin's must not keep it alive


if __name__ == "__main__":
    main()
