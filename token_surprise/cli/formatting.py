"""Chooses the format of a command's results, and the `Writer` for it."""

import argparse
import os
from dataclasses import replace
from typing import Any

from inference.errors import InputError
from inference.files.inputs import Inputs
from inference.results.export_layout import ExportLayout
from inference.results.labels import ModelIdentity, labels_of
from inference.results.result import Result
from token_surprise.cli.output import check_output
from token_surprise.exports import ansi
from token_surprise.exports.spans import visible
from token_surprise.exports.writers import (
    FORMATS,
    OWN_TABLE,
    Writer,
    format_of,
    writer_for,
)


def chosen_format(flags: argparse.Namespace) -> str:
    """Return the format that --measures, --format or the ending of --output chooses, or `ansi`."""
    ending = format_of(flags.output) if flags.output else None
    if getattr(flags, "measures", None) is not None:
        if flags.format not in (None, "csv", OWN_TABLE):
            raise InputError("--measures adds columns to your own table; leave out --format.")
        return OWN_TABLE
    if flags.format:
        return flags.format
    return ending if ending in FORMATS else "ansi"


def wants_caption(flags: argparse.Namespace) -> bool:
    """Tell whether a figure gets its caption, as it does unless --no-caption is given."""
    return getattr(flags, "caption", None) is not False


def has_colour() -> bool:
    return not os.environ.get("NO_COLOR")


def chosen_writer(
    flags: argparse.Namespace,
    inputs: Inputs,
    result_type: type[Result],
    terminal: Writer,
    **layout_fields: Any,
) -> Writer:
    """Return the writer for the chosen format, and refuse an output that cannot be written.

    `terminal` is the writer for `ansi`. `layout_fields` set the fields of `ExportLayout` that
    cannot be derived from the inputs, such as `has_several_models`.
    """
    check_output(flags.output, flags.files)
    format = chosen_format(flags)
    if format == "ansi":
        return terminal
    return writer_for(
        format,
        replace(ExportLayout.of_inputs(result_type, inputs), **layout_fields),
        getattr(flags, "unit", None),
        measures=getattr(flags, "measures", None) or (),
        path=flags.output,
        by=getattr(flags, "by", None),
        has_caption=wants_caption(flags),
    )


def heatmap_writer(flags: argparse.Namespace, inputs: Inputs, by: str | None = None) -> Writer:
    """Return a writer of heatmaps for a terminal. `by` is the measure that ranked the rows."""
    is_titled = inputs.has_rows or len(flags.files) > 1
    colour = has_colour()
    return Writer("", lambda result: ansi.render(result, flags.unit, is_titled, colour, by) + "\n")


def with_model_titles(writer: Writer) -> Writer:
    """Return a writer that also puts each model's label above its rows."""
    models_seen: list[ModelIdentity] = []

    def part(result: Result) -> str:
        if not result.text_results:  # it holds no scored text, so it names no model
            return writer.part(result)
        model = ModelIdentity.of(result)
        if model in models_seen:
            return writer.part(result)
        models_seen.append(model)
        return f"== {visible(labels_of(models_seen)[model])} ==\n{writer.part(result)}"

    return writer._replace(part=part)
