import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

Choose = Callable[[torch.Tensor], torch.Tensor]


class HeadInput:
    """Chooses the positions that reach a model's head, and so the size of its logits.

    The logits still come out of the model's own `forward`, with any capping or scaling applied.
    """

    def __init__(self, module: Any) -> None:
        self._thread = thread = threading.local()

        def hook(_: Any, inputs: tuple[torch.Tensor]) -> torch.Tensor:
            choose = getattr(thread, "choose", None)
            return choose(inputs[0]) if choose else inputs[0]

        module.get_output_embeddings().register_forward_pre_hook(hook)

    @contextmanager
    def chosen_by(self, choose: Choose) -> Iterator[None]:
        self._thread.choose = choose
        try:
            yield
        finally:
            self._thread.choose = None
