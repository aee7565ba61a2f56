"""Sentences on one task for a paper's Methods: its patients, outcome, split and predictors.

Each is empty if the results do not tell. Without the protocol, as in a release, they come from the results alone.
"""

from dataclasses import dataclass

from harness.config.task import Task
from harness.stages.report import words
from harness.stages.report.leaderboard import ShownLeaderboard
from harness.stages.report.power import power_sentences
from harness.store.records.fields import Record


@dataclass(frozen=True)
class TaskFacts:
    board: ShownLeaderboard
    """Under the study's first evidence condition."""
    task: Task | None
    is_table: bool
    """Whether the data have one row per patient, and so no dates."""

    def data(self) -> str:
        cohort = self.board.cohort
        if cohort["simulated"]:
            return "The patients were simulated."
        if "cohort_names" in cohort:
            development, test = cohort["cohort_names"]
            return f"The development patients came from {development}, and the test patients from {test}."
        source = "a data frame" if cohort["data"] == "data frame" else cohort["data"]
        return f"The patients came from {source}."

    def eligibility(self) -> str:
        if not self.task:
            return ""
        population = self.task.population
        needs = [] if self.is_table else [f"a record of {' or '.join(population.diagnosis)}"]
        needs += map(str, population.require)
        sentences = [f"Eligible patients had {' and '.join(needs)} by day 0."] if needs else []
        if population.exclude:
            sentences.append(f"Those with {' or '.join(map(str, population.exclude))} were excluded.")
        return " ".join(sentences)

    def day_zero(self) -> str:
        if not self.task or self.is_table:
            return ""
        landmark = self.task.landmark
        line = "" if landmark.line is None else f" with the value {landmark.line}"
        return f"Day 0 was the day of the first record of {landmark.code}{line} that did not precede the diagnosis."

    def flow(self) -> str:
        cohort = self.board.cohort
        if cohort["subjects"] is None or cohort["eligible"] is None:
            return ""
        reasons = [f"{reason}: {words.patients(count)}" for reason, count in cohort["excluded"].items()]
        if not reasons:
            return f"All {cohort['eligible']:,} patients were eligible."
        return (
            f"Of {cohort['subjects']:,} patients, {cohort['eligible']:,} were eligible and the rest were excluded "
            f"({'; '.join(reasons)})."
        )

    def outcome(self) -> str:
        if self.board.label_type.is_censored:
            return self._time_to_outcome()
        classes = list(self.board.cohort.get("classes", ()))
        named = f" ({words.listed(classes)})" if classes else ""
        quantiles = self.task and self.task.outcome.quantiles
        cut = f" They were made by cutting survival into {quantiles} equally likely parts in development."
        return f"The outcome was the patient's class{named}.{cut if quantiles else ''}"

    def _time_to_outcome(self) -> str:
        if not self.task:
            return "The outcome was the time to an event."
        outcome = self.task.outcome
        next_line = f" or the start of line {outcome.next_line} of therapy" if outcome.next_line else ""
        return f"The outcome was the time from day 0 to {outcome.name}{next_line}."

    def censoring(self) -> str:
        if not self.board.label_type.is_censored:
            return ""
        cutoff = self.task and self.task.outcome.cutoff
        or_cutoff = f", or on {cutoff} if that came first" if cutoff else ""
        sentences = [f"Patients without the outcome were censored at the end of their follow-up{or_cutoff}."]
        if "competing_events" in self.board.cohort:
            sentences.append("Competing events were treated as such, and not as censoring.")
        if "late_entrants" in self.board.cohort:
            sentences.append("Patients who joined the cohort after day 0 were at risk only from then on.")
        return " ".join(sentences)

    def horizon(self) -> str:
        days = self.board.task["horizon_days"]
        if not days:
            return ""
        sentence = f"The horizon was day {words.days(days)}."
        last_day = "the last day with 10% of the patients at risk"
        if any(alarm["kind"] == "horizon" for alarm in self.board.records["alarms"]):
            return f"{sentence} It was moved back to {last_day}, since follow-up did not reach the planned one."
        if self.task and not (self.task.horizon_days or self.board.scoring["horizon_days"]):
            return f"{sentence} It was not fixed in advance, but was {last_day}."
        return sentence

    def follow_up(self) -> str:
        rows = (row for row in self.board.records["characteristics"] if row["variable"] == "Follow-up in days")
        cells: Record = next(rows, {})
        sides = {"development": " in development", "test": " in the test set", "all": ""}
        medians = [
            f"{words.count(cells[side]['median'])} days{where}"
            for side, where in sides.items()
            if cells.get(side) and cells[side]["median"] is not None
        ]
        return f"Median follow-up (reverse Kaplan-Meier) was {' and '.join(medians)}." if medians else ""

    def split(self) -> str:
        cohort = self.board.cohort
        wording = self.board.label_type.wording
        scored = words.patients(cohort["test"])
        events = cohort["test_events"]
        among = "" if events is None else f" ({words.plural(events, wording.event)}{wording.event_qualifier})"
        if words.tested(cohort) != "test":
            return f"Only development patients were scored, {scored} in all{among}, under {cohort['split']}."
        if self.board.task["cross_validated"]:
            design = "cross-validation" if cohort["split"] == "made elsewhere" else cohort["split"]
            return f"Models were assessed on {scored} patients{among} by {design}."
        if not cohort["development"]:
            return f"Models were assessed on {scored} patients{among}."
        calibration = cohort.get("calibration")
        kept = (
            f" A fitted model left {calibration:,} of the former to calibrate prediction sets." if calibration else ""
        )
        return (
            f"The split ({cohort['split']}) gave {cohort['development']:,} patients for development and {scored} for "
            f"testing{among}.{kept}"
        )

    def left_out(self) -> str:
        unused = self.board.cohort["unused"]
        sentences = [f"A limit on the size of the run left out another {unused:,}."] if unused else []
        if self.board.is_partial:
            scored = self.board.rows[0].score["eligible"]
            sentences.append(f"The run had not ended, and only {scored:,} patients were scored.")
        return " ".join(sentences)

    def sample(self) -> str:
        cohort = self.board.cohort
        if "asked" not in cohort:
            return ""
        drawn = "those to whom the labels gave a sampling weight"
        if "controls" in cohort:
            others = f"others drawn at random, {cohort['controls']:,} for each of a task's events"
            drawn = f"all who had an event by the horizon in any task, and {others}"
        count = "" if cohort["asked"] is None else f" of {cohort['asked']:,} patients"
        return f"Predictions were made for a weighted sample{count}: {drawn}."

    def sample_weights(self) -> str:
        if "asked" not in self.board.cohort:
            return ""
        return (
            "Each sampled patient was weighted by the inverse of their chance of being drawn, in every score and "
            "resample. The censoring weights, the overall risk and the resamples also took in those not drawn."
        )

    def scored_apart(self) -> str:
        ranked = self.board.rows[0].score["eligible"]
        if not self.board.cohort.get("groups") or self.board.evidence != "all":
            return ""
        return f"Models were ranked on {words.patients(ranked)} of them; the rest had several classes, or none known."

    def question(self) -> str:
        question = self.board.task.get("question")
        if not question:
            return ""
        models_by_form: dict[str, list[str]] = {}
        for record in self.board.records["model_settings"]:
            ask = next((setting["value"] for setting in record["settings"] if setting["name"] == "ask"), "")
            if "risk" in ask:
                models_by_form.setdefault("as well" if "days" in ask else "instead", []).append(record["model"])
        risks = [
            f"We asked {words.listed(models)} for the probability of the event by the horizon {form}."
            for form, models in models_by_form.items()
        ]
        return " ".join([f"Models were asked: “{question}”", *risks])

    def configurations(self) -> str:
        count = self.board.cohort.get("configurations")
        return (
            f"In all, {words.plural(count, 'configuration')} of models had been scored on these patients."
            if count
            else ""
        )

    def predictors(self) -> str:
        if self.board.cohort["split"] == "made elsewhere":
            return "The predictions were read from a file, and what their models saw was not checked."
        if not self.task:
            return ""
        if self.is_table:
            return "Models were given the table's columns, without the id, the outcome and any that the study excluded."
        return "Models were given only what was on record by day 0, and no record of the outcome."

    def sample_size(self) -> str:
        return " ".join(power_sentences(self.board))

    def subgroups(self) -> str:
        names = self.board.cohort.get("subgroups")
        return f"Scores were also computed by {words.listed(names)}, with no test of differences." if names else ""

    def limitations(self) -> str:
        return " ".join(self.board.cohort["notes"])
