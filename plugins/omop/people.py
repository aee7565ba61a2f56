"""The tables person, death and observation_period: who is in the export, and for how long each is followed."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime

import polars as pl

import harness
from harness import tables

from .cells import TIME, concept_ids, record_ids, times
from .files import Export
from .vocabulary import Vocabulary

DEATH_AFTER_PERIOD_DAYS = 60
"""Many exports let a period end with the last visit, shortly before a death."""

_TRAITS = {"SEX": "gender", "RACE": "race", "ETHNICITY": "ethnicity"}
_SEXES = {8507: "male", 8532: "female"}
"""The CDM fixes these two concepts, and small vocabularies often leave them out."""


class People:
    def __init__(self, export: Export) -> None:
        self.export = export
        self.strangers: Counter[str] = Counter()
        self.persons = self._persons()
        self.deaths = self._deaths()
        self.periods = self._periods()

    def parts(
        self, table: str, required: Sequence[str], optional: Sequence[str] = ()
    ) -> Iterator[tuple[pl.Series, tables.Table]]:
        """A table's parts with their subject ids, without the rows of those whom the person table lacks."""
        known = self.persons["subject_id"].implode()
        kept = 0
        for part in self.export.parts(table, ["person_id", *required], optional):
            ids = tables.identifiers(part, "person_id").alias("subject_id")
            is_known = ids.is_in(known)
            kept += int(is_known.sum())
            if not is_known.all():
                self.strangers[table] += int((~is_known).sum())
            if is_known.any():
                yield ids.filter(is_known), part.filter(is_known)
        if self.strangers[table] and not kept:
            name = self.export.files[table][0].name
            raise harness.InputError(f"{name}: none of its person_id values is in the table person")

    @property
    def concepts(self) -> list[pl.Series]:
        return [*self.persons.select(list(_TRAITS)), self.deaths["cause"]]

    def _persons(self) -> pl.DataFrame:
        optional = ["month_of_birth", "day_of_birth", "birth_datetime", "care_site_id"]
        optional += [f"{stem}_{ending}" for stem in _TRAITS.values() for ending in ("concept_id", "source_value")]
        frames: list[pl.DataFrame] = []
        for part in self.export.parts("person", ["person_id", "year_of_birth"], optional):
            ids = tables.identifiers(part, "person_id").alias("subject_id")
            so_far = pl.concat([*(frame["subject_id"] for frame in frames), ids])
            part.refuse(~so_far.is_first_distinct().tail(len(ids)), "person_id", "is a duplicate person")
            columns = [ids, _births(part, self.export.reading), record_ids(part, "care_site_id")]
            for code, stem in _TRAITS.items():
                columns.append(concept_ids(part, f"{stem}_concept_id").alias(code))
                columns.append(tables.stated_text(part, f"{stem}_source_value").alias(f"{code} as written"))
            frames.append(pl.DataFrame(columns))
        if not frames:
            raise harness.InputError(f"{self.export.path}: the table person is missing or empty")
        return pl.concat(frames)

    def _deaths(self) -> pl.DataFrame:
        if "death" not in self.export.files:
            cause = "has no table death, so everyone would count as alive"
            raise harness.InputError(f"{self.export.path}: {cause}. If nobody died, add an empty death.csv")
        frames = [pl.DataFrame(schema={"subject_id": pl.String, "time": TIME, "cause": pl.Int64})]
        for ids, part in self.parts("death", ["death_date"], ["death_datetime", "cause_concept_id"]):
            time, _ = times(part, "death", self.export.reading)
            frames.append(ids.to_frame().with_columns(time=time, cause=concept_ids(part, "cause_concept_id")))
        return pl.concat(frames)

    def _periods(self) -> pl.DataFrame:
        columns = ["observation_period_start_date", "observation_period_end_date"]
        frames = [pl.DataFrame(schema={"subject_id": pl.String, "start": TIME, "end": TIME})]
        for ids, part in self.parts("observation_period", columns):
            start, end = self.export.reading.times(part, columns)
            part.refuse(end < start, columns[1], "is before the period's start")
            frames.append(ids.to_frame().with_columns(start=start.dt.truncate("1d"), end=end))
        return pl.concat(frames)

    def events(self, vocabulary: Vocabulary) -> Iterator[pl.DataFrame]:
        """Birth, traits, death and entry. Race and ethnicity have no date of their own, and take that of birth."""
        persons = self.persons
        yield persons.select("subject_id", time="birth", code=pl.lit("MEDS_BIRTH")).drop_nulls()
        for code in _TRAITS:
            name = pl.lit(vocabulary.names(persons[code]))
            written = pl.col(f"{code} as written")
            if code == "SEX":
                name = pl.col(code).replace_strict(_SEXES, default=name.str.to_lowercase())
            time = pl.lit(None, TIME) if code == "SEX" else pl.col("birth")
            traits = persons.select("subject_id", time=time, code=pl.lit(code), text_value=name.fill_null(written))
            yield traits.drop_nulls("text_value")
        cause = pl.lit(vocabulary.names(self.deaths["cause"]))
        code_and_cause = pl.concat_str(pl.lit("MEDS_DEATH"), cause, separator="//", ignore_nulls=True)
        yield self.deaths.select("subject_id", "time", code=code_and_cause)
        entries = self.periods.group_by("subject_id").agg(time=pl.col("start").min(), code=pl.lit("COHORT_ENTRY"))
        yield entries.drop_nulls()

    def last_contacts(self, dated: Sequence[pl.DataFrame], notes: list[str]) -> pl.DataFrame:
        """The end of each person's last observation period, or else their last row among the `dated` ones."""
        end = pl.col("end")
        # Some exports shift their dates into the future, so a date is a placeholder only if nothing else is as late.
        latest = pl.concat(rows.select(pl.col("time").max()) for rows in dated)["time"]
        is_placeholder = end > pl.max_horizontal(pl.lit(datetime.now()), pl.lit(latest).max())
        ends = self.periods.with_columns(end=pl.when(~is_placeholder).then(end))
        ends = ends.group_by("subject_id").agg(end.max(), is_open=end.has_nulls())
        deaths = self.deaths.group_by("subject_id").agg(death=pl.col("time").min())
        found = self.persons.select("subject_id").join(ends, on="subject_id", how="left")
        has_no_end = pl.col("is_open").fill_null(True)
        last_rows = _last_rows(dated, found.filter(has_no_end)["subject_id"])
        found = found.join(last_rows, on="subject_id", how="left").join(deaths, on="subject_id", how="left")

        died_later = ~has_no_end & ((pl.col("death") - end).dt.total_days() > DEATH_AFTER_PERIOD_DAYS)
        counts = {
            "have no observation period, or one without a real end, so their last dated row is their last contact": (
                found.filter(has_no_end).height
            ),
            f"died over {DEATH_AFTER_PERIOD_DAYS} days after their observation ended. Those deaths count, "
            "while the living are followed only to that end, so survival may look too short": (
                found.filter(died_later).height
            ),
            "have gaps between observation periods, in which a treatment may be unrecorded": self._with_gaps(),
        }
        notes += [f"{count:,} of the export's persons {what}." for what, count in counts.items() if count]

        seen = pl.when(has_no_end).then(pl.max_horizontal(end, "last_row")).otherwise(end)
        alive_until = pl.when(pl.col("death") < seen).then("death").otherwise(seen)  # a period may outlast its person
        return found.select("subject_id", time=alive_until, code=pl.lit("LAST_CONTACT")).drop_nulls()

    def _with_gaps(self) -> int:
        gap = pl.col("start") - pl.col("end").cum_max().shift()
        several = self.periods.filter(pl.col("subject_id").is_duplicated()).sort("start")
        return several.filter(gap.over("subject_id").dt.total_days() > 1)["subject_id"].n_unique()


