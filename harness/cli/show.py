"""`harness show`."""

from harness.cli.arguments import Words, parse_settings, take_keys


def command(words: Words = None) -> None:
    """Print one case's record, calls and answers.

    Name the patient with subject=ID, or the case with case=ID. task=, evidence= and model= choose what is shown.

    \b
    Example:
      harness show out=runs/os_breast subject=12 model=cox
    """
    from harness.api import pipeline_for
    from harness.cli.output.case import show_case
    from harness.cli.output.spending import TerminalProgress
    from harness.config.study import Study
    from harness.inputs.settings import validate
    from harness.pipeline.case_history import CaseChoice, case_history

    own, words = take_keys(words, *CaseChoice.model_fields)
    choice = validate(CaseChoice, own, "")
    given = parse_settings(words)
    validate(Study, given, "")
    if given.get("out"):
        where = {"out": given["out"]}
    else:
        where = {"task": given.get("task", choice.task), "plugin": given.get("plugin")}
    pipeline = pipeline_for({key: value for key, value in where.items() if value}, TerminalProgress())
    show_case(case_history(pipeline.reopen().folder, choice))
