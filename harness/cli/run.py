"""`harness run`."""

from harness.cli.arguments import Words, pipeline_of


def command(words: Words = None) -> None:
    """Prepare, predict, score and report. The same command resumes."""
    from harness.cli.output.results import show_scoring

    show_scoring(pipeline_of(words).run(), reported=True)
