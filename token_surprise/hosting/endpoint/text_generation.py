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
from inference.records import Message
from inference.settings import Sampling
from inference.text.messages import (
    check_messages,
    continues_last_message,
    from_user,
    with_system_prompt,
)
from inference.text.stop_strings import find_stop
from inference.text.validation import check_text
from inference.text.vocabulary import Detokenizer
from token_surprise.hosting.endpoint.pipeline import Parameters, read_parameters
from token_surprise.hosting.endpoint.request import Work, truncated_length_or_refuse

SAMPLING_DEFAULTS = {"temperature": 0.7, "top_p": 0.9, "top_k": 50}
TASK_DEFAULTS: dict[str, dict[str, Any]] = {
    "generate": {"max_new_tokens": 128},
    "generations": {"max_new_tokens": 50},
    "chat": {"max_new_tokens": 100, "repetition_penalty": 1.1},
}
LONGEST_NGRAM = 256  # transformers copies the prompt once for each token of an n-gram
SPACE_BEFORE_PUNCTUATION = re.compile(r" (?=[.?!,]|n't|'(?:m|s|ve|re))")


@dataclass(frozen=True)
class Prompt:
    ids: list[int]
    sampling: Sampling
    is_chat: bool
    opens_reply: bool  # a chat's reply starts anew, and does not continue its last message


@dataclass(frozen=True)
class Reply:
    ids: list[int]  # the prompt's, then the new ones
    text: str  # the new text alone


def read_task(
    task: str, values: dict[str, Any], limits: Limits, default_system_prompt: str | None
) -> tuple[Work, Parameters]:
    """Check a task's parameters. Return the function that answers it, and those parameters."""
    system_prompt = values.pop("system_prompt", None) if task == "chat" else None
    parameters = read_parameters(values, limits, **SAMPLING_DEFAULTS, **TASK_DEFAULTS[task])
    if task == "generate":
        return partial(_generate, parameters), parameters
    if task == "generations":
        return partial(_generations, parameters), parameters
    if parameters.pipeline.return_tensors:
        raise InputError("The chat task gives text alone; leave out return_tensors.")
    return partial(_chat, parameters, system_prompt, default_system_prompt), parameters


def _generate(parameters: Parameters, job: Job, items: list[Any]) -> list[Any]:
    """Answer the `generate` task: for each input, a list like [{"generated_text": ...}]."""
    key = "generated_token_ids" if parameters.pipeline.return_tensors else "generated_text"
    return [[{key: text} for text in texts] for texts in _continuations(parameters, job, items)]


def _generations(parameters: Parameters, job: Job, items: list[Any]) -> list[Any]:
    """Answer the `generations` task: for each input, its first output and all its outputs."""
    by_item = _continuations(parameters, job, items)
    return [{"generated_text": texts[0], "all_generations": texts} for texts in by_item]


def _chat(
    parameters: Parameters,
    sent_system_prompt: object,
    default_system_prompt: str | None,
    job: Job,
    items: list[Any],
) -> list[Any]:
    """Answer the `chat` task: for each message or conversation, a list of the replies alone."""

    def conversation(item: object) -> list[Message]:
        """Return an input's messages, with a system prompt if they have none of their own."""
        messages = check_messages(from_user(item) if isinstance(item, str) else item)
        has_system_message = messages[0]["role"] == "system"
        if has_system_message and sent_system_prompt:
            raise InputError("There is a system message and a system_prompt; send only one.")
        system_prompt = default_system_prompt
        if sent_system_prompt is not None:
            system_prompt = check_text(sent_system_prompt, "system_prompt")
        return with_system_prompt(None if has_system_message else system_prompt, messages)

    answers = []
    for replies in _replies_to(job, [conversation(item) for item in items], parameters):
        answers.append([{"generated_text": reply.text.strip()} for reply in replies])
    return answers


def _continuations(parameters: Parameters, job: Job, items: list[Any]) -> list[list[Any]]:
    """Generate replies to each item, and return them in the pipeline's output format."""
    outputs = []
    for item, replies in zip(items, _replies_to(job, items, parameters), strict=True):
        outputs.append([_as_pipeline_output(item, reply, parameters) for reply in replies])
    return outputs


