"""Which files in a folder are a model's, which one is damaged, and whether any has changed."""

import json
import zipfile
from fnmatch import fnmatch
from pathlib import Path

from safetensors import SafetensorError, safe_open

from inference.errors import InputError

# A folder may also hold a trainer's state, logs and results, which are no part of the model.
PATTERNS = (
    # Weights, code and licence.
    "*.safetensors",
    "*model*.bin",
    "*.index.json",
    "*.py",
    "LICENSE*",
    # Configurations.
    "config.json",
    "generation_config.json",
    "adapter_config.json",
    "*quant*config.json",
    # The tokenizer and the chat template.
    "tokenizer.json",
    "tokenizer_config.json",
    "added_tokens.json",
    "special_tokens_map.json",
    "vocab.json",
    "vocab.txt",
    "merges.txt",
    "*.model",
    "*.tiktoken",
    "tekken.json",
    "emoji.json",
    "chat_template.jinja",
    "chat_template.json",
    "*processor_config.json",
)
LOADED_EVEN_IF_DAMAGED = ("generation_config.json", "chat_template.json", "merges.txt")
ZIP_MAGIC = b"PK"
MAX_UNMERGED_TOKENS = 1024  # of a byte-level vocabulary: its bytes and its special tokens


def is_model_file(name: str) -> bool:
    return "/" not in name and any(fnmatch(name, pattern) for pattern in PATTERNS)


def model_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*") if is_model_file(path.name) and path.is_file())


def file_stamps(files: list[Path]) -> list[tuple[str, int, int]]:
    """Return each file's name, size and modification time, which change when it is written again.

    Weights are too large to be hashed.
    """
    return [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files]


def check_files(name: str, files: list[Path]) -> None:
    """Raise an error that names the first damaged file, if there is one."""
    for path in files:
        if _is_damaged(path):
            raise InputError(
                f"The file {path.name} of {name} is cut short or damaged; delete it, and download "
                "or copy it again."
            )


def check_for_silent_damage(name: str, folder: Path) -> None:
    """Check the files that transformers loads even when damaged, which would change the results."""
    paths = [folder / filename for filename in LOADED_EVEN_IF_DAMAGED]
    check_files(name, [path for path in paths if path.is_file()])


def _is_damaged(path: Path) -> bool:
    """Tell whether a file fails the quick check for its kind. Other kinds count as whole."""
    try:
        if path.suffix == ".json":
            json.loads(path.read_bytes())
        elif path.suffix == ".safetensors":
            safe_open(path, "pt")
        elif path.suffix == ".bin":
            return _is_truncated_archive(path)
        elif path.name == "merges.txt":
            return _lacks_merges(path)
    except (ValueError, SafetensorError):
        return True
    return False


def _is_truncated_archive(path: Path) -> bool:
    """Tell whether a torch file is empty, or starts as a zip archive but is not a whole one.

    torch's older format is no archive, and cannot be checked without loading it.
    """
    with path.open("rb") as file:
        first_bytes = file.read(len(ZIP_MAGIC))
        if not first_bytes:
            return True
        return first_bytes == ZIP_MAGIC and not zipfile.is_zipfile(file)


def _lacks_merges(path: Path) -> bool:
    """Tell whether merges.txt is too short for its vocabulary.

    In a byte-level vocabulary, nearly every token comes from a merge.
    """
    vocabulary = path.with_name("vocab.json")
    if path.with_name("tokenizer.json").exists() or not vocabulary.exists():
        return False  # the merges are not read
    if _is_damaged(vocabulary):
        return False  # vocab.json is reported as the damaged file instead
    tokens = json.loads(vocabulary.read_bytes())
    merges = path.read_bytes().splitlines()
    is_byte_level = "Ġ" in tokens  # byte-level BPE writes a space as Ġ
    return is_byte_level and len(tokens) - len(merges) > MAX_UNMERGED_TOKENS
