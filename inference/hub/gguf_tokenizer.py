"""Building the tokenizer of a GGUF file, which holds a vocabulary but only names its pre-tokenizer.

transformers knows some of those names, and splits as GPT-2 does for any other. It also loses added
tokens that hold a space or a letter beyond Latin.
"""

from typing import TYPE_CHECKING, Any, NamedTuple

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
from inference.hub.tokenizer_json import (
    LLAMA_3_PATTERN,
    TEKKEN_PATTERN,
    byte_level_pre_tokenizer,
    fix_mistral_split_pattern,
)

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

CONTROL, USER_DEFINED = 3, 4  # the file's types for special tokens, and for other added ones
CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
QWEN_2_PATTERN = LLAMA_3_PATTERN.replace(r"\p{N}{1,3}", r"\p{N}")
QWEN_3_5_PATTERN = (
    CONTRACTION + r"|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
GPT_4O_PATTERN = (
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+"
    + CONTRACTION
    + r"?|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*"
    + CONTRACTION
    + r"?|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


class Pipeline(NamedTuple):
    """The steps around BPE that a pre-tokenizer's name stands for."""

    pattern: str | None = None  # it splits a text before merging. None is GPT-2's
    splits_digits: bool = False
    uses_nfc: bool = False  # these models' own files apply it, and llama.cpp does not
    ignores_merges: bool = False  # a word in the vocabulary is one token, whatever the merges
    adds_bos: bool = False  # if the file does not say


# By the file's `tokenizer.ggml.pre`.
PIPELINES = {
    "gpt-2": Pipeline(),
    "gpt-4o": Pipeline(GPT_4O_PATTERN),
    "tekken": Pipeline(TEKKEN_PATTERN, ignores_merges=True, adds_bos=True),
    "qwen35": Pipeline(QWEN_3_5_PATTERN, uses_nfc=True),
    **dict.fromkeys(["qwen2", "deepseek-r1-qwen"], Pipeline(QWEN_2_PATTERN, uses_nfc=True)),
    **dict.fromkeys(["mpt", "olmo"], Pipeline(uses_nfc=True)),
    **dict.fromkeys(["smollm", "starcoder", "refact"], Pipeline(splits_digits=True)),
    **dict.fromkeys(["dbrx", "smaug-bpe"], Pipeline(LLAMA_3_PATTERN)),
    **dict.fromkeys(
        ["llama3", "llama-v3", "llama-bpe", "lfm2", "pixtral"],
        Pipeline(LLAMA_3_PATTERN, ignores_merges=True, adds_bos=True),
    ),
}


def load_gguf_tokenizer(source: Source, header: GgufHeader) -> "PreTrainedTokenizerBase":
    """Build a GGUF file's tokenizer, or refuse the file if we do not know all of its steps."""
    kind = header.tokenizer.get("model")
    if kind == "llama":
        return _load_sentencepiece(source, header)
    if kind == "gpt2":
        return _load_byte_level(header)
    raise header.refusal(f"has a kind of tokenizer that we do not know ({kind})")


def _load_sentencepiece(source: Source, header: GgufHeader) -> "PreTrainedTokenizerBase":
    """Load a SentencePiece tokenizer with transformers, and correct its spaces and start token."""
    pretrained = AutoTokenizer.from_pretrained(source.name, **source.arguments)
    pretrained.chat_template = header.chat_template
    _use_sentencepiece_spacing(pretrained.backend_tokenizer, header)
    _set_bos(pretrained.backend_tokenizer, header, add_if_unspecified=True)
    return pretrained


def _load_byte_level(header: GgufHeader) -> PreTrainedTokenizerFast:
    """Build a byte-level BPE tokenizer, or refuse a file whose pre-tokenizer we do not know."""
    name = header.tokenizer.get("pre")
    if name in (None, "default"):
        raise header.refusal("does not name its pre-tokenizer")
    if name not in PIPELINES:
        raise header.refusal(f"names a pre-tokenizer that we do not know ({name})")
    pipeline = PIPELINES[name]
    tokenizer = _build_bpe(header.tokenizer, pipeline)
    _set_bos(tokenizer, header, add_if_unspecified=pipeline.adds_bos)
    special_tokens = {}
    for role in ("bos_token", "eos_token"):
        token_id = header.tokenizer.get(f"{role}_id")
        if token_id is not None:
            special_tokens[role] = tokenizer.id_to_token(token_id)
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, chat_template=header.chat_template, **special_tokens
    )


def _build_bpe(fields: dict[str, Any], pipeline: Pipeline) -> Tokenizer:
    """Build a byte-level BPE tokenizer from the file's tokens and merges."""
    ids = {token: index for index, token in enumerate(fields["tokens"])}
    merges = [tuple(merge.split(" ")) for merge in fields["merges"]]
    tokenizer = Tokenizer(models.BPE(ids, merges, ignore_merges=pipeline.ignores_merges))
    tokenizer.pre_tokenizer = _pre_tokenizer(pipeline)
    tokenizer.decoder = decoders.ByteLevel()
    if pipeline.uses_nfc:
        tokenizer.normalizer = normalizers.NFC()
    tokenizer.add_tokens(
        [
            AddedToken(token, special=kind == CONTROL, normalized=False)
            for token, kind in zip(fields["tokens"], fields.get("token_type", ()), strict=False)
            if kind in (CONTROL, USER_DEFINED)
        ]
    )
    # A Mistral file made from a faulty tokenizer.json names Llama 3's split pattern. Any other
    # tokenizer is left as it is.
    fix_mistral_split_pattern(tokenizer)
    return tokenizer


def _pre_tokenizer(pipeline: Pipeline) -> pre_tokenizers.PreTokenizer:
    if pipeline.pattern:
        return byte_level_pre_tokenizer(pipeline.pattern)
    gpt2 = pre_tokenizers.ByteLevel(add_prefix_space=False)
    if pipeline.splits_digits:
        return pre_tokenizers.Sequence([pre_tokenizers.Digits(individual_digits=True), gpt2])
    return gpt2


def _set_bos(tokenizer: Tokenizer, header: GgufHeader, add_if_unspecified: bool) -> None:
    """Make the tokenizer add a start token if the file asks for one, and no other special token.

    `add_if_unspecified` decides where the file does not say.
    """
    bos_id = header.tokenizer.get("bos_token_id")
    tokenizer.post_processor = processors.Sequence([])
    if bos_id is not None and header.tokenizer.get("add_bos_token", add_if_unspecified):
        # In the template, $A stands for the text, and "start" for this token.
        token = {"id": "start", "ids": [bos_id], "tokens": [tokenizer.id_to_token(bos_id)]}
        tokenizer.post_processor = processors.TemplateProcessing("start $A", special_tokens=[token])


def _use_sentencepiece_spacing(tokenizer: Tokenizer, header: GgufHeader) -> None:
    """Make the tokenizer handle spaces as SentencePiece does.

    With `add_space_prefix`, every stretch of text between added tokens gets a leading space, even
    if it starts with one already. Without that setting, none does.
    """
    adds_space = header.tokenizer.get("add_space_prefix", True)
    prefix = [normalizers.Prepend("▁")] if adds_space else []
    tokenizer.normalizer = normalizers.Sequence([*prefix, normalizers.Replace(" ", "▁")])
    tokenizer.pre_tokenizer = None
    decoding = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    strip = decoders.Strip(" ", left=1 if adds_space else 0, right=0)
    tokenizer.decoder = decoders.Sequence([*decoding, strip])
