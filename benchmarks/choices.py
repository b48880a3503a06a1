"""A multiple-choice test: four options against one, and against lm-evaluation-harness."""

import json
import random
import re
import sys
import tempfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

import token_surprise
from benchmarks.common import parser, print_table, prose, seconds
from benchmarks.peers import run_script

ROWS, ROUNDS, PROMPT_WORDS, OPTION_WORDS = 40, 3, 50, 3
TOLERANCE = 1e-3


def questions() -> Iterator[dict[str, Any]]:
    """Yield questions that ask which words follow a stretch of prose. Three options are random."""
    words, chance = re.findall(r"\b[a-zA-Z]+\b", prose()), random.Random(0)
    for start in range(PROMPT_WORDS, len(words) - OPTION_WORDS, PROMPT_WORDS):
        places = [start, *chance.sample(range(len(words) - OPTION_WORDS), 3)]
        chance.shuffle(places)
        yield {
            "question": " ".join(words[start - PROMPT_WORDS : start]),
            "choices": [" ".join(words[n : n + OPTION_WORDS]) for n in places],
            "answer": places.index(start),
        }


def saved(path: Path, rows: list[dict[str, Any]]) -> str:
    """Write rows as JSON Lines, and return the file's path."""
    path.write_text("\n".join(map(json.dumps, rows)))
    return str(path)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("python", help="A Python that has lm-eval[hf].")
    flags, source = arguments.parse_args(), questions()
    model = token_surprise.load(flags.model, device="cpu", cache_mb=0)
    found: list[Any] = []

    def choose(file: str) -> None:
        found[:] = model.score_choices_in_file(file, column="question", start_token=False)

    with tempfile.TemporaryDirectory() as folder:
        files, one, four = [], [], []
        for turn in range(ROUNDS):
            rows = list(islice(source, ROWS))
            single = [{**row, "choices": row["choices"][:1], "answer": 0} for row in rows]
            files.append(saved(Path(folder, f"{turn}.jsonl"), rows))
            one.append(seconds(choose, saved(Path(folder, "one.jsonl"), single)))
            four.append(seconds(choose, files[-1]))
        lines = run_script(flags.python, "lm_eval_choices", {"model": flags.model, "files": files})
    runs = [json.loads(line) for line in lines if line[:1] == "["]
    (_, their_accuracy, theirs), peer = runs[-1], median(took for took, *_ in runs)
    error = np.abs(np.array([[c.logprob for c in row.choices] for row in found]) - theirs).max()
    accuracy = token_surprise.accuracy(found)[0].accuracy
    figures = {
        "Four options, s": f"{median(four):.1f}",
        "Against one": f"{median(four) / median(one):.2f}",
        "Times as fast as the harness": f"{peer / median(four):.2f}",
        "Largest difference, nats": f"{error:.1g}",
        "Accuracy, ours and its": f"{accuracy} and {their_accuracy}",
    }
    print_table([*figures], [[*figures.values()]])
    sys.exit(bool(error > TOLERANCE or accuracy != their_accuracy))


if __name__ == "__main__":
    main()
