"""What the commands that score have in common: where their texts come from, and go to."""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

from tqdm import tqdm

from inference.errors import InputError
from inference.results import Scores
from inference.scoring import Scoring
from inference.text.files import decode_text


def add_text_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files", nargs="*", metavar="FILE", help="A text file; - is standard input."
    )
    parser.add_argument("--text", help="The text itself, in place of files.")
    parser.add_argument("--encoding", help="The files' encoding. Default: detected.")
    parser.add_argument(
        "--format",
        choices=("ansi", "json"),
        default="ansi",
        help="Coloured text (the default), or a line of JSON for each text.",
    )
    parser.add_argument("--output", type=Path, metavar="FILE", help="Write the results here.")


def read_texts(flags: argparse.Namespace) -> Iterator[tuple[str, str]]:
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


def score_with_progress(scoring: Scoring) -> Scores:
    with tqdm(total=scoring.token_count, unit=" tokens", delay=1, leave=False) as bar:
        return scoring.result(lambda done, _: bar.update(done - bar.n))
