"""The Files tab. The browser keeps the files, and sends them with each request."""

import base64
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import gradio as gr

from components import assets, surprise, widgets
from components.controls import Controls, as_typed, defaults_of, text_box, with_labels
from components.examples import FILES
from components.files.comparing import two_runs
from components.files.listing import Listing
from components.plots.style import HISTOGRAM
from components.runs import Asked, Runs, Shown, View, Views
from inference.analyses.choices import PromptOptions, choose_in_rows
from inference.analyses.exported import are_results, read_results
from inference.analyses.pairs import score_pairs
from inference.analyses.suites import judge
from inference.analysis import Analysis, from_parts
from inference.errors import InputError
from inference.files.ambiguity import AmbiguousFile, Candidate
from inference.files.formats.size_limits import check_line_lengths, check_sizes
from inference.files.input_file import File
from inference.files.inputs import Inputs, kind_of, open_inputs, sides_to_compare
from inference.files.options import ChoiceOptions, FileOptions, PairOptions, TextOptions
from inference.limits import Limits
from inference.scoring.per_entry import score_entries
from inference.serving.result_store import StoredResults
from inference.serving.run import Run, Service
from inference.settings import ScoreOptions, SuiteScoreOptions, parsed

READING_LABELS = {
    "header_row": "Header row",
    "delimiter": "Delimiter",
    "encoding": "Encoding",
    "sheet": "Sheet",
    "verbatim": "Verbatim",
    "quotes": "Quotes",
    "attach_punctuation": "Attach punctuation",
    "gaps": "Gaps",
    "space_mark": "Space mark",
    "answer_format": "Answer format",
}
CHOICE_LABELS = {
    "column": "Text column",
    "context_column": "Context column",
    "item_column": "Item column",
    "position_column": "Position column",
    "good": "Good column",
    "bad": "Bad column",
    "group": "Group column",
    "target_column": "Target column",
    "choice_column": "Option column",
    "answer_column": "Answer column",
    "choice": "Choices for all rows",
    "prompt_column": "Prompt column",
    "template": "Template",
    "second_context": "Second context",
    "ifd": "Read answers alone too",
    "each_alone": "Each row alone",
    "lines": "A text on each line",
}
# The start token is a list here, and so goes with the other lists.
SCORING_LABELS = dict(sorted(surprise.LABELS.items(), key=lambda each: each[0] == "start_token"))
LABELS = {**READING_LABELS, **CHOICE_LABELS, **surprise.LABELS, "context": "Shared context"}
OPTIONS: dict[str, type[FileOptions]] = {
    "texts": TextOptions,
    "pairs": PairOptions,
    "choices": ChoiceOptions,
    "compared": TextOptions,
    "suites": FileOptions,
}


