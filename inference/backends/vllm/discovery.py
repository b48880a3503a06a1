"""A model that a vLLM server runs. Only its tokenizer and configuration are loaded here."""

import asyncio
import math
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from typing import Any

from transformers import GenerationConfig

from inference.backends.protocol import BackendInfo, Request
from inference.backends.vllm import wire_format
from inference.backends.vllm.connection import Connection, expecting_vllm
from inference.backends.vllm.vllm_backend import VllmBackend
from inference.errors import InputError, Unavailable
from inference.hub.generation_config import end_ids, published_sampling
from inference.hub.source import Source, find_source
from inference.hub.tokenizer_files import load_tokenizer
from inference.settings import LoadOptions, Sampling
from inference.text.tokenizer import Tokenizer

SERVERS_OWN = (
    "precision",
    "device",
    "quantize",
    "max_memory",
    "adapter",
    "checkpoint",
    "gguf",
    "engine",
)
PROBE = "The 2 owls hunt at dusk,\n  naïvely: 世界 🦔"


def served_models(options: LoadOptions) -> dict[str, LoadOptions]:
    if options.vllm_model:
        return {options.vllm_model: options}
    server = Connection(options.vllm_url or "", options.vllm_timeout)
    with expecting_vllm():
        cards = _ask(server, "/v1/models")["data"]
        return {card["id"]: replace(options, model=card["id"]) for card in cards}


def load_remote(options: LoadOptions) -> tuple[Tokenizer, VllmBackend]:
    for name in SERVERS_OWN:
        if getattr(options, name) != LoadOptions.specs()[name].default:
            raise InputError(f"The vLLM server decides `{name}` itself; leave it out here.", name)
    server = Connection(options.vllm_url or "", options.vllm_timeout)
    with expecting_vllm():
        card = _choose_card(options, _ask(server, "/v1/models")["data"])
        # vLLM reads no prompt without room for one more token.
        served, context_length = card["id"], card["max_model_len"] - 1
    is_alias = options.model in ("", served)
    local = replace(options, model=card.get("root") or served) if is_alias else options
    try:
        source = find_source(local)
    except InputError as error:
        raise InputError(
            f"{error} Its tokenizer is needed here: give its Hub name or folder as `model`, and "
            f"{served} as `vllm_model`."
        ) from error
    tokenizer = load_tokenizer(local, source)
    size = source.config.get_text_config().vocab_size
    published = _generation_config(local, source)
    info = BackendInfo(
        name="vllm",
        adapter=served if card.get("parent") else None,
        device="vLLM server",
        engine="vllm",
        can_search=False,
        has_whole_distribution=False,
        context_length=context_length,
        vocabulary_size=size,
        end_ids=end_ids(published, tokenizer, source, size),
        sampling=published_sampling(published),
        model=options.model or served,
        version=ascii([served, card.get("root"), context_length]),
        description="A vLLM server runs the model.",
    )
    with expecting_vllm():
        _check_tokenizer(server, served, tokenizer, local.model)
        top_count = _top_count(server, served, tokenizer)
    return tokenizer, VllmBackend(info, server, served, top_count)


def _ask(server: Connection, path: str, body: Any = None) -> Any:
    async def ask() -> Any:
        async with server.connect() as client:
            return await server.ask(client, path, body)

    with ThreadPoolExecutor(1) as thread:  # in a notebook, this thread has an event loop already
        return thread.submit(asyncio.run, ask()).result()


def _choose_card(options: LoadOptions, cards: list[Any]) -> Any:
    wanted = options.vllm_model or options.model or cards[0]["id"]
    card = next((each for key in ("id", "root") for each in cards if each.get(key) == wanted), None)
    if card is None:
        names = ", ".join(each["id"] for each in cards)
        raise InputError(
            f"The vLLM server runs {names}, not {wanted}; leave out `model`, or give the server's "
            "name for it as `vllm_model`."
        )
    # An adapter has the tokenizer and the context of the model beneath it.
    base = next((each for each in cards if each["id"] == card.get("parent")), card)
    return {**card, "root": base.get("root"), "max_model_len": base["max_model_len"]}


def _generation_config(options: LoadOptions, source: Source) -> Any:
    with suppress(OSError):  # many models have none
        return GenerationConfig.from_pretrained(options.model, revision=source.commit)
    return source.config.get_text_config()


def _check_tokenizer(server: Connection, served: str, tokenizer: Tokenizer, name: str) -> None:
    body = {"model": served, "prompt": PROBE, "add_special_tokens": False}
    try:
        theirs = _ask(server, "/tokenize", body)["tokens"]
    except InputError:  # a gateway may pass on nothing but /v1
        return
    if theirs != tokenizer.encode(PROBE):
        raise InputError(
            f"The vLLM server tokenises otherwise than {name}; give the model that it runs as "
            "`model`, at the same `revision`."
        )


def _top_count(server: Connection, served: str, tokenizer: Tokenizer) -> int:
    """How many of the likeliest tokens the server lists. Their numbers must be the model's own."""
    ids = tuple(tokenizer.encode(PROBE)[:1])
    request = Request(ids, len(ids), Sampling(max_new_tokens=1, temperature=1, top_k=1, seed=0))
    for count in (wire_format.TOP_COUNT, 5):
        try:
            reply = _ask(
                server, wire_format.PATH, wire_format.completion(request, served, count, None)
            )
        except InputError as error:
            if isinstance(error, Unavailable) or count < wire_format.TOP_COUNT:
                raise
            continue
        values = wire_format.sampled_positions(reply)[0].logprobs.values()
        # Logits would add up to more than 1; after top-k, all but one would be impossible.
        if min(values) == -math.inf or max(values) > 0 or sum(map(math.exp, values)) > 1.001:
            raise InputError(
                "The vLLM server does not give the model's own log-probabilities; start it with "
                "--logprobs-mode raw_logprobs."
            )
        break
    return count
