"""`harness score`."""

from harness.cli.arguments import Words, parse_settings, take_keys


def command(words: Words = None) -> None:
    """Score a run folder, or predictions made elsewhere.

    For a run that has stopped, it takes the patients that every model has finished with. In a blind study, seal=SEAL
    accepts only the journal that the host reported.

    \b
    Examples:
      harness score out=runs/mine scoring.horizon_days=1096
      harness score labels=labels.csv predictions=mine.csv
    """
    from harness.api import pipeline_for
    from harness.cli.output.results import show_scoring
    from harness.cli.output.spending import TerminalProgress
    from harness.pipeline.score_files import score_files

    own, words = take_keys(words, "seal")
    given = parse_settings(words)
    labels = given.pop("labels", None)
    predictions = given.pop("predictions", None)
    if labels or predictions:
        results = score_files(labels, predictions, {"out": "runs/scored", **given}, TerminalProgress())
        show_scoring(results, reported=True)
    else:
        results = pipeline_for(given, TerminalProgress()).score(own.get("seal"))
        show_scoring(results, reported=False)
