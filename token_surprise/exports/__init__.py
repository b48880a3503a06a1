"""Writing results to files, and opening them again."""

import os
from collections.abc import Iterable
from pathlib import Path

from inference.files import stored
from inference.files.file import File
from inference.limits import NO_LIMITS
from inference.results.records import Result, listed, sides
from inference.results.tidy import Layout
from token_surprise.exports.drafts import check_not_an_input, drafted
from token_surprise.exports.formats import writer_for, written


def format_of(path: Path) -> str:
    suffix = path.suffix.lower().removeprefix(".")
    return {"jsonl": "json", "ndjson": "json", "htm": "html"}.get(suffix, suffix)


def export(
    results: Result | Iterable[Result],
    path: str | os.PathLike[str],
    *,
    format: str | None = None,
    unit: str | None = None,
) -> None:
    """Write scores or pairs as `json`, `csv`, `html` or `svg`; by default, as `path` ends.

    `unit` is `token`, `word` or `text`. The file is written whole or not at all.
    """
    results, path = listed(results), Path(path)
    check_not_an_input(path, {sides(result)[0].file for result in results})
    writer = writer_for(format or format_of(path), unit, Layout.of(results))
    with drafted(path) as draft:
        for part in written(results, writer):
            draft.write(part)


def read_results(path: str | os.PathLike[str]) -> list[Result]:
    """The scores or pairs in an exported JSON file."""
    return list(stored.read_results(File.at(path), NO_LIMITS))
