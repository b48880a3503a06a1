"""The log-probabilities of a hundred sentences, against those of minicons."""

import json
import re
import sys

import numpy as np

import token_surprise
from benchmarks.common import GPT2, parser, print_table, prose
from benchmarks.peers import run_script

TOLERANCE = 1e-3


def main() -> None:
    arguments = parser(__doc__, GPT2)
    arguments.add_argument("python", help="A Python that has minicons.")
    flags = arguments.parse_args()
    texts = re.findall(r"(?<=\. )[A-Z][^.\n]{30,200}\.", prose())[:100]
    model = token_surprise.load(flags.model, device=flags.device, precision="exact")
    lines = run_script(flags.python, "minicons", {"model": flags.model, "texts": texts})
    rows, largest = [], 0.0
    for has_start, line in zip((True, False), lines[-2:], strict=True):
        scored = model.score_many(texts, start_token=has_start)
        ours = [token.logprob for scores in scored for token in scores.tokens if token.rank]
        errors = np.abs(ours - np.concatenate(json.loads(line)))
        largest = max(largest, errors.max())
        figures = [f"{errors.mean():.1g}", f"{errors.max():.1g}"]
        rows.append(["on" if has_start else "off", str(len(texts)), f"{len(ours):,}", *figures])
    print_table(["Start token", "Sentences", "Tokens", "Mean difference, nats", "Largest"], rows)
    sys.exit(bool(largest > TOLERANCE))


if __name__ == "__main__":
    main()
