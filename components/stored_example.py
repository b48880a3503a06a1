"""The example that the page shows before any model has loaded. Run this module to score it anew."""

import json
from typing import Any

from components import assets, serialize
from components.examples import CONTEXTS, TEXTS
from inference.model import Model

NAME = "A typo"
MODEL = "openai-community/gpt2"
PATH = assets.FOLDER / "frame/example.json"


def read() -> dict[str, Any]:
    return json.loads(PATH.read_text(encoding="utf-8"))


def scored_by(model: Model) -> dict[str, Any]:
    """Score the example's text, and return it as it is stored, without its charts."""
    text, _caption = TEXTS[NAME]
    scores = model.score(text, CONTEXTS[NAME])
    scoring = serialize.scoring(scores)
    scoring["figures"] = None  # drop the charts
    return {"model": model.name, **scoring}


if __name__ == "__main__":
    from inference.load import load_model
    from inference.settings import LoadOptions

    example = scored_by(load_model(LoadOptions(model=MODEL, device="cpu")))
    PATH.write_text(json.dumps(example, indent=2) + "\n", encoding="utf-8")