def _last_rows(dated: Sequence[pl.DataFrame], subjects: pl.Series) -> pl.DataFrame:
    rows = pl.concat(rows.lazy().select("subject_id", last_row="time") for rows in dated)
    wanted = pl.col("subject_id").is_in(subjects.implode()) if len(subjects) else pl.lit(False)
    return rows.filter(wanted).group_by("subject_id").max().collect()


def _births(part: tables.Table, reading: tables.Reading) -> pl.Series:
    """`birth_datetime` serves only without a year. A birth that is known to the year or month is put in its middle."""
    year, month, day = (tables.numbers(part, f"{unit}_of_birth").replace(0, None) for unit in ("year", "month", "day"))
    part.refuse(~year.is_between(1800, 2300), "year_of_birth", "is not a year of four digits")
    part.refuse(~month.is_between(1, 12), "month_of_birth", "is not a month")
    part.refuse(~day.is_between(1, 31), "day_of_birth", "is not a day of a month")
    days_in = pl.when(month.is_null()).then(0).otherwise(day.fill_null(15) - 1).cast(pl.Int64)
    birth = pl.datetime(year.cast(pl.Int32), month.fill_null(7).cast(pl.Int8), 1) + pl.duration(days=days_in)
    if year.has_nulls():
        birth = birth.fill_null(reading.times(part, ["birth_datetime"])[0])
    return pl.select(birth=birth).to_series()
