"""`harness run`."""

from harness.cli.arguments import Words, pipeline_of


def command(words: Words = None) -> None:
    """Prepare, predict, score and report.

    The same command resumes. A setting on the command line overrides the study file.

    \b
    Examples:
      harness run task=os_breast
      harness run data=patients.csv data.time=COLUMN data.event=COLUMN data.unit=days
      harness run study.yaml model=cox,openai/gpt-5.6-sol budget=20 limit=30
      harness run out=runs/os_breast add_model=text_probe
    """
    from harness.cli.output.results import show_scoring

    show_scoring(pipeline_of(words).run(), reported=True)
