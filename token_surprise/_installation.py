"""Checks on import that no other package hides our internal ones, whose names are common."""

from importlib.util import find_spec
from pathlib import Path


def _check_not_hidden(package: str) -> None:
    """Raise `ImportError` if importing `package` would find someone else's of that name."""
    spec = find_spec(package)
    our_file = Path(__file__).resolve().parent.parent / package / "__init__.py"
    if spec and spec.origin and Path(spec.origin).resolve() != our_file:
        raise ImportError(
            f"{spec.origin} hides Token Surprise's own {package!r} package; rename it, or run "
            "from another folder or environment."
        )


_check_not_hidden("inference")
_check_not_hidden("components")
