"""The tasks that write text: `generate`, `generations` and `chat`."""

import copy
import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from typing import Any

from inference.backends.protocol import TEXTS_IN_FLIGHT, started_ahead
from inference.errors import InputError
from inference.model import Model
from inference.settings import Sampling
from inference.text.chat import check_messages, with_system_prompt
from inference.text.checks import check_text
from inference.text.stops import find_stop
from token_surprise.hosting.endpoint.pipeline import Parameters, read_parameters
from token_surprise.hosting.endpoint.request import Call, allowed_length, split_inputs

SAMPLED = {"temperature": 0.7, "top_p": 0.9, "top_k": 50}
LOOSE_SPACE = re.compile(r" (?=[.?!,]|n't|'(?:m|s|ve|re))")


@dataclass(frozen=True)
class Prompt:
    ids: list[int]
    sampling: Sampling


@dataclass(frozen=True)
class Reply:
    ids: list[int]  # the prompt's, then the new ones
    text: str  # the new text alone


def generate(call: Call, inputs: Any, given: dict[str, Any]) -> Any:
    items, is_batch = split_inputs(inputs)
    parameters = read_parameters(given, call.limits, max_new_tokens=128, **SAMPLED)
    key = "generated_token_ids" if parameters.pipeline.return_tensors else "generated_text"
    answers = [
        [{key: _with_input(item, reply, parameters)} for reply in replies]
        for item, replies in zip(items, _write(call, items, parameters), strict=True)
    ]
    return answers if is_batch else answers[0]


def generations(call: Call, inputs: Any, given: dict[str, Any]) -> Any:
    items, is_batch = split_inputs(inputs)
    parameters = read_parameters(given, call.limits, max_new_tokens=50, **SAMPLED)
    answers = []
    for item, replies in zip(items, _write(call, items, parameters), strict=True):
        texts = [_with_input(item, reply, parameters) for reply in replies]
        answers.append({"generated_text": texts[0], "all_generations": texts})
    return answers if is_batch else answers[0]


def chat(call: Call, inputs: Any, given: dict[str, Any]) -> Any:
    items, is_batch = split_inputs(inputs)
    default, own = given.pop("default_system_prompt"), given.pop("system_prompt", None)
    parameters = read_parameters(
        given, call.limits, max_new_tokens=100, repetition_penalty=1.1, **SAMPLED
    )
    if parameters.pipeline.return_tensors:
        raise InputError("The chat task gives text alone; leave out return_tensors.")

    def conversation(item: Any) -> list[Any]:
        messages = check_messages(
            [{"role": "user", "content": item}] if isinstance(item, str) else item
        )
        has_system = messages[0]["role"] == "system"
        if has_system and own:
            raise InputError("There is a system message and a system_prompt; send only one.")
        system = default if own is None else check_text(own, "system_prompt")
        return with_system_prompt(None if has_system else system, messages)

    written = _write(call, [conversation(item) for item in items], parameters)
    answers = [[{"generated_text": reply.text.strip()} for reply in each] for each in written]
    return answers if is_batch else answers[0]


def _with_input(item: Any, reply: Reply, parameters: Parameters) -> Any:
    if parameters.pipeline.return_tensors:
        return reply.ids
    if not parameters.pipeline.return_full_text:
        return reply.text
    if isinstance(item, str):
        return item + reply.text
    messages = check_messages(item)
    begun = messages.pop()["content"] if messages[-1]["role"] == "assistant" else ""
    return [*messages, {"role": "assistant", "content": begun + reply.text}]


