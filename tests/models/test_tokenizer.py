import json
from functools import cache

import pytest
import transformers
from hypothesis import assume, example, given
from hypothesis import strategies as st

import token_surprise
from inference.errors import InputError
from inference.text.tokenizer import Tokenizer
from inference.text.vocabulary import Detokenizer
from tests import tiny
from tests.helpers import GPT2, PYTHIA, SMOL
from tests.reference import plain_tokenizer

KINDS = {
    "byte-level": lambda: transformers.AutoTokenizer.from_pretrained(GPT2),
    "byte-level, normalising": lambda: transformers.AutoTokenizer.from_pretrained(PYTHIA),
    "byte-level, lacking bytes": lambda: plain_tokenizer(SMOL),
    "sentencepiece": tiny.sentencepiece_style,
    "unigram": lambda: transformers.AutoTokenizer.from_pretrained("google-t5/t5-small"),
    "without offsets": transformers.ByT5Tokenizer,
}
AWKWARD = [
    " ",
    "  ",
    "\n",
    "\r\n",
    "\t",
    "▁",
    "🦔",
    "e\u0301",
    "\ufffd",
    "<|endoftext|>",
    "</s>",
    "the",
]
texts = st.lists(st.sampled_from(AWKWARD) | st.text(min_size=1, max_size=5), min_size=1).map(
    "".join
)


@cache
def tokenizer(kind):
    pretrained = KINDS[kind]()
    return Tokenizer(pretrained, len(pretrained))


@pytest.mark.parametrize("kind", KINDS)
@given(text=texts)
@example(text="Привет, 世界, नमस्ते")
@example(text="a   b\n\n\tc ")
def test_token_texts_join_to_the_input(kind, text):
    assume(tokenizer(kind).encode(text))
    split = tokenizer(kind).split(text)
    assert "".join(split.texts) == text
    assert len(split.texts) == len(split.ids)


@pytest.mark.parametrize("kind", list(KINDS)[:4])
@given(text=texts)
def test_streamed_pieces_join_to_the_whole_reply(kind, text):
    ours = tokenizer(kind)
    ids = ours.encode(text)
    whole = ours.pretrained.decode(ids, clean_up_tokenization_spaces=False)
    assert "".join(ours.vocabulary.texts(ids)) == whole


@given(ids=st.lists(st.integers(94, 260) | st.integers(0, 50256)))
def test_streamed_pieces_join_even_when_the_bytes_are_not_text(ids):
    ours = tokenizer("byte-level")
    detokenizer = Detokenizer(ours.vocabulary, opens_text=False)
    streamed = "".join(map(detokenizer.add, ids)) + detokenizer.flush()
    assert streamed == ours.pretrained.decode(
        ids, skip_special_tokens=True, clean_up_tokenization_spaces=False
    )


@pytest.mark.parametrize(
    ("kind", "text", "pieces"),
    [
        ("byte-level", "🦔 ok", ["", "", "🦔", " ok"]),
        ("byte-level", "a 🦔", ["a", " ", "", "🦔"]),
        ("sentencepiece", "🦔", ["", "", "", "", "🦔"]),
        ("byte-level, normalising", "cafe\u0301 🦔", ["c", "af", "e\u0301", " ", "", "🦔"]),
        ("unigram", "the  big\ndog", ["the", "  big", "\ndog"]),
    ],
)
def test_a_split_character_belongs_to_the_token_that_completes_it(kind, text, pieces):
    assert tokenizer(kind).split(text).texts == pieces


@pytest.mark.parametrize("kind", ["byte-level", "sentencepiece"])
def test_token_bytes_are_the_true_bytes(kind):
    ours = tokenizer(kind)
    ids = ours.encode("🦔 ok")
    assert b"".join(ours.vocabulary.bytes[i] for i in ids).lstrip() == "🦔 ok".encode()
    assert "\\x94" in [ours.vocabulary.labels[i] for i in ids]


@pytest.mark.parametrize("kind", KINDS)
def test_text_that_spells_a_special_token_is_ordinary_text(kind):
    ours = tokenizer(kind)
    assert ours.pretrained.eos_token_id not in ours.split(f"a {ours.pretrained.eos_token} b").ids


@pytest.mark.parametrize("kind", list(KINDS)[:3])
def test_every_byte_level_token_is_spelled_as_its_decoder_spells_it(kind):
    pretrained, vocabulary = tokenizer(kind).pretrained, tokenizer(kind).vocabulary
    ids = sorted({*vocabulary.ids.values()} - vocabulary.special.keys())
    expected = pretrained.backend_tokenizer.decode_batch([[index] for index in ids])
    assert [vocabulary.bytes[index].decode(errors="replace") for index in ids] == expected


def test_a_tokenizer_that_loses_text_is_pointed_out():
    lossy = tokenizer("byte-level, lacking bytes")
    assert "position 2 (U+0004)" in lossy.split("ab\x04c").notes[0]
    assert lossy.split("abc").notes == tokenizer("sentencepiece").split(" a b").notes == ()
    with pytest.raises(InputError, match="no token"):
        lossy.split("\x04")


@pytest.mark.parametrize(
    ("kind", "start"),
    [("sentencepiece", "<s>"), ("byte-level, lacking bytes", "<|endoftext|>"), ("unigram", "</s>")],
)
def test_the_start_token(kind, start):
    assert tokenizer(kind).vocabulary.labels[tokenizer(kind).start_id] == start


def test_bos_comes_before_eos_as_the_start_token():
    pretrained = tiny.sentencepiece_style()
    pretrained.backend_tokenizer.post_processor = None
    ours = Tokenizer(pretrained, len(pretrained))
    assert (ours.added_start_id, ours.start_id) == (None, pretrained.bos_token_id)


@pytest.mark.parametrize(("named", "start"), [(1, "<s>"), (None, "</s>"), (270, "</s>")])
def test_a_start_token_that_only_the_configuration_names(tmp_path, named, start):
    """As SmolLM3's. A number that is no special token is some class's default."""
    tiny.save(tmp_path, "llama")
    for name, change in [
        ("config.json", {"bos_token_id": named}),
        ("tokenizer_config.json", {"bos_token": None}),
        ("tokenizer.json", {"post_processor": None}),
    ]:
        stored = json.loads((tmp_path / name).read_text())
        (tmp_path / name).write_text(json.dumps(stored | change))
    assert token_surprise.load(tmp_path).score("Owls").settings.start_token == start