def _as_pipeline_output(
    item: object, reply: Reply, parameters: Parameters
) -> list[int] | str | list[Message]:
    """Return a reply as transformers' pipeline does: as ids, as text alone, or after its input."""
    if parameters.pipeline.return_tensors:
        return reply.ids
    if not parameters.pipeline.return_full_text:
        return reply.text
    if isinstance(item, str):
        return item + reply.text
    messages = check_messages(item)
    content = reply.text
    if messages[-1]["role"] == "assistant":  # the reply continues that message
        content = messages.pop()["content"] + reply.text
    return [*messages, {"role": "assistant", "content": content}]


def _replies_to(job: Job, items: list[Any], parameters: Parameters) -> list[list[Reply]]:
    """Generate `num_return_sequences` replies to each item."""
    per_item = parameters.pipeline.num_return_sequences
    prompts = []
    for item in items:
        job.cancel.check()
        prompts.append(_encode_prompt(job, item, parameters))
    # With max_length, a reply's length is known only now.
    lengths = [prompt.sampling.max_new_tokens for prompt in prompts]
    job.limits.check("new_tokens", max(lengths), "The request asks for")
    job.limits.check("tokens", per_item * sum(lengths), "The request asks for")
    if parameters.generate_only:
        return [_search(job, prompt, parameters) for prompt in prompts]

    def start(prompt: Prompt, number: int) -> tuple[Prompt, Generation]:
        job.cancel.check()
        return prompt, Generation(job, prompt.ids, prompt.sampling.for_choice(number))

    started = started_ahead(start(prompt, n) for prompt in prompts for n in range(per_item))
    replies = []
    for prompt, generation in started:
        new_ids = [token.id for token in generation]
        replies.append(_decode_reply(job, prompt, new_ids, parameters))
    return [replies[first : first + per_item] for first in range(0, len(replies), per_item)]


def _encode_prompt(job: Job, item: object, parameters: Parameters) -> Prompt:
    """Tokenize a text or a conversation, and truncate it if the request allows that."""
    sampling = parameters.sampling.with_published_defaults(job.info.sampling)
    pipeline, tokenizer = parameters.pipeline, job.tokenizer
    capacity, capacity_reason = _prompt_capacity(
        job.info.context_length, pipeline.max_length, sampling.max_new_tokens
    )

    is_chat = isinstance(item, list)
    if is_chat:
        messages = check_messages(item)
        opens_reply = not continues_last_message(messages)
        ids = _encode_chat(job, messages, parameters, capacity)
        sampling = replace(sampling, stop=sampling.stop + tokenizer.chat.stop)
    else:
        opens_reply = False
        text = pipeline.prefix + check_text(item, "input")
        ids = prompt_ids(tokenizer, text)  # refuses an empty prompt, and adds any start token
        if not pipeline.add_special_tokens:
            # Encode again without a start token. Special tokens typed in the text are still parsed.
            ids = tokenizer.encode_parsing_special(text)

    length = truncated_length_or_refuse(len(ids), capacity, parameters.truncate, capacity_reason)
    ids = _truncate_left(ids, length, tokenizer.added_start_id)
    if pipeline.max_length:
        total_length = min(pipeline.max_length, job.info.context_length)
        sampling = replace(sampling, max_new_tokens=total_length - len(ids))
    return Prompt(ids, sampling, is_chat, opens_reply)


def _prompt_capacity(
    context_length: int, max_length: int | None, max_new_tokens: int
) -> tuple[int, str]:
    """Return the most tokens that a prompt may have, and a clause for a refusal that says why."""
    if max_length:
        capacity = min(max_length, context_length) - 1  # a reply has at least one token
        return capacity, f"max_length is {max_length}"
    reason = (
        f"{max_new_tokens:,} new ones must fit with it in the model's context of {context_length:,}"
    )
    return context_length - max_new_tokens, reason


