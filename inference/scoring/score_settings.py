"""The settings that a result records, so that its numbers can be reproduced."""

from inference import VERSION
from inference.job import Job
from inference.results.result import ScoreSettings
from inference.scoring.context_ids import encode_context
from inference.scoring.windows import window_and_stride
from inference.settings import ScoreOptions


def score_settings(job: Job, options: ScoreOptions, start_id: int | None) -> ScoreSettings:
    """Return the settings that come from the model and the options, and not from a text."""
    info = job.info
    labels = job.tokenizer.vocabulary.labels
    window, stride = window_and_stride(options, info.context_length)
    return ScoreSettings(
        revision=info.revision,
        backend=info.name,
        precision=info.precision,
        dtype=info.dtype,
        quantize=info.quantize,
        start_token=None if start_id is None else labels[start_id],
        window=window,
        stride=stride,
        adapter=info.adapter,
        checkpoint=info.checkpoint,
        label=info.label,
        masking=options.masking if info.is_masked else None,
        token_surprise_version=VERSION,
    )


def settings_without_text(job: Job, options: ScoreOptions) -> ScoreSettings:
    """Return the settings to record for a row that failed, and so has no prepared text.

    Options that would fail every row, such as too large a window, raise their error here.
    """
    empty_context = encode_context(job.tokenizer, "", None, options)
    return score_settings(job, options, empty_context.start_id)
