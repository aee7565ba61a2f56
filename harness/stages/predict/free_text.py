"""The user's own free text goes to a hosted or priced model only if the study says that it is de-identified."""

from ipaddress import ip_address
from urllib.parse import urlsplit

import polars as pl

from harness.errors import InputError
from harness.plugin.api_use import ApiUse
from harness.stages.predict.workload import Workload
from harness.store.folder import PROTOCOL, RunFolder
from harness.store.journal import Journal
from harness.store.upgrades import text_states

LONGEST_CATEGORY = 60
MIN_UNSHARED = 5
"""With fewer texts that only one patient has, a code may well be a category of a small cohort."""
MAX_NAMED = 5
_WORD = r"\b\p{L}{3,}\b|\p{Han}|\p{Hangul}"
_PLACEHOLDER = r"\[(?:id|phone|email|(?:later )?date|(?:about )?day -?\d+)\]"
_NAMED_AS_PROSE = r"(?i)(?:^|[^a-z])(?:notes?|comments?|remarks?|narrative|letter|free.?text)(?:[^a-z]|$)"
_NAMED_AS_PERSON = r"(?i)^(?:(?:patient|first|last|full|given|family|sur|fore)[ _-]?)?name$|address"


def refuse_free_text(workloads: list[Workload], journal: Journal, folder: RunFolder) -> None:
    refusals = free_text_refusals(workloads, journal, folder)
    if refusals:
        raise InputError(f"{refusals[0]}. Nothing was sent")


def free_text_refusals(workloads: list[Workload], journal: Journal, folder: RunFolder) -> list[str]:
    """Why the pending work may not be sent, for each task. Finished work sends nothing, so it is not checked."""
    states = text_states(folder.read(PROTOCOL))
    refusals: dict[str, str | None] = {}
    for workload in workloads:
        task = workload.task.name
        is_own_text = states.get(task) != "simulated"
        if is_own_text and not refusals.get(task) and is_hosted(workload.model.api) and workload.pending(journal):
            refusals[task] = _refusal(workload, states.get(task))
    return list(filter(None, refusals.values()))


def is_hosted(api: ApiUse) -> bool:
    """Whether its requests may leave this machine. A priced server on this machine may be a proxy."""
    return api.paid or not all(map(_is_on_this_machine, api.endpoints))


def _is_on_this_machine(endpoint: str) -> bool:
    host = urlsplit(endpoint).hostname or ""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _refusal(workload: Workload, state: str | None) -> str | None:
    sends = f"{workload.task.name}: {workload.model.spec.label} is hosted or priced, and would be sent"
    if state == "as asked before":
        return (
            f"{sends} text in which dates and identifiers are not masked, because this folder has model calls on that "
            "text. Give mask=true to mask it and make those calls again, or mask=false to go on without masking"
        )
    if workload.study.deidentified and state:
        return None
    codes = free_text_codes(workload.evidence.events(workload.condition, workload.model.spec.selection))
    if not codes:
        return None
    named = ", ".join(codes[:MAX_NAMED]) + (f" and {len(codes) - MAX_NAMED:,} more" if codes[MAX_NAMED:] else "")
    if state is None:
        return (
            f"{sends} the free text in {named}, which an earlier release prepared without masking it. "
            "Run the whole study again, or 'harness prepare', with deidentified=true once no name is left in that text"
        )
    return (
        f"{sends} the free text in {named}. Names in it cannot be found reliably. Once you have "
        "removed them, give deidentified=true; or leave those codes out with audit.remove, or use a local model"
    )


def free_text_codes(events: pl.DataFrame) -> list[str]:
    """The codes whose texts are not just short categories. `events` has the `case` of each row."""
    text = pl.col("text_value")
    texts = events.drop_nulls("text_value")
    is_long = text.str.len_chars() > LONGEST_CATEGORY
    long = texts.filter(is_long)["code"].unique()
    short = texts.filter(~pl.col("code").is_in(long.implode()))
    distinct = short.group_by("code", "text_value").agg(patients=pl.col("case").n_unique())

    has_words = text.str.replace_all(_PLACEHOLDER, "").str.contains(_WORD)
    unshared = (has_words & (pl.col("patients") == 1)).sum()
    is_mostly_unshared = (unshared >= MIN_UNSHARED) & (2 * unshared > pl.col("patients").sum())
    had_identifier = (has_words & text.str.contains(_PLACEHOLDER)).any()
    is_named_so = pl.col("code").first().str.contains(f"{_NAMED_AS_PROSE}|{_NAMED_AS_PERSON}") & has_words.any()
    found = distinct.group_by("code").agg(is_free=is_mostly_unshared | had_identifier | is_named_so).filter("is_free")
    return sorted([*long, *found["code"]])