def _encode_chat(
    job: Job, messages: list[Message], parameters: Parameters, capacity: int
) -> list[int]:
    """Tokenize a conversation. With `truncate`, drop its oldest turns to fit `capacity`.

    `truncate` may also be a number, which is then a further limit on the tokens.
    """
    ends_with_assistant = messages[-1]["role"] == "assistant"
    asks_to_continue = parameters.pipeline.continue_final_message
    if asks_to_continue is not None and asks_to_continue != ends_with_assistant:
        raise InputError(
            "The last message is always continued if it is the assistant's, and never otherwise; "
            "leave out continue_final_message."
        )
    ids = job.tokenizer.chat.encode(messages)
    if parameters.truncate:
        # With `truncate`, this refuses the input only if the reply leaves no room for any prompt.
        max_tokens = truncated_length_or_refuse(
            len(ids), capacity, parameters.truncate, capacity_reason="no room is left"
        )
        ids, _ = job.tokenizer.chat.fit(messages, max_tokens)
    return ids


def _truncate_left(ids: list[int], length: int, start_id: int | None) -> list[int]:
    """Drop the earliest ids until `length` are left, but keep a start token in front."""
    dropped = len(ids) - length
    if ids[0] == start_id and length > 1:
        first, *rest = ids
        return [first, *rest[dropped:]]
    return ids[dropped:]


def _search(job: Job, prompt: Prompt, parameters: Parameters) -> list[Reply]:
    """Generate a prompt's replies with transformers' `generate`, as for beam search."""
    if not job.info.can_search:
        raise InputError(
            "Beams and the other parameters of transformers' generate need a local model; leave "
            "them out."
        )
    ngram_key = "encoder_no_repeat_ngram_size"
    ngram_size = parameters.generate_only.get(ngram_key)
    if isinstance(ngram_size, int) and ngram_size > LONGEST_NGRAM:
        raise InputError(f"{ngram_key} can be at most {LONGEST_NGRAM}; lower it.", ngram_key)
    job.cancel.check()
    options = _search_options(job, prompt.sampling, parameters)
    searcher = cast(Searcher, job.backend)
    sequences = searcher.search(prompt.ids, prompt.sampling.seed, options, job.cancel)
    return [_decode_reply(job, prompt, ids, parameters) for ids in sequences]


def _search_options(job: Job, sampling: Sampling, parameters: Parameters) -> dict[str, Any]:
    """Return the keywords for transformers' `generate`."""
    options: dict[str, Any] = {
        "max_new_tokens": sampling.max_new_tokens,
        "repetition_penalty": sampling.repetition_penalty,
        "num_return_sequences": parameters.pipeline.num_return_sequences,
        "do_sample": sampling.temperature > 0,
        "eos_token_id": sorted(job.info.end_ids) or None,
        "pad_token_id": min(job.info.end_ids, default=0),
        **copy.deepcopy(parameters.generate_only),
    }
    if options["do_sample"]:
        sampling_names = (*SAMPLING_DEFAULTS, "min_p")
        options |= {name: getattr(sampling, name) for name in sampling_names}
    if "stop_strings" in options:
        options["tokenizer"] = job.tokenizer.pretrained
    return options


def _decode_reply(job: Job, prompt: Prompt, new_ids: list[int], parameters: Parameters) -> Reply:
    """Decode a reply's ids as the parameters ask, and cut its text at the first stop string."""
    pipeline = parameters.pipeline
    if pipeline.skip_special_tokens:
        decoder = _reply_detokenizer(job, prompt)
        text = "".join(map(decoder.add, new_ids)) + decoder.flush()
    else:
        text = job.tokenizer.vocabulary.spell_out(new_ids)
    stop_index = find_stop(text, prompt.sampling.stop)
    if stop_index is not None:
        text = text[:stop_index]
    if pipeline.clean_up_tokenization_spaces:
        text = SPACE_BEFORE_PUNCTUATION.sub("", text)
    return Reply([*prompt.ids, *new_ids], text)


def _reply_detokenizer(job: Job, prompt: Prompt) -> Detokenizer:
    """Return a detokenizer that keeps a leading space, as the reply may be joined to its prompt."""
    if prompt.is_chat:  # a chat's detokenizer also puts any reasoning in <think> tags
        return job.tokenizer.chat.detokenizer(prompt.opens_reply, keep_first_space=True)
    return Detokenizer(job.tokenizer.vocabulary, opens_text=False)
