"""Isolation with bubblewrap. A process sees only what is listed here, so a file that nobody thought of stays hidden."""

import os
import re
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/sys/devices/system", "/sys/fs/cgroup")
_ETC_FILES = ("alternatives", "fonts", "java*", "ld.so.*", "localtime", "python3*", "R", "timezone")
_VARIABLES = re.compile(
    r"PATH|LANG|LANGUAGE|LC_\w+|TZ|\w+_(NUM|MAX)_THREADS|CUDA_VISIBLE_DEVICES|LD_LIBRARY_PATH|R_LIBS(_USER|_SITE)?"
    r"|HF_HOME|HF_HUB_CACHE|OPENBLAS_(CORETYPE|L2_SIZE)|MKL_CBWR|CUBLAS_WORKSPACE_CONFIG|PYTHONHASHSEED"
)
_ISOLATION_FLAGS = ("--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL", "--die-with-parent")


@dataclass(frozen=True)
class Sandbox:
    """No network, no other process, no key, and no file beyond the system's programs and those that are named."""

    hidden: tuple[Path, ...] = ()
    """Out of sight even where a folder above them is visible: the run folder and the source data."""
    readable: tuple[Path, ...] = ()
    """Visible besides what a predictor asks for, such as a folder of weights."""

    def prefix(self, wanted: Iterable[Path], given: Iterable[Path], writable: Iterable[Path], cwd: Path) -> list[str]:
        """The arguments to put before a command.

        `wanted` are the predictor's own files, which never uncover a hidden one. `given` and `writable` are the
        engine's, and may lie in the run folder.
        """
        system = [*map(Path, _SYSTEM), *(path for name in _ETC_FILES for path in Path("/etc").glob(name))]
        hidden = [path.resolve() for path in self.hidden if path.exists()]
        shown = {path.absolute() for path in (*system, *self.readable, *wanted) if path.exists()}
        arguments = ["bwrap", *_ISOLATION_FLAGS, "--new-session", "--tmpfs", "/tmp"]
        masks: list[str] = []
        for path in sorted(shown):
            real = path.resolve()
            if any(map(real.is_relative_to, hidden)) or shown.intersection(Path(os.path.normpath(path)).parents):
                continue
            arguments += ["--ro-bind", str(real), str(path)]
            for secret in hidden:
                if secret.is_relative_to(real) and not any(parent in hidden for parent in secret.parents):
                    place = str(path / secret.relative_to(real))
                    masks += ["--tmpfs", place] if secret.is_dir() else ["--ro-bind", os.devnull, place]
        arguments += [*masks, "--proc", "/proc", "--remount-ro", "/proc", "--dev", "/dev"]
        for device in Path("/dev").glob("nvidia*"):
            arguments += ["--dev-bind", str(device), str(device)]
        for option, paths in (("--ro-bind-try", given), ("--bind", writable)):
            arguments += [word for path in paths for word in (option, str(path), str(path))]
        return [*arguments, "--dir", str(Path.home()), "--dir", str(cwd), "--chdir", str(cwd), "--"]

    @staticmethod
    def environment(outer: Mapping[str, str]) -> dict[str, str]:
        kept = {name: value for name, value in outer.items() if _VARIABLES.fullmatch(name)}
        return kept | {"HOME": str(Path.home()), "HF_HUB_OFFLINE": "1"}


@cache
def why_unavailable() -> str | None:
    """Why nothing can be isolated on this machine, if that is so."""
    try:
        tried = subprocess.run([*Sandbox().prefix([], [], [], Path("/")), "true"], capture_output=True, text=True)
    except OSError:
        return "bubblewrap is not installed (it needs Linux; on Debian: apt install bubblewrap)"
    return f"bubblewrap does not work here ({tried.stderr.strip()})" if tried.returncode else None


def installation(program: Path) -> Iterator[Path]:
    """A program, and the libraries beside its `bin` folder, as in a conda or virtual environment."""
    for path in (program, program.resolve()):
        yield path
        prefix = path.parent.parent
        if path.parent.name == "bin" and prefix not in (Path.home(), Path.home() / ".local", Path("/")):
            yield from (prefix / name for name in ("bin", "lib", "lib64", "libexec", "share", "etc", "pyvenv.cfg"))
