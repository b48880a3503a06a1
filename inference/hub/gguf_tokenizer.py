"""A GGUF file holds a vocabulary, and only the name of the steps that cut a text before merging.

transformers knows some of those names, and cuts as GPT-2 does for any other. It also loses added
tokens that hold a space or a letter beyond Latin.
"""

from typing import Any, NamedTuple

from tokenizers import (
    AddedToken,
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
)
from transformers import AutoTokenizer, PreTrainedTokenizerFast

from inference.hub.gguf_file import GgufHeader
from inference.hub.source import Source
from inference.hub.tokenizer_json import LLAMA_3_CUTS, TEKKEN_CUTS, bytes_cut_by, correct_mistral

CONTROL, USER_DEFINED = 3, 4  # the file's types for special tokens, and for other added ones
CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
QWEN_2_CUTS = LLAMA_3_CUTS.replace(r"\p{N}{1,3}", r"\p{N}")
QWEN_3_5_CUTS = (
    CONTRACTION + r"|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
GPT_4O_CUTS = (
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+"
    + CONTRACTION
    + r"?|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*"
    + CONTRACTION
    + r"?|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


class Steps(NamedTuple):
    cuts: str | None = None  # None is GPT-2's
    splits_digits: bool = False
    composes: bool = False  # NFC, which these models' own files apply and llama.cpp does not
    takes_whole_words: bool = False  # a word in the vocabulary is one token, whatever the merges
    adds_start: bool = False  # if the file does not say


# By the file's `tokenizer.ggml.pre`.
STEPS = {
    "gpt-2": Steps(),
    "gpt-4o": Steps(GPT_4O_CUTS),
    "tekken": Steps(TEKKEN_CUTS, takes_whole_words=True, adds_start=True),
    "qwen35": Steps(QWEN_3_5_CUTS, composes=True),
    **dict.fromkeys(["qwen2", "deepseek-r1-qwen"], Steps(QWEN_2_CUTS, composes=True)),
    **dict.fromkeys(["mpt", "olmo"], Steps(composes=True)),
    **dict.fromkeys(["smollm", "starcoder", "refact"], Steps(splits_digits=True)),
    **dict.fromkeys(["dbrx", "smaug-bpe"], Steps(LLAMA_3_CUTS)),
    **dict.fromkeys(
        ["llama3", "llama-v3", "llama-bpe", "lfm2", "pixtral"],
        Steps(LLAMA_3_CUTS, takes_whole_words=True, adds_start=True),
    ),
}


def load_gguf_tokenizer(source: Source, header: GgufHeader) -> Any:
    kind, name = header.tokenizer.get("model"), header.tokenizer.get("pre")
    if kind == "llama":
        pretrained = AutoTokenizer.from_pretrained(source.name, **source.arguments)
        pretrained.chat_template = header.chat_template
        _space_as_sentencepiece(pretrained.backend_tokenizer, header)
        _add_start(pretrained.backend_tokenizer, header, by_default=True)
        return pretrained
    if kind != "gpt2":
        raise header.refusal(f"has a kind of tokenizer that we do not know ({kind})")
    if name in (None, "default"):
        raise header.refusal("does not name its pre-tokenizer")
    if name not in STEPS:
        raise header.refusal(f"names a pre-tokenizer that we do not know ({name})")
    tokenizer = _byte_level(header.tokenizer, STEPS[name])
    _add_start(tokenizer, header, STEPS[name].adds_start)
    ids = {role: header.tokenizer.get(f"{role}_id") for role in ("bos_token", "eos_token")}
    roles = {role: tokenizer.id_to_token(n) for role, n in ids.items() if n is not None}
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, chat_template=header.chat_template, **roles
    )


def _byte_level(stored: dict[str, Any], steps: Steps) -> Tokenizer:
    ids = {token: index for index, token in enumerate(stored["tokens"])}
    merges = [tuple(merge.split(" ")) for merge in stored["merges"]]
    tokenizer = Tokenizer(models.BPE(ids, merges, ignore_merges=steps.takes_whole_words))
    cut: pre_tokenizers.PreTokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    if steps.cuts:
        cut = bytes_cut_by(steps.cuts)
    elif steps.splits_digits:
        cut = pre_tokenizers.Sequence([pre_tokenizers.Digits(individual_digits=True), cut])
    tokenizer.pre_tokenizer, tokenizer.decoder = cut, decoders.ByteLevel()
    if steps.composes:
        tokenizer.normalizer = normalizers.NFC()
    tokenizer.add_tokens(
        [
            AddedToken(token, special=kind == CONTROL, normalized=False)
            for token, kind in zip(stored["tokens"], stored.get("token_type", ()), strict=False)
            if kind in (CONTROL, USER_DEFINED)
        ]
    )
    correct_mistral(tokenizer)  # a file made from a faulty tokenizer.json names Llama 3's cuts
    return tokenizer


def _add_start(tokenizer: Tokenizer, header: GgufHeader, by_default: bool) -> None:
    start = header.tokenizer.get("bos_token_id")
    tokenizer.post_processor = processors.Sequence([])
    if start is not None and header.tokenizer.get("add_bos_token", by_default):
        token = {"id": "start", "ids": [start], "tokens": [tokenizer.id_to_token(start)]}
        tokenizer.post_processor = processors.TemplateProcessing("start $A", special_tokens=[token])


def _space_as_sentencepiece(tokenizer: Tokenizer, header: GgufHeader) -> None:
    """Its space goes before every stretch of text, even one that has a space, or before none."""
    adds_space = header.tokenizer.get("add_space_prefix", True)
    prefix = [normalizers.Prepend("▁")] if adds_space else []
    tokenizer.normalizer = normalizers.Sequence([*prefix, normalizers.Replace(" ", "▁")])
    tokenizer.pre_tokenizer = None
    spelling = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    tokenizer.decoder = decoders.Sequence([*spelling, decoders.Strip(" ", len(prefix), 0)])
