"""Takes jobs that run side by side through the patients together.

No model gets far ahead of another, so any stop leaves patients that all have answered. One model's jobs take their
turns at a patient one after another, so the later ones find the record in the provider's prompt cache.
"""

import asyncio
from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field

from harness.errors import Stopped
from harness.store.budget import Account


@dataclass
class _Model:
    waiting: dict[str, deque["Turns"]] = field(default_factory=lambda: defaultdict(deque))
    """By case id, the jobs that have yet to end their turn."""
    unstarted: deque[str] = field(default_factory=deque)
    started: set[str] = field(default_factory=set)
    readers: Counter[tuple[str, Hashable]] = field(default_factory=Counter)
    """By case id and prefix, how many jobs send it."""


class Schedule:
    """Give every job its `turns`, and then `start`. Patients go in the order of their case ids, which is random."""

    def __init__(self, at_once: int) -> None:
        self._at_once = at_once
        """How many patients one model works on, and by how many it may lead another."""
        self._models: dict[str, _Model] = defaultdict(_Model)
        self._places: dict[str, int] = {}
        self._jobs: list[Turns] = []
        self.stopping = asyncio.Event()

    def turns(self, label: str, prefixes: Mapping[str, Hashable], account: Account) -> "Turns":
        """`prefixes` tells, for each pending case id, what the prompt holds up to the end of the record."""
        model = self._models[label]
        turns = Turns(self, model, prefixes, account)
        for id in prefixes:
            model.waiting[id].append(turns)
        model.readers.update(prefixes.items())
        self._jobs.append(turns)
        return turns

    def start(self) -> None:
        for model in self._models.values():
            model.unstarted = deque(sorted(model.waiting))
        ids = sorted({id for model in self._models.values() for id in model.waiting})
        self._places = {id: place for place, id in enumerate(ids)}
        self._start_patients()

    def stop(self, reason: Stopped) -> None:
        """Stop every job. Any that went on could spend the budget on answers that have no pair."""
        if self.stopping.is_set():
            return
        self.stopping.set()
        for turns in self._jobs:
            turns.account.stopped = turns.account.stopped or reason
            turns.allow(turns.prefixes)

    def pass_on(self, model: _Model, case_id: str, turns: "Turns") -> None:
        jobs = model.waiting[case_id]
        if turns not in jobs:
            return
        jobs.remove(turns)
        if case_id not in model.started:
            return
        if jobs:
            jobs[0].allow([case_id])
        else:
            model.started.remove(case_id)
            self._start_patients()

    def _start_patients(self) -> None:
        while model := next(filter(self._may_start_patient, self._models.values()), None):
            id = model.unstarted.popleft()
            if model.waiting[id]:
                model.started.add(id)
                model.waiting[id][0].allow([id])

    def _may_start_patient(self, model: _Model) -> bool:
        if not model.unstarted or len(model.started) >= self._at_once:
            return False
        last = min(self._places[other.unstarted[0]] for other in self._models.values() if other.unstarted)
        return self._places[model.unstarted[0]] < last + self._at_once


class Turns:
    """One job's turns at its patients. It must ask for them in the order of their case ids."""

    def __init__(self, schedule: Schedule, model: _Model, prefixes: Mapping[str, Hashable], account: Account) -> None:
        self.schedule = schedule
        self.prefixes = prefixes
        self.account = account
        self._model = model
        self._allowed: set[str] = set()
        self._waits: dict[str, asyncio.Event] = {}

    def shares_record(self, case_id: str) -> bool:
        """Whether another job sends the same record to the same model."""
        return self._model.readers[case_id, self.prefixes[case_id]] > 1

    async def wait(self, case_id: str) -> None:
        if case_id not in self._allowed:
            await self._waits.setdefault(case_id, asyncio.Event()).wait()

    def allow(self, case_ids: Iterable[str]) -> None:
        for id in case_ids:
            self._allowed.add(id)
            if id in self._waits:
                self._waits.pop(id).set()

    def end(self, case_ids: Iterable[str]) -> None:
        """Pass these turns on. If the job comes back to such a patient, it does not wait again."""
        for id in case_ids:
            self._allowed.add(id)
            self.schedule.pass_on(self._model, id, self)
