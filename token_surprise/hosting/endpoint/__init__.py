"""The handler for Hugging Face Inference Endpoints. It must import without Gradio."""

import os
import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from inference.errors import InputError
from inference.job import Job
from inference.limits import Limits
from inference.settings import VARIABLE_PREFIX, Settings, setting
from token_surprise.hosting.endpoint import surprise, text_generation
from token_surprise.hosting.endpoint.request import Work, split_inputs
from token_surprise.loading import load_by_name

TaskName = Literal["generate", "generations", "chat", "surprise"]
# Hugging Face's clients add the last two, which say nothing about the answer.
REQUEST_KEYS = ("inputs", "instances", "parameters", "options", "stream")


@dataclass(frozen=True, kw_only=True)
class HandlerOptions(Settings):
    task: TaskName = setting("generate", "For requests that name none.")
    system_prompt: str | None = setting(None, "For chat requests that bring none.")


class EndpointRequest(NamedTuple):
    """A request that has been checked, and that only needs a model."""

    items: list[Any]  # texts or conversations
    is_batch: bool
    work: Work
    # ZeroGPU reserves its time by these two fields.
    max_new_tokens: int = 0  # of each reply
    replies: int = 1

    def answer(self, job: Job) -> Any:
        """Run the task. Return a list of answers for a batch, and else the one answer."""
        answers = self.work(job, self.items)
        return answers if self.is_batch else answers[0]


def read_request(request: Any, defaults: HandlerOptions, limits: Limits) -> EndpointRequest:
    """Read a request, and check all that can be checked without a model."""
    _check_keys(request)
    sent_parameters = request.get("parameters") or {}
    if not isinstance(sent_parameters, Mapping):
        raise InputError('parameters must be an object, such as {"max_new_tokens": 20}.')
    parameters = {name: value for name, value in sent_parameters.items() if value is not None}
    task = HandlerOptions(task=parameters.pop("task", defaults.task)).task  # this checks its name
    items, is_batch = split_inputs(request.get("inputs", request.get("instances")))
    _check_size(items, parameters, limits)
    if task == "surprise":
        return EndpointRequest(items, is_batch, surprise.read_surprise(parameters))
    work, settings = text_generation.read_task(task, parameters, limits, defaults.system_prompt)
    # max_length includes the prompt, so it is only an upper bound on a reply.
    max_new_tokens = settings.pipeline.max_length or settings.sampling.max_new_tokens
    replies = len(items) * settings.pipeline.num_return_sequences
    return EndpointRequest(items, is_batch, work, max_new_tokens, replies)


def _check_keys(request: Any) -> None:
    """Refuse a request that has no inputs, has an unknown key, or asks for a stream."""
    if not isinstance(request, Mapping) or not request.keys() & {"inputs", "instances"}:
        raise InputError('The request has no inputs; send {"inputs": "some text"}.')
    for key in request:
        if key not in REQUEST_KEYS:
            raise InputError(f"The request has an unknown key {key!r}; put it under parameters.")
    if request.get("stream"):
        raise InputError("An Endpoint's handler cannot stream; leave out stream.")


def _check_size(items: list[Any], parameters: dict[str, Any], limits: Limits) -> None:
    """Refuse a request that has too many inputs, too much text or too deep a nesting."""
    limits.check("rows", len(items), "The request has")
    may_hold_text = [value for value in parameters.values() if isinstance(value, str | list | dict)]
    limits.check_input_size(items, may_hold_text)
    # These texts are read before every input, so they count once for each.
    for name in ("prefix", "system_prompt"):
        text = parameters.get(name)
        if isinstance(text, str):
            limits.check("characters", len(items) * len(text), f"Once for each input, {name} has")
    if limits.is_too_deep([items, parameters]):
        raise limits.nesting_error()


class EndpointHandler:
    """Answers `{"inputs": ..., "parameters": {...}}` with the model at `path`.

    `options` are `task`, `system_prompt`, the limits and the keywords of `token_surprise.load`.
    """

    def __init__(self, path: str | os.PathLike[str] = "", **options: Any) -> None:
        defaults = {}
        for name in HandlerOptions.specs():
            if value := options.pop(name, None):
                defaults[name] = value
        self.defaults = HandlerOptions.from_environment(defaults)
        limits = {name: options.pop(name) for name in Limits.specs() if name in options}
        self.limits = Limits.from_environment(limits)
        # The host always passes a path, so the environment variable must override it.
        model_name = os.environ.get(f"{VARIABLE_PREFIX}MODEL") or path
        self.model = load_by_name(model_name or None, options)

    def __call__(self, data: Mapping[str, Any]) -> Any:
        job = self.model.job(limits=self.limits)
        # The host does not say who is calling, so no two requests may share cached prefixes.
        job.cancel.cache_salt = secrets.token_hex()
        try:
            return read_request(data, self.defaults, self.limits).answer(job)
        finally:
            job.cancel.set()  # after an error, the other inputs are not worked on
