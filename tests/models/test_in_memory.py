"""A model that is already in memory gives its own numbers, and is left as it was."""

import copy

import numpy as np
import peft
import pytest
import torch
from transformers import AutoModel, AutoModelForCausalLM, AutoModelForMaskedLM, AutoTokenizer

import token_surprise
from tests import tiny
from tests.helpers import BERT, PROSE, SMOL, ids_of, text_of, user
from token_surprise import InputError

TEXT = "Rain fell all night. The owls hunt by the river, and three green boats sail home."


def owned(folder, **options):
    module = AutoModelForCausalLM.from_pretrained(folder, **options)
    return module, AutoTokenizer.from_pretrained(folder)


def plain_logprobs(module, model):
    """Ask a copy of the module, so that the test itself changes nothing in it."""
    ids = [model.tokenizer.start_id, *(token.id for token in model.score(TEXT).tokens)]
    with torch.no_grad():
        logits = copy.deepcopy(module).float().eval()(input_ids=torch.tensor([ids])).logits[0]
    return logits.log_softmax(-1)[range(len(ids) - 1), ids[1:]].numpy()


def assert_follows(module, model):
    assert model.score(TEXT).logprobs == pytest.approx(plain_logprobs(module, model), abs=1e-3)


def state_of(module):
    layers = [
        (each.training, sorted(vars(each)), len(each._forward_hooks), len(each._forward_pre_hooks))
        for each in module.modules()
    ]
    weights = [
        (type(each), each.dtype, each.data_ptr(), each.requires_grad, each.float().sum().item())
        for each in module.parameters()
    ]
    return layers, weights, module.config.to_dict(), module.config._attn_implementation


def train(module, tokenizer, after_each_step=lambda: None):
    torch.manual_seed(0)
    ids, losses = torch.tensor([tokenizer.encode(TEXT)]), []
    optimizer = torch.optim.AdamW([p for p in module.parameters() if p.requires_grad], fused=True)
    module.train()
    for _ in range(3):
        loss = module(input_ids=ids, labels=ids).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
        after_each_step()
    return losses


def with_lora(module):
    torch.manual_seed(0)
    config = peft.LoraConfig(target_modules="all-linear", lora_dropout=0.2, init_lora_weights=False)
    return peft.get_peft_model(module, config)


@pytest.mark.parametrize("architecture", tiny.ARCHITECTURES)
def test_it_gives_the_numbers_of_its_folder_and_stays_as_it_was(architecture, tiny_folder):
    module, tokenizer = owned(tiny_folder(architecture))
    before = state_of(module.train())
    model = token_surprise.load(module, tokenizer=tokenizer)
    assert_follows(module, model)
    stored = token_surprise.load(tiny_folder(architecture), device="cpu")
    greedy = {"temperature": 0, "max_new_tokens": 4}
    ids = [token.id for token in stored.score(TEXT).tokens]
    assert model.score(ids).logprobs == pytest.approx(stored.score(ids).logprobs, abs=1e-3)
    assert ids_of(model.generate(ids, **greedy)) == ids_of(stored.generate(ids, **greedy))
    assert state_of(module) == before


@pytest.mark.parametrize("is_cast", [False, True])
def test_a_real_model_in_16_bits_is_exact_and_shares_its_weights(smol, is_cast):
    module, tokenizer = owned(SMOL, dtype=torch.bfloat16)
    if is_cast:
        module.to(torch.bfloat16)  # this rounds RoPE's frequencies too
    tokenizer(PROSE, truncation=True, max_length=4)  # as a trainer leaves it
    model = token_surprise.load(module, tokenizer=tokenizer)
    assert model.score(PROSE).logprobs == pytest.approx(smol.score(PROSE).logprobs, abs=1e-3)
    greedy = {"temperature": 0, "max_new_tokens": 6}
    assert text_of(model.chat(user("Hi"), **greedy)) == text_of(smol.chat(user("Hi"), **greedy))
    ours = model.backend.scheduler.engine.module
    assert {p.data_ptr() for p in ours.parameters()} == {p.data_ptr() for p in module.parameters()}
    assert model.name == f"{SMOL} (in memory)"
    assert tokenizer.backend_tokenizer.truncation["max_length"] == 4


def test_a_masked_model(bert):
    module = AutoModelForMaskedLM.from_pretrained(BERT)
    model = token_surprise.load(module, tokenizer=AutoTokenizer.from_pretrained(BERT))
    assert model.score("Owls hunt.").logprobs == pytest.approx(
        bert.score("Owls hunt.").logprobs, abs=1e-3
    )