def build(service: Service) -> Runs:
    limits = service.limits
    widget = widgets.widget(
        "files",
        **assets.result_scales(),
        models=service.pool.names,
        histogram=HISTOGRAM,
        examples=FILES,
        labels=CHOICE_LABELS,
        reading=list(READING_LABELS),
        scoring=list(surprise.LABELS),
    )
    defaults = {
        **defaults_of(ChoiceOptions, READING_LABELS, limits, "files"),
        "files-context": (LABELS["context"], ""),
        **defaults_of(SuiteScoreOptions, SCORING_LABELS, limits, "files"),
    }
    with widgets.folded("Reading and scoring", defaults):
        with gr.Row():
            reading = Controls(ChoiceOptions, READING_LABELS, limits, "files")
        text_box(LABELS["context"], "files-context", about="Read before each text, but not scored.")
        with gr.Row():
            scoring = Controls(SuiteScoreOptions, SCORING_LABELS, limits, "files")

    def work(run: Run, asked: Asked, kept: StoredResults) -> Views:
        """Without a model, this only looks at the files, or opens exported results."""
        files, how = _files(asked, limits), scoring.read(asked["settings"])
        given = {**reading.parse(asked["settings"]), **asked["choices"], "joiner": how.joiner}
        listing = Listing(kept, LABELS)
        if not asked["task"] and are_results(files):
            opened = from_parts(result for file in files for result in read_results(file, limits))
            return (yield from listing.views([opened]))
        check_line_lengths(files, limits)
        kind = asked["task"] or kind_of(files, TextOptions.split(given)[0], limits)
        if template := given.get("template"):
            given["template"] = parsed("template", ChoiceOptions.specs()["template"], template)
        given |= {"group": ""} if kind == "compared" else {}  # it makes no means
        options = OPTIONS[kind].split(given)[0]

        def read(context: str) -> Inputs:
            return open_inputs(files, options, context, limits, goes_on=True)

        contexts = [asked["context"] or None, *filter(None, [given.get("second_context")])]
        sides = sides_to_compare(read, contexts) if kind == "compared" else [read(asked["context"])]
        inputs = sides[0].wholes() if kind == "choices" else sides[0]
        yield View("waiting", _found(inputs, kind))
        if not inputs.count:
            raise InputError(" ".join(map(_problem, inputs.left_out)))
        if "model" not in asked:
            return {}
        models = list(dict.fromkeys([asked["model"], *asked.get("others", ())]))
        if kind != "compared":
            how = replace(how, ifd=kind == "texts" and bool(given.get("ifd")))
            choices = given.get("choice", ())
            return (yield from listing.views(_analyses(run, models, kind, inputs, how, choices)))
        if len(models) + len(sides) < 3 or len(models) > 2:
            raise InputError("To compare, tick one other model, or give a second context.")
        return (yield from listing.views([two_runs(run, (models[0], models[-1]), sides, how)]))

    return Runs(service, "files", widget, work, LABELS)


def _analyses(
    run: Run, models: list[str], kind: str, inputs: Inputs, how: ScoreOptions, choices: Any
) -> Iterator[Analysis[Any, Any]]:
    for model in models:
        if inputs.suites:
            yield from (run.perform(judge, model, each, how) for each in inputs.suites)
            continue
        arguments = list(inputs.entries()), inputs.count, how
        if kind == "choices":
            yield run.perform(choose_in_rows, model, *arguments, PromptOptions(), choices)
        else:
            yield run.perform(score_pairs if kind == "pairs" else score_entries, model, *arguments)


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
    questions = [each for each in inputs.left_out if isinstance(each, AmbiguousFile)][:1]
    return {
        "task": kind if kind in ("pairs", "choices") else None,
        "has_prompts": inputs.has_prompts,
        "columns": inputs.nameable or inputs.columns,
        "taken": inputs.taken,
        "has_plain": inputs.has_plain,
        "total": inputs.count,
        "readings": inputs.readings,
        "preview": inputs.preview,
        "left_out": [with_labels(_problem(error), LABELS) for error in left_out],
        "answers": [_answer(each) for question in questions for each in question.readings],
    }


def _problem(error: InputError) -> str:
    if isinstance(error, AmbiguousFile):
        return f"{error.heading}."
    return str(error)


def _answer(candidate: Candidate) -> Shown:
    """Describe a reading's button: its words, and what it puts in the boxes and the lists."""
    options = {name: each for name, each in candidate.options.items() if name != "joiner"}
    settings = {name: as_typed(each) for name, each in options.items() if name in READING_LABELS}
    choices = {name: each for name, each in options.items() if name in CHOICE_LABELS}
    said = []
    for name, value in (choices | settings).items():
        if (name, value) != ("each_alone", False):
            shown = ", ".join(value) if isinstance(value, list) else value != "" and as_typed(value)
            said.append(f"{LABELS[name]}: {shown or 'none'}")
    return {
        "label": " · ".join(said),
        "text": candidate.first_text,
        "settings": settings,
        "choices": choices,
    }
