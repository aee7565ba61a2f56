"""Outside systems, run as commands."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from pydantic import Field, field_serializer, field_validator

import harness


class Submitted(harness.Command):
    """Any program that speaks the JSON Lines protocol. Needs run: [PROGRAM, ARGUMENT, ...]."""

    class Options(harness.Command.Options):
        run: list[str] = Field(min_length=1)
        """The program and its arguments. An argument that names a file counts by its contents."""
        files: list[Path] = []
        """The other files and folders that make up the system, such as its weights."""
        options: dict[str, Any] = {}
        """Passed on in the start step."""
        fit: bool = False
        """Whether it gets a fit step."""
        deterministic: bool = False
        batch: int = Field(default=256, ge=1, le=1_000_000)
        """The most cases in one predict step."""

        @field_validator("run", mode="before")
        @classmethod
        def _no_shell(cls, words: Any) -> Any:
            if not isinstance(words, list | tuple):
                raise ValueError("give a list, such as [Rscript, model.R]; no shell reads it")
            if any("\0" in str(word) for word in words):
                raise ValueError("an argument may not hold a null character")
            return [os.fspath(word) if isinstance(word, Path) else word for word in words]

        @field_validator("files", mode="before")
        @classmethod
        def _present(cls, given: Any) -> Any:
            for path in (files := given if isinstance(given, list) else [given]):
                if isinstance(path, Path) and not path.exists():
                    raise ValueError(f"{path} does not exist")
            return files

        @field_serializer("run")
        def _as_identity(self, words: list[str]) -> list[Any]:
            """An installed program counts by its name, since it lies elsewhere on each machine."""
            files = [self.folder / word if os.path.isfile(self.folder / word) else word for word in words]  # noqa: PTH113
            program = Path(words[0])
            installed = os.sep not in words[0] or (program.is_absolute() and program.parent.name == "bin")
            return [program.name if installed else files[0], *files[1:]]

    @classmethod
    def configured(cls, options: Any) -> type[Self]:
        chosen = {"learns": options.fit, "deterministic": options.deterministic, "batch_size": options.batch}
        return type(cls.__name__, (cls,), chosen)

    def arguments(self) -> Sequence[str | Path]:
        return list(self.options.run)

    def settings(self) -> Mapping[str, Any]:
        return dict(self.options.options)


@harness.hookimpl
def register_predictors(register: Callable[[str, type[harness.Predictor]], None]) -> None:
    register("command", Submitted)