@pytest.mark.parametrize("adapt", [lambda module: module, with_lora], ids=["whole", "lora"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_training_goes_on_with_the_same_losses_and_the_scores_follow(tiny_folder, adapt, dtype):
    def fresh():
        module, tokenizer = owned(tiny_folder("gpt2"), dtype=dtype)  # it has dropout
        module.gradient_checkpointing_enable()
        module.enable_input_require_grads()
        return adapt(module), tokenizer

    undisturbed = train(*fresh())
    module, tokenizer = fresh()
    first, seen = token_surprise.load(module, tokenizer=tokenizer), []

    def look():
        seen.append(first.score(TEXT).summary.bits)
        list(token_surprise.load(module, tokenizer=tokenizer).generate("Rain", max_new_tokens=2))

    assert train(module, tokenizer, look) == undisturbed
    assert seen[0] > seen[1] > seen[2]
    assert_follows(module, first)


def test_it_follows_adapters_hooks_and_new_weights(tiny_folder):
    module, tokenizer = owned(tiny_folder())
    model = token_surprise.load(module, tokenizer=tokenizer)
    base = model.score(TEXT).logprobs
    adapted = with_lora(module)
    assert np.abs(model.score(TEXT).logprobs - base).max() > 0.1
    with adapted.disable_adapter():
        assert model.score(TEXT).logprobs == pytest.approx(base, abs=1e-3)
    assert_follows(module, model)
    adapted.merge_and_unload()
    assert_follows(module, model)
    with module.model.layers[0].mlp.register_forward_hook(lambda _, __, output: output * 0):
        assert_follows(module, model)
    module.lm_head.weight.data = module.lm_head.weight.data * 2
    assert_follows(module, model)


def test_a_trainers_wrappers_are_left_out(tiny_folder):
    from accelerate import Accelerator
    from accelerate.state import AcceleratorState

    module, tokenizer = owned(tiny_folder())
    expected = token_surprise.load(module, tokenizer=tokenizer).score(TEXT).logprobs
    try:
        wrapped = torch.compile(Accelerator(mixed_precision="bf16", cpu=True).prepare(module))
    finally:
        AcceleratorState._reset_state(reset_partial_state=True)
    found = token_surprise.load(wrapped, tokenizer=tokenizer).score(TEXT).logprobs
    assert found == pytest.approx(expected, abs=1e-4)
    assert "_original_forward" in vars(module)


def test_the_owners_wrappers_stay_in_their_order(tiny_folder):
    module, tokenizer = owned(tiny_folder())
    parallel = torch.nn.DataParallel
    for wrapped in (torch.compile(parallel(module)), parallel(torch.compile(module))):
        keys = list(wrapped.state_dict())
        token_surprise.load(wrapped, tokenizer=tokenizer).score(TEXT)
        assert list(wrapped.state_dict()) == keys


def test_a_quantized_model_gives_the_numbers_of_ours(tiny_folder):
    from transformers import BitsAndBytesConfig

    config = BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4")
    module, tokenizer = owned(tiny_folder(), quantization_config=config)
    before = state_of(module)
    found = token_surprise.load(module, tokenizer=tokenizer).score(TEXT)
    ours = token_surprise.load(tiny_folder(), quantize="4bit", device="cpu")
    expected = ours.score([token.id for token in found.tokens])
    assert found.logprobs == pytest.approx(expected.logprobs, abs=1e-3)
    assert state_of(module) == before


def test_a_folder_with_only_an_adapter_brings_its_base_model(tiny_folder, tmp_path):
    adapted = with_lora(owned(tiny_folder())[0])
    adapted.save_pretrained(tmp_path)
    model = token_surprise.load(tmp_path, device="cpu")
    assert_follows(adapted, model)
    assert (model.name, model.info.adapter) == (tiny_folder(), str(tmp_path))


def test_what_cannot_be_used_gets_a_sentence(tiny_folder):
    module, tokenizer = owned(tiny_folder())
    prompted = peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2)
    headless = AutoModel.from_pretrained(tiny_folder())
    for given, options, sentence in [
        (module, {}, "needs its tokenizer; pass it as in"),
        (headless, {"tokenizer": tokenizer}, "LlamaModel has no language-model head"),
        (tokenizer, {"tokenizer": module}, "is no model; pass a name"),
        (module, {"tokenizer": tokenizer, "quantize": "8bit"}, "leave out `quantize`"),
        (tiny_folder(), {"tokenizer": tokenizer}, "leave out `tokenizer`"),
        (peft.get_peft_model(module, prompted), {"tokenizer": tokenizer}, "adds tokens"),
    ]:
        with pytest.raises(InputError, match=sentence):
            token_surprise.load(given, **options)
