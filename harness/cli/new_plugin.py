"""`harness new-plugin`."""

from pathlib import Path
from typing import Annotated

import typer


def command(
    name: Annotated[str, typer.Argument(help="The plugin's name, and the folder to write.")],
    kind: Annotated[str, typer.Option(help="predictor, scorer or task.")] = "predictor",
) -> None:
    """Write a plugin package that is ready to install and test."""
    from harness.cli.plugin_package import write_plugin

    typer.echo(write_plugin(Path(name), kind))
