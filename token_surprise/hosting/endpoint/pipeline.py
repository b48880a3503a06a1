"""The parameters of transformers' text-generation pipeline, sorted by what implements them.

Most are handled by our own generation loop. The others, such as `num_beams`, are "generate-only":
they send the request to transformers' `generate` instead.
"""

from dataclasses import dataclass, replace
from typing import Any, Literal

from inference.errors import InputError
from inference.limits import Limits
from inference.settings import (
    PUBLISHER_SETTINGS,
    WITHOUT_TOKEN_STATS,
    Count,
    Replies,
    Sampling,
    Settings,
    setting,
)
from token_surprise.hosting.endpoint.request import pop_settings, pop_truncate, refuse_unknown

# The generate-only parameters. A request with any of these goes through transformers' `generate`.
GENERATE_ONLY_PARAMETERS = (
    *("num_beams", "num_beam_groups", "diversity_penalty", "length_penalty", "early_stopping"),
    *("no_repeat_ngram_size", "encoder_no_repeat_ngram_size", "encoder_repetition_penalty"),
    *("typical_p", "top_h", "epsilon_cutoff", "eta_cutoff", "penalty_alpha", "guidance_scale"),
    *("min_length", "min_new_tokens", "exponential_decay_length_penalty", "max_time"),
    *("bad_words_ids", "force_words_ids", "suppress_tokens", "begin_suppress_tokens"),
    *("sequence_bias", "eos_token_id", "forced_bos_token_id", "forced_eos_token_id"),
    *("stop_strings", "renormalize_logits", "remove_invalid_values", "dola_layers"),
    *("prompt_lookup_num_tokens", "max_matching_ngram_size"),
)
WITHOUT_EFFECT = (
    *("batch_size", "num_workers", "padding", "pad_token_id", "bos_token_id", "use_cache"),
)
OFF_BY_DEFAULT = ("details", "decoder_input_details", "watermark")  # clients send them as false


@dataclass(frozen=True, kw_only=True)
class PipelineOptions(Settings):
    do_sample: bool = setting(True, "False is greedy.")
    num_return_sequences: Replies = setting(1, "Replies for each input.")
    max_length: Count | None = setting(None, "Tokens of prompt and reply together.")
    prefix: str = setting("", "Read before the input, and not returned.")
    handle_long_generation: Literal["hole"] | None = setting(None, "Cut the input.")
    add_special_tokens: bool = setting(True, "Let the tokenizer add its start token.")
    continue_final_message: bool | None = setting(None, "Go on with the last message.")
    return_full_text: bool = setting(True, "Put the input before the reply.")
    return_text: bool = setting(True, "Give text, which is the default.")
    return_tensors: bool = setting(False, "Give token ids in place of text.")
    skip_special_tokens: bool = setting(True, "Leave special tokens out of the text.")
    clean_up_tokenization_spaces: bool = setting(False, "Drop spaces before punctuation.")


@dataclass(frozen=True)
class Parameters:
    """The checked parameters of a task that generates text."""

    sampling: Sampling
    pipeline: PipelineOptions
    generate_only: dict[str, Any]  # for transformers' `generate`; empty if our own loop is enough
    truncate: bool | int  # True cuts the input to fit, and a number cuts it to that length


def read_parameters(parameters: dict[str, Any], limits: Limits, **defaults: Any) -> Parameters:
    """Check a request's parameters, popping the known ones. `defaults` are for `Sampling`."""
    sampling_values = pop_settings(parameters, Sampling)
    pipeline_values = pop_settings(parameters, PipelineOptions)
    if "max_new_tokens" in sampling_values:
        pipeline_values.pop("max_length", None)  # as in transformers
    pipeline = PipelineOptions(**pipeline_values)
    if not pipeline.do_sample:
        sampling_values["temperature"] = 0
    truncate = pop_truncate(parameters) or bool(pipeline.handle_long_generation)
    # Our loop lacks these parameters, so any of them sends the request to transformers' `generate`.
    generate_only = _pop_generate_only(parameters)

    limits.check_settings(pipeline_values | generate_only)
    if generate_only.get("num_beams") == 1:  # our loop can do that
        del generate_only["num_beams"]
    if generate_only:
        _refuse_what_generate_lacks(generate_only, sampling_values)
    refuse_unknown([name for name, value in parameters.items() if not _is_harmless(name, value)])
    sampling = _sampling(sampling_values, defaults, limits)
    return Parameters(sampling, pipeline, generate_only, truncate)


def _pop_generate_only(parameters: dict[str, Any]) -> dict[str, Any]:
    """Remove the parameters that only transformers' `generate` has. Return them by its names."""
    if "stop_sequence" in parameters:
        parameters["stop_strings"] = parameters.pop("stop_sequence")
    return {name: parameters.pop(name) for name in GENERATE_ONLY_PARAMETERS if name in parameters}


def _sampling(sent: dict[str, Any], defaults: dict[str, Any], limits: Limits) -> Sampling:
    """Return the sampling settings that were `sent`, with the task's `defaults` for the rest."""
    default_length = limits.capped("new_tokens", defaults["max_new_tokens"])
    sampling = limits.settings(Sampling, {**defaults, "max_new_tokens": default_length, **sent})
    # The model's published defaults override ours, for the settings that the request leaves out.
    unset_fields = frozenset(PUBLISHER_SETTINGS).difference(sent)
    # The answer has no per-token statistics, so compute no alternatives or ranks.
    return replace(sampling, **WITHOUT_TOKEN_STATS, unset_fields=unset_fields)


def _refuse_what_generate_lacks(
    generate_only: dict[str, Any], sampling_values: dict[str, Any]
) -> None:
    """Refuse the sampling settings that transformers' `generate` does not have.

    `generate_only` holds the parameters, such as `num_beams`, that make the request use `generate`.
    """
    conflicting_names = ", ".join(generate_only)
    if sampling_values.get("ignore_eos"):
        raise InputError(f"ignore_eos does not work with {conflicting_names}; use min_new_tokens.")
    for name in ("presence_penalty", "frequency_penalty"):
        if sampling_values.get(name):
            raise InputError(f"{name} does not work with {conflicting_names}; leave one out.")


def _is_harmless(name: str, value: object) -> bool:
    """Tell whether a parameter can be ignored without changing the answer."""
    return name in WITHOUT_EFFECT or (name in OFF_BY_DEFAULT and not value)
