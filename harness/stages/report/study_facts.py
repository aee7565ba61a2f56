"""Sentences on the whole study for a paper's Methods. Each is empty if the results and the protocol do not tell."""

from collections.abc import Callable

from harness.config.study import Study
from harness.config.task import Task
from harness.stages.report import words
from harness.stages.report.costs import hourly_rates
from harness.stages.report.models import ShownModel
from harness.stages.report.overview import Overview
from harness.stages.report.task_facts import TaskFacts
from harness.store.evidence import TaskEvidence
from harness.store.folder import EVIDENCE, PROTOCOL, RunFolder
from harness.store.protocol import read_saved_study
from harness.store.records.fields import Record

_REFERENCES = {"test": "the scored patients", "development": "the development patients", "all": "all patients"}


class StudyFacts:
    def __init__(self, results: Record, overview: Overview, folder: RunFolder) -> None:
        self._results = results
        self._overview = overview
        self._boards = [section.board for section in overview.sections]
        self._models = ShownModel.all_of(results)
        self._study: Study | None = None
        self._protocol: Record = {}
        tasks: dict[str, Task] = {}
        is_kit = any(cohort.get("from_kit") for cohort in results["cohorts"])  # its custodian prepared the evidence
        if (folder / PROTOCOL).exists() and not is_kit:
            self._protocol = folder.read(PROTOCOL)
            self._study, _, saved = read_saved_study(folder, {})
            tasks = {task.name: task for task in saved}
        self._tasks = {}
        for section in overview.tasks:
            name = section.board.task["task"]
            is_table = name in tasks and TaskEvidence(folder / EVIDENCE / name).layout_path.exists()
            self._tasks[name] = TaskFacts(section.board, tasks.get(name), is_table)

    def say(self, name: str) -> str:
        """The fact of this name: a method of `TaskFacts`, for each task, or else one of this class."""
        if not hasattr(TaskFacts, name):
            own: Callable[[], str] = getattr(self, name)
            return own()
        tasks_by_text: dict[str, list[str]] = {}
        for task, facts in self._tasks.items():
            tasks_by_text.setdefault(getattr(facts, name)(), []).append(task)
        if len(tasks_by_text) == 1:
            return next(iter(tasks_by_text))
        return " ".join(
            f"For {words.listed(tasks)}, {_in_mid_sentence(text)}" for text, tasks in tasks_by_text.items() if text
        )

    @property
    def has_language_models(self) -> bool:
        has_calls = any(record.get("calls") for record in self._results["execution"])
        return has_calls or any(model.language_models for model in self._models)

    def objective(self) -> str:
        models = list(dict.fromkeys(row.model for board in self._boards for row in board.rows))
        titles = [_in_mid_sentence(facts.board.task["title"]) or name for name, facts in self._tasks.items()]
        if len(titles) > 1:  # later sentences go by the names
            titles = [
                name if title == name else f"{title} ({name})" for name, title in zip(self._tasks, titles, strict=True)
            ]
        verb = "compared" if len(models) > 1 else "evaluated"
        return (
            f"We {verb} {words.plural(len(models), 'model')} ({words.listed(models)}) on "
            f"{words.plural(len(titles), 'prediction task')}: {'; '.join(titles)}."
        )

    def preprocessing(self) -> str:
        if not self._study:
            return ""
        audit = self._study.audit
        sentences = ["An automatic audit searched the development data for copies of the outcome."]
        if any(cohort.get("has_suspects") for cohort in self._results["cohorts"]):
            sentences.append("It suspected that some variables were filled in after the outcome, and they were kept.")
        changes = {
            "These variables were removed": audit.remove,
            "These were allowed whatever the audit found": audit.allow,
            "These were recoded or rescaled in the test set": [*audit.recode, *audit.rescale],
        }
        sentences += [f"{what}: {', '.join(codes)}." for what, codes in changes.items() if codes]
        if any("masked" in cohort for cohort in self._results["cohorts"]):
            sentences.append("Dates and identifiers in free text were masked.")
        return " ".join(sentences)

    def missing_data(self) -> str:
        if not self._study:
            return ""
        return "Missing values were passed on as missing, and each model dealt with them itself."

    def conditions(self) -> str:
        conditions = self._overview.conditions
        if conditions == ["all"]:
            return ""
        return (
            f"Models were run on {words.plural(len(conditions), 'set')} of evidence ({', '.join(conditions)}). A set "
            "that names its kinds of evidence took only the patients who had each."
        )

    def selections(self) -> str:
        specs = self._study.model if self._study else None
        limited = [spec.label for spec in specs or () if spec.selection]
        return f"Only some of the variables were given to {words.listed(limited)}." if limited else ""

    def models(self) -> str:
        described = [
            f"{model.name} ({_in_mid_sentence(model.summary).rstrip('.')})" if model.summary else model.name
            for model in self._models
        ]
        return f"The models were {'; '.join(described)}." if described else ""

    def fitting(self) -> str:
        if not self._models:
            return ""
        fitted = [model.name for model in self._models if model.is_fitted]
        if not fitted:
            return "No model learnt from these patients."
        where = "each fold's development patients" if self._is_cross_validated else "the development patients"
        return f"Any fit, tuning or examples in the run (for {words.listed(fitted)}) used only {where}."

    def language_models(self) -> str:
        sentences = []
        for model in self._models:
            if model.language_models:
                effort = model.setting("effort")
                details = [f"at effort {effort}" if effort else "", model.dates]
                replied = f"; the replies came from {words.listed(model.replied)}" if model.replied else ""
                asked = " ".join(filter(None, [words.listed(model.language_models), *details]))
                sentences.append(f"For {model.name}, we queried {asked}{replied}.")
        return " ".join(sentences)

    def dates(self) -> str:
        dates = ShownModel("", [record for model in self._models for record in model.records], []).dates
        return f"Predictions were made {dates}." if dates else ""

    def repetitions(self) -> str:
        repetitions = self._study.repetitions if self._study else 1
        if repetitions == 1:
            return ""
        combined = [
            label_type.wording.method.partition(". ")[0].rstrip(".") for label_type in self._overview.label_types
        ]
        return f"Models that are not deterministic answered each case {repetitions:,} times. {'. '.join(combined)}."

    def failures(self) -> str:
        failed = sum(record.get("failed", 0) for record in self._results["execution"])
        if not failed:
            return "Every model answered every case."
        return (
            f"In all, {words.plural(failed, 'prediction')} gave no valid answer. These cases stayed in the analysis "
            "and earned no credit. A lead over or by such a model had to hold without them too."
        )

    def metrics(self) -> str:
        rankings = list(dict.fromkeys(board.metric["label"] for board in self._boards))
        scored = {score["metric"] for score in self._results["scores"] if score["value"] is not None}
        labels = dict.fromkeys(metric["label"] for metric in self._results["metrics"] if metric["metric"] in scored)
        others = [label for label in labels if label not in rankings]
        sentences = [f"Models were ranked by {words.listed(rankings)}."]
        if others:
            sentences.append(f"The other measures were: {', '.join(others)}.")
        if any(label_type.is_censored for label_type in self._overview.label_types):
            reference = _REFERENCES.get(self._results["scoring"]["reference"], "a reference cohort")
            sentences.append(f"Weights for censoring came from a Kaplan-Meier estimate on {reference}.")
        if any(board.is_headline for board in self._boards):
            sentences.append("A headline score was the mean of the scores on its tasks.")
        return " ".join(sentences)

    def intervals(self) -> str:
        scoring = self._results["scoring"]
        if not scoring["bootstrap"]:
            return "No confidence intervals were computed."
        sentences = [
            f"The 95% confidence intervals came from the percentiles of {scoring['bootstrap']:,} bootstrap resamples "
            f"of the scored patients (seed {scoring['seed']}), with the fitted models held fixed."
        ]
        if any("by_influence" in score for score in self._results["scores"]):
            sentences.append("Where the sample was large enough, they came instead from the influence function.")
        widenings = sorted({f"{task['widening']:.2f}" for task in self._results["tasks"] if task.get("widening")})
        if widenings:
            factors = " or ".join(widenings)
            sentences.append(f"They were widened by a factor of {factors}, since the folds share their training data.")
        if any(board.has_conditional_intervals for board in self._boards):
            sentences.append("Under cross-validation they leave out how the fits vary, and so are too narrow.")
        return " ".join(sentences)

    def comparisons(self) -> str:
        scoring = self._results["scoring"]
        pair = next((pair for board in self._boards for pair in board.comparisons), None)
        if not pair or not scoring["bootstrap"]:
            return ""
        which = f"Each model was compared with {scoring['baseline']}" if scoring.get("baseline") else ""
        counted = " or the ".join(label_type.wording.degrees_of_freedom for label_type in self._overview.label_types)
        adjusted = f", after Bonferroni's correction for {pair['family']:,} comparisons" if pair["family"] > 1 else ""
        return (
            f"{which or 'Each pair of models was compared'} on the same resamples. A difference was called clear if "
            f"its 95% t interval excluded zero{adjusted}; the degrees of freedom were one fewer than the {counted}."
        )

    def checks(self) -> str:
        sentences = []
        if any(test["p_value"] is not None for test in self._results.get("censoring_tests", ())):
            sentences.append("A Cox model tested whether censoring was related to the patients' risk.")
        if self._results.get("censoring_scores"):
            sentences.append("Where it was, the scores were computed again with weights from that model.")
        if self._results.get("memorisation"):
            sentences.append("To look for memorisation, models also answered on records with slightly altered numbers.")
        return " ".join(sentences)

    def permutations(self) -> str:
        counts = [test["permutations"] for test in self._results.get("permutations", ())]
        return f"Models were also fitted and scored on {max(counts):,} permutations of the labels." if counts else ""

    def cost(self) -> str:
        sentences = []
        if any(record.get("paid") for record in self._results["execution"]):
            sentences.append("The cost of hosted models was computed from the tokens that each reply reported.")
        rates = dict.fromkeys(hourly_rates(facts.board) for facts in self._tasks.values())
        sentences += [f"{rate.replace(' is ', ' was ', 1)}." for rate in rates if rate]
        return " ".join(sentences)

    def blinding(self) -> str:
        """The release of an ordinary study has one assurance, which is about the release."""
        if all(line["topic"] == "Release" for line in self._results.get("assurances", ())):
            return ""
        return "The study was run under a frozen protocol, and the predictions were sealed before they were scored."

    def software(self) -> str:
        packages = ", ".join(f"{name} {version}" for name, version in self._results["packages"].items())
        return f"The analysis used {packages}."

    def verdicts(self) -> str:
        sections = self._overview.cards
        if len(self._overview.sections) == 1:
            return str(sections[0].verdict)
        return " ".join(f"{section.board.title}: {section.verdict}" for section in sections)

    def alarms(self) -> str:
        return " ".join(dict.fromkeys(alarm for alarm, _ in self._overview.alarms))

    def patients_table(self) -> str:
        return "See “Who the patients are”." if self._results.get("characteristics") else ""

    def both_sides_table(self) -> str:
        rows = self._results.get("characteristics", ())
        has_both = any(row["development"] and row["test"] for row in rows)
        return "“Who the patients are” has both sides, with standardised differences." if has_both else ""

    def models_section(self) -> str:
        return "See “What each model saw, and how it was set”." if self._models else ""

    def protocol(self) -> str:
        return f"The run folder's {PROTOCOL} records the study as it was run." if self._protocol else ""

    @property
    def _is_cross_validated(self) -> bool:
        return any(task["cross_validated"] for task in self._results["tasks"])


def _in_mid_sentence(text: str) -> str:
    """An abbreviation keeps its capitals."""
    return text if text[1:2].isupper() else text[:1].lower() + text[1:]
