"""A GGUF file gives the ids and the numbers of the model that it was made from, or is refused."""

import shutil

import pytest
import tokenizers
import torch
from huggingface_hub import constants, hf_hub_download

import token_surprise
from inference.check import TOKENIZER_TEXTS
from inference.hub.source import find_source
from inference.settings import LoadOptions
from tests import gguf_writer, tiny
from tests.helpers import GPT2, PYTHIA, SMOL
from tests.models.test_token_ids import ids_by, ours, save_with_llama_3s_cuts
from tests.reference import assert_matches_plain
from token_surprise import InputError

IDS = torch.randint(3, 300, (200,), generator=torch.manual_seed(0)).tolist()
ORIGINAL = "original_max_position_embeddings"
LLAMA_3 = {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0, ORIGINAL: 8192}
SHORT, LONG = torch.linspace(1, 2, 8), torch.linspace(1, 9, 8)
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 32}


def rope(**parameters):
    return {"rope_parameters": {"rope_theta": 5e4, **parameters}}


def scaling(kind, **keys):
    return {f"rope.scaling.{key}": value for key, value in {"type": kind, **keys}.items()}


def assert_right(folder, architecture, changes, keys=None, tensors=None):
    module = tiny.save(folder, architecture, **changes).eval()
    module.set_attn_implementation("eager")
    tensors = tensors(module) if callable(tensors) else tensors
    file = gguf_writer.write(folder / "model.gguf", folder, module.config, keys, tensors)
    model = token_surprise.load(file, device="cpu", engine="batched")
    assert_matches_plain(model.score([1, *IDS], start_token=False).tokens[1:], module, [1])


@pytest.mark.parametrize("factor", [8.0, 32.0])
def test_llama_3s_divided_frequencies(tmp_path, factor):
    def divisors(module):
        unscaled = 5e4 ** -(torch.arange(16) / 16)
        return {"rope_freqs.weight": unscaled / module.model.rotary_emb.inv_freq}

    assert_right(tmp_path, "llama", rope(**LLAMA_3, factor=factor), tensors=divisors)


GEMMA_3 = {
    "num_hidden_layers": 6,
    "query_pre_attn_scalar": 32,
    "rope_parameters": {
        "full_attention": {"rope_type": "linear", "factor": 8.0, "rope_theta": 1e6},
        "sliding_attention": {"rope_type": "default", "rope_theta": 1e4},
    },
}
CASES = {
    "linear": ("llama", rope(rope_type="linear", factor=4.0), scaling("linear", factor=4.0)),
    "linear, by its older name": (
        "llama",
        rope(rope_type="linear", factor=4.0),
        {"rope.scale_linear": 4.0},
    ),
    "switched off": ("llama", rope(), scaling("none", factor=4.0)),
    "biases": ("llama", {"attention_bias": True, "mlp_bias": True}),
    "yarn": (
        "qwen2",
        rope(rope_type="yarn", factor=4.0, **{ORIGINAL: 160}),
        scaling("yarn", factor=4.0, original_context_length=160),
    ),
    "gemma 3": ("gemma3_text", GEMMA_3, scaling("linear", factor=8.0)),
    "gemma 2": ("gemma2", {"query_pre_attn_scalar": 16}),
    "qwen 3": ("qwen3", rope()),
    "qwen 2's experts": ("qwen2_moe", {**EXPERTS, "shared_expert_intermediate_size": 48}),
    "qwen 3's experts": ("qwen3_moe", {**EXPERTS, "head_dim": 32, "norm_topk_prob": True}),
    "starcoder 2": ("starcoder2", {**rope(), "sliding_window": 24}),
    "phi 3's window": ("phi3", {"sliding_window": 24}),
    "gpt-2": ("gpt2", {}, {"attention.layer_norm_epsilon": 1e-5}),
    "mamba": ("mamba", {}, {"ssm.time_step_rank": 2}),
}


@pytest.mark.parametrize("case", CASES)
def test_the_files_settings_are_used(tmp_path, case):
    assert_right(tmp_path, *CASES[case])


def test_the_largest_gemma_scales_its_attention_otherwise(tmp_path):
    """Google's configuration for it has 144, where the smaller ones have the size of a head."""
    config = tiny.save(tmp_path, "gemma2").config
    sizes = {"block_count": 46, "embedding_length": 4608, "attention.head_count": 32}
    file = gguf_writer.write(tmp_path / "model.gguf", tmp_path, config, sizes)
    assert find_source(LoadOptions(model=str(file))).config.query_pre_attn_scalar == 144


@pytest.mark.parametrize("name", ["model.gguf", "F32/model.gguf"])
def test_a_file_from_the_hub_records_its_commit_even_in_a_subfolder(tmp_path, monkeypatch, name):
    module = tiny.save(tmp_path / "original", "llama").eval()
    repository, commit = tmp_path / "models--someone--tiny", "1a" * 20
    file = repository / "snapshots" / commit / name
    file.parent.mkdir(parents=True)
    gguf_writer.write(file, tmp_path / "original", module.config)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(commit)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    model = token_surprise.load("someone/tiny", gguf=name, device="cpu", engine="batched")
    assert model.info.revision == commit
    assert_matches_plain(model.score([1, *IDS], start_token=False).tokens[1:], module, [1])


