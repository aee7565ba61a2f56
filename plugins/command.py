"""Outside systems, run as commands."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import Field, field_validator

import harness


class Submitted(harness.Command):
    """Any program that speaks the JSON Lines protocol."""

    class Options(harness.Command.Options):
        run: list[str] = Field(min_length=1)
        """The program and its arguments."""
        options: dict[str, Any] = {}
        """Passed on in the start step."""

        @field_validator("run", mode="before")
        @classmethod
        def _no_shell(cls, value: Any) -> Any:
            if isinstance(value, str):
                raise ValueError("give a list, such as [Rscript, model.R]; no shell reads it")
            return value

    def arguments(self) -> Sequence[str | Path]:
        return list(self.options.run)

    def settings(self) -> Mapping[str, Any]:
        return dict(self.options.options)


@harness.hookimpl
def register_predictors(register: Callable[[str, type[harness.Predictor]], None]) -> None:
    register("command", Submitted)
