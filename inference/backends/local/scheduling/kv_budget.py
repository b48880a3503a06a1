"""How much of its device's memory one model's KV caches and steps may take."""

from inference.backends.local import device_memory
from inference.backends.local.engines.base import Engine
from inference.errors import ModelFault, in_gigabytes

SHARE_OF_FREE = 0.5  # the rest is for each pass's own tensors, and for other models' requests
SHARE_FOR_LOGITS = 0.1
# A step's prefill also bounds the time until a cancel takes effect.
MOST_PREFILL_TOKENS = {"cpu": 256, "mps": 1024, "cuda": 4096}
MOST_LOGIT_BYTES = {"cpu": 1 << 29, "mps": 1 << 30, "cuda": 1 << 32}  # of texts, and of replies
MOST_SHARED = 1.75  # tokens, for each that a step computes
FEWEST_ROWS = 16
MOST_RUNNING = 512  # each reply takes a row of every pass


class KVBudget:
    def __init__(self, engine: Engine, vocabulary_size: int) -> None:
        self._engine, self.token_bytes = engine, engine.token_bytes
        room = min(SHARE_FOR_LOGITS * self._free(), MOST_LOGIT_BYTES[engine.device.type])
        rows = max(int(room / (4 * vocabulary_size)), FEWEST_ROWS)
        self.prefill_tokens = min(rows, MOST_PREFILL_TOKENS[engine.device.type])
        self._logit_rows = rows
        self.most_running = min(rows, MOST_RUNNING)
        # So that long texts do not hold up a streaming reply.
        self.prefill_tokens_beside_a_reply = self.prefill_tokens // 4

    def free_tokens_beside(self, computed: int) -> int:
        """Count the shared tokens that a step may hold too. They take no arithmetic, but logits."""
        return min(int(MOST_SHARED * computed), self._logit_rows - computed)

    def _free(self) -> int:
        return device_memory.free_memory(self._engine.device) + self._engine.spare_bytes()

    def capacity(self, held: int) -> float:
        """Give the bytes for all the caches together, of which they hold `held` already."""
        return SHARE_OF_FREE * (self._free() + held)

    def check(self, tokens: int, held: int = 0) -> None:
        """Refuse a sequence that cannot fit. The system would kill the process without a word."""
        needed, free = tokens * self.token_bytes, self._free() + held
        if needed > free:
            raise ModelFault(
                f"The model would run out of memory: {tokens:,} tokens need "
                f"{in_gigabytes(needed)}, and {in_gigabytes(free)} is free; use a shorter text, "
                "a smaller window or a smaller model."
            )
