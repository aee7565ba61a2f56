"""`harness prepare`."""

from harness.cli.arguments import Words, pipeline_of


def command(words: Words = None) -> None:
    """Write the evidence and the test labels to the run folder.

    It takes the settings of run, and saves them, so the later stages need only out=FOLDER.

    \b
    Example:
      harness prepare task=os_breast data=events.csv out=runs/mine
    """
    from harness.cli.output.cohorts import show_cohort
    from harness.cli.output.console import show_next

    prepared = pipeline_of(words).prepare()
    for cohort in prepared.cohorts:
        show_cohort(cohort)
    show_next("predict", prepared.folder)
