"""The whole command on a reading-time table of 150 participants, against one participant's."""

import csv
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.common import GPT2, parser, print_table, prose

WORDS, WORDS_PER_STORY, PARTICIPANTS, ROUNDS = 2000, 200, 150, 3
OUTPUTS = {"Your own table": ["--measures", "surprisal"], "CSV with every figure": []}


def write_table(path: Path, participants: int) -> None:
    """Write a CSV file in which each participant has a random reading time for the same words."""
    words, draw = prose().split()[:WORDS], random.Random(0)
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["participant", "item", "zone", "word", "rt"])
        for participant in range(participants):
            for index, word in enumerate(words):
                story, zone = divmod(index, WORDS_PER_STORY)
                rt = round(draw.lognormvariate(5.8, 0.3))
                writer.writerow([f"p{participant}", story + 1, zone + 1, word, rt])


def run(path: Path, flags: list[str]) -> tuple[float, float]:
    """Return the command's seconds and its peak memory in megabytes."""
    reading = ["--space-mark", ""]  # the prose has names with underscores, which are not spaces
    command = [sys.executable, "-m", "token_surprise", "score", str(path), *reading, *flags]
    began = time.perf_counter()
    process = subprocess.Popen([*command, "--output", f"{path}.out.csv"], stderr=subprocess.PIPE)
    assert process.stderr
    messages = process.stderr.read().decode()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"This command failed: {' '.join(command)}\n{messages}")
    return time.perf_counter() - began, usage.ru_maxrss / 1000


def main() -> None:
    model = ["--model", parser(__doc__, GPT2).parse_args().model]
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        one, many = Path(folder, "one.csv"), Path(folder, "many.csv")
        write_table(one, 1)
        write_table(many, PARTICIPANTS)
        run(one, model)  # so that the model is downloaded, and its kernels are compiled
        for name, flags in OUTPUTS.items():
            rounds = [(*run(one, model + flags), *run(many, model + flags)) for _ in range(ROUNDS)]
            short, small, long, large = map(median, zip(*rounds, strict=True))
            figures = f"{short:.1f}", f"{long:.1f}", f"{long / short:.2f}", f"{large - small:.0f}"
            rows.append([name, *figures])
    print_table(["Output", "One participant, s", "150, s", "Ratio", "More memory, MB"], rows)


if __name__ == "__main__":
    main()
