"""Finds and checks a vLLM server's model. Only its tokenizer and configuration are loaded here.

A card is one model's entry in the server's list at /v1/models. Its "id" is the server's name for
the model, its "root" is the Hub name or folder, and an adapter's "parent" is its base model's id.
"""

import asyncio
import math
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from transformers import GenerationConfig

from inference.backends.protocol import BackendInfo, Request
from inference.backends.vllm import wire_format
from inference.backends.vllm.connection import Connection, Json, explained_parsing_errors
from inference.backends.vllm.vllm_backend import VllmBackend
from inference.errors import InputError, Unavailable
from inference.hub.generation_config import end_ids, published_sampling
from inference.hub.source import Source, find_source
from inference.hub.tokenizer_files import load_tokenizer
from inference.settings import LoadOptions, Sampling
from inference.text.tokenizer import Tokenizer

if TYPE_CHECKING:
    from transformers import PretrainedConfig

OPTIONS_SET_BY_SERVER = (
    "precision",
    "device",
    "quantize",
    "max_memory",
    "adapter",
    "checkpoint",
    "gguf",
    "engine",
)
PROBE = "The 2 owls hunt at dusk,\n  naïvely: 世界 🦔"  # tells tokenizers apart
FALLBACK_TOP_COUNT = 5  # for a server that refuses to list `TOP_COUNT` tokens
MAX_TOTAL_PROBABILITY = 1.001  # allows for rounding


def served_models(options: LoadOptions) -> dict[str, LoadOptions]:
    """Return the options for each model that the server runs, by the model's name."""
    if options.vllm_model:
        return {options.vllm_model: options}
    server = Connection(options.vllm_url or "", options.vllm_timeout)
    with explained_parsing_errors():
        cards = _ask(server, "/v1/models")["data"]
        return {card["id"]: replace(options, model=card["id"]) for card in cards}


def load_remote(options: LoadOptions) -> tuple[Tokenizer, VllmBackend]:
    """Connect to the server's model, and load the tokenizer that belongs to it."""
    _refuse_local_options(options)
    server = Connection(options.vllm_url or "", options.vllm_timeout)
    with explained_parsing_errors():
        cards = _ask(server, "/v1/models")["data"]
        card = _choose_card(options, cards)
        # An adapter has the tokenizer and the context of the model beneath it.
        base_card = _base_card_of(card, cards)
        served_name = card["id"]
        # vLLM refuses a prompt after which one more token would not fit.
        context_length = base_card["max_model_len"] - 1
    hub_options = replace(options, model=_where_the_files_are(options, card, base_card))
    source = _find_files(hub_options, served_name)
    tokenizer = load_tokenizer(hub_options, source)
    vocabulary_size = source.config.get_text_config().vocab_size
    generation_config = _generation_config(hub_options, source)
    info = BackendInfo(
        name="vllm",
        adapter=served_name if card.get("parent") else None,
        device="vLLM server",
        engine="vllm",
        can_search=False,
        has_whole_distribution=False,
        context_length=context_length,
        vocabulary_size=vocabulary_size,
        end_ids=end_ids(generation_config, tokenizer, source, vocabulary_size),
        sampling=published_sampling(generation_config),
        model=options.model or served_name,
        # A fingerprint, which differs if the server's model has changed.
        version=ascii([served_name, base_card.get("root"), context_length]),
        description="A vLLM server runs the model.",
    )
    with explained_parsing_errors():
        _check_tokenizer(server, served_name, tokenizer, hub_options.model)
        top_count = _probe_top_count(server, served_name, tokenizer)
    return tokenizer, VllmBackend(info, server, served_name, top_count)


def _refuse_local_options(options: LoadOptions) -> None:
    for name in OPTIONS_SET_BY_SERVER:
        if getattr(options, name) != LoadOptions.specs()[name].default:
            raise InputError(f"The vLLM server decides `{name}` itself; leave it out here.", name)


def _ask(server: Connection, path: str, body: Json = None) -> Json:
    """Send one request, and block until its response has come."""

    async def ask() -> Json:
        async with server.connect() as client:
            return await server.ask(client, path, body)

    with ThreadPoolExecutor(1) as thread:  # in a notebook, this thread has an event loop already
        return thread.submit(asyncio.run, ask()).result()


