"""One model's conformal tables in `results.json`."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

import harness

from ..calls import failed
from .pool import BROKEN, Pool, caution, check_transfer, leave_one_cohort_out
from .rule import Bools, Floats, as_fraction
from .sets import OVERALL, PER_CLASS, Fold, conformal_sets, folds_of, losses, sizes
from .splits import Splits

Record = dict[str, Any]

CALL = "call"
HALF = "half"
COMPLEMENT = "one_minus_alpha"
SWEEP = (0.01, *(step / 40 for step in range(1, 21)))
MOST_SETS = 15
MOST_CLASSES = 30
"""Tables of class against class keep the commonest."""
_QUANTILES = {"p05": 0.05, "p25": 0.25, "median": 0.5, "p75": 0.75, "p95": 0.95}


class Tables:
    def __init__(self, sample: harness.Sample) -> None:
        self.sample = sample
        self.classes = sample.classes
        self.alphas = list(sample.scoring.alpha)
        self.folds = folds_of(sample)
        self.pool = Pool.of(sample)
        labels = sample.truth.sum(axis=1)
        usual = (labels > 0) & ~sample.apart
        several = (labels > 1) & sample.apart
        groups = {"all": usual, "multi-label": several, "unknown": labels == 0}
        counts = np.concatenate([labels[usual], *(fold.truth.sum(axis=1) for fold in self.folds)])
        self.single_only = (counts == 1).all()
        self.groups = {name: rows for name, rows in groups.items() if rows.any()}
        self.splits = None
        if len(self.pool.truth) > 1:
            self.splits = Splits(self.pool.scores, self.pool.truth.argmax(axis=1), sample.seed)

    def all(self) -> dict[str, list[Record]]:
        tables: dict[str, list[Record]] = defaultdict(list)
        for rule, alpha, sets in self._rules():
            lost = losses(self.sample, sets)
            size = sizes(self.sample, sets)
            for group, rows in self.groups.items():
                tags = {"group": group, "rule": rule, "alpha": alpha}
                tables["conformal_sets"].append(tags | {"subjects": rows.sum()} | _summary(lost[rows], size[rows]))
                if rule in (CALL, OVERALL, PER_CLASS):
                    tables["conformal_classes"] += [tags | r for r in self._by_class(sets[rows], size[rows], rows)]
                if rule == OVERALL:
                    answered = sets[rows & ~failed(self.sample)]
                    tables["conformal_members"] += [tags | record for record in self._members(answered)]
                    tables["conformal_pairs"] += [tags | record for record in self._pairs(answered)]
        return tables | {
            "conformal_sweep": list(self._sweep()),
            "conformal_splits": self._repeated(),
            "conformal_split_classes": list(self._repeated_by_class()),
            "conformal_transfer": self._transfer,
            "class_score_means": list(self._score_means()),
            "class_score_spread": list(self._score_spread()),
        }

    def set_rules(self) -> harness.SetRules:
        pooled = Fold(None, self.folds[0].serves, self.pool.scores, self.pool.truth)
        broken = [record for record in self._transfer if record["verdict"] == BROKEN]
        return harness.SetRules(
            thresholds=list(self._thresholds(self.folds)),
            pooled_thresholds=list(self._thresholds([pooled])),
            cautions=[{"alpha": record["alpha"], "text": caution(record)} for record in broken],
        )

    @cached_property
    def _transfer(self) -> list[Record]:
        return [*self._own_split(), *leave_one_cohort_out(self.pool, self.alphas)]

    def _rules(self) -> Iterator[tuple[str, float | None, Bools]]:
        scores = self.sample.predictions
        yield CALL, None, self.sample.calls & ~failed(self.sample)[:, None]
        yield HALF, None, scores >= 0.5
        calibrated = (conformal_sets(self.sample, self.alphas, rule) for rule in (OVERALL, PER_CLASS))
        for alpha, overall, per_class in zip(self.alphas, *calibrated, strict=True):
            yield COMPLEMENT, alpha, scores >= float(1 - as_fraction(alpha))
            yield OVERALL, alpha, overall
            yield PER_CLASS, alpha, per_class

    def _thresholds(self, folds: list[Fold]) -> Iterator[Record]:
        for fold in folds:
            failures = np.isnan(fold.scores[:, 0])
            for rule, behind in ((OVERALL, np.ones_like(fold.truth)), (PER_CLASS, fold.truth)):
                counts = list(zip(behind.sum(axis=0), behind[failures].sum(axis=0), strict=True))
                for alpha, cuts in zip(self.alphas, fold.thresholds(self.alphas, rule), strict=True):
                    for name, cut, (subjects, lost) in zip(self.classes, cuts, counts, strict=True):
                        record = {"rule": rule, "alpha": alpha, "fold": fold.number, "class": name, "threshold": cut}
                        record |= {"always_included": cut == 0, "subjects": len(fold.truth)}
                        yield record | {"calibration": subjects, "failed": lost}

    def _by_class(self, sets: Bools, size: Floats, rows: Bools) -> Iterator[Record]:
        """The FNR and set size of the subjects who have each class, and the count of the sets that hold it."""
        truth = self.sample.truth[rows]
        subjects = truth.sum(axis=0)
        with np.errstate(invalid="ignore"):
            columns = {
                "subjects": subjects,
                "fnr": (truth & ~sets).sum(axis=0) / subjects,
                "set_size": size @ truth / subjects,
                "in_sets": sets.sum(axis=0),
                "in_larger_sets": sets[size > 1].sum(axis=0),
                "wrongly_in_larger_sets": (sets & ~truth)[(size > 1) & truth.any(axis=1)].sum(axis=0),
            }
        for at in np.flatnonzero(subjects + columns["in_sets"]):
            yield {"class": self.classes[at]} | {name: values[at] for name, values in columns.items()}

    def _members(self, sets: Bools) -> Iterator[Record]:
        packed = np.ascontiguousarray(np.packbits(sets, axis=1))
        _, first, counts = np.unique(packed.view(f"S{packed.shape[1]}"), return_index=True, return_counts=True)
        for at in np.argsort(-counts, kind="stable")[:MOST_SETS]:
            yield {"set": ",".join(np.array(self.classes)[sets[first[at]]]), "subjects": counts[at]}

    def _pairs(self, sets: Bools) -> Iterator[Record]:
        larger = sets[sets.sum(axis=1) > 1]
        kept = _commonest(larger)
        members = larger[:, kept].astype(np.float64)
        together = np.triu(members.T @ members, 1)
        for one, other in zip(*np.nonzero(together), strict=True):
            names = {"class": self.classes[kept[one]], "other": self.classes[kept[other]]}
            yield names | {"sets": int(together[one, other])}

    def _sweep(self) -> Iterator[Record]:
        rows = self.groups.get("all")
        if rows is not None:
            alphas = sorted({*SWEEP, *self.alphas})
            for alpha, sets in zip(alphas, conformal_sets(self.sample, alphas), strict=True):
                yield {"alpha": alpha} | _summary(losses(self.sample, sets)[rows], sizes(self.sample, sets)[rows])

    def _repeated(self) -> list[Record]:
        splits = self.splits
        if splits is None:
            return []
        records = []
        for alpha in sorted({*SWEEP, *self.alphas}):
            missed, size = splits.outcomes(alpha)
            low, high = np.quantile(missed.mean(axis=1), [0.025, 0.975])
            record = {"alpha": alpha, "splits": splits.count, "calibration": splits.calibrated, "tested": splits.tested}
            record |= {"threshold": splits.thresholds(alpha).mean(), "fnr_low": low, "fnr_high": high}
            records.append(record | _summary(missed, size))
        best = max(records, key=lambda record: record["single"]) if any(r["single"] for r in records) else None
        call_fnr = 1 - self.pool.calls[self.pool.truth].mean()
        return [record | {"call_fnr": call_fnr, "most_single": record is best} for record in records]

    def _repeated_by_class(self) -> Iterator[Record]:
        for alpha in self.alphas:
            for name, fnr, size in zip(self.classes, *self.splits.by_class(alpha), strict=True) if self.splits else ():
                if not np.isnan(fnr):
                    yield {"alpha": alpha, "class": name, "fnr": fnr, "set_size": size}

    def _own_split(self) -> Iterator[Record]:
        """The transfer check of a holdout. Folds are random, so their two sides are exchangeable and need none."""
        rows = self.groups.get("all")
        if self.single_only and not self.sample.folds.any() and rows is not None:
            (fold,) = self.folds
            scores = self.sample.predictions[rows]
            for alpha, cut in zip(self.alphas, fold.thresholds(self.alphas)[:, 0], strict=True):
                record = {"cohort": None, "threshold": cut, "set_size": (~(scores < cut)).sum(axis=1).mean()}
                yield record | check_transfer(scores[self.sample.truth[rows]], cut, alpha, len(fold.truth))

    def _answered_by_class(self) -> Iterator[tuple[int, Floats]]:
        truth = self.pool.truth & ~np.isnan(self.pool.scores)
        return ((at, self.pool.scores[truth[:, at]]) for at in _commonest(truth) if truth[:, at].any())

    def _score_means(self) -> Iterator[Record]:
        kept = _commonest(self.pool.truth)
        for at, scores in self._answered_by_class():
            for other, mean in zip(kept, scores.mean(axis=0)[kept], strict=True):
                yield {"class": self.classes[at], "scored": self.classes[other], "mean": mean}

    def _score_spread(self) -> Iterator[Record]:
        for at, scores in self._answered_by_class():
            rival = np.delete(scores, at, axis=1).max(axis=1, initial=0)
            for which, values in (("true", scores[:, at]), ("best_other", rival)):
                spread = dict(zip(_QUANTILES, np.quantile(values, list(_QUANTILES.values())), strict=True))
                yield {"class": self.classes[at], "score": which, "subjects": len(values)} | spread


def _summary(lost: Any, size: Any) -> Record:
    shares = {"empty": (size == 0).mean(), "single": (size == 1).mean(), "larger": (size > 1).mean()}
    return {"fnr": lost.mean(), "set_size": size.mean(), **shares}


def _commonest(members: Bools) -> list[int]:
    return sorted(np.argsort(-members.sum(axis=0), kind="stable")[:MOST_CLASSES].tolist())
