"""Our internal packages have common names. Importing this checks that they are really ours."""

from importlib.util import find_spec
from pathlib import Path


def _check(package: str) -> None:
    spec = find_spec(package)
    ours = Path(__file__).resolve().parent.parent / package / "__init__.py"
    if spec and spec.origin and Path(spec.origin).resolve() != ours:
        raise ImportError(
            f"{spec.origin} hides Token Surprise's own {package!r} package; rename it, or run "
            "from another folder or environment."
        )


_check("inference")
_check("components")
