"""Score a text, plain-text files or standard input."""

import argparse
import json
import os
import sys
from dataclasses import asdict

import token_surprise
from inference.settings import LoadOptions, ScoreOptions
from token_surprise import ansi
from token_surprise.commands.flags import add_settings, read_settings
from token_surprise.commands.output import open_output
from token_surprise.commands.texts import add_text_flags, read_texts, score_with_progress


def add_flags(parser: argparse.ArgumentParser) -> None:
    add_text_flags(parser)
    parser.add_argument("--context", default="", help="Text that is read first, but not scored.")
    add_settings(parser, "scoring", ScoreOptions)
    add_settings(parser, "model", LoadOptions)


def run(flags: argparse.Namespace) -> None:
    options, loading = read_settings(flags, ScoreOptions), read_settings(flags, LoadOptions)
    texts = list(read_texts(flags))
    with open_output(flags.output, inputs=flags.files) as output:
        model = token_surprise.load(**asdict(loading))
        for name, text in texts:
            scores = score_with_progress(
                model.start_scoring(text, flags.context, **asdict(options))
            )
            for note in scores.notes:
                print(f"{name}: {note}", file=sys.stderr)
            if flags.format == "json":
                print(json.dumps(scores.to_dict(), allow_nan=False), file=output)
            else:
                title = name if len(texts) > 1 else None
                print(ansi.render(scores, title, not os.environ.get("NO_COLOR")), file=output)
