"""Reading a model's tokenizer.json, so that this file alone decides the token ids.

transformers keeps only the file's vocabulary, and builds the other steps as its class for that
architecture has them. SmolLM2 loses the step that separates digits in this way.
"""

import json
from pathlib import Path
from typing import TYPE_CHECKING

import tokenizers
from tokenizers import Regex, pre_tokenizers

from inference.hub.source import Source

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

# The patterns that split a text before merging, as in Llama 3's and Mistral's tokenizer files.
LLAMA_3_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
TEKKEN_PATTERN = (
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+"
    r"|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*"
    r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
TEKKEN_FIRST_BYTE = 1000  # its 256 bytes come in order, after this many special tokens


def find_tokenizer_json(source: Source, pretrained: "PreTrainedTokenizerBase") -> Path | None:
    """Return the path of the tokenizer.json that defines the ids.

    It is None where they come from older files, a GGUF file, or the model's remote code.
    """
    is_remote_code = not type(pretrained).__module__.startswith("transformers.")
    is_fast = hasattr(pretrained, "backend_tokenizer")
    if source.gguf or is_remote_code or not is_fast:
        return None
    path = source.folder / "tokenizer.json"  # loading `pretrained` has downloaded it
    return path if path.is_file() else None


def read_tokenizer_json(path: Path) -> tokenizers.Tokenizer:
    """Load a tokenizer.json, turn off truncation and padding, and correct Mistral's pattern."""
    tokenizer = tokenizers.Tokenizer.from_file(str(path))
    tokenizer.no_truncation()  # these two are left over from training
    tokenizer.no_padding()
    fix_mistral_split_pattern(tokenizer)
    return tokenizer


def use_tokenizer_json(pretrained: "PreTrainedTokenizerBase", path: Path) -> None:
    """Make `pretrained` encode with this file. It still names special tokens and writes chats."""
    tokenizer = read_tokenizer_json(path)
    in_file = {token.content: token for token in tokenizer.get_added_tokens_decoder().values()}
    # tokenizer_config.json may add tokens, or declare the file's to be special.
    for _, token in sorted(pretrained.added_tokens_decoder.items()):
        file_token = in_file.get(token.content)
        if file_token is None:
            tokenizer.add_tokens([token])
        elif token.special and not file_token.special:
            file_token.special = True
            tokenizer.add_tokens([file_token])
    pretrained._tokenizer = tokenizer  # `backend_tokenizer` cannot be set


def fix_mistral_split_pattern(tokenizer: tokenizers.Tokenizer) -> None:
    """Restore the split pattern of a Mistral tokenizer whose file was written with Llama 3's.

    This is transformers' `fix_mistral_regex`. That flag is absent from 4.51.3, and goes by the
    model's name and type, so it would also rewrite other tokenizers. We go by the vocabulary.
    """
    printable = range(ord("!"), ord("~") + 1)
    is_tekken = all(tokenizer.id_to_token(TEKKEN_FIRST_BYTE + n) == chr(n) for n in printable)
    if is_tekken and tokenizer.pre_tokenizer is not None:
        steps = json.loads(tokenizer.pre_tokenizer.__getstate__()).get("pretokenizers", [])
        if any(step.get("pattern") == {"Regex": LLAMA_3_PATTERN} for step in steps):
            tokenizer.pre_tokenizer = byte_level_pre_tokenizer(TEKKEN_PATTERN)


def byte_level_pre_tokenizer(pattern: str) -> pre_tokenizers.PreTokenizer:
    """Return a byte-level pre-tokenizer that splits a text with this pattern."""
    as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    return pre_tokenizers.Sequence([pre_tokenizers.Split(Regex(pattern), "isolated"), as_bytes])
