"""`harness repair`."""

import typer

from harness.cli.arguments import Words, parse_settings


def command(words: Words = None) -> None:
    """Save what can be read of a damaged journal.

    The damaged file is kept.

    \b
    Example:
      harness repair out=runs/os_breast
    """
    from harness.pipeline.locate import locate, trusted_registry
    from harness.store.repair import repair

    typer.echo(repair(locate(parse_settings(words), trusted_registry)))
