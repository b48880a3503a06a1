"""Score a text, plain-text files or standard input."""

import argparse
import json
import os
import sys
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from tqdm import tqdm

import token_surprise
from inference.errors import InputError
from inference.model import Model
from inference.results import Scores
from inference.settings import LoadOptions, ScoreOptions
from inference.text.files import decode_text
from token_surprise import ansi
from token_surprise.commands.flags import add_settings, read_settings
from token_surprise.commands.output import open_output


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files", nargs="*", metavar="FILE", help="A text file; - is standard input."
    )
    parser.add_argument("--text", help="The text itself, in place of files.")
    parser.add_argument("--context", default="", help="Text that is read first, but not scored.")
    parser.add_argument("--encoding", help="The files' encoding. Default: detected.")
    parser.add_argument(
        "--format",
        choices=("ansi", "json"),
        default="ansi",
        help="Coloured text (the default), or a line of JSON for each text.",
    )
    parser.add_argument("--output", type=Path, metavar="FILE", help="Write the results here.")
    add_settings(parser, "scoring", ScoreOptions)
    add_settings(parser, "model", LoadOptions)


def run(flags: argparse.Namespace) -> None:
    options, loading = read_settings(flags, ScoreOptions), read_settings(flags, LoadOptions)
    texts = list(_read_texts(flags))
    with open_output(flags.output, inputs=flags.files) as output:
        model = token_surprise.load(**asdict(loading))
        for name, text in texts:
            scores = _score(model, text, flags.context, options)
            for note in scores.notes:
                print(f"{name}: {note}", file=sys.stderr)
            if flags.format == "json":
                print(json.dumps(scores.to_dict(), allow_nan=False), file=output)
            else:
                title = name if len(texts) > 1 else None
                print(ansi.render(scores, title, not os.environ.get("NO_COLOR")), file=output)


def _read_texts(flags: argparse.Namespace) -> Iterator[tuple[str, str]]:
    if flags.text is not None and flags.files:
        raise InputError("Both --text and files were given; use one or the other.")
    if flags.text is None and not flags.files and sys.stdin.isatty():
        raise InputError("There is nothing to score; name a file, or use --text.")
    for path in flags.files or ["-"]:
        if flags.text is not None:
            name, text = "The text", flags.text
        else:
            name = "Standard input" if path == "-" else path
            text = decode_text(_read_bytes(path), name, flags.encoding)
        if not text:
            raise InputError(f"{name} is empty; give some text to score.")
        yield name, text


def _read_bytes(path: str) -> bytes:
    try:
        return sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
    except OSError as error:
        raise InputError(
            f"Cannot read {path} ({error.strerror}); check the name, or use --text for a text."
        ) from error


def _score(model: Model, text: str, context: str, options: ScoreOptions) -> Scores:
    scoring = model.start_scoring(text, context, **asdict(options))
    with tqdm(total=scoring.token_count, unit=" tokens", delay=1, leave=False) as bar:
        return scoring.result(lambda done, _: bar.update(done - bar.n))
