from typing import Any

import numpy as np

from inference.backend import BackendInfo, Cancel, Request, Stream
from inference.local.plain import PlainRunner
from inference.local.reader import Reader
from inference.local.scheduler import Scheduler


class TorchBackend:
    def __init__(self, module: Any, info: BackendInfo, token_kinds: np.ndarray) -> None:
        self.module = module
        self.info = info
        self.scheduler = Scheduler(PlainRunner(module), Reader(token_kinds))

    def submit(self, request: Request, cancel: Cancel) -> Stream:
        return self.scheduler.submit(request, cancel)
