"""Score minimal pairs: which sentence of each the model prefers, and how often the good one."""

import argparse
import json

from inference.analyses.pairs import Accuracy, Tally, score_pairs
from inference.errors import InputError
from inference.files.inputs import open_inputs
from inference.files.options import PairOptions
from inference.results.scores import Pair
from inference.results.table import Table
from inference.settings import LoadOptions, ScoreOptions
from token_surprise.cli import common
from token_surprise.cli.flags import read_settings
from token_surprise.cli.output import open_output
from token_surprise.cli.reporting import Report, report
from token_surprise.exports import ansi
from token_surprise.exports.formats import Writer


def add_flags(parser: argparse.ArgumentParser) -> None:
    common.add_file_flags(parser, PairOptions)
    parser.add_argument(
        "--summary", action="store_true", help="Write the accuracies alone: ansi, json or csv."
    )


def run(flags: argparse.Namespace) -> None:
    options, loading = read_settings(flags, ScoreOptions), read_settings(flags, LoadOptions)
    reading, format = read_settings(flags, PairOptions), common.chosen_format(flags)
    if flags.summary and format in ("html", "svg", "table"):
        raise InputError("--summary is a table; give --format ansi, json or csv.")
    texts = open_inputs(common.input_files(flags), reading, flags.context)
    writer = common.chosen_writer(flags, texts, Pair, common.heatmaps(flags, texts))
    if flags.summary:
        writer = Writer("", lambda pair: "")
    said = Report(texts)
    model, tally = common.load_to_score(loading, options), Tally()
    with open_output(flags.output) as output:
        output.write(writer.head)
        for pair in said.following(score_pairs(model.job(), texts.entries(), texts.count, options)):
            tally.add(pair)
            output.write(writer.part(pair))
        output.write(writer.tail())
        accuracies = tally.accuracies()
        if flags.summary and format != "ansi":
            output.write(_summary(accuracies, pair, flags.context, format))
        elif format == "ansi":
            output.write(ansi.render_accuracies(accuracies) + "\n")
        else:
            report(ansi.render_accuracies(accuracies))
    said.end()


def _summary(accuracies: list[Accuracy], pair: Pair, context: str, format: str) -> str:
    method = {"model": pair.good.model, **pair.good.settings.to_dict(), "context": context}
    rows = [{**accuracy.to_dict(), **method} for accuracy in accuracies]
    if format == "json":
        return "".join(json.dumps(row) + "\n" for row in rows)
    return Table(list(rows[0]), lambda row: [row.values()]).to_csv(rows)
