"""GPT-2's perplexity on WikiText-2's raw test split, against the published value."""

import argparse
import sys
from pathlib import Path

import token_surprise
from benchmarks.common import GPT2, print_table
from token_surprise.cli.reporting import progress_bar

PUBLISHED = 29.94
TOLERANCE = 0.005  # the published windows are cut slightly differently


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="The split's rows, joined by two line feeds.")
    text = parser.parse_args().file.read_text(encoding="utf-8")
    model = token_surprise.load(GPT2, precision="exact")
    with progress_bar() as bar:
        summary = model.score(
            text, progress=bar, start_token=False, window=1024, stride=1023, alternatives=0
        ).summary
    difference = (summary.perplexity or 0) / PUBLISHED - 1
    row = [f"{summary.token_count:,}", f"{summary.perplexity:.3f}", f"{difference:+.2%}"]
    print_table(["Tokens", "Perplexity", f"Against {PUBLISHED}"], [row])
    sys.exit(abs(difference) > TOLERANCE)


if __name__ == "__main__":
    main()
