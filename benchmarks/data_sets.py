"""The command's peak memory as a data set of conversations grows, with a small random model."""

import gzip
import json
import tempfile
from pathlib import Path

import pyarrow.parquet

from benchmarks.common import SMALL_MODEL, print_table, prose, seconds
from benchmarks.memory import in_new_process, peak_megabytes

SIZES = (3_000, 30_000)


def save_model(folder: str) -> None:
    """Save a random model with a real chat template, so tiny that the rows set the pace."""
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(SMALL_MODEL)
    tokenizer = tokenizer.train_new_from_iterator([prose()], 1000, show_progress=False)
    tokenizer.save_pretrained(folder)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 1}
    config = transformers.LlamaConfig(vocab_size=len(tokenizer), num_hidden_layers=1, **sizes)
    transformers.LlamaForCausalLM(config).save_pretrained(folder)


def write_data_set(path: Path, size: int) -> None:
    """Write `size` conversations of three short turns, as Parquet or gzipped JSON Lines."""
    text = prose()
    cuts = (row * 31 % (len(text) - 60) for row in range(size))
    turns = (("system", 0), ("user", 12), ("assistant", 24))
    rows = [
        {"messages": [{"role": role, "content": text[cut + n : cut + n + 12]} for role, n in turns]}
        for cut in cuts
    ]
    if path.suffix == ".parquet":
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path)
    else:
        path.write_bytes(gzip.compress("\n".join(map(json.dumps, rows)).encode()))


def score(path: Path, model: str) -> list[str]:
    """Run the `score` command in this process, and return its seconds and peak MB as cells."""
    from token_surprise.cli import main

    flags = ["--model", model, "--cache-mb", "0", "--output", f"{path}.csv"]
    took = seconds(main, ["score", str(path), *flags])
    return [f"{took:.0f}", f"{peak_megabytes():,.0f}"]


def main() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        in_new_process(save_model, model := str(folder / "model"))
        for path in (folder / "chats.jsonl.gz", folder / "chats.parquet"):
            for size in SIZES:
                in_new_process(write_data_set, path, size)
                rows.append([path.name, f"{size:,}", *in_new_process(score, path, model)])
    print_table(["File", "Rows", "Seconds", "Peak, MB"], rows)


if __name__ == "__main__":
    main()
