"""The concordance kernel: one sweep over the subjects scores a whole block of resamples.

Subjects join from the longest observed time to the shortest, and leave again at their day of entry. So when an event
is reached, those who are in are exactly the ones it is comparable with. A Fenwick tree over the predictions, latest
first, counts how many of them were given more time. Each node of the tree holds one number per resample.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from numba import njit
from numpy.typing import NDArray

from .ranks import Ranks

Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]

_JOIN = 1
_COMPARE = 0
_LEAVE = -1


class Steps(NamedTuple):
    """The order of a sweep. It depends on the labels alone."""

    who: NDArray[np.intp]
    action: NDArray[np.int32]
    counted: Bools
    """The events that start pairs."""

    @classmethod
    def over_risk_sets(cls, days: Floats, event: Bools, entry: Floats, counted: Bools) -> Self:
        """Pairs each event with those at risk on its day who did not have the event then."""
        return cls._ordered(
            counted,
            (entry > 0, -entry, _LEAVE),
            (~event, -days, _JOIN),
            (counted, -days, _COMPARE),
            (event, -days, _JOIN),
        )

    @classmethod
    def over_earlier(cls, days: Floats, partners: Bools, counted: Bools) -> Self:
        """Pairs each event with those of the partners whose day came before it."""
        return cls._ordered(counted, (counted, days, _COMPARE), (partners, days, _JOIN))

    @classmethod
    def _ordered(cls, counted: Bools, *phases: tuple[Bools, Floats, int]) -> Self:
        """A phase has its subjects, when each acts, and the action. At one time, the phases keep their order."""
        # A stable sort is slow unless it only has to merge, so each phase is sorted first.
        in_order = [np.flatnonzero(subjects)[np.argsort(times[subjects])] for subjects, times, _ in phases]
        who = np.concatenate(in_order)
        when = np.concatenate([times[own] for own, (_, times, _) in zip(in_order, phases, strict=True)])
        action = np.concatenate([np.full(subjects.sum(), action, np.int32) for subjects, _, action in phases])
        order = np.argsort(when, kind="stable")
        return cls(who[order], action[order], counted)

    @property
    def pairs(self) -> int:
        return int(np.cumsum(self.action)[self.action == _COMPARE].sum())


class Sweep:
    """A pair weighs its event's weight times its partner's. A subject without a rank has failed, and earns nothing."""

    def __init__(self, steps: Steps, ranks: Ranks) -> None:
        self._steps = steps
        # Each event cuts the predictions in three: later, tied and earlier. Only those cuts need a slot.
        asks = steps.counted[ranks.subjects]
        is_cut = np.zeros(len(ranks.subjects) + 1, bool)
        is_cut[np.concatenate([[0], ranks.later[asks], ranks.later_or_tied[asks]])] = True
        cuts_so_far = np.cumsum(is_cut)
        self._size = int(cuts_so_far[-1])
        slot_by_subject = np.full(len(steps.counted), self._size, np.int32)  # past the tree
        slot_by_subject[ranks.subjects] = cuts_so_far[:-1]
        cuts_by_subject = np.zeros((len(steps.counted), 2), np.int32)
        cuts_by_subject[ranks.subjects[asks], 0] = cuts_so_far[ranks.later[asks]] - 1
        cuts_by_subject[ranks.subjects[asks], 1] = cuts_so_far[ranks.later_or_tied[asks]] - 1
        self._slots = slot_by_subject.take(steps.who)
        self._cuts = cuts_by_subject.take(steps.who, axis=0)

    def run(self, weights: Floats, events: NDArray[Any], partners: NDArray[Any]) -> Floats:
        """The credit earned, and the credit possible, in each resample.

        `events` and `partners` are by subject and resample. An event's weight is its entry there times `weights`.
        """
        width = partners.shape[1]
        tree = np.zeros((self._size + 2, width), dtype=partners.dtype)
        sums = np.zeros((2, width))
        who, action, _ = self._steps
        _sweep(who, action, self._slots, self._cuts, weights, events, partners, tree[:-2], tree[-2], tree[-1], sums)
        return sums

    def by_subject(self, events: Floats, partners: Floats) -> Floats:
        """A row per subject: the credit earned and the credit possible as the event; then those as the partner."""
        who, action, _ = self._steps
        weights = np.where(action == _COMPARE, events.take(who), action * partners.take(who))
        sums = np.zeros((len(events), 4))
        _by_subject(who, action, self._slots, self._cuts, weights, np.zeros((2, self._size)), sums)
        return sums


@njit(cache=True, nogil=True)
def _sweep(
    who: Any,
    action: Any,
    slots: Any,
    cuts: Any,
    weights: Any,
    events: Any,
    partners: Any,
    tree: Any,
    joined: Any,
    halves: Any,
    sums: Any,
) -> None:
    size, width = tree.shape
    for step in range(len(who)):
        subject = who[step]
        sign = action[step]
        if sign != _COMPARE:
            for k in range(width):
                joined[k] += sign * partners[subject, k]
            node = np.int64(slots[step])
            while node < size:
                for k in range(width):
                    tree[node, k] += sign * partners[subject, k]
                node += node & -node
            continue

        # Twice the credit is (those given more time) + (those given more time or the same).
        later = np.int64(cuts[step, 0])
        through_ties = np.int64(cuts[step, 1])
        for k in range(width):
            halves[k] = 0
        while through_ties > 0 or later > 0:
            node = max(later, through_ties)
            times = np.int32((later == node) + (through_ties == node))
            for k in range(width):
                halves[k] += times * tree[node, k]
            if later == node:
                later &= later - 1
            if through_ties == node:
                through_ties &= through_ties - 1
        weight = weights[subject]
        for k in range(width):
            drawn = weight * events[subject, k]
            sums[0, k] += drawn * 0.5 * halves[k]
            sums[1, k] += drawn * joined[k]


@njit(cache=True, nogil=True)
def _by_subject(who: Any, action: Any, slots: Any, cuts: Any, weights: Any, trees: Any, sums: Any) -> None:
    """The sweep once forwards, for the events; and once backwards with the tree transposed, for their partners."""
    size = trees.shape[1]
    joined = 0.0
    for step in range(len(who)):
        weight = weights[step]
        if action[step] == _COMPARE:
            halves = 0.0
            for cut in range(2):
                node = np.int64(cuts[step, cut])
                while node > 0:
                    halves += trees[0, node]
                    node &= node - 1
            sums[who[step], 0] = weight * 0.5 * halves
            sums[who[step], 1] = weight * joined
        else:
            joined += weight
            node = np.int64(slots[step])
            while node < size:
                trees[0, node] += weight
                node += node & -node

    compared = 0.0
    for step in range(len(who) - 1, -1, -1):
        weight = weights[step]
        if action[step] == _COMPARE:
            compared += weight
            for cut in range(2):
                node = np.int64(cuts[step, cut])
                while node > 0:
                    trees[1, node] += weight
                    node &= node - 1
        else:
            halves = 0.0
            node = np.int64(slots[step])
            while node < size:
                halves += trees[1, node]
                node += node & -node
            sums[who[step], 2] += weight * 0.5 * halves
            sums[who[step], 3] += weight * compared