def _choose_card(options: LoadOptions, cards: list[Json]) -> Json:
    """Pick the model that the options name from the server's list at /v1/models."""
    name = options.vllm_model or options.model or cards[0]["id"]
    card = _find_card(cards, "id", name) or _find_card(cards, "root", name)
    if card is None:
        served_names = ", ".join(other["id"] for other in cards)
        raise InputError(
            f"The vLLM server runs {served_names}, not {name}; leave out `model`, or give the "
            "server's name for it as `vllm_model`."
        )
    return card


def _base_card_of(card: Json, cards: list[Json]) -> Json:
    """Return the card of an adapter's base model. Any other model is its own base."""
    if not card.get("parent"):
        return card
    return _find_card(cards, "id", card["parent"]) or card


def _find_card(cards: list[Json], key: str, value: str) -> Json | None:
    return next((card for card in cards if card.get(key) == value), None)


def _where_the_files_are(options: LoadOptions, card: Json, base_card: Json) -> str:
    """Return the Hub name or folder that has the model's tokenizer and configuration."""
    served_name = card["id"]
    served_path = card.get("root")  # the Hub name or folder that vLLM loaded
    if options.model not in ("", served_name, served_path):
        return options.model  # the user named another place for the files
    # The served model may be an alias or an adapter, which has no such files. Its base model does.
    return base_card.get("root") or served_name


def _find_files(options: LoadOptions, served_name: str) -> Source:
    """Find the model's files, or tell the user how to name them."""
    try:
        return find_source(options)
    except InputError as error:
        raise InputError(
            f"{error} Its tokenizer is needed here: give its Hub name or folder as `model`, and "
            f"{served_name} as `vllm_model`."
        ) from error


def _generation_config(
    options: LoadOptions, source: Source
) -> "GenerationConfig | PretrainedConfig":
    """Return the model's generation config, or its main config if it has none."""
    with suppress(OSError):  # many models have none
        return GenerationConfig.from_pretrained(options.model, revision=source.commit)
    return source.config.get_text_config()


def _check_tokenizer(server: Connection, served_name: str, tokenizer: Tokenizer, name: str) -> None:
    """Refuse a local tokenizer that encodes a probe text differently from the server's.

    `name` is the local tokenizer's, for the message.
    """
    body = {"model": served_name, "prompt": PROBE, "add_special_tokens": False}
    try:
        server_ids = _ask(server, "/tokenize", body)["tokens"]
    except InputError:  # a gateway may pass on nothing but /v1
        return
    if server_ids != tokenizer.encode(PROBE):
        raise InputError(
            f"The vLLM server tokenises otherwise than {name}; give the model that it runs as "
            "`model`, at the same `revision`."
        )


def _probe_top_count(server: Connection, served_name: str, tokenizer: Tokenizer) -> int:
    """Send a trial request, and return how many top log-probabilities to ask this server for.

    Also refuse a server that returns logits, or log-probabilities from after its sampler.
    """
    prompt_ids = (tokenizer.encode(PROBE)[0],)  # any token will do
    # With top-k 1, log-probabilities from after the sampler are easy to spot: all but one are -inf.
    sampling = Sampling(max_new_tokens=1, temperature=1, top_k=1, seed=0)
    first_scored = len(prompt_ids)  # only the sampled token is scored
    request = Request(ids=prompt_ids, first=first_scored, sampling=sampling)

    def ask_for(count: int) -> Json:
        body = wire_format.completion_body(request, served_name, count, salt=None)
        return _ask(server, wire_format.PATH, body)

    count = wire_format.TOP_COUNT
    try:
        response = ask_for(count)
    except Unavailable:
        raise
    except InputError:  # the server works, but refused the request
        count = FALLBACK_TOP_COUNT
        response = ask_for(count)
    _check_raw_logprobs(wire_format.sampled_positions(response)[0])
    return count


def _check_raw_logprobs(position: wire_format.Position) -> None:
    """Refuse a server that returns logits, or log-probabilities from after its sampler."""
    logprobs = position.logprobs.values()
    # The probe has top-k 1, so after the sampler all tokens but one would be impossible. Logits,
    # read as log-probabilities, would give a total probability above 1.
    if (
        min(logprobs) == -math.inf
        or max(logprobs) > 0
        or sum(map(math.exp, logprobs)) > MAX_TOTAL_PROBABILITY
    ):
        raise InputError(
            "The vLLM server does not give the model's own log-probabilities; start it with "
            "--logprobs-mode raw_logprobs."
        )
