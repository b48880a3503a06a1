"""Score a text, plain-text files, or the rows of tables and data sets."""

import argparse
import hashlib
from collections.abc import Sequence
from itertools import islice

from inference.analyses.worst import worst
from inference.errors import InputError
from inference.files.file import File
from inference.files.options import TextOptions
from inference.results.scores import Scores
from inference.scoring.many import score_entries
from inference.settings import Count, LoadOptions, ScoreOptions, checked
from token_surprise.cli import common
from token_surprise.cli.flags import read_settings
from token_surprise.cli.output import open_output
from token_surprise.cli.reporting import Report


def add_flags(parser: argparse.ArgumentParser) -> None:
    common.add_file_flags(parser, TextOptions)
    parser.add_argument(
        "--resume", action="store_true", help="Go on with an interrupted run to this --output."
    )
    parser.add_argument(
        "--worst", metavar="N", help="Write only the N rows with the most bits per token."
    )


def run(flags: argparse.Namespace) -> None:
    options, loading = read_settings(flags, ScoreOptions), read_settings(flags, LoadOptions)
    reading, format = read_settings(flags, TextOptions), common.chosen_format(flags)
    count = flags.worst and checked("--worst", Count, flags.worst, strict=False)
    can_resume = flags.output and format != "svg" and not count
    if flags.resume and not can_resume:
        raise InputError("--resume needs the run's --output, and neither svg nor --worst.")
    files = common.input_files(flags)
    texts = common.read_texts(flags, files, flags.context)
    writer = common.chosen_writer(flags, texts, Scores, common.heatmaps(flags, texts))
    said = Report(texts)
    model = common.load_to_score(loading, options)
    recipe = None
    if can_resume:
        asked = (options, reading, flags.text, flags.context, format, flags.unit, flags.measures)
        recipe = _recipe(files, model.name, model.info, *asked)
    with open_output(flags.output, recipe, flags.resume) as output:
        done = output.rows_done
        entries = islice(texts.entries(), done, None)
        scored = said.following(
            score_entries(model.job(), entries, texts.count - done, options), done
        )
        if not done:
            output.write(writer.head)
        for scores in worst(scored, count) if count else scored:
            output.write(writer.part(scores), is_row=True)
        output.write(writer.tail())
    said.end()


def _recipe(files: Sequence[File], *settings: object) -> str:
    digest = hashlib.sha256(ascii([*settings, *(file.name for file in files)]).encode())
    for file in files:
        for chunk in file.chunks():
            digest.update(chunk)
    return digest.hexdigest()
