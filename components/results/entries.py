"""Results as rows of the table in `results/results.js`, and their accuracies and means.

An entry is one row. Its `figures` are its numeric cells, by their columns' names.
"""

import json
from typing import Any, NamedTuple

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


class Parts(NamedTuple):
    """A row's cells, by their columns' names."""

    verdict: Named  # which sentence of a pair won, or whether a choice is correct
    texts: Named
    figures: Named


class Entries:
    """Turns results into table rows, and keeps their accuracies and group means."""

    def __init__(self, by: str | None = None) -> None:
        self._overview = Overview(by)
        self._labels = dict[ModelIdentity, str]()

    def entry(self, result: Result) -> Named:
        """Return a result's row, and add it to the totals. The histogram plots its first figure."""
        self._overview.add(result)
        scorer = ModelIdentity.of(result)
        if scorer not in self._labels:  # its label must differ from those of earlier models
            self._labels = labels_of([*self._labels, scorer])
        first = result.sides[0]
        verdict, texts, figures = _parts(result)
        if result.fault:
            figures = {}
        models = dict.fromkeys(side.model for side in result.sides)
        return {
            "model": plain(" and ".join(models), LONGEST_SUBTITLE),
            "label": self._labels[scorer],
            "file": first.file,
            "number": first.row_number,
            "texts": {name: _cell(text) for name, text in texts.items()},
            "figures": {name: serialize.short(value) for name, value in figures.items()},
            "verdict": verdict,
            "sentence": first.item_text,
            "state": first.run_state,
            "cells": [[name, _cell(cell)] for name, cell in (first.row or {}).items()],
            "error": result.fault,
            "notes": result.all_notes,
        }

    def summed_up(self) -> Named:
        """Return the accuracies and the groups' means of all rows so far."""
        accuracies = [row for row in self._overview.accuracies if row["accuracy"] is not None]
        return {"accuracies": accuracies, "conditions": conditions(self._overview.conditions)}


def conditions(result: Conditions) -> list[Named]:
    """Return a figure and its caption for each panel of means."""
    return [
        {"figure": serialize.to_json(means.draw(panel)), "caption": panel.caption}
        for panel in means.panels_of(result)
    ]


def opened(result: Result) -> Named:
    """Return the details shown when a row is picked: its comparison, choices or heatmaps."""
    if isinstance(result, Compared):
        return {"comparison": serialize.comparison(result)}
    if isinstance(result, RowChoices):
        choices = [
            choice.to_dict() | {"is_right": choice is result.right} for choice in result.choices
        ]
        return {"choices": choices, "prompt": result.text}
    first = result.sides[0]
    hosted = None
    if first.settings.is_hosted:
        # The browser keeps these scores for the Compare tab, as the server's copy may expire.
        hosted = {"name": first.model, "text": first.text, "scores": to_json(first)}
    return {
        "readings": [serialize.scoring(side) for side in result.sides if isinstance(side, Scores)],
        "hosted": hosted,
    }


def _parts(result: Any) -> Parts:
    """Return a row's cells for any kind of result."""
    if isinstance(result, Pair):
        bits = {"Good, bits": result.good.summary.bits, "Bad, bits": result.bad.summary.bits}
        texts = {"Good": title_of(result.good), "Bad": title_of(result.bad)}
        return Parts({"Prefers": result.preferred}, texts, {"Margin, bits": result.margin, **bits})
    if isinstance(result, Compared):
        return _of_comparison(result)
    if isinstance(result, RowChoices):
        return _of_choices(result)
    return _of_scores(result)


def _of_scores(scores: Scores) -> Parts:
    """Return a scored text's cells. A target word or region leads with its word surprisal."""
    summary = scores.summary
    perplexity_name = "Pseudo-perplexity" if scores.settings.masking else "Perplexity"
    corrected = word_surprisal(scores) if scores.is_target else None
    figures: Named = {}  # in the order of the columns
    if scores.ifd is not None:
        figures["IFD"] = scores.ifd
    if corrected is not None:
        figures["Word surprisal"] = corrected
        figures["Bits"] = summary.bits
    else:
        figures["Bits per token"] = scores.bits_per_token
        figures["Bits"] = summary.bits
        figures[perplexity_name] = summary.perplexity
    figures["Tokens"] = summary.scored_tokens
    if not scores.is_target:
        figures["Longest run"] = scores.longest_run
    return Parts({}, _with_prompt(scores), figures)


def _with_prompt(scores: Scores) -> Named:
    """Return a row's text, after its prompt if it has one of its own."""
    # A context that all rows share is not shown, as it would fill every row.
    has_prompt_cell = len(scores.cells_read) > 1  # one of the cells is the text's
    if scores.turns or has_prompt_cell:
        return {"Prompt": prompt_of(scores), "Text": title_of(scores)}
    return {"Text": title_of(scores)}


def _of_comparison(result: Compared) -> Parts:
    (cells,) = result.own_cells("text")
    names = {
        "mean_kl": "Mean KL",
        "change": "Change, bits",
        "size_of_change": "Size of change",
        "bits_a": "A, bits",
        "bits_b": "B, bits",
        "change_per_token": "Change per token",
    }
    figures = {name: cells[key] for key, name in names.items() if key in cells}
    return Parts({}, _with_prompt(result.a), figures)


def _of_choices(row: RowChoices) -> Parts:
    verdict = {}
    if row.is_correct is not None:
        verdict["Correct"] = "yes" if row.is_correct else "no"
    texts = {"Prompt": row.text, "Choice": row.best and row.best.text}
    if row.answer is not None:
        texts["Answer"] = row.answer
    return Parts(verdict, texts, {"Share": row.best and row.best.share, "Coverage": row.coverage})


def _cell(value: object) -> str:
    """Write a value as a cell's text, cut short if it is long."""
    if value is None:
        return ""
    text = value if isinstance(value, str) else json.dumps(value)
    return text if len(text) <= LONGEST_CELL else f"{text[:LONGEST_CELL]}…"
