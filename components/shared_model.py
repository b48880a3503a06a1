import threading

from inference.model import Model
from inference.settings import LoadOptions


class SharedModel:
    """The one model behind every tab, loaded on first use. A failed load is tried again."""

    def __init__(self, options: LoadOptions, model: Model | None = None) -> None:
        self.options = options
        self._model = model
        self._lock = threading.Lock()

    @property
    def is_loaded(self) -> bool:
        return self._model is not None

    def get(self) -> Model:
        if self._model is None:
            with self._lock:
                if self._model is None:
                    from inference.loading.load import load_model  # torch is slow to import

                    self._model = load_model(self.options)
        return self._model
