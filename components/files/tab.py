"""The Files tab. The browser keeps the files, and sends them with each request.

A reading is one way to parse a file. A payload's `choices` are the options from the column picker,
and its `settings` are those under "Reading and scoring". Browsers store payloads, so their keys
must not change.
"""

import base64
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import gradio as gr

from components import assets, widgets
from components.controls import Controls, as_typed, defaults_of, text_box, with_labels
from components.examples import FILES
from components.files.listing import Listing
from components.files.two_runs import two_runs
from components.plots.style import HISTOGRAM
from components.runs import Payload, Runs, View, ViewFields, Views
from components.surprise.tab import LABELS as SURPRISE_LABELS
from inference.analyses.choices import PromptOptions, choose_in_rows
from inference.analyses.exported import are_results, read_results
from inference.analyses.pairs import score_pairs
from inference.analyses.suites import judge
from inference.analysis import Analysis, as_analysis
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

# The options for parsing a file, which have inputs under "Reading and scoring".
PARSING_LABELS = {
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
# The options that the column picker sets.
PICKER_LABELS = {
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
# The start token's input is a dropdown here, so it moves to the end, beside the other dropdowns.
SCORING_LABELS = dict(sorted(SURPRISE_LABELS.items(), key=lambda item: item[0] == "start_token"))
LABELS = {**PARSING_LABELS, **PICKER_LABELS, **SURPRISE_LABELS, "context": "Shared context"}
OPTIONS: dict[str, type[FileOptions]] = {
    "texts": TextOptions,
    "pairs": PairOptions,
    "choices": ChoiceOptions,
    "compared": TextOptions,
    "suites": FileOptions,
}


def build(service: Service) -> Runs:
    """Build the tab, and return its runs."""
    limits = service.limits
    widget = widgets.widget(
        "files/files.js",
        **assets.result_scales(),
        models=service.pool.names,
        histogram=HISTOGRAM,
        examples=FILES,
        labels=PICKER_LABELS,
        reading=list(PARSING_LABELS),
        scoring=list(SURPRISE_LABELS),
    )
    parsing_controls, scoring_controls = _build_settings_section(limits)

    def work(run: Run, payload: Payload, results: StoredResults) -> Views:
        """Report how the files are read, and score them if the payload names a model.

        Files of exported results are only opened.
        """
        files = _uploaded_files(payload, limits)
        score_options = scoring_controls.read(payload["settings"])
        # Despite its name, this key holds the column picker's options, for any kind of file.
        picker_options = payload["choices"]
        file_settings = {
            **parsing_controls.parse(payload["settings"]),
            **picker_options,
            "joiner": score_options.joiner,
        }
        listing = Listing(results, LABELS)
        # `task` is the kind of run that the script asks for. Without it, the files decide.
        if not payload["task"] and are_results(files):
            exported_results = (result for file in files for result in read_results(file, limits))
            return (yield from listing.views([as_analysis(exported_results)]))
        check_line_lengths(files, limits)
        kind = payload["task"] or _detect_kind(files, file_settings, limits)
        inputs_by_context = _open_files(files, kind, file_settings, payload["context"], limits)
        inputs = inputs_by_context[0]  # there is a second only if two contexts are compared
        if kind == "choices":  # a multiple-choice test
            # Each choice is scored after a whole text, even if the file lists words or regions.
            inputs = inputs.whole_texts()
        yield View("waiting", _file_report(inputs, kind))
        if not inputs.count:  # no file could be read
            raise InputError(" ".join(map(_problem, inputs.left_out)))
        if "model" not in payload:  # the script wants only the report
            return {}
        other_models = payload.get("others", ())
        models = list(dict.fromkeys([payload["model"], *other_models]))
        if kind == "compared":
            comparison = _comparison(run, models, inputs_by_context, score_options)
            return (yield from listing.views([comparison]))
        # Instruction-following difficulty (IFD) also scores each reply without its prompt.
        has_ifd = kind == "texts" and bool(file_settings.get("ifd"))
        score_options = replace(score_options, ifd=has_ifd)
        choices_for_all_rows = file_settings.get("choice", ())  # in a multiple-choice test
        analyses = _analyses(run, models, kind, inputs, score_options, choices_for_all_rows)
        return (yield from listing.views(analyses))

    return Runs(service, "files", widget, work, LABELS)


def _build_settings_section(
    limits: Limits,
) -> tuple[Controls[ChoiceOptions], Controls[SuiteScoreOptions]]:
    """Build the collapsed "Reading and scoring" section. Return its parsing and scoring inputs."""
    id_prefix = "files"
    context_id = f"{id_prefix}-context"
    # {input's id: (label, default)}, so that the section's button can name the changed settings.
    defaults = {
        **defaults_of(ChoiceOptions, PARSING_LABELS, limits, id_prefix),
        context_id: (LABELS["context"], ""),
        **defaults_of(SuiteScoreOptions, SCORING_LABELS, limits, id_prefix),
    }
    with widgets.folded("Reading and scoring", defaults):
        with gr.Row():
            parsing_controls = Controls(ChoiceOptions, PARSING_LABELS, limits, id_prefix)
        text_box(LABELS["context"], context_id, help="Read before each text, but not scored.")
        with gr.Row():
            scoring_controls = Controls(SuiteScoreOptions, SCORING_LABELS, limits, id_prefix)
    return parsing_controls, scoring_controls


def _detect_kind(files: list[File], file_settings: Mapping[str, Any], limits: Limits) -> str:
    """Tell whether the files hold texts, pairs, choices or suites."""
    text_options, _other_settings = TextOptions.split(file_settings)
    return kind_of(files, text_options, limits)


def _open_files(
    files: list[File], kind: str, file_settings: Mapping[str, Any], context: str, limits: Limits
) -> list[Inputs]:
    """Open the files, and return one `Inputs` for each context. Only a comparison can have two."""
    settings = dict(file_settings)
    if template := settings.get("template"):  # the column picker sends it unparsed
        settings["template"] = parsed("template", ChoiceOptions.specs()["template"], template)
    if kind == "compared":
        settings["group"] = ""  # groups are only for averaging, which a comparison does not do
    options, _other_settings = OPTIONS[kind].split(settings)

    def read(context: str) -> Inputs:
        return open_inputs(files, options, context, limits, skip_unreadable=True)

    if kind != "compared":
        return [read(context)]
    contexts = [context or None]  # with None, a conversation keeps its own system prompt
    if settings.get("second_context"):
        contexts.append(settings["second_context"])
    return sides_to_compare(read, contexts)


def _comparison(
    run: Run, models: list[str], inputs_by_context: list[Inputs], score_options: ScoreOptions
) -> Analysis[Any, None]:
    """Return the analysis that compares two models, two contexts, or both at once."""
    has_one_run = len(models) == 1 and len(inputs_by_context) == 1
    if has_one_run or len(models) > 2:
        raise InputError("To compare, tick one other model, or give a second context.")
    model_a, model_b = models[0], models[-1]  # a single model serves both runs
    return two_runs(run, (model_a, model_b), inputs_by_context, score_options)


def _analyses(
    run: Run,
    models: list[str],
    kind: str,
    inputs: Inputs,
    score_options: ScoreOptions,
    choices: Sequence[str],
) -> Iterator[Analysis[Any, Any]]:
    """Yield the analyses to run: one for each model, or one for each model and suite.

    `choices` are scored after each row that has none of its own, if `kind` is "choices".
    """
    for model in models:
        if inputs.suites:
            for suite in inputs.suites:
                yield run.perform(judge, model, suite, score_options)
            continue
        arguments = list(inputs.entries()), inputs.count, score_options
        if kind == "choices":
            yield run.perform(choose_in_rows, model, *arguments, PromptOptions(), choices)
        else:
            yield run.perform(score_pairs if kind == "pairs" else score_entries, model, *arguments)


def _uploaded_files(payload: Payload, limits: Limits) -> list[File]:
    """Decode the files that the browser sent, and check their sizes."""
    if not payload["files"]:
        raise InputError("There is no file yet; choose one, or pick an example.")
    uploads = payload["files"]
    # Results, and a word table's items, are told apart by their file's name.
    name, count = Counter(upload["name"] for upload in uploads).most_common(1)[0]
    if count > 1:
        raise InputError(f"{count} files have the name {name}; give each its own.")
    # Base64 holds 3 bytes in 4 letters.
    byte_count = sum(len(upload["data"]) for upload in uploads) * 3 / 4
    limits.check("upload_mb", byte_count / 1e6, "The files have")
    files = [File.holding(upload["name"], base64.b64decode(upload["data"])) for upload in uploads]
    check_sizes(files, limits)
    return files


def _file_report(inputs: Inputs, kind: str) -> ViewFields:
    """Return the report on how the files are read.

    Its `answers` are buttons, one for each way to read the first ambiguous file.
    """
    # If no file can be read, `work` raises an error that gives the reasons. Do not list them twice.
    left_out = inputs.left_out if inputs.count else []
    ambiguous = [error for error in inputs.left_out if isinstance(error, AmbiguousFile)]
    candidates = ambiguous[0].readings if ambiguous else ()
    return {
        "task": kind if kind in ("pairs", "choices") else None,
        "has_prompts": inputs.has_prompts,
        "columns": inputs.nameable_columns or inputs.columns,  # what the column picker offers
        "taken": inputs.file_options,  # the options that were used, for the column picker
        "has_plain": inputs.has_plain_text,
        "total": inputs.count,
        "readings": inputs.readings,  # sentences that say how each file was read
        "preview": inputs.preview,
        "left_out": [with_labels(_problem(error), LABELS) for error in left_out],
        "answers": [_reading_button(candidate) for candidate in candidates],
    }


def _problem(error: InputError) -> str:
    """Return why a file was left out. An ambiguous file's readings are shown apart, as buttons."""
    if isinstance(error, AmbiguousFile):
        return f"{error.heading}."
    return str(error)


def _reading_button(candidate: Candidate) -> ViewFields:
    """Describe the button for one way to read a file: its label, a sample text, and its options."""
    options = candidate.options
    # A click writes these into the inputs under "Reading and scoring", so they are sent as text.
    parsing_options = {
        name: as_typed(value) for name, value in options.items() if name in PARSING_LABELS
    }
    column_picker_options = {
        name: value for name, value in options.items() if name in PICKER_LABELS
    }
    return {
        "label": _button_label(column_picker_options | parsing_options),
        "text": candidate.first_text,
        "settings": parsing_options,
        "choices": column_picker_options,
    }


def _button_label(options: Mapping[str, object]) -> str:
    """Write options as a label: {"good": "a", "bad": "b"} -> "Good column: a · Bad column: b"."""
    return " · ".join(
        f"{LABELS[name]}: {_in_words(value)}"
        for name, value in options.items()
        if (name, value) != ("each_alone", False)  # mention `each_alone` only when it is on
    )


def _in_words(value: object) -> str:
    """Write an option's value for a label: ["a", "b"] -> "a, b", True -> "yes", "" -> "none"."""
    if isinstance(value, list):
        return ", ".join(value) or "none"
    if value == "":
        return "none"
    return as_typed(value)
