"""The tasks that write text: `generate`, `generations` and `chat`."""

import copy
import re
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

from inference.backends.protocol import Searcher, started_ahead
from inference.errors import InputError
from inference.generation import Generation, prompt_ids
from inference.job import Job
from inference.limits import Limits
from inference.settings import Sampling
from inference.text.messages import check_messages, from_user, with_system_prompt
from inference.text.stop_strings import find_stop
from inference.text.validation import check_text
from inference.text.vocabulary import Detokenizer
from token_surprise.hosting.endpoint.pipeline import Parameters, read_parameters
from token_surprise.hosting.endpoint.request import Work, allowed_length

SAMPLED = {"temperature": 0.7, "top_p": 0.9, "top_k": 50}
DEFAULTS: dict[str, dict[str, Any]] = {
    "generate": {"max_new_tokens": 128},
    "generations": {"max_new_tokens": 50},
    "chat": {"max_new_tokens": 100, "repetition_penalty": 1.1},
}
LONGEST_NGRAM = 256  # transformers copies the prompt once for each token of an n-gram
LOOSE_SPACE = re.compile(r" (?=[.?!,]|n't|'(?:m|s|ve|re))")


@dataclass(frozen=True)
class Prompt:
    ids: list[int]
    sampling: Sampling
    is_chat: bool


@dataclass(frozen=True)
class Reply:
    ids: list[int]  # the prompt's, then the new ones
    text: str  # the new text alone


def read_task(
    task: str, given: dict[str, Any], limits: Limits, default_system: str | None
) -> tuple[Work, Parameters]:
    system = given.pop("system_prompt", None) if task == "chat" else None
    parameters = read_parameters(given, limits, **SAMPLED, **DEFAULTS[task])
    if task != "chat":
        return partial(_generate if task == "generate" else _generations, parameters), parameters
    if parameters.pipeline.return_tensors:
        raise InputError("The chat task gives text alone; leave out return_tensors.")
    return partial(_chat, parameters, system, default_system), parameters


def _generate(parameters: Parameters, job: Job, items: list[Any]) -> list[Any]:
    key = "generated_token_ids" if parameters.pipeline.return_tensors else "generated_text"
    return [[{key: text} for text in texts] for texts in _continued(parameters, job, items)]


def _generations(parameters: Parameters, job: Job, items: list[Any]) -> list[Any]:
    written = _continued(parameters, job, items)
    return [{"generated_text": texts[0], "all_generations": texts} for texts in written]


def _chat(parameters: Parameters, own: Any, default: str | None, job: Job, items: list[Any]) -> Any:
    def conversation(item: Any) -> list[Any]:
        messages = check_messages(from_user(item) if isinstance(item, str) else item)
        has_system = messages[0]["role"] == "system"
        if has_system and own:
            raise InputError("There is a system message and a system_prompt; send only one.")
        system = default if own is None else check_text(own, "system_prompt")
        return with_system_prompt(None if has_system else system, messages)

    written = _write(job, [conversation(item) for item in items], parameters)
    return [[{"generated_text": reply.text.strip()} for reply in each] for each in written]


def _continued(parameters: Parameters, job: Job, items: list[Any]) -> list[list[Any]]:
    written = zip(items, _write(job, items, parameters), strict=True)
    return [[_with_input(item, each, parameters) for each in replies] for item, replies in written]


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


def _write(job: Job, items: list[Any], parameters: Parameters) -> list[list[Reply]]:
    count, prompts = parameters.pipeline.num_return_sequences, []
    for item in items:
        job.cancel.check()
        prompts.append(_prompt(job, item, parameters))
    # With max_length, a reply's length is known only now.
    lengths = [prompt.sampling.max_new_tokens for prompt in prompts]
    job.limits.check("new_tokens", max(lengths), "The request asks for")
    job.limits.check("tokens", count * sum(lengths), "The request asks for")
    if parameters.search:
        return [_search(job, prompt, parameters) for prompt in prompts]

    def start(prompt: Prompt, number: int) -> tuple[Prompt, Generation]:
        job.cancel.check()
        return prompt, Generation(job, prompt.ids, prompt.sampling.for_choice(number))

    started = started_ahead(start(prompt, n) for prompt in prompts for n in range(count))
    replies = [
        _reply(job, prompt, [t.id for t in tokens], parameters) for prompt, tokens in started
    ]
    return [replies[first : first + count] for first in range(0, len(replies), count)]


