"""The Files tab. The browser keeps the files, and sends them with each request."""

import base64
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import gradio as gr

from components import assets, rows, widgets
from components.controls import Controls
from components.examples import FILES
from components.kept import open_to_write
from components.runs import Runs, View, Views, batches, using
from components.service import Service
from components.tabs import surprise
from inference.analyses.pairs import Pair, Result, Tally, pair_up
from inference.backend import Cancel
from inference.errors import InputError
from inference.exports.stored import holds_results, read_results, to_json
from inference.files.file import File
from inference.files.options import PairOptions, TableOptions, TextOptions
from inference.files.reading import is_table, read_each, read_table
from inference.files.texts import obvious_side_column, open_pairs, open_texts
from inference.limits import Limits
from inference.model import Model
from inference.scoring.rows import score_entries
from inference.settings import ScoreOptions

SECONDS_PER_VIEW = 0.5
READING_LABELS = {
    "header_row": "Header row",
    "delimiter": "Delimiter",
    "encoding": "Encoding",
    "sheet": "Sheet",
    "quotes": "Quotes",
    "joiner": "Joiner",
}
CHOICE_LABELS = {
    "column": "Text column",
    "context_column": "Context column",
    "item_column": "Item column",
    "position_column": "Position column",
    "good": "Good column",
    "bad": "Bad column",
    "group": "Group column",
}


def build(service: Service) -> Runs:
    widget = widgets.widget(
        "files",
        ("runs.js", *assets.RESULTS_SCRIPTS, "exports.js"),
        scales=assets.scales(),
        examples=FILES,
        labels=CHOICE_LABELS,
    )
    with widgets.folded("Reading and scoring"):
        with gr.Row():
            reading = Controls(TableOptions, READING_LABELS, service.limits, "files")
        with gr.Row():
            scoring = Controls(ScoreOptions, surprise.LABELS, service.limits, "files")

    def look(cancel: Cancel, asked: dict[str, Any], values: tuple[Any, ...], path: Path) -> Views:
        options = TableOptions(**reading.read(values[: len(reading.inputs)]))
        yield from _look_inside(_files(asked, service.limits), options, service.limits, path)

    def work(cancel: Cancel, asked: dict[str, Any], values: tuple[Any, ...], path: Path) -> Views:
        count = len(reading.inputs)
        chosen = {**reading.read(values[:count]), **asked["choices"]}
        options = ScoreOptions(**scoring.read(values[count:]))
        files = _files(asked, service.limits)
        if asked["task"] == "pairs":
            texts = open_pairs(files, PairOptions.of(chosen), "", service.limits)
        else:
            texts = open_texts(files, TextOptions.of(chosen), "", service.limits)

        def score(model: Model) -> Views:
            yield {"state": "reading", "total": texts.count, "notes": texts.notes}
            scored = score_entries(model, texts.entries(), options, cancel, limits=service.limits)
            results = pair_up(scored) if asked["task"] == "pairs" else scored
            yield from _list(results, path, chosen.get("group"))

        yield from using(service.pool, asked["model"], score)

    runs = Runs(service, work, without_model=look)

    def listen(event: gr.EventData, request: gr.Request, *values: Any) -> Iterator[View]:
        yield from map(_in_the_pages_words, runs.stream_and_keep("files", request, event, values))

    runs.connect(widget, listen, [*reading.inputs, *scoring.inputs])
    return runs


def _files(asked: dict[str, Any], limits: Limits) -> list[File]:
    if not asked["files"]:
        raise InputError("There is no file yet; choose one, or pick an example.")
    size = sum(len(each["data"]) for each in asked["files"]) * 3 / 4
    limits.check("upload_mb", size / 1e6, "The files have")
    return [File.holding(each["name"], base64.b64decode(each["data"])) for each in asked["files"]]


def _look_inside(files: list[File], options: TableOptions, limits: Limits, path: Path) -> Views:
    """Open exported results, or else find the columns to choose from."""
    if any(exported := [holds_results(file) for file in files]):
        if not all(exported):
            raise InputError("Some of these files are exported results; open those on their own.")
        yield from _list(
            (each for file in files for each in read_results(file, limits)), path, None
        )
        return
    tables = read_each(
        [*filter(is_table, files)], lambda f: read_table(f, options, (), limits), limits
    )
    guesses = {
        "column": {table.obvious_text_column() for table in tables},
        **{
            side: {obvious_side_column(table, side) for table in tables} for side in ("good", "bad")
        },
    }
    yield {
        "state": "done",
        "columns": list(dict.fromkeys(name for table in tables for name in table.columns)),
        "guesses": {name: found.pop() for name, found in guesses.items() if len(found) == 1},
        "has_plain": len(tables) < len(files),
        "total": sum(table.row_count for table in tables),
        "notes": [note for table in tables for note in table.notes],
    }


def _list(results: Iterable[Result], path: Path, group: str | None) -> Views:
    slices: list[str] = []
    tally = Tally(group)
    with open_to_write(path) as kept:

        def keep(result: Result) -> dict[str, Any]:
            entry = {**rows.entry(result), "offset": kept.tell()}
            kept.write(to_json(result).encode())
            if isinstance(result, Pair):
                tally.add(result)
            return entry

        for batch in batches(map(keep, results), SECONDS_PER_VIEW):
            kept.flush()
            slices = [*slices, rows.to_json(batch)]
            yield {"state": "reading", "slices": slices, "key": path.name}
    accuracies = [each.to_dict() for each in tally.accuracies() if each.pairs]
    yield {"state": "done", "accuracies": accuracies}


def _in_the_pages_words(view: View) -> View:
    """A message names the flag that settles it. Here that is a field."""
    labels = {**READING_LABELS, **CHOICE_LABELS}

    def field(match: re.Match[str]) -> str:
        label = labels.get(match[2].replace("-", "_"))
        return f"“{label}”{' set to no' if match[1] else ''}" if label else match[0]

    def reworded(text: str) -> str:
        return re.sub(r"(?<= )--(no-)?([a-z-]+)", field, text)

    message = {"message": reworded(view["message"])} if "message" in view else {}
    return {**view, **message, "notes": [reworded(note) for note in view.get("notes", ())]}
