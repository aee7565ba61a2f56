"""What the report says was, and was not, enforced in a frozen study."""

from collections.abc import Callable, Iterator

from harness.blind.chain import Link
from harness.blind.frozen import FrozenStudy
from harness.blind.record import CustodianRecord
from harness.blind.terms import Change, amended
from harness.config.blind import Blind
from harness.stages.report import words
from harness.store.records.results_file import Assurance

Naming = Callable[[str], str | None]
"""For a release: how a model is shown, or `None` if it is not."""
Line = tuple[str, str, bool]


def assurances(
    frozen: FrozenStudy, record: CustodianRecord, scoring: Link, naming: Naming | None = None
) -> list[Assurance]:
    """As of one scoring. With `naming`, no model's name, settings, files or endpoint is given away."""
    lines = [
        *_protocol(frozen.chain.links, detailed=naming is None),
        _separation(scoring),
        *_models(frozen, scoring, naming),
        *_scorings(frozen, record, scoring),
    ]
    return [{"topic": topic, "statement": statement, "enforced": enforced} for topic, statement, enforced in lines]


def _protocol(links: list[Link], *, detailed: bool) -> Iterator[Line]:
    fixed = "The tasks, test set, labels, models, prompts, evidence, repetitions and scoring were frozen"
    later = f", and amended {_times(len(links) - 1)}" if links[1:] else ", and never amended"
    yield "Pre-registration", f"{fixed} on {links[0]['at']} under the digest {links[0].digest}{later}.", True
    for number, link in enumerate(links[1:], 1):
        amendment = link["amendment"]
        changes = "; ".join(dict.fromkeys(map(str if detailed else _without_names, amended(link))))
        runs_before = amendment["runs_before"]
        when = f"AFTER {words.plural(runs_before, 'run')} had been scored" if runs_before else "before any scoring"
        statement = (
            f"On {link['at']}, {when}: {changes}. The reason given: “{amendment['reason']}” Digest {link.digest}."
        )
        yield f"Amendment {number}", statement, not runs_before


def _without_names(change: Change) -> str:
    if change.path[0] in ("models", "plugins", "scorers"):
        return f"a {change.path[0][:-1]} {change.how if len(change.path) == 2 else 'changed'}"
    names = change.path[0] == "baseline" or change.path[-1] in ("waive_isolation", "trusted", "readable")
    return str(change._replace(how="changed") if names else change)


def _separation(scoring: Link) -> Line:
    sittings = scoring["sittings"]
    if any(sitting["beside_answers"] for sitting in sittings):
        return (
            "Separation",
            "Every stage ran on one machine: the predictions were made in the folder that holds the labels.",
            False,
        )
    exported = "The predictions were made in a copy without the test labels"
    if any(sitting["machine"] == scoring["machine"] for sitting in sittings):
        return "Separation", f"{exported}, but on the same machine as the scoring, to judge by its host name.", False
    return "Separation", f"{exported}, on another machine than the scoring, to judge by its host name.", True


def _models(frozen: FrozenStudy, scoring: Link, naming: Naming | None) -> Iterator[Line]:
    """A model counts as isolated only if every protocol under which the journal was written required it."""
    under = {sitting["protocol"] for sitting in scoring["sittings"]}
    rules = [Blind(**link["protocol"]["study"]["blind"]) for link in frozen.chain.links if link.digest in under]
    isolated, waived, calling, batched = (list[str]() for _ in range(4))
    for label, by_task in frozen.fixed["models"].items():
        name = naming(label) if naming else label
        if name is None:
            continue
        endpoint = next(iter(by_task.values())).get("endpoint")
        if endpoint and any(terms.get("options", {}).get("batch") is True for terms in by_task.values()):
            batched.append(name)
        if endpoint:
            calling.append(name if naming else f"{name} ({endpoint})")
        else:
            (waived if any(rule.waives(label) for rule in rules) else isolated).append(name)
    if isolated:
        readable = sorted({path.name for rule in rules for path in rule.readable})
        shared = words.plural(len(readable), "further path") if naming else ", ".join(readable)
        statement = (
            f"{', '.join(sorted(isolated))} ran under bubblewrap, with no network, no keys, read-only evidence, and no "
            "view of the test labels, the source data or other processes. Times include the exchange with the sandbox."
        )
        yield "Isolation", statement + (f" The protocol also let them read {shared}." if readable else ""), True
    if waived:
        statement = (
            "ran WITHOUT isolation, which the protocol waives, and could reach the network and the host's files."
        )
        yield "Isolation", f"{', '.join(sorted(waived))} {statement}", False
    if calling:
        statement = (
            f"Records were sent to the endpoints fixed in the protocol for {', '.join(sorted(calling))}. The harness "
            "checked the addresses; no firewall did, and what a provider keeps cannot be checked."
        )
        if batched:
            statement += f" For {', '.join(sorted(batched))} they went in batches, outside zero data retention."
        yield "API endpoints", statement, True


def _scorings(frozen: FrozenStudy, record: CustodianRecord, scoring: Link) -> Iterator[Line]:
    so_far = [link for link in record.links[: record.links.index(scoring) + 1] if link["event"] == "scoring"]
    runs = list(dict.fromkeys(link["seal"] for link in so_far))
    permitted = frozen.fixed["protocol"]["study"]["blind"]["runs"]
    statement = f"The predictions were sealed on {scoring['sealed_at']}, with the seal {scoring['seal']}."
    yield "Seal", statement, True
    listed = "; ".join(f"run {runs.index(link['seal']) + 1} on {link['at']}" for link in so_far[-20:])
    statement = f"This is run {runs.index(scoring['seal']) + 1} of {permitted:,} permitted."
    yield "Scorings", f"{statement} The record has {words.plural(len(so_far), 'scoring')}: {listed}.", True
    statement = (
        "All of this holds for an unmodified harness. The host sees the test records and can alter their own copy, "
        "and the custodian holds the labels; only digests published at the time bind them."
    )
    yield "Not protected", statement, False


def _times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count:,} times")
