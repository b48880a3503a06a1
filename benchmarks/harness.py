"""lm-evaluation-harness through our server, against its own transformers back end."""

import json
import sys
from pathlib import Path

import numpy as np

from benchmarks.common import GPT2, parser, print_table
from benchmarks.peers import run_script
from benchmarks.serving import running_server

TOLERANCE = 1e-3


def main() -> None:
    arguments = parser(__doc__, GPT2)
    arguments.add_argument("python", help="A Python that has lm-eval[api,hf].")
    arguments.add_argument("file", type=Path, help="A file of BLiMP's.")
    flags = arguments.parse_args()
    with running_server("--model", flags.model, "--device", flags.device) as server:
        backends = {
            "local-completions": f"model={flags.model},base_url={server.address}/v1/completions",
            "hf": f"pretrained={flags.model},dtype=float32",
        }
        request = {"backends": backends, "file": str(flags.file.resolve())}
        lines = [each for each in run_script(flags.python, "lm_eval", request) if each[:1] == "["]
    (our_accuracy, ours), (their_accuracy, theirs) = map(json.loads, lines)
    errors, greedy_differs = np.abs(np.array(ours, float) - np.array(theirs, float)).T
    figures = [
        len(ours),
        our_accuracy,
        their_accuracy,
        f"{errors.max():.1g}",
        int(greedy_differs.sum()),
    ]
    heads = [
        "Sentences",
        "Our accuracy",
        "hf's",
        "Largest difference, nats",
        "Greedy flags changed",
    ]
    print_table(heads, [list(map(str, figures))])
    sys.exit(bool(errors.max() > TOLERANCE or our_accuracy != their_accuracy))


if __name__ == "__main__":
    main()
