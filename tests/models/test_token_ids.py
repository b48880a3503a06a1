"""Token ids are those of the model's own tokenizer.json, as the tokenizers library reads it."""

import json
from pathlib import Path

import pytest
import tokenizers
import transformers
from huggingface_hub import hf_hub_download
from tokenizers import models, normalizers, pre_tokenizers

from inference.check import TOKENIZER_TEXTS
from inference.hub.source import find_source
from inference.hub.tokenizer_files import load_tokenizer
from inference.hub.tokenizer_json import LLAMA_3_PATTERN, byte_level_pre_tokenizer
from inference.settings import LoadOptions
from inference.text.vocabulary import BYTE_ALPHABET
from tests import tiny
from tests.helpers import BERT, GPT2, PYTHIA, SMOL, user
from token_surprise.cli import main

STEPS = "Steps:\n\n1. Boil water.\n\n2. Add tea."


def ours(name, **more):
    options = LoadOptions(model=str(name), **more)
    return load_tokenizer(options, find_source(options))


def ids_by(file, text):
    return file.encode(text, add_special_tokens=False).ids


def assert_same_ids(tokenizer, file):
    for text in TOKENIZER_TEXTS:
        expected = ids_by(file, text)
        assert tokenizer.encode(text) == tokenizer.encode_parsing_special(text) == expected
        assert (
            tokenizer.split(text).ids == tokenizer.split(text, parse_special=True).ids == expected
        )
        assert (
            tokenizer.with_added_start(expected) + tokenizer.added_end_ids == file.encode(text).ids
        )


def change(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def save_with_digits_apart(folder, kind="LlamaTokenizer"):
    """The file has steps that transformers' class lacks."""
    tiny.save(folder, "llama")
    file = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    file.normalizer = normalizers.Lowercase()
    file.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Digits(), pre_tokenizers.Metaspace(prepend_scheme="always")]
    )
    file.save(str(folder / "tokenizer.json"))
    change(folder / "tokenizer_config.json", tokenizer_class=kind)
    return file


@pytest.mark.parametrize(("text", "bits"), [(STEPS, 66.43), ("x =  42", 36.23)])
def test_smollm2_reads_digits_as_it_was_trained_to(smol, text, bits):
    total = sum(token.surprisal for token in smol.score(text).tokens)
    assert total == pytest.approx(bits, abs=0.01)


@pytest.mark.parametrize("name", [SMOL, GPT2, PYTHIA, BERT])
def test_real_tokenizers(name):
    file = tokenizers.Tokenizer.from_file(hf_hub_download(name, "tokenizer.json"))
    assert_same_ids(ours(name), file)


def test_a_chats_prompt():
    chat = ours(SMOL).chat
    file = tokenizers.Tokenizer.from_file(hf_hub_download(SMOL, "tokenizer.json"))
    assert chat.encode(user(STEPS)) == ids_by(file, chat.text(user(STEPS), wants_reply=True))


@pytest.mark.parametrize("kind", ["LlamaTokenizer", "GemmaTokenizer", "Qwen2Tokenizer"])
def test_the_file_wins_over_the_class_that_is_named(tmp_path, kind):
    file = save_with_digits_apart(tmp_path, kind)
    assert_same_ids(ours(tmp_path), file)


def test_an_adapter_uses_its_own_tokenizer_if_it_has_one(tmp_path):
    base, adapter = tmp_path / "base", tmp_path / "adapter"
    file = save_with_digits_apart(base)
    adapter.mkdir()
    assert_same_ids(ours(base, adapter=str(adapter)), file)

    trained_with = tiny.sentencepiece_style()
    trained_with.chat_template = "[{{ messages[0].content }}]"
    trained_with.save_pretrained(adapter)
    tokenizer = ours(base, adapter=str(adapter))
    assert_same_ids(tokenizer, tokenizers.Tokenizer.from_file(str(adapter / "tokenizer.json")))
    assert tokenizer.chat.text(user("Hi"), wants_reply=True) == "[Hi]"


def test_tokens_that_only_the_tokenizers_configuration_has_are_kept(tmp_path):
    file = save_with_digits_apart(tmp_path)
    file.add_tokens(["<turn>"])
    file.enable_truncation(4)
    file.save(str(tmp_path / "tokenizer.json"))
    turn = file.token_to_id("<turn>")
    added = {
        turn: {"content": "<turn>", "special": True},
        turn + 1: {"content": "<tool>", "special": False},
    }
    change(tmp_path / "tokenizer_config.json", added_tokens_decoder=added)
    tokenizer = ours(tmp_path)
    assert tokenizer.encode_parsing_special("<turn><tool>" * 3) == [turn, turn + 1] * 3
    assert turn not in tokenizer.encode("<turn>")


def save_with_llama_3s_cuts(folder, special_count):
    """As Mistral Small 3.1's files if there are 1,000 special tokens, but with few merges."""
    merges = [("'", "T"), ("T", "h"), ("Th", "e"), ("'", "The"), ("i", "P"), ("1", "2")]
    pieces = [f"<SPECIAL_{n}>" for n in range(special_count)]
    pieces += [*sorted(BYTE_ALPHABET, key=BYTE_ALPHABET.get), *map("".join, merges)]
    file = tokenizers.Tokenizer(models.BPE({piece: n for n, piece in enumerate(pieces)}, merges))
    file.pre_tokenizer, file.decoder = (
        byte_level_pre_tokenizer(LLAMA_3_PATTERN),
        tokenizers.decoders.ByteLevel(),
    )
    transformers.PreTrainedTokenizerFast(tokenizer_object=file).save_pretrained(folder)
    transformers.MistralConfig(vocab_size=len(pieces)).save_pretrained(folder)
    change(Path(folder, "config.json"), transformers_version="4.50.0")
    return file


def test_mistrals_file_gets_the_correction_that_transformers_offers(tmp_path):
    file = save_with_llama_3s_cuts(tmp_path, 1000)
    tokenizer = ours(tmp_path)
    assert tokenizer.encode("iPhone 12") != ids_by(file, "iPhone 12")
    # Its flag reaches this only for a vocabulary of over 100,000.
    patch = transformers.PreTrainedTokenizerFast._patch_mistral_regex
    assert_same_ids(tokenizer, patch(file, str(tmp_path), is_local=True, fix_mistral_regex=True))


def test_a_mistral_model_with_another_vocabulary_keeps_its_cuts(tmp_path):
    file = save_with_llama_3s_cuts(tmp_path, 3)
    assert_same_ids(ours(tmp_path), file)


def test_check_fails_if_the_ids_are_not_the_files(tmp_path, capsys, monkeypatch):
    save_with_digits_apart(tmp_path)
    command = ["check", "--model", str(tmp_path), "--device", "cpu", "--engine", "plain"]
    main(command)
    assert "Tokenizing  9 of 9 texts" in capsys.readouterr().out

    monkeypatch.setattr("inference.hub.tokenizer_files.use_tokenizer_json", lambda *_: None)
    with pytest.raises(SystemExit, match="1"):
        main(command)
    assert "Failed: our token ids are not the model's" in capsys.readouterr().out
    with pytest.raises(SystemExit, match="1"):
        main([*command, "--format", "json"])
    report = json.loads(capsys.readouterr().out)
    assert (report["passed"], STEPS in report["tokenizing"]["differing"]) == (False, True)
    assert report["scoring"]["largest_error"] < report["tolerance"]
