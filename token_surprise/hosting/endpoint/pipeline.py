"""The text-generation pipeline's parameters, sorted by who honours them."""

from dataclasses import dataclass, replace
from typing import Any, Literal

from inference.errors import InputError
from inference.limits import Limits
from inference.settings import PUBLISHED, TEXT_ALONE, Count, Replies, Sampling, Settings, setting
from token_surprise.hosting.endpoint.request import refuse_unknown, take, take_truncate

# What our loop lacks. A request with any of these goes through transformers' `generate`.
SEARCH_PARAMETERS = (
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
    sampling: Sampling
    pipeline: PipelineOptions
    search: dict[str, Any]
    truncate: bool | int


def read_parameters(given: dict[str, Any], limits: Limits, **defaults: Any) -> Parameters:
    sampling, options = take(given, Sampling), take(given, PipelineOptions)
    if "max_new_tokens" in sampling:
        options.pop("max_length", None)  # as in transformers
    pipeline = PipelineOptions(**options)
    if not pipeline.do_sample:
        sampling["temperature"] = 0
    truncate = take_truncate(given) or bool(pipeline.handle_long_generation)
    if "stop_sequence" in given:
        given["stop_strings"] = given.pop("stop_sequence")
    search = {name: given.pop(name) for name in SEARCH_PARAMETERS if name in given}
    limits.check_settings(options | search)
    if search.get("num_beams") == 1:
        del search["num_beams"]
    if search and sampling.get("ignore_eos"):
        raise InputError(f"ignore_eos does not work with {', '.join(search)}; use min_new_tokens.")
    for name in ("presence_penalty", "frequency_penalty"):
        if search and sampling.get(name):
            raise InputError(f"{name} does not work with {', '.join(search)}; leave one out.")
    harmless = [*WITHOUT_EFFECT, *(name for name in OFF_BY_DEFAULT if not given.get(name))]
    refuse_unknown([name for name in given if name not in harmless])
    defaults["max_new_tokens"] = limits.capped("new_tokens", defaults["max_new_tokens"])
    chosen = limits.settings(Sampling, defaults | sampling)
    chosen = replace(chosen, **TEXT_ALONE, left_open=frozenset(PUBLISHED).difference(sampling))
    return Parameters(chosen, pipeline, search, truncate)