def _prompt(job: Job, item: Any, parameters: Parameters) -> Prompt:
    sampling, pipeline = parameters.sampling.under(job.info.sampling), parameters.pipeline
    context, tokenizer = job.info.context_length, job.tokenizer
    reserved = 1 if pipeline.max_length else sampling.max_new_tokens
    room = min(pipeline.max_length or context, context) - reserved
    if isinstance(item, list):
        messages = check_messages(item)
        if pipeline.continue_final_message not in (None, messages[-1]["role"] == "assistant"):
            raise InputError(
                "Only a last message from the assistant is continued, and it always is; leave out "
                "continue_final_message."
            )
        sampling = replace(sampling, stop=sampling.stop + tokenizer.chat.stop)
        ids = tokenizer.chat.encode(messages)
        if parameters.truncate:
            length = allowed_length(len(ids), room, parameters.truncate, "no room is left")
            ids, _ = tokenizer.chat.fit(messages, length)
    else:
        text = pipeline.prefix + check_text(item, "input")
        ids = prompt_ids(tokenizer, text)
        if not pipeline.add_special_tokens:
            ids = tokenizer.encode_marked(text)
    limit = (
        f"max_length is {pipeline.max_length}"
        if pipeline.max_length
        else f"{reserved:,} new ones must fit with it in the model's context of {context:,}"
    )
    length = allowed_length(len(ids), room, parameters.truncate, limit)
    lead = ids[:1] if ids[0] == tokenizer.own_start_id and length > 1 else []
    ids = lead + ids[len(ids) - length + len(lead) :]
    if pipeline.max_length:
        sampling = replace(sampling, max_new_tokens=room + 1 - len(ids))
    return Prompt(ids, sampling, isinstance(item, list))


def _search(job: Job, prompt: Prompt, parameters: Parameters) -> list[Reply]:
    if not job.info.can_search:
        raise InputError(
            "Beams and the other parameters of transformers' generate need a local model; leave "
            "them out."
        )
    name = "encoder_no_repeat_ngram_size"
    if isinstance(size := parameters.search.get(name), int) and size > LONGEST_NGRAM:
        raise InputError(f"{name} can be at most {LONGEST_NGRAM}; lower it.", name)
    job.cancel.check()
    sampling = prompt.sampling
    options: dict[str, Any] = {
        "max_new_tokens": sampling.max_new_tokens,
        "repetition_penalty": sampling.repetition_penalty,
        "num_return_sequences": parameters.pipeline.num_return_sequences,
        "do_sample": sampling.temperature > 0,
        "eos_token_id": sorted(job.info.end_ids) or None,
        "pad_token_id": min(job.info.end_ids, default=0),
        **copy.deepcopy(parameters.search),
    }
    if options["do_sample"]:
        options |= {name: getattr(sampling, name) for name in (*SAMPLED, "min_p")}
    if "stop_strings" in options:
        options["tokenizer"] = job.tokenizer.pretrained
    sequences = cast(Searcher, job.backend).search(prompt.ids, sampling.seed, options, job.cancel)
    return [_reply(job, prompt, ids, parameters) for ids in sequences]


def _reply(job: Job, prompt: Prompt, new_ids: list[int], parameters: Parameters) -> Reply:
    pipeline, vocabulary = parameters.pipeline, job.tokenizer.vocabulary
    text = vocabulary.spell_out(new_ids)
    if pipeline.skip_special_tokens:
        decoder = Detokenizer(vocabulary, opens_text=False)
        decoder = job.tokenizer.chat.detokenizer(opens_text=False) if prompt.is_chat else decoder
        text = "".join(map(decoder.add, new_ids)) + decoder.flush()
    text = text[: find_stop(text, prompt.sampling.stop)]
    if pipeline.clean_up_tokenization_spaces:
        text = LOOSE_SPACE.sub("", text)
    return Reply([*prompt.ids, *new_ids], text)
