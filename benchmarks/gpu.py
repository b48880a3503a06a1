"""The batched engine against transformers, on random weights at real shapes. It downloads nothing.

Without a GPU it runs a tiny shape, which shows only that the benchmark itself works.
"""

import gc
import random
import sys
from collections.abc import Callable
from statistics import median
from typing import Any

import tokenizers
import torch
import transformers

from benchmarks.common import print_table, seconds
from inference.backends.local.engines.selection import Selection, engines_for
from inference.backends.local.engines.self_check import PROBE
from inference.backends.local.hardware import choose_device, choose_dtype
from inference.backends.local.loading import start_backend
from inference.backends.local.memory import free_memory
from inference.backends.local.plan import Plan
from inference.backends.local.reference import Reference
from inference.check import TOLERANCES
from inference.hub.source import Source
from inference.hub.weights import DTYPE_ARGUMENT
from inference.model import Model
from inference.settings import LoadOptions
from inference.text.tokenizer import Tokenizer

# Llama 3's width, inner width, layers, heads, key heads and vocabulary, and if its head is tied.
SHAPES = {
    "tiny": (128, 256, 2, 4, 2, 1000, True),
    "1B": (2048, 8192, 16, 32, 8, 128_256, True),
    "8B": (4096, 14336, 32, 32, 8, 128_256, False),
}
NEEDED_BYTES = {"tiny": 0, "1B": 8e9, "8B": 26e9}
TEXT_TOKENS, PROMPT_TOKENS, REPLY_TOKENS, REPLIES, ROUNDS = 2048, 16, 128, 32, 3


def build_module(shape: str, device: torch.device) -> Any:
    width, inner, layers, heads, key_heads, vocabulary, is_tied = SHAPES[shape]
    config = transformers.LlamaConfig(
        hidden_size=width,
        intermediate_size=inner,
        num_hidden_layers=layers,
        num_attention_heads=heads,
        num_key_value_heads=key_heads,
        vocab_size=vocabulary,
        tie_word_embeddings=is_tied,
        max_position_embeddings=2 * TEXT_TOKENS,
    )
    dtype = {DTYPE_ARGUMENT: choose_dtype("fast", device, config)}
    torch.manual_seed(0)
    with device:
        return transformers.AutoModelForCausalLM.from_config(config, **dtype).eval()


def build_tokenizer(size: int) -> Tokenizer:
    words = dict.fromkeys([*PROBE.split(), "a", *(f"w{n}" for n in range(size))])
    pieces = ["<unk>", "<s>", "</s>", *(f"▁{word}" for word in words)][:size]
    vocabulary = {piece: index for index, piece in enumerate(pieces)}
    made = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "<unk>"))
    made.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace()
    made.decoder = tokenizers.decoders.Metaspace()
    special = {"unk_token": "<unk>", "bos_token": "<s>", "eos_token": "</s>"}
    return Tokenizer(transformers.PreTrainedTokenizerFast(tokenizer_object=made, **special), size)


def timed(work: Callable[[], object]) -> float:
    """`work` must bring its result to the host, or the device could still be busy."""
    work()
    return median(seconds(work) for _ in range(ROUNDS))


def bytes_per_second(device: torch.device) -> float:
    values = torch.ones(2**24 if device.type == "cpu" else 2**29, device=device)
    return 9 * values.nbytes / timed(lambda: torch.stack([values.sum() for _ in range(9)]).tolist())


@torch.inference_mode()
def measure(shape: str, device: torch.device) -> tuple[list[list[str]], bool]:
    bandwidth, module = bytes_per_second(device), build_module(shape, device)
    size = module.config.vocab_size
    ids = random.Random(0).choices(range(3, size), k=TEXT_TOKENS)
    prompts = [ids[n : n + PROMPT_TOKENS] for n in range(REPLIES)]
    layers = [*module.model.layers.parameters(), module.lm_head.weight]
    limit = bandwidth / sum(each.nbytes for each in layers)  # replies' tokens a second

    plain, row = Reference(module), torch.tensor([ids], device=device)
    plain_reply = timed(lambda: plain.generate(prompts[0], REPLY_TOKENS))
    bare_pass = timed(lambda: module(row, use_cache=False).logits[0, -1, 0].item())
    expected = plain.score(ids)

    options = LoadOptions(model=shape, engine="batched", cache_mb=0)
    source, tokenizer = Source(shape, module.config, None, False), build_tokenizer(size)
    plan = Plan(options, source, device, None, "fast", module.dtype, len(ids) * 2)
    selection = Selection(plan, engines_for(plan, module), lambda _: module)
    model = Model(tokenizer, start_backend(plan, tokenizer, selection))

    def reply(count: int) -> None:
        greedy: dict[str, Any] = {"temperature": 0, "ignore_eos": True}
        started = [
            model.generate(p, max_new_tokens=REPLY_TOKENS, **greedy) for p in prompts[:count]
        ]
        for tokens in started:
            list(tokens)

    one, many = timed(lambda: reply(1)), timed(lambda: reply(REPLIES))
    scoring = timed(lambda: model.score(ids, start_token=False))
    ours = [token.logprob or 0.0 for token in model.score(ids, start_token=False).tokens[1:]]
    error = sum(abs(a - b) for a, b in zip(ours, expected, strict=True)) / len(ours)
    rate, tolerance = REPLY_TOKENS / one, TOLERANCES["fast"][1]
    rows = [
        ["Engine", f"{model.info.engine}, {model.info.dtype}", "batched"],
        ["Mean error, nats", f"{error:.4f}", f"at most {tolerance}"],
        ["One reply, against `generate`", f"{plain_reply / one:.2f}× ({rate:.0f} tokens/s)", "3×"],
        [
            "One reply, of the memory's limit",
            f"{rate / limit:.0%} ({bandwidth / 1e9:.0f} GB/s)",
            "60%",
        ],
        [f"{REPLIES} replies, against one", f"{REPLIES * one / many:.1f}×", "20×"],
        ["Time to score, of a bare pass", f"{scoring / bare_pass:.2f}× ({scoring:.3f} s)", "1.15×"],
    ]
    return rows, model.info.engine == "batched" and error <= tolerance


def main() -> None:
    device = choose_device("cuda:0" if torch.cuda.is_available() else "auto")
    print(torch.cuda.get_device_name(device) if device.type == "cuda" else device.type, "\n")
    is_right = True
    for shape in ["tiny"] if device.type == "cpu" else ["1B", "8B"]:
        if free_memory(device) < NEEDED_BYTES[shape]:
            print(f"The {shape} shape is left out, as it needs {NEEDED_BYTES[shape] / 1e9:.0f} GB.")
            continue
        rows, passed = measure(shape, device)
        print_table([shape, "Measured", "Target on a GPU"], rows)
        is_right &= passed
        gc.collect()
    if not is_right:
        sys.exit("The batched engine did not run, or its numbers are wrong.")


if __name__ == "__main__":
    main()
