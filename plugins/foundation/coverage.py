"""How much of the test records each probe read."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import harness

from ..baselines import Probe

Record = dict[str, Any]


class Coverage(harness.Scorer):
    """The tokens and images that each probe read."""

    kinds = Probe.kinds
    views = ()
    takes_sampling_weights = True  # it counts what was read, and estimates nothing

    def tables(self) -> dict[str, list[Record]]:
        fits = [fit for fit in self.sample.fits if "probe_coverage" in fit]
        if not fits:
            return {}
        totals: Counter[str] = Counter()
        for fit in fits:
            if fit["repeat"] == fits[0]["repeat"]:
                totals.update(fit["probe_coverage"])
        return {"probe_coverage": [fits[0]["probe_reader"] | dict(totals)]}

    @classmethod
    def figures(cls, records: Mapping[str, list[Record]]) -> list[harness.Figure]:
        rows = records.get("probe_coverage", [])
        alarms = [
            f"{row['model']} lost the oldest part of {row['cut']:,} of {row['cases']:,} records, "
            f"and read {_share(row)} of the tokens."
            for row in rows
            if row["cut"]
        ]
        figure = harness.Figure(
            "probe_coverage",
            "What the probes read",
            caption="A record longer than the window is read in chunks that are averaged, or cut from its oldest end.",
            table=[_cells(row) for row in rows],
            alarm=" ".join(alarms),
        )
        return [figure] if rows else []


def _share(row: Record) -> str:
    """Rounded down, so that 100% means all."""
    return f"{1000 * row['tokens_read'] // row['tokens'] / 10 if row['tokens'] else 100:g}%"


def _cells(row: Record) -> dict[str, str]:
    return {
        "Model": row["model"],
        "Pooling": row["pooling"],
        "Window": f"{row['window']:,} tokens",
        "Records": f"{row['cases']:,}",
        "In chunks": f"{row['chunked']:,}",
        "Cut": f"{row['cut']:,}",
        "Tokens read": _share(row),
        "Images read": f"{row['images_read']:,} of {row['images']:,}",
        "Device": row["device"],
    }
