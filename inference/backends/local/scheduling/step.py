"""One step of the model: a pass, sampling, and every token's numbers.

It all stays on the model's device, and reaches the host as one table at the end.
"""

from itertools import accumulate, pairwise

import torch

from inference.backends.local.engines.base import Chunk, Engine
from inference.backends.local.kernels.stats_table import alternative_ids, stats_from_table
from inference.backends.local.model_lock import NOT_THREAD_SAFE
from inference.backends.local.scheduling.sequence import Sequence
from inference.backends.protocol import TokenStats
from inference.backends.sampling import Draw, sample
from inference.backends.tensors import to_device


def take_step(engine: Engine, chunks: dict[Sequence, Chunk]) -> list[TokenStats | None]:
    """Give each chunk's readings, or None for one that only fills its cache."""
    shared = {each: chunk for each, chunk in chunks.items() if each.request.extra != "layers"}
    found: dict[Sequence, TokenStats | None] = {}
    # Each pass's logits are read at once, because the next pass may write over them.
    if shared:
        found = _read_shared(engine, shared, engine.forward(list(shared.values())).float())
    for sequence, chunk in chunks.items():
        if sequence not in shared:
            logits = engine.forward_by_layer(chunk).float()
            found[sequence] = _read_layers(engine, sequence, chunk, logits)
    return [found.get(sequence) for sequence in chunks]


def _read_layers(
    engine: Engine, sequence: Sequence, chunk: Chunk, logits: torch.Tensor
) -> TokenStats | None:
    if not chunk.rows:
        return None
    # Nothing follows the text, so the last row is of no use, and any token will do there.
    following = [*sequence.ids[sequence.unread : chunk.stop + 1], 0][: chunk.rows]
    ids = to_device(following * len(logits), logits.device)
    table = engine.reduce(logits.flatten(0, 1), ids, sequence.request.sampling.alternatives)
    parts = table.cpu().numpy().reshape(len(logits), chunk.rows, -1)
    layers = [stats_from_table(part, part[:, :0]) for part in parts]
    sequence.extras.append(layers)
    return layers[-1]


def _read_shared(
    engine: Engine, chunks: dict[Sequence, Chunk], logits: torch.Tensor
) -> dict[Sequence, TokenStats | None]:
    if not len(logits):
        return {}
    following: list[int] = []  # the token after each row
    sampled: dict[int, Draw] = {}  # by row
    for sequence, chunk in chunks.items():
        following += sequence.ids[sequence.unread : chunk.stop + 1]
        for draw in sequence.draws() if chunk.stop >= len(sequence.ids) else ():
            sampled[len(following)] = draw
            following.append(0)
    draws, chances = [*sampled.values()], None
    rows: torch.Tensor | slice = slice(None)
    if len(sampled) == len(following):  # as in most steps, which only decode
        ids, chances = sample(logits, draws)
    else:
        ids, rows = to_device(following, logits.device), to_device(list(sampled), logits.device)
        if sampled:
            ids[rows], chances = sample(logits[rows], draws)
    table = engine.reduce(logits, ids, max(each.request.sampling.alternatives for each in chunks))
    width = table.shape[1]
    if chances is not None:
        listed = torch.cat([ids[:, None], alternative_ids(table).long()], dim=1)
        after_sampling = table.new_full(listed.shape, torch.nan)
        after_sampling[rows] = chances.gather(1, listed[rows])
        table = torch.cat([table, after_sampling], dim=1)
    on_host = table.cpu().numpy()
    stats = stats_from_table(on_host[:, :width], on_host[:, width:])
    spans = pairwise([0, *accumulate(chunk.rows for chunk in chunks.values())])
    found: dict[Sequence, TokenStats | None] = {}
    for sequence, (start, stop) in zip(chunks, spans, strict=True):
        if start < stop:
            found[sequence] = stats.rows(start, stop)
            if sequence.request.extra == "logits":
                # Another thread will read these.
                place = "cpu" if logits.device.type in NOT_THREAD_SAFE else logits.device
                sequence.extras.append(logits[start:stop].to(place, copy=True))
    return found
