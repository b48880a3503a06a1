"""Each of our products and kernels is broken in turn. The check at loading must catch every one."""

from functools import cache

import pytest
import torch
from transformers import BertConfig, BertForMaskedLM

import token_surprise
from benchmarks.steps import as_on_cuda
from inference.backends.local.engines import half_weights, lm_head, selection
from inference.backends.local.engines.batched import cuda_graphs, decode_kernel, paged_attention
from inference.backends.local.kernels import half_matmul, logit_stats
from inference.backends.local.kernels.availability import cpu_kernels
from inference.backends.local.kernels.cpu import operations
from inference.backends.local.kernels.stats_table import FIXED_COLUMNS
from inference.settings import LoadOptions
from tests import tiny
from tests.reference import assert_matches_plain, plain_model

pytestmark = pytest.mark.skipif(not cpu_kernels(), reason="this CPU cannot run the kernels")
VOCABULARY = 2000  # no other matrix has so many outputs, and most tokens are unlikely
IDS = list(range(260, 300))


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    @cache
    def folder(architecture="llama", dtype=torch.bfloat16):
        path = tmp_path_factory.mktemp(architecture)
        module = tiny.save(path, architecture, dtype=dtype, vocab_size=VOCABULARY)
        assert module.get_output_embeddings().out_features == VOCABULARY
        return str(path)

    return folder


def assert_caught(folder, **options):
    """Either the model is refused, or another engine takes over and gives the right numbers."""
    try:
        model = token_surprise.load(folder, device="cpu", **options)
    except token_surprise.InputError as error:
        assert "rightly here, because its" in str(error)
        return
    assert "stepped aside, because its" in (model.info.notice or "")
    if options.keys() <= {"engine"}:
        assert_matches_plain(model.score(IDS).tokens, plain_model(folder), [1])


def spoiled(function, spoil):
    return lambda *given, **options: spoil(function(*given, **options))


def a_little_larger(result):
    return None if result is None else result * 1.02


def without_its_last_token(logits):
    """Spoil one unlikely token, and only in a product of the head's shape."""
    if logits.shape[-1] == VOCABULARY:
        logits[..., -1] -= 0.5
    return logits


def test_nothing_is_caught_while_nothing_is_broken(saved):
    for options in ({}, {"engine": "batched"}, {"engine": "batched", "quantize": "8bit"}):
        assert token_surprise.load(saved(), device="cpu", **options).info.notice is None


@pytest.mark.parametrize("kernel", ["_multiply_few", "_multiply_many"])
def test_a_cpus_products(kernel, saved, monkeypatch):
    multiply = getattr(cpu_kernels().widening_matmul, kernel)

    def faulty(rows, weight, out):
        multiply(rows, weight, out)
        out *= 1.02

    monkeypatch.setattr(cpu_kernels().widening_matmul, kernel, faulty)
    assert_caught(saved(), engine="batched")


@pytest.mark.parametrize("spoil", [a_little_larger, without_its_last_token])
@pytest.mark.parametrize("engine", ["batched", "plain"])
def test_the_widened_product(engine, spoil, saved, monkeypatch):
    for module in (half_weights, half_matmul):
        monkeypatch.setattr(module, "widened_matmul", spoiled(module.widened_matmul, spoil))
    assert_caught(saved(), engine=engine)


def test_the_split_product_at_a_shape_that_its_trial_lacks(saved, monkeypatch):
    faulty = spoiled(half_matmul.SplitMatmul.__call__, without_its_last_token)
    monkeypatch.setattr(half_matmul.SplitMatmul, "__call__", faulty)
    with as_on_cuda():
        assert_caught(saved(), engine="batched")


@pytest.mark.parametrize(
    ("shortcut", "architecture"),
    [("linear", "llama"), ("addmm", "gpt2"), ("embedding", "gpt2"), ("_grouped_mm", "mixtral")],
)
def test_the_shortcuts_of_half_weights(shortcut, architecture, saved, monkeypatch):
    folder, faulty = saved(architecture), spoiled(half_weights.SHORTCUTS[shortcut], a_little_larger)
    monkeypatch.setitem(half_weights.SHORTCUTS, shortcut, faulty)
    assert_caught(folder, engine="batched")


def test_the_product_in_8_bits(saved, monkeypatch):
    monkeypatch.setattr(
        half_weights, "_int8_linear", spoiled(half_weights._int8_linear, a_little_larger)
    )
    assert_caught(saved(), engine="batched", quantize="8bit")


def test_the_product_in_4_bits(saved, monkeypatch):
    import bitsandbytes

    faulty = spoiled(bitsandbytes.nn.Linear4bit.forward, a_little_larger)
    monkeypatch.setattr(bitsandbytes.nn.Linear4bit, "forward", faulty)
    assert_caught(saved(), engine="batched", quantize="4bit")


