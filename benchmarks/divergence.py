"""Our KL divergence against llama.cpp's, on GGUF files that its quantizer makes; and our cost."""

import re
import subprocess
import tempfile
from pathlib import Path
from statistics import median

import numpy as np
from huggingface_hub import snapshot_download

import token_surprise
from benchmarks.common import parser, print_table, seconds
from benchmarks.peers.gguf_files import write_gguf

CHUNK, CHUNKS = 512, 8
THEIR_LINES = {
    "Mean KL": r"Mean\s+KLD:",
    "Median KL": r"Median\s+KLD:",
    "99th percentile": r"99\.0%\s+KLD:",
    "Largest KL": r"Maximum KLD:",
    "Same top, %": r"Same top p:",
    "Perplexity ratio": r"Mean PPL\(Q\)/PPL\(base\)\s*:",
    "RMS change in p, %": r"RMS Δp\s*:",
}


def run(*command: object) -> str:
    return subprocess.check_output(list(map(str, command)), stderr=subprocess.STDOUT, text=True)


def ours(base: token_surprise.Model, other: token_surprise.Model, ids: list[int]) -> list[float]:
    """Return our figures, in the order of `THEIR_LINES`, on the tokens that llama.cpp uses.

    llama.cpp reads each chunk alone, without a start token, and scores its second half.
    """
    rows = []
    for start in range(0, CHUNK * CHUNKS, CHUNK):
        result = token_surprise.divergence(
            base, other, ids[start : start + CHUNK], start_token=False
        )
        sides = zip(result.tokens, result.a.tokens, result.b.tokens, strict=True)
        scored = [(t.kl, t.same_top, t.delta_p, a.logprob, b.logprob) for t, a, b in sides]
        rows += scored[CHUNK // 2 + 1 :]
    kl, same, delta_p, a, b = np.array(rows, np.float64).T
    spread = [kl.mean(), np.median(kl), np.percentile(kl, 99), kl.max()]
    return [*spread, 100 * same.mean(), np.exp((a - b).mean()), 100 * np.sqrt((delta_p**2).mean())]


def cost(base: token_surprise.Model, other: token_surprise.Model, ids: list[int]) -> float:
    """Return the time of `divergence`, as a multiple of scoring with both models."""
    both = seconds(lambda: (base.score(ids), other.score(ids)))
    return seconds(token_surprise.divergence, base, other, ids) / both


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("programs", type=Path, help="The folder of llama.cpp's programs.")
    flags.add_argument("text", type=Path, help="A text of at least 4,096 tokens.")
    given = flags.parse_args()
    base = token_surprise.load(given.model, cache_mb=0)
    ids, columns = base.tokenizer.encode(given.text.read_text(encoding="utf-8")), {}
    with tempfile.TemporaryDirectory() as folder:
        whole, logits = Path(folder, "f32.gguf"), Path(folder, "logits")
        files = snapshot_download(given.model, allow_patterns=["*.json", "model.safetensors"])
        write_gguf(Path(files), "F32", whole)
        measure = [given.programs / "llama-perplexity", "-f", given.text, "-c", CHUNK, "-b", CHUNK]
        measure += ["--chunks", CHUNKS, "--no-escape", "--kl-divergence-base", logits]
        run(*measure, "-m", whole)
        for kind in ("Q8_0", "Q4_0"):
            path = Path(folder, f"{kind}.gguf")
            run(given.programs / "llama-quantize", whole, path, kind)
            report = run(*measure, "-m", path, "--kl-divergence")
            found = (re.findall(rf"{line}\s*([-\d.]+)", report)[0] for line in THEIR_LINES.values())
            other = token_surprise.load(path, cache_mb=0)
            columns[f"{kind}, ours"] = ours(base, other, ids)
            columns[f"{kind}, llama.cpp"] = list(map(float, found))
    rows = zip(THEIR_LINES, *([f"{v:.5g}" for v in each] for each in columns.values()), strict=True)
    print_table(["", *columns], list(rows))
    ratio = median(cost(base, other, ids[:1000]) for _ in range(5))
    print(
        f"On 1,000 tokens, divergence takes {ratio:.2f} times as long as scoring with both models."
    )


if __name__ == "__main__":
    main()
