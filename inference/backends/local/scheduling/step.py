"""One step of the model: a forward pass, sampling, and every token's stats.

It all stays on the model's device, and reaches the host as one table at the end.
"""

import torch

from inference.backends.local.engines.base import Chunk, Engine
from inference.backends.local.kernels.stats_table import alternative_ids, stats_from_table
from inference.backends.local.model_lock import NOT_THREAD_SAFE
from inference.backends.local.scheduling.sequence import Sequence
from inference.backends.protocol import TokenStats
from inference.backends.sampling import SamplerInput, sample
from inference.backends.tensors import to_device

PLACEHOLDER_ID = 0  # stands for a token that is not known


def take_step(engine: Engine, chunks: dict[Sequence, Chunk]) -> list[TokenStats | None]:
    """Run the chunks, and return each one's stats, or None if it only fills its KV cache."""
    # A request for every layer's stats (the logit lens) runs in a pass of its own, below.
    batch = {
        sequence: chunk for sequence, chunk in chunks.items() if sequence.request.extra != "layers"
    }
    stats: dict[Sequence, TokenStats | None] = {}
    # Each pass's logits are reduced at once, because the next pass may write over them.
    if batch:
        logits = engine.forward(list(batch.values())).float()
        stats.update(_stats_of_batch(engine, batch, logits))
    for sequence, chunk in chunks.items():
        if sequence not in batch:
            logits = engine.forward_by_layer(chunk).float()
            stats[sequence] = _stats_by_layer(engine, sequence, chunk, logits)
    return [stats.get(sequence) for sequence in chunks]


def _stats_of_batch(
    engine: Engine, chunks: dict[Sequence, Chunk], logits: torch.Tensor
) -> dict[Sequence, TokenStats]:
    """Sample and reduce a pass's [rows, vocabulary] logits, and split the stats by sequence."""
    if not len(logits):
        return {}
    all_stats = _sample_and_reduce(engine, chunks, logits)
    stats = {}
    start = 0
    for sequence, chunk in chunks.items():
        stop = start + chunk.logits_to_keep
        if start < stop:
            stats[sequence] = all_stats.rows(start, stop)
            if sequence.request.extra == "logits":
                sequence.extras.append(_copy_for_another_thread(logits[start:stop]))
        start = stop
    return stats


def _sample_and_reduce(
    engine: Engine, chunks: dict[Sequence, Chunk], logits: torch.Tensor
) -> TokenStats:
    """Sample a token for each row whose next token is not known, and return all rows' stats."""
    next_ids, inputs_by_row = _next_ids_and_sampler_inputs(chunks)
    sampler_inputs = list(inputs_by_row.values())
    # [sampled rows, vocabulary]: the distributions that were sampled from, with the temperature and
    # the other settings applied. It stays None unless a request sets `show_sampling`.
    probabilities = None
    sampled_rows: torch.Tensor | slice
    if len(sampler_inputs) == len(next_ids):  # as in most steps, which only decode
        sampled_rows = slice(None)
        ids, probabilities = sample(logits, sampler_inputs)
    else:
        sampled_rows = to_device(list(inputs_by_row), logits.device)
        ids = to_device(next_ids, logits.device)
        if sampler_inputs:
            ids[sampled_rows], probabilities = sample(logits[sampled_rows], sampler_inputs)

    alternatives = max(sequence.request.sampling.alternatives for sequence in chunks)
    table = engine.reduce(logits, ids, alternatives)
    stats_width = table.shape[1]
    if probabilities is not None:
        # The sampler's probabilities join the table, so that one copy takes everything to the host.
        # They are [rows, 1 + alternatives], with NaN in the rows that were not sampled.
        listed_ids = torch.cat([ids[:, None], alternative_ids(table).long()], dim=1)
        after_sampling = table.new_full(listed_ids.shape, torch.nan)
        after_sampling[sampled_rows] = probabilities.gather(1, listed_ids[sampled_rows])
        table = torch.cat([table, after_sampling], dim=1)
    on_host = table.cpu().numpy()
    return stats_from_table(on_host[:, :stats_width], on_host[:, stats_width:])


def _next_ids_and_sampler_inputs(
    chunks: dict[Sequence, Chunk],
) -> tuple[list[int], dict[int, SamplerInput]]:
    """Return the token that follows each row of logits, and the sampler's inputs by row.

    Only a row whose token is yet to be sampled has such an input. Its token is `PLACEHOLDER_ID`.
    """
    next_ids: list[int] = []
    inputs_by_row: dict[int, SamplerInput] = {}
    for sequence, chunk in chunks.items():
        next_ids += _known_next_ids(sequence, chunk)
        reaches_last_known_token = chunk.stop >= len(sequence.ids)
        if reaches_last_known_token:
            # One token is sampled after the known ones, and one more after each draft token.
            for row_input in sequence.sampler_inputs():
                inputs_by_row[len(next_ids)] = row_input
                next_ids.append(PLACEHOLDER_ID)
    return next_ids, inputs_by_row


def _known_next_ids(sequence: Sequence, chunk: Chunk) -> list[int]:
    """Return the tokens that a chunk's logits predict, as far as they are known.

    They run from the first position that has no stats yet through position `chunk.stop`, which the
    chunk's last token predicts.
    """
    return sequence.ids[sequence.first_unsent_position : chunk.stop + 1]


def _copy_for_another_thread(logits: torch.Tensor) -> torch.Tensor:
    """Copy logits for the caller's thread, to the CPU if their device is not thread-safe."""
    device = "cpu" if logits.device.type in NOT_THREAD_SAFE else logits.device
    return logits.to(device, copy=True)


def _stats_by_layer(
    engine: Engine, sequence: Sequence, chunk: Chunk, logits: torch.Tensor
) -> TokenStats | None:
    """Reduce [layers, rows, vocabulary] logits, and return the last layer's stats.

    The stats of all the layers are added to the sequence's `extras`.
    """
    if not chunk.logits_to_keep:
        return None
    next_ids = _known_next_ids(sequence, chunk)
    # Nothing follows a text's last token, so any id will do for its row.
    if len(next_ids) < chunk.logits_to_keep:
        next_ids.append(PLACEHOLDER_ID)
    layer_count = len(logits)
    ids = to_device(next_ids * layer_count, logits.device)
    table = engine.reduce(logits.flatten(0, 1), ids, sequence.request.sampling.alternatives)
    layer_tables = table.cpu().numpy().reshape(layer_count, chunk.logits_to_keep, -1)
    no_columns = layer_tables[0, :, :0]  # [rows, 0], as nothing is sampled here
    layers = [stats_from_table(rows, after_sampling=no_columns) for rows in layer_tables]
    sequence.extras.append(layers)
    return layers[-1]