def _write(call: Call, items: list[Any], parameters: Parameters) -> list[list[Reply]]:
    model = call.model
    count, prompts = parameters.pipeline.num_return_sequences, []
    for item in items:
        call.cancel.check()
        prompts.append(_prompt(model, item, parameters))
    # max_length may ask for more than max_new_tokens could.
    lengths = [prompt.sampling.max_new_tokens for prompt in prompts]
    call.limits.check_setting("max_new_tokens", max(lengths))
    call.limits.check("tokens", count * sum(lengths), "The request asks for")
    if parameters.search:
        return [_search(call, prompt, parameters) for prompt in prompts]
    jobs = [(prompt, n) for prompt in prompts for n in range(count)]

    def start(prompt: Prompt, number: int) -> Iterable[Any]:
        call.cancel.check()
        sampling = prompt.sampling.for_choice(number)
        return model.generate(prompt.ids, cancel=call.cancel, **asdict(sampling))

    started = started_ahead((start(*job) for job in jobs), TEXTS_IN_FLIGHT)
    replies = [
        _reply(model, prompt, [token.id for token in tokens], parameters)
        for (prompt, _), tokens in zip(jobs, started, strict=True)
    ]
    return [replies[first : first + count] for first in range(0, len(replies), count)]


def _prompt(model: Model, item: Any, parameters: Parameters) -> Prompt:
    sampling, pipeline = parameters.sampling, parameters.pipeline
    context = model.info.context_length
    reserved = 1 if pipeline.max_length else sampling.max_new_tokens
    room = min(pipeline.max_length or context, context) - reserved
    if isinstance(item, list):
        messages = check_messages(item)
        if pipeline.continue_final_message not in (None, messages[-1]["role"] == "assistant"):
            raise InputError(
                "Only a last message from the assistant is continued, and it always is; leave out "
                "continue_final_message."
            )
        sampling = replace(sampling, stop=sampling.stop + model.chat_format.stop)
        ids = model.chat_format.encode(messages)
        if parameters.truncate:
            ids, _ = model.chat_format.fit(
                messages, allowed_length(len(ids), room, parameters.truncate, "no room is left")
            )
    else:
        text = pipeline.prefix + check_text(item, "input")
        ids = model.prompt_ids(text)
        if not pipeline.add_special_tokens:
            ids = model.tokenizer.encode_marked(text)
    limit = (
        f"max_length is {pipeline.max_length}"
        if pipeline.max_length
        else f"{reserved:,} new ones must fit with it in the model's context of {context:,}"
    )
    length = allowed_length(len(ids), room, parameters.truncate, limit)
    lead = ids[:1] if ids[0] == model.tokenizer.own_start_id and length > 1 else []
    ids = lead + ids[len(ids) - length + len(lead) :]
    if pipeline.max_length:
        sampling = replace(sampling, max_new_tokens=room + 1 - len(ids))
    return Prompt(ids, sampling)


def _search(call: Call, prompt: Prompt, parameters: Parameters) -> list[Reply]:
    call.cancel.check()
    model, sampling = call.model, prompt.sampling
    options: dict[str, Any] = {
        "max_new_tokens": sampling.max_new_tokens,
        "repetition_penalty": sampling.repetition_penalty,
        "num_return_sequences": parameters.pipeline.num_return_sequences,
        "do_sample": sampling.temperature > 0,
        "eos_token_id": sorted(model.info.end_ids) or None,
        "pad_token_id": min(model.info.end_ids, default=0),
        **copy.deepcopy(parameters.search),
    }
    if options["do_sample"]:
        options |= {name: getattr(sampling, name) for name in (*SAMPLED, "min_p")}
    if "stop_strings" in options:
        options["tokenizer"] = model.tokenizer.pretrained
    sequences = model.backend.search(prompt.ids, sampling.seed, options, call.cancel)
    return [_reply(model, prompt, ids, parameters) for ids in sequences]


def _reply(model: Model, prompt: Prompt, new_ids: list[int], parameters: Parameters) -> Reply:
    pipeline, vocabulary = parameters.pipeline, model.tokenizer.vocabulary
    hidden = vocabulary.special if pipeline.skip_special_tokens else ()
    text = vocabulary.spell_out(index for index in new_ids if index not in hidden)
    text = text[: find_stop(text, prompt.sampling.stop)]
    if pipeline.clean_up_tokenization_spaces:
        text = LOOSE_SPACE.sub("", text)
    return Reply([*prompt.ids, *new_ids], text)
