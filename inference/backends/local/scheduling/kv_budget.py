"""How much of its device's memory one model's KV caches and steps may take."""

from inference.backends.local import device_memory
from inference.backends.local.engines.base import Engine
from inference.errors import ModelFault, in_gigabytes

SHARE_OF_FREE = 0.5  # the rest is for each pass's own tensors, and for other models' requests
SHARE_FOR_LOGITS = 0.1
BYTES_PER_LOGIT = 4
# A step's prefill also bounds the time until a cancel takes effect.
MAX_PREFILL_TOKENS = {"cpu": 256, "mps": 1024, "cuda": 4096}
MIB = 2**20
# In one step, the logits of prefill may take this much, and those of the replies as much again.
MAX_LOGIT_BYTES = {"cpu": 512 * MIB, "mps": 1024 * MIB, "cuda": 4096 * MIB}
MAX_SHARED_PER_COMPUTED = 1.75  # shared-prefix tokens in a step, for each token that it computes
MIN_LOGIT_ROWS = 16
MAX_REPLIES = 512  # each takes a row of every pass


class KVBudget:
    """The limits on a step and on all KV caches together, from the memory that is free."""

    def __init__(self, engine: Engine, vocabulary_size: int) -> None:
        self._engine = engine
        self.token_bytes = engine.token_bytes
        device_type = engine.device.type
        logit_bytes = min(SHARE_FOR_LOGITS * self._free_bytes(), MAX_LOGIT_BYTES[device_type])
        row_bytes = BYTES_PER_LOGIT * vocabulary_size
        self._logit_rows = max(int(logit_bytes / row_bytes), MIN_LOGIT_ROWS)
        self.max_replies = min(self._logit_rows, MAX_REPLIES)
        self.prefill_tokens = min(self._logit_rows, MAX_PREFILL_TOKENS[device_type])
        # So that long texts do not hold up a streaming reply.
        self.prefill_tokens_beside_a_reply = self.prefill_tokens // 4

    def max_shared_tokens(self, computed_tokens: int) -> int:
        """Return how many shared-prefix tokens a step may hold beside its `computed_tokens`.

        A shared token is computed for another sequence anyway, but may need its own row of logits.
        """
        spare_rows = self._logit_rows - computed_tokens
        return min(int(MAX_SHARED_PER_COMPUTED * computed_tokens), spare_rows)

    def _free_bytes(self) -> int:
        return device_memory.free_memory(self._engine.device) + self._engine.spare_bytes()

    def capacity(self, held_bytes: int) -> float:
        """Return the bytes that all KV caches together may take. They hold `held_bytes` already."""
        return SHARE_OF_FREE * (self._free_bytes() + held_bytes)

    def check(self, token_count: int, held_bytes: int = 0) -> None:
        """Refuse a sequence whose KV cache cannot fit, before the system kills the process.

        `held_bytes`, which KV caches hold already, count as free.
        """
        needed = token_count * self.token_bytes
        free = self._free_bytes() + held_bytes
        if needed > free:
            raise ModelFault(
                f"The model would run out of memory: {token_count:,} tokens need "
                f"{in_gigabytes(needed)}, and {in_gigabytes(free)} is free; use a shorter text, "
                "a smaller window or a smaller model."
            )
