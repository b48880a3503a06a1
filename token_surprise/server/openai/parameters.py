"""Reading OpenAI's requests. What would change the answer, and we lack, is refused by name."""

from dataclasses import dataclass, replace
from typing import Any, TypeVar

from inference.errors import InputError
from inference.limits import Limits
from inference.settings import Sampling, Settings, Spec, setting
from inference.text.chat import check_messages
from token_surprise.server.tasks import split_batch

# Our sampling settings that these routes take, and OpenAI's default where it is not ours.
SAMPLING = {
    "temperature": 1.0,
    "top_p": 1.0,
    "top_k": 0,
    **dict.fromkeys(["min_p", "repetition_penalty", "seed", "stop", "ignore_eos"]),
}
WITHOUT_EFFECT = (
    *("user", "metadata", "store", "service_tier", "safety_identifier", "prompt_cache_key"),
    *("prompt_cache_retention", "parallel_tool_calls", "prediction"),
)
NEUTRAL: dict[str, tuple[Any, ...]] = {
    "frequency_penalty": (0,),
    "presence_penalty": (0,),
    "logit_bias": ({},),
    "suffix": ("",),
    "tools": ([],),
    "functions": ([],),
    "tool_choice": ("none", "auto"),
    "function_call": ("none", "auto"),
    "response_format": ({"type": "text"},),
    "modalities": (["text"],),
}
MOST_ALTERNATIVES = Sampling.specs()["alternatives"].maximum
UNTIL_THE_CONTEXT_ENDS = 2**31
FLAG = Spec(bool, False, "")


@dataclass(frozen=True, kw_only=True)
class SharedOptions(Settings):
    n: int = setting(int, 1, "Replies to each prompt.", minimum=1, maximum=128)
    stream: bool = setting(bool, False, "Send server-sent events.")


@dataclass(frozen=True, kw_only=True)
class CompletionOptions(SharedOptions):
    max_tokens: int = setting(int, 16, "The most new tokens. 0 only reads the prompt.", minimum=0)
    echo: bool = setting(bool, False, "Give the prompt first, with its log-probabilities.")
    logprobs: int | None = setting(
        int,
        None,
        "Give log-probabilities, and this many of the likeliest tokens.",
        minimum=0,
        maximum=MOST_ALTERNATIVES,
    )


@dataclass(frozen=True, kw_only=True)
class ChatOptions(SharedOptions):
    max_completion_tokens: int | None = setting(
        int, None, "The most new tokens. Default: what the context and the limit allow.", minimum=1
    )
    max_tokens: int | None = setting(int, None, "An older name for the same.", minimum=1)
    logprobs: bool = setting(bool, False, "Give each token's log-probability and bytes.")
    top_logprobs: int = setting(
        int, 0, "And this many of the likeliest tokens.", minimum=0, maximum=MOST_ALTERNATIVES
    )


Options = TypeVar("Options", bound=SharedOptions)


@dataclass(frozen=True)
class CompletionRequest:
    prompts: list[Any]  # texts, lists of ids, or the one conversation
    sampling: Sampling
    n: int
    stream: bool
    include_usage: bool
    logprobs: bool = False
    is_chat: bool = False
    echo: bool = False
    writes: bool = True


def read_chat(body: dict[str, Any], limits: Limits) -> CompletionRequest:
    given, options = _read_options(body, ChatOptions, "messages", limits)
    if options.top_logprobs and not options.logprobs:
        raise InputError("top_logprobs needs logprobs; set that to true.", "top_logprobs")
    name = "max_completion_tokens" if options.max_completion_tokens else "max_tokens"
    length = getattr(options, name) or limits.capped("new_tokens", UNTIL_THE_CONTEXT_ENDS)
    limits.check_setting(name, length)
    limits.check("tokens", options.n * (getattr(options, name) or 0), "The request asks for")
    limits.check_setting("top_logprobs", options.top_logprobs)
    asked = _asked([_messages(given.pop("messages"))], given, options, length, options.top_logprobs)
    return replace(asked, logprobs=options.logprobs, is_chat=True)


def read_completion(body: dict[str, Any], limits: Limits) -> CompletionRequest:
    defaults = {"max_tokens": limits.capped("new_tokens", CompletionOptions.max_tokens)}
    given, options = _read_options(body, CompletionOptions, "prompt", limits, defaults)
    limits.check_setting("max_tokens", options.max_tokens)
    limits.check_setting("logprobs", options.logprobs or 0)
    if given.get("best_of") == options.n:
        del given["best_of"]
    prompts, _ = split_batch(given.pop("prompt"), limits)
    echoed = sum(len(each) for each in prompts if isinstance(each, str | list)) * options.echo
    in_all = options.n * (len(prompts) * options.max_tokens + echoed)
    limits.check("tokens", in_all, "The request asks for")
    asked = _asked(prompts, given, options, options.max_tokens or 1, options.logprobs or 0)
    has_logprobs = options.logprobs is not None
    return replace(asked, logprobs=has_logprobs, echo=options.echo, writes=options.max_tokens > 0)


def _read_options(
    body: dict[str, Any],
    kind: type[Options],
    required: str,
    limits: Limits,
    defaults: dict[str, Any] | None = None,
) -> tuple[dict[str, Any], Options]:
    given = {name: value for name, value in body.items() if value is not None}
    if required not in given:
        raise InputError(f"The request has no {required}; add it.", required)
    limits.check_reading(given[required], given.get("stop", ""))
    options, rest = kind.split({**(defaults or {}), **given})
    limits.check_setting("n", options.n)
    return rest, options


def _asked(
    prompts: list[Any],
    given: dict[str, Any],
    options: SharedOptions,
    length: int,
    alternatives: int,
) -> CompletionRequest:
    stream_options = given.pop("stream_options", {})
    if not isinstance(stream_options, dict):
        raise InputError("stream_options must be an object; see /docs.", "stream_options")
    include_usage = FLAG.check("include_usage", stream_options.get("include_usage") or False)
    if given.get("top_k") == -1:  # vLLM's clients switch it off so
        del given["top_k"]
    sampling = {name: given.pop(name, default) for name, default in SAMPLING.items()}
    for name, value in given.items():
        if name not in WITHOUT_EFFECT and value not in NEUTRAL.get(name, ()):
            raise InputError(f"This server does not support {name:.60}; leave it out.", name[:60])
    chosen = Sampling(
        **{name: value for name, value in sampling.items() if value is not None},
        max_new_tokens=length,
        alternatives=alternatives,
        true_ranks=False,
    )
    return CompletionRequest(prompts, chosen, options.n, options.stream, include_usage)


def _messages(given: Any) -> list[Any]:
    messages = []
    for number, message in enumerate(given if isinstance(given, list) else [], 1):
        if isinstance(message, dict):
            for key in (key for key in message if key not in ("role", "content") and message[key]):
                raise InputError(
                    f"This server does not support {key:.60} in message {number}; leave it out.",
                    "messages",
                )
            message = (
                {**message, "role": "system"} if message.get("role") == "developer" else message
            )
        messages.append(message)
    return check_messages(messages)
