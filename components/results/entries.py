"""Results as rows of the table in `results/results.js`, and their accuracies and means.

A row's `figures` are its numeric cells, by their columns' names.
"""

import json
from typing import Any, NamedTuple

from components import serialize
from components.plots import means
from components.plots.style import LONGEST_SUBTITLE, shorten_and_escape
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
Fields = dict[str, Any]


class RowCells(NamedTuple):
    """A row's cells, by their columns' names."""

    verdict: Fields  # which sentence of a pair won, or whether a choice is correct
    texts: Fields
    figures: Fields  # the numeric cells


class RowMaker:
    """Turns results into table rows, and keeps their accuracies and group means."""

    def __init__(self, by: str | None = None) -> None:
        self._overview = Overview(by)
        self._labels = dict[ModelIdentity, str]()

    def make_row(self, result: Result) -> Fields:
        """Return a result's row for the table, and add the result to the totals.

        The row's "figures" are its numeric cells. The page's histogram plots the first of them.
        """
        self._overview.add(result)
        identity = ModelIdentity.of(result)
        if identity not in self._labels:  # a new model needs a label that no other has
            self._labels = labels_of([*self._labels, identity])
        first_text = result.text_results[0]
        verdict, texts, figures = _row_cells(result)
        if result.fault:
            figures = {}
        models = dict.fromkeys(side.model for side in result.text_results)
        return {
            "model": shorten_and_escape(" and ".join(models), LONGEST_SUBTITLE),
            "label": self._labels[identity],
            "file": first_text.file,
            "number": first_text.row_number,
            "texts": {name: _cell_text(text) for name, text in texts.items()},
            "figures": {name: serialize.rounded(value) for name, value in figures.items()},
            "verdict": verdict,
            "sentence": first_text.item_text,
            "state": first_text.run_state,
            "cells": [[name, _cell_text(cell)] for name, cell in (first_text.row or {}).items()],
            "error": result.fault,
            "notes": result.all_notes,
        }

    def summed_up(self) -> Fields:
        """Return the accuracies and the groups' means of all rows so far."""
        accuracies = [row for row in self._overview.accuracies if row["accuracy"] is not None]
        return {"accuracies": accuracies, "conditions": conditions(self._overview.conditions)}


def conditions(result: Conditions) -> list[Fields]:
    """Return a figure and its caption for each panel of means."""
    return [
        {"figure": serialize.to_json(means.draw(panel)), "caption": panel.caption}
        for panel in means.panels_of(result)
    ]


def row_details(result: Result) -> Fields:
    """Return the details shown when a row is picked: its comparison, choices or heatmaps."""
    if isinstance(result, Compared):
        return {"comparison": serialize.comparison(result)}
    if isinstance(result, RowChoices):
        choices = [
            choice.to_dict() | {"is_right": choice is result.right} for choice in result.choices
        ]
        return {"choices": choices, "prompt": result.text}
    first_text = result.text_results[0]
    hosted = None
    if first_text.settings.is_hosted:
        # The browser keeps these scores for the Compare tab, as the server's copy may expire.
        hosted = {"name": first_text.model, "text": first_text.text, "scores": to_json(first_text)}
    heatmaps = [serialize.scoring(side) for side in result.text_results if isinstance(side, Scores)]
    return {"readings": heatmaps, "hosted": hosted}


def _row_cells(result: Any) -> RowCells:
    """Return a row's cells for any kind of result."""
    if isinstance(result, Pair):
        return _cells_of_pair(result)
    if isinstance(result, Compared):
        return _cells_of_comparison(result)
    if isinstance(result, RowChoices):
        return _cells_of_choices(result)
    return _cells_of_scores(result)


def _cells_of_pair(pair: Pair) -> RowCells:
    """Return a minimal pair's cells: which sentence the model prefers, and by how many bits."""
    return RowCells(
        verdict={"Prefers": pair.preferred},
        texts={"Good": title_of(pair.good), "Bad": title_of(pair.bad)},
        figures={
            "Margin, bits": pair.margin,
            "Good, bits": pair.good.summary.bits,
            "Bad, bits": pair.bad.summary.bits,
        },
    )


def _cells_of_scores(scores: Scores) -> RowCells:
    """Return a scored text's cells.

    A target word or region shows its word surprisal, if known, instead of the means per token.
    """
    summary = scores.summary
    perplexity_name = "Pseudo-perplexity" if scores.settings.masking else "Perplexity"
    target_surprisal = word_surprisal(scores) if scores.is_target else None
    figures: Fields = {}  # in the order of the columns
    if scores.ifd is not None:
        figures["IFD"] = scores.ifd
    if target_surprisal is not None:
        figures["Word surprisal"] = target_surprisal
        figures["Bits"] = summary.bits
    else:
        figures["Bits per token"] = scores.bits_per_token
        figures["Bits"] = summary.bits
        figures[perplexity_name] = summary.perplexity
    figures["Tokens"] = summary.scored_tokens
    if not scores.is_target:
        figures["Longest run"] = scores.longest_run
    return RowCells(verdict={}, texts=_text_cells(scores), figures=figures)


def _text_cells(scores: Scores) -> Fields:
    """Return a row's text, after its prompt if it has one of its own."""
    # A context that all rows share is not shown, as it would fill every row.
    has_prompt_cell = len(scores.cells_read) > 1  # one of the cells is the text's
    if scores.turns or has_prompt_cell:
        return {"Prompt": prompt_of(scores), "Text": title_of(scores)}
    return {"Text": title_of(scores)}


def _cells_of_comparison(result: Compared) -> RowCells:
    """Return a comparison's cells: its text and its totals. Only a `Divergence` has a KL."""
    (totals,) = result.own_cells("text")
    headings = {
        "mean_kl": "Mean KL",
        "change": "Change, bits",
        "size_of_change": "Size of change",
        "bits_a": "A, bits",
        "bits_b": "B, bits",
        "change_per_token": "Change per token",
    }
    figures = {heading: totals[key] for key, heading in headings.items() if key in totals}
    return RowCells(verdict={}, texts=_text_cells(result.a), figures=figures)


def _cells_of_choices(row: RowChoices) -> RowCells:
    """Return a multiple-choice row's cells: the model's choice, and whether it is correct."""
    verdict = {}
    if row.is_correct is not None:
        verdict["Correct"] = "yes" if row.is_correct else "no"
    texts = {"Prompt": row.text, "Choice": row.best and row.best.text}
    if row.answer is not None:
        texts["Answer"] = row.answer
    figures = {"Share": row.best and row.best.share, "Coverage": row.coverage}
    return RowCells(verdict, texts, figures)


def _cell_text(value: object) -> str:
    """Write a value as a cell's text, cut short if it is long."""
    if value is None:
        return ""
    text = value if isinstance(value, str) else json.dumps(value)
    return text if len(text) <= LONGEST_CELL else f"{text[:LONGEST_CELL]}…"
