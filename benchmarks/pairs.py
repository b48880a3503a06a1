"""Files of minimal pairs and suites, against minicons in float32 and batches of 32."""

import json
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import token_surprise
from benchmarks.common import GPT2, parser, print_table
from benchmarks.peers import run_script
from inference.files.input_file import File
from inference.files.inputs import open_inputs
from inference.files.options import FileOptions


def work_for(model: token_surprise.Model, path: Path) -> tuple[list[str], Callable[[], Any]]:
    """Return a file's sentences, and a function that scores the file as a user would."""
    if path.suffix == ".jsonl":
        rows = [json.loads(line) for line in path.read_text().splitlines()]
        texts = [row[side] for row in rows for side in ("sentence_good", "sentence_bad")]
        return texts, lambda: list(model.score_pairs(path))
    entries = open_inputs([File.at(path)], FileOptions(), "").whole_texts().entries()
    return [entry.text for entry in entries], partial(model.score_suite, path)


def main() -> None:
    arguments = parser(__doc__, GPT2)
    arguments.add_argument("python", help="A Python that has minicons.")
    arguments.add_argument("files", nargs="+", type=Path, help="BLiMP's .jsonl, SyntaxGym's .json.")
    flags = arguments.parse_args()
    model = token_surprise.load(flags.model, device=flags.device, cache_mb=0)
    list(model.score_many(["A sentence to warm up."] * 40))
    works = [work_for(model, path) for path in flags.files]
    asked = {"model": flags.model, "files": [texts for texts, _ in works]}
    theirs = json.loads(run_script(flags.python, "minicons_speed", asked)[-1])
    rows, ratios = [], []
    for path, (texts, work), their_seconds in zip(flags.files, works, theirs, strict=True):
        start, read = time.perf_counter(), model.backend.activity().tokens_read
        work()
        seconds = time.perf_counter() - start
        computed = model.backend.activity().tokens_read - read
        tokens = sum(1 + len(model.tokenizer.encode(text)) for text in texts)
        ratios.append(their_seconds / seconds)
        figures = [f"{tokens / computed:.2f}", f"{seconds:.1f} s", f"{ratios[-1]:.1f}"]
        rows.append([path.name, f"{len(texts):,}", *figures])
    rows.append(["Geometric mean", "", "", "", f"{statistics.geometric_mean(ratios):.1f}"])
    print_table(["File", "Sentences", "Tokens ÷ computed", "Our time", "Times as fast"], rows)


if __name__ == "__main__":
    main()
