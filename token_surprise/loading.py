"""Loading a model by its name, for `token_surprise.load` and for the Endpoint's handler."""

import os
from collections.abc import Mapping
from typing import Any

from inference.load import load_model
from inference.model import Model
from inference.settings import LoadOptions


def load_by_name(name: str | os.PathLike[str] | None, options: Mapping[str, Any]) -> Model:
    """Load a model from the Hub or from a folder.

    A name or an option that is left out comes from its `TOKEN_SURPRISE_*` variable, or else has
    its default.
    """
    if name is not None:
        options = {**options, "model": name}
    return load_model(LoadOptions.from_environment(options))
