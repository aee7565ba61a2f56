"""Optional libraries."""

from importlib.util import find_spec

from harness.errors import InputError


def require_extra(extra: str, *modules: str, what: str) -> None:
    """Refuse with the install command unless `modules` are installed. They are not imported."""
    missing = [module for module in modules if find_spec(module) is None]
    if missing:
        raise InputError(f'{what} needs {missing[0]}; run pip install ".[{extra}]"')
