"""`harness predict`."""

from harness.cli.arguments import Words, pipeline_of


def command(words: Words = None) -> None:
    """Make the predictions that a run folder still lacks.

    It reads neither the data nor the test labels. In a blind study it seals the journal, and prints the seal.

    \b
    Example:
      harness predict out=runs/mine
    """
    from harness.cli.output.console import show_next

    predicted = pipeline_of(words).predict()
    if predicted.seal:
        from harness.cli.output.blind import show_seal

        show_seal(predicted.folder, predicted.seal)
    else:
        show_next("score", predicted.folder)