def test_the_head_of_a_fast_model(saved, monkeypatch):
    def use_faulty_logits(module, weights_may_be_trained):
        lm_head.use_float32_logits(module)
        layer = module.get_output_embeddings()
        layer.forward = spoiled(layer.forward, lambda logits: logits.roll(1, -1))

    monkeypatch.setattr("inference.backends.local.hardware.cpu_has_bfloat16", lambda: True)
    monkeypatch.setattr(selection, "use_float32_logits", use_faulty_logits)
    assert_caught(saved(), engine="batched", precision="fast")


def test_attention_in_place(saved, monkeypatch):
    faulty = spoiled(cpu_kernels().attend, a_little_larger)
    monkeypatch.setattr(
        decode_kernel, "kernel_for", lambda *_: faulty
    )  # as if it had passed its trial
    assert_caught(saved(), engine="batched")


def test_gathered_attention(saved, monkeypatch):
    faulty = spoiled(paged_attention.attend_gathered, a_little_larger)
    monkeypatch.setattr(paged_attention, "attend_gathered", faulty)
    assert_caught(saved(), engine="batched")


def test_a_graph_that_replays_nothing(saved, monkeypatch):
    monkeypatch.setattr(cuda_graphs, "can_record", lambda *_: True)
    monkeypatch.setattr(cuda_graphs.Graphs, "_record", lambda *_: lambda: None)
    assert_caught(saved(), engine="batched")


@pytest.mark.parametrize("column", range(1, FIXED_COLUMNS + 10))
def test_each_number_that_is_made_of_the_logits(column, saved, monkeypatch):
    def spoil(table):
        table[:, column] += 1 if column == 2 or 0 <= column - FIXED_COLUMNS < 5 else 0.05
        return table

    monkeypatch.setattr(logit_stats.Reducer, "reduce", spoiled(logit_stats.Reducer.reduce, spoil))
    monkeypatch.setattr(selection, "ENGINES", selection.ENGINES[1:2])  # the others share it
    assert_caught(saved())


def test_a_masked_models_product(tmp_path, monkeypatch):
    tokenizer = tiny.sentencepiece_style()
    tokenizer.add_special_tokens({"mask_token": "<mask>"})
    tokenizer.save_pretrained(tmp_path)
    module = BertForMaskedLM(BertConfig(vocab_size=VOCABULARY, intermediate_size=96, **tiny.COMMON))
    tiny.save_weights(module, tmp_path, torch.bfloat16)
    assert token_surprise.load(tmp_path, device="cpu").info.engine == "masked"
    faulty = spoiled(half_weights.widened_matmul, without_its_last_token)
    monkeypatch.setattr(half_weights, "widened_matmul", faulty)
    assert_caught(tmp_path)


@pytest.mark.parametrize(
    ("kind", "field", "change"),
    [
        (operations.NORM, "epsilon", 0.01),
        (operations.MATMUL, "width", -1),
        (operations.STORE_KV, "rotary_dim", -32),
        (operations.ATTEND, "scale", 0.01),
        (operations.REDUCE, "width", -100),
    ],
    ids=["norm", "matmul", "rope", "attention", "reduction"],
)
def test_the_tuned_engines_kernels(kind, field, change, saved, monkeypatch):
    """They are machine code, so each is broken by what it is told."""
    from inference.backends.local.kernels.cpu.thread_pool import ThreadPool

    run = ThreadPool.run

    def faulty(pool, program, *rest):
        program = program.copy()
        program[field][program["kind"] == kind] += change
        run(pool, program, *rest)

    monkeypatch.setattr(ThreadPool, "run", faulty)
    assert_caught(saved())


@pytest.mark.parametrize(
    ("packer", "dtype"),
    [("pack", torch.float32), ("pack", torch.bfloat16), ("pack_float16", torch.float16)],
)
def test_the_tuned_engines_packing_of_the_head(packer, dtype, saved, monkeypatch):
    from inference.backends.local.engines.tuned import network

    pack = getattr(network, packer)

    def faulty(weight, *rest):
        if len(weight) == VOCABULARY:
            weight = torch.cat([weight[:-1], -weight[-1:]])
        return pack(weight, *rest)

    monkeypatch.setattr(network, packer, faulty)
    assert_caught(saved(dtype=dtype))


def test_the_tuned_engines_8_bits(saved, monkeypatch):
    from inference.backends.local.engines.tuned import network

    pack = network.pack_int8
    monkeypatch.setattr(network, "pack_int8", lambda weight, arena: pack(-weight, arena))
    assert_caught(saved(), quantize="8bit")


def test_the_check_commands_reference_has_none_of_our_products(saved, monkeypatch):
    from inference.backends.local import loading

    monkeypatch.setattr(loading, "MAX_REFERENCE_MEMORY_SHARE", 0)
    monkeypatch.setattr(
        half_weights, "widened_matmul", spoiled(half_weights.widened_matmul, a_little_larger)
    )
    reference = loading.load_plain(LoadOptions(model=saved(), device="cpu"))
    logits = plain_model(saved())(torch.tensor([IDS])).logits[0, :-1]
    expected = logits.log_softmax(dim=1)[range(len(IDS) - 1), IDS[1:]]
    assert reference.arithmetic == "float32, layer by layer"
    assert reference.score(IDS) == pytest.approx(expected.tolist(), abs=1e-4)
