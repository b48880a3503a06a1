from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download
from transformers import AutoModelForCausalLM

import token_surprise
from benchmarks.peers.gguf_files import write_gguf
from tests.helpers import PROSE, SMOL, ids_of, user
from tests.reference import assert_matches_plain
from token_surprise import InputError


@pytest.fixture(scope="module")
def file(smol, tmp_path_factory):
    path = tmp_path_factory.mktemp("gguf") / "smol-q8_0.gguf"
    write_gguf(Path(hf_hub_download(SMOL, "config.json")).parent, "Q8_0", path)
    return path


def test_a_local_file_scores_and_chats_much_as_the_model_it_came_from(file, smol, gguf_parsed_once):
    model = token_surprise.load(file, device="cpu")
    assert "arithmetic is ours" in model.info.notice
    scores = model.score(PROSE)
    assert ids_of(scores.tokens) == ids_of(smol.score(PROSE).tokens)
    assert scores.settings.checkpoint == file.name
    plain = AutoModelForCausalLM.from_pretrained(file.parent, gguf_file=file.name, dtype="float32")
    assert_matches_plain(scores.tokens, plain, [0])
    assert 1e-5 < token_surprise.divergence(smol, model, PROSE).summary.mean_kl < 0.01
    replies = [each.chat(user("Hi"), temperature=0, max_new_tokens=3) for each in (smol, model)]
    assert replies[0].prompt_ids == replies[1].prompt_ids
    assert ids_of(replies[0]) == ids_of(replies[1])


def test_what_is_wrong_with_a_file_is_named(file, tmp_path):
    (tmp_path / "page.gguf").write_text("<html>Not found</html>")
    with file.open("rb") as whole:
        (tmp_path / "cut.gguf").write_bytes(whole.read(100_000))
    for name, options, cause in [
        (tmp_path / "page.gguf", {}, "not a GGUF file"),
        (tmp_path / "cut.gguf", {}, r"cut\.gguf could not be loaded \(.+\); check its files"),
        (tmp_path / "absent.gguf", {}, "There is no file"),
        (file.parent, {}, "give one of its GGUF files"),
        (file.parent, {"gguf": "other.gguf"}, "has no other.gguf"),
        (file.parent, {"gguf": file.name, "quantize": "4bit"}, "leave out `quantize`"),
    ]:
        with pytest.raises(InputError, match=cause):
            token_surprise.load(name, **options)
