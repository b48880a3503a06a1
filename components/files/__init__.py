"""The Files tab. The browser keeps the files, and sends them with each request."""

import base64
from typing import Any

import gradio as gr

from components import assets, surprise, widgets
from components.controls import Controls, answers_in, text_box, with_labels
from components.examples import FILES
from components.files.listing import Listing
from components.plots.style import HISTOGRAM
from components.runs import Asked, Runs, Shown, View, Views
from inference.analyses.pairs import score_pairs
from inference.analyses.stored import are_results, read_results
from inference.analyses.suites import judge
from inference.analysis import one_by_one
from inference.errors import InputError
from inference.files.file import File
from inference.files.inputs import Inputs, kind_of, open_inputs
from inference.files.options import FileOptions, PairOptions, TextOptions
from inference.files.reading import check_sizes
from inference.limits import Limits
from inference.scoring.many import score_entries
from inference.serving.kept import KeptResults
from inference.serving.run import Run, Service
from inference.settings import SuiteScoreOptions

READING_LABELS = {
    "header_row": "Header row",
    "delimiter": "Delimiter",
    "encoding": "Encoding",
    "sheet": "Sheet",
    "verbatim": "Verbatim",
    "quotes": "Quotes",
    "attach_punctuation": "Attach punctuation",
    "gaps": "Gaps",
}
CHOICE_LABELS = {
    "column": "Text column",
    "context_column": "Context column",
    "item_column": "Item column",
    "position_column": "Position column",
    "good": "Good column",
    "bad": "Bad column",
    "group": "Group column",
    "each_alone": "Each row alone",
}
# The start token is a list here, and so goes with the other lists.
SCORING_LABELS = dict(sorted(surprise.LABELS.items(), key=lambda each: each[0] == "start_token"))
LABELS = {**READING_LABELS, **CHOICE_LABELS, **surprise.LABELS, "context": "Shared context"}
OPTIONS: dict[str, type[FileOptions]] = {
    "texts": TextOptions,
    "pairs": PairOptions,
    "suites": FileOptions,
}


def build(service: Service) -> Runs:
    limits = service.limits
    widget = widgets.widget(
        "files",
        scales=assets.scales(),
        histogram=HISTOGRAM,
        examples=FILES,
        labels=CHOICE_LABELS,
        reading=list(READING_LABELS),
        scoring=list(surprise.LABELS),
    )
    with widgets.folded("Reading and scoring"):
        with gr.Row():
            reading = Controls(TextOptions, READING_LABELS, limits, "files")
        text_box(LABELS["context"], "files-context", info="Read before each text, but not scored.")
        with gr.Row():
            scoring = Controls(SuiteScoreOptions, SCORING_LABELS, limits, "files")

    def work(run: Run, asked: Asked, kept: KeptResults) -> Views:
        """Without a model, this only looks at the files, or opens exported results."""
        files, how = _files(asked, limits), scoring.read(asked["settings"])
        given = {**reading.parse(asked["settings"]), **asked["choices"], "joiner": how.joiner}
        listing = Listing(kept, LABELS)
        if not asked["task"] and are_results(files):
            opened = one_by_one(result for file in files for result in read_results(file, limits))
            return (yield from listing.views([opened]))
        kind = asked["task"] or kind_of(files, TextOptions.split(given)[0], limits)
        options = OPTIONS[kind].split(given)[0]
        inputs = open_inputs(files, options, asked["context"], limits, goes_on=True)
        yield View("waiting", _found(inputs, kind))
        if not inputs.count:
            raise InputError(" ".join(inputs.left_out))
        if "model" not in asked:
            return {}
        if inputs.suites:
            judgings = (run.perform(judge, asked["model"], each, how) for each in inputs.suites)
            return (yield from listing.views(judgings))
        analysis: Any = score_pairs if kind == "pairs" else score_entries
        arguments = list(inputs.entries()), inputs.count, how
        return (yield from listing.views([run.perform(analysis, asked["model"], *arguments)]))

    return Runs(service, "files", widget, work, LABELS)


def _files(asked: Asked, limits: Limits) -> list[File]:
    if not asked["files"]:
        raise InputError("There is no file yet; choose one, or pick an example.")
    size = sum(len(each["data"]) for each in asked["files"]) * 3 / 4
    limits.check("upload_mb", size / 1e6, "The files have")
    files = [File.holding(each["name"], base64.b64decode(each["data"])) for each in asked["files"]]
    check_sizes(files, limits)
    return files


def _found(inputs: Inputs, kind: str) -> Shown:
    """Say how the files are read, and offer the answers to a question about one."""
    left_out = inputs.left_out if inputs.count else []
    return {
        "task": "pairs" if kind == "pairs" else None,
        "columns": inputs.columns,
        "taken": inputs.taken,
        "has_plain": inputs.has_plain,
        "total": inputs.count,
        "readings": inputs.readings,
        "preview": inputs.preview,
        "left_out": [with_labels(problem, LABELS) for problem in left_out],
        "answers": answers_in(" ".join(inputs.left_out), LABELS),
    }
