"""Results as the table of `results.js` shows them, and what they come to."""

import json
from typing import Any

from components import serialize
from components.plots import means
from components.plots.style import LONGEST_SUBTITLE, plain
from inference.analyses.choices import RowChoices
from inference.analyses.comparison import Compared
from inference.analyses.conditions import Conditions
from inference.analyses.overview import Overview
from inference.records import to_json
from inference.results.captions import prompt_of, title_of
from inference.results.labels import ModelIdentity, labels_of
from inference.results.result import Result
from inference.results.scores import Pair, Scores, word_surprisal

LONGEST_CELL = 200
Named = dict[str, Any]
Parts = tuple[Named, Named, Named]  # a row's verdicts, texts and figures, by their columns' names


class Entries:
    def __init__(self, by: str | None = None) -> None:
        self._overview, self._scorers = Overview(by), dict[ModelIdentity, str]()

    def entry(self, result: Result) -> Named:
        """A result's row in the table. Its first figure is the one whose distribution is shown."""
        self._overview.add(result)
        if (scorer := ModelIdentity.of(result)) not in self._scorers:
            self._scorers = labels_of([*self._scorers, scorer])
        first, (verdict, texts, figures) = result.sides[0], _parts(result)
        models = dict.fromkeys(side.model for side in result.sides)
        return {
            "model": plain(" and ".join(models), LONGEST_SUBTITLE),
            "label": self._scorers[scorer],
            "file": first.file,
            "number": first.row_number,
            "texts": {name: _cell(text) for name, text in texts.items()},
            "figures": {} if result.fault else {n: serialize.short(v) for n, v in figures.items()},
            "verdict": verdict,
            "sentence": first.item_text,
            "state": first.run_state,
            "cells": [[name, _cell(cell)] for name, cell in (first.row or {}).items()],
            "error": result.fault,
            "notes": result.all_notes,
        }

    def summed_up(self) -> Named:
        accuracies = [each for each in self._overview.accuracies if each["accuracy"] is not None]
        return {"accuracies": accuracies, "conditions": conditions(self._overview.conditions)}


def conditions(result: Conditions) -> list[Named]:
    return [
        {"figure": serialize.to_json(means.draw(panel)), "caption": panel.caption}
        for panel in means.panels_of(result)
    ]


def opened(result: Result) -> Named:
    """Give what is shown of the row that is picked."""
    if isinstance(result, Compared):
        return {"comparison": serialize.comparison(result)}
    if isinstance(result, RowChoices):
        listed = [each.to_dict() | {"is_right": each is result.right} for each in result.choices]
        return {"choices": listed, "prompt": result.text}
    first, hosted = result.sides[0], None
    if first.settings.is_hosted:  # Compare keeps it whole, as the server's copy may go
        hosted = {"name": first.model, "text": first.text, "scores": to_json(first)}
    return {
        "readings": [serialize.reading(each) for each in result.sides if isinstance(each, Scores)],
        "hosted": hosted,
    }


def _parts(result: Any) -> Parts:
    if isinstance(result, Pair):
        bits = {"Good, bits": result.good.summary.bits, "Bad, bits": result.bad.summary.bits}
        texts = {"Good": title_of(result.good), "Bad": title_of(result.bad)}
        return {"Prefers": result.preferred}, texts, {"Margin, bits": result.margin, **bits}
    if isinstance(result, Compared):
        return _of_comparison(result)
    return _of_choices(result) if isinstance(result, RowChoices) else _of_scores(result)


def _of_scores(scores: Scores) -> Parts:
    summary, name = scores.summary, "Pseudo-perplexity" if scores.settings.masking else "Perplexity"
    figures = {
        "Bits per token": scores.bits_per_token,
        "Bits": summary.bits,
        name: summary.perplexity,
    }
    if scores.is_target and (corrected := word_surprisal(scores)) is not None:
        figures = {"Word surprisal": corrected, "Bits": summary.bits}
    figures = figures if scores.ifd is None else {"IFD": scores.ifd, **figures}
    figures |= {"Tokens": summary.scored_tokens}
    figures |= {} if scores.is_target else {"Longest run": scores.longest_run}
    return {}, _with_prompt(scores), figures


def _with_prompt(scores: Scores) -> Named:
    is_own = scores.turns or scores.cells_read[1:]  # a shared context would fill every row
    return {**({"Prompt": prompt_of(scores)} if is_own else {}), "Text": title_of(scores)}


def _of_comparison(result: Compared) -> Parts:
    (own,) = result.own_cells("text")
    names = {
        "mean_kl": "Mean KL",
        "change": "Change, bits",
        "size_of_change": "Size of change",
        "bits_a": "A, bits",
        "bits_b": "B, bits",
        "change_per_token": "Change per token",
    }
    return {}, _with_prompt(result.a), {name: own[key] for key, name in names.items() if key in own}


def _of_choices(row: RowChoices) -> Parts:
    verdict = {} if row.is_correct is None else {"Correct": "yes" if row.is_correct else "no"}
    texts = {"Prompt": row.text, "Choice": row.best and row.best.text}
    texts |= {} if row.answer is None else {"Answer": row.answer}
    return verdict, texts, {"Share": row.best and row.best.share, "Coverage": row.coverage}


def _cell(value: Any) -> str:
    text = value if isinstance(value, str) else "" if value is None else json.dumps(value)
    return text if len(text) <= LONGEST_CELL else f"{text[:LONGEST_CELL]}…"
