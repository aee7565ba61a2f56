"""Which rows of a cBioPortal timeline are the start of an anticancer treatment."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from harness import tables

_AGENT_COLUMNS = ("AGENT", "THERAPEUTIC_AGENT")
_DRUG_CLASS = "chemo|hormon|endocrine|immun|target|pharma|biologic|investigational|systemic"
_LOCAL = r"\bradi|brachy|surg|transplant"
_SUPPORTIVE = "ancillary|supportive|bisphosphonate|bone"
_NOT_ANTICANCER_AGENT = r"^(radiation|radiotherapy|surgery)\b|dron(ate|ic acid)|denosumab|zometa|xgeva|aredia"
_NONE = r"^(none|n|false|no\b.*|not (given|administered|done|treated)|untreated|declined|refused|-+)$"
_NO_AGENT = r"^(not applicable|n/a|placebo|observation|(active )?surveillance|watch.*wait.*|(best )?supportive care)$"
_HISTORY = r"\b(prior|previous|history)\b"
_SAYS_IF_GIVEN = re.compile(
    r"(.+_)?(DRUGS?|MEDS?|MEDICATIONS?|GIVEN|ADMINISTERED|TREATMENT_OR_THERAPY)(_.+)?"
).fullmatch


@dataclass(frozen=True)
class Treatments:
    """The treatment rows of one timeline."""

    table: tables.Table
    agents: pl.Series
    """For each row, the anticancer drugs that it starts."""
    given: pl.Series
    """Whether the row records an anticancer treatment of any kind."""
    without_drug: int
    """The rows typed as drug treatment that record no drug."""


def read_treatments(timelines: Sequence[tables.Table]) -> list[Treatments]:
    treating = [table.filter(tables.among(table, "EVENT_TYPE", ["treatment*"])) for table in timelines]
    names_agents = any((words(table, *_AGENT_COLUMNS) != "").any() for table in treating)
    return [_treatments(table, names_agents) for table in treating]


def _treatments(table: tables.Table, study_names_agents: bool) -> Treatments:
    """A row without an agent counts if its type is a class of anticancer drug, and nothing says that none was given."""
    agent = words(table, *_AGENT_COLUMNS)
    kind = words(table, "TREATMENT_TYPE", "SUBTYPE")
    denied = kind.str.contains(_HISTORY) | words(table, "SUBTYPE").str.contains(_NONE) | kind.str.contains(_NONE)
    for column in filter(_SAYS_IF_GIVEN, table.frame.columns):
        denied |= words(table, column).str.contains(_NONE)
    none_given = agent.str.contains(f"{_NONE}|{_NO_AGENT}") | ((agent == "") & denied)

    medical = kind.str.contains("medical")
    is_drug = (agent != "") | kind.str.contains(_DRUG_CLASS) | (medical & (not study_names_agents))
    with_radiation = kind.str.contains("chemo") & (agent != "")
    other_kind = kind.str.contains(f"{_LOCAL}|{_SUPPORTIVE}") & ~with_radiation
    systemic = is_drug & ~other_kind & ~none_given

    names = agent.replace("", "unknown").set(~systemic, None).str.split(" + ")
    agents = names.list.filter(~pl.element().str.contains(_NOT_ANTICANCER_AGENT))
    local = (kind + " " + agent).str.contains(_LOCAL) & ~none_given
    given = (agents.list.len() > 0).fill_null(False) | local
    return Treatments(table, agents, given, int(((is_drug | medical) & ~other_kind & ~systemic).sum()))


def words(table: tables.Table, *columns: str) -> pl.Series:
    """The cells of those columns that the table has, joined, in lower case."""
    joined = pl.concat_str([pl.lit(tables.text(table, name)) for name in columns], separator=" ", ignore_nulls=True)
    cells = pl.select(joined).to_series().str.normalize("NFKC").str.to_lowercase()
    return cells.str.replace_all(r"[_\s]+", " ")