@pytest.mark.parametrize("original", [160, 320])
def test_phi_3s_short_and_long_factors(tmp_path, original):
    factors = {"short_factor": SHORT.tolist(), "long_factor": LONG.tolist()}
    own = rope(rope_type="longrope", partial_rotary_factor=0.5, attention_factor=1.25, **factors)
    keys = scaling(None, original_context_length=original, attn_factor=1.25)
    keys |= {"rope.dimension_count": 16, "attention.sliding_window": 0}
    tensors = {"rope_factors_short.weight": SHORT, "rope_factors_long.weight": LONG}
    assert_right(tmp_path, "phi3", {**own, ORIGINAL: original}, keys, tensors)


@pytest.mark.parametrize(
    ("architecture", "parts", "cause"),
    [
        ("llama", {"tensors": {"rope_freqs.weight": torch.linspace(1, 8, 16)}}, "rope_freqs"),
        ("llama", {"keys": scaling("yarn", factor=4.0, yarn_log_multiplier=0.1)}, "yarn_log_mul"),
        ("llama", {"keys": scaling("other", factor=4.0)}, "scales its positions"),
        ("llama", {"tokenizer": {"model": "gpt2", "pre": "falcon"}}, r"pre-tokenizer .*\(falcon\)"),
        ("llama", {"tokenizer": {"model": "gpt2"}}, "does not name its pre-tokenizer"),
        ("gemma3_text", {"keys": {"attention.sliding_window": None}}, "sliding windows"),
        ("stablelm", {}, "is a stablelm model"),
    ],
)
def test_what_we_cannot_follow_is_refused(tmp_path, architecture, parts, cause):
    config = tiny.save(tmp_path, architecture).config
    file = gguf_writer.write(tmp_path / "model.gguf", tmp_path, config, **parts)
    with pytest.raises(InputError, match=rf"model\.gguf .*{cause}"):
        token_surprise.load(file, device="cpu")


def with_vocabulary(folder, file, **tokenizer):
    """Only the tokenizer of this GGUF file is of any use."""
    config = tiny.save(folder / "model", "llama").config
    shutil.copyfile(file, folder / "model/tokenizer.json")
    return ours(gguf_writer.write(folder / "a.gguf", folder / "model", config, tokenizer=tokenizer))


@pytest.mark.parametrize(("name", "steps"), [(SMOL, "smollm"), (GPT2, "gpt-2"), (PYTHIA, "olmo")])
def test_the_named_pre_tokenizer_gives_the_ids_of_the_models_own_file(
    tmp_path, name, steps, gguf_parsed_once
):
    path = hf_hub_download(name, "tokenizer.json")
    tokenizer, file = (
        with_vocabulary(tmp_path, path, pre=steps),
        tokenizers.Tokenizer.from_file(path),
    )
    for text in TOKENIZER_TEXTS:
        assert (
            tokenizer.encode(text) == tokenizer.encode_parsing_special(text) == ids_by(file, text)
        )
    assert tokenizer.added_start_id is None


@pytest.mark.parametrize("special_count", [3, 1000])
def test_only_mistrals_vocabulary_is_corrected(tmp_path, special_count):
    save_with_llama_3s_cuts(tmp_path, special_count)
    tokenizer = with_vocabulary(tmp_path, tmp_path / "tokenizer.json", pre="pixtral")
    assert tokenizer.encode("iPhone 12") == ours(tmp_path).encode("iPhone 12")
    assert tokenizer.added_start_id == 0  # llama.cpp's default for this name


@pytest.mark.parametrize(("has_space", "pieces"), [(True, "▁▁The▁owls"), (False, "▁The▁owls")])
def test_sentencepieces_space_is_as_the_file_says(tmp_path, has_space, pieces):
    tiny.sentencepiece_style().save_pretrained(tmp_path)
    tokenizer = with_vocabulary(tmp_path, tmp_path / "tokenizer.json", add_space_prefix=has_space)

    def spelled(text):
        return "".join(tokenizer.pretrained.convert_ids_to_tokens(tokenizer.encode(text)))

    assert (spelled(" The owls"), spelled("The owls")) == (pieces, pieces[1:])
    assert (tokenizer.split(" The owls").notes, tokenizer.added_start_id) == ((), 0)


def test_transformers_4_refuses_any(tmp_path, monkeypatch):
    file = gguf_writer.write(tmp_path / "model.gguf", tmp_path, tiny.save(tmp_path, "llama").config)
    monkeypatch.setattr("inference.hub.gguf_file.transformers.__version__", "4.51.3")
    with pytest.raises(InputError, match="transformers 4 reads"):
        token_surprise.load(file)
