"""The rows by which tasks find their patients and landmarks: diagnoses, anticancer drugs, lines and progressions."""

from collections.abc import Mapping, Sequence

import polars as pl

from .cancers import cancer_names, is_cancer
from .episodes import Episodes, numbered_lines
from .records import Records
from .vocabulary import Vocabulary


def first_diagnoses(
    conditions: Records,
    kinds: pl.DataFrame,
    episodes: Episodes,
    chosen: Mapping[str, Sequence[str]],
    vocabulary: Vocabulary,
) -> pl.DataFrame:
    """For each person and cancer, the first day of a condition or a disease episode."""
    found = [episodes.diagnoses]
    for name in cancer_names(chosen):
        is_diagnosis = is_cancer(name, kinds, chosen, vocabulary) & kinds["counts"]
        rows = conditions.rows.filter(is_diagnosis.gather(conditions.rows["kind"]))
        found.append(rows.select("subject_id", "time", cancer=pl.lit(name)))
    code = pl.format("DIAGNOSIS//{}", "cancer")
    return pl.concat(found).group_by("subject_id", code=code).agg(pl.col("time").min().dt.truncate("1d"))


def therapy(
    drugs: Records, agents: pl.DataFrame, episodes: Episodes, diagnoses: pl.DataFrame, notes: list[str]
) -> list[pl.DataFrame]:
    """Anticancer drugs and recorded lines. Regimens stand in for the drugs of a person who has none."""
    doses = drugs.rows.join(agents, on="kind").with_columns(code=pl.format("SYSTEMIC_THERAPY//{}", "agent"))
    doses = doses.drop("kind", "agent").unique()

    is_diagnosed = pl.col("subject_id").is_in(diagnoses["subject_id"].implode())
    regimens = episodes.regimens.filter(~(pl.col("of_other_disease") & is_diagnosed))
    # A regimen is often named afterwards, from all the drugs that were given, so its name is not known at its start.
    stand_ins = regimens.join(doses, on="subject_id", how="anti").select(
        "subject_id",
        "time",
        code=pl.concat_str(pl.lit("SYSTEMIC_THERAPY"), "name", separator="//", ignore_nulls=True),
        available_time=pl.datetime(9999, 1, 1),
    )
    lines = numbered_lines(regimens)

    treated = pl.concat([doses["subject_id"], stand_ins["subject_id"]]).to_frame().filter(is_diagnosed).unique()
    without_line = treated.join(lines, on="subject_id", how="anti").height
    if lines.height and without_line:
        notes.append(
            f"{without_line:,} of the {treated.height:,} treated persons with cancer have no numbered episode, and so "
            "no recorded line. With lines=new_agent or lines=progression, everyone's lines come from their drugs."
        )
    if regimens.height < episodes.regimens.height:
        others = episodes.regimens.height - regimens.height
        notes.append(f"{others:,} treatment episodes belong to the episode of another disease, and start no line.")
    return [doses, stand_ins, lines]


def progressions(episodes: Episodes, diagnoses: pl.DataFrame) -> pl.DataFrame:
    """Exports from tumour registries may open every disease with a progression, on the day of its diagnosis."""
    on_diagnosis = episodes.progressions.with_columns(pl.col("time").dt.truncate("1d"))
    later = on_diagnosis.join(diagnoses, on=["subject_id", "time"], how="anti")
    return later.with_columns(code=pl.lit("PROGRESSION"))
