"""The memory that loaded models may take: one sum for them all, or a budget on each device."""

from collections.abc import Mapping

from inference.backends.factory import devices_of, free_bytes
from inference.settings import LoadOptions

Sizes = Mapping[str, float]  # bytes, by the model's name
BUDGET_SHARE = 0.7  # of a device's free memory; the rest is left for running requests


class ModelMemory:
    """The memory budgets of a pool's models. A `total`, in bytes, replaces those of the devices."""

    def __init__(self, offered: Mapping[str, LoadOptions], total: float | None) -> None:
        self._offered = offered
        self._total = total
        self._budgets: dict[str, float] = {}  # by device

    def budget(self, name: str, loaded: Sizes) -> float:
        """Return the bytes that all the models on the devices of model `name` may take together."""
        if self._total is not None:
            return self._total
        in_use = {device for other in loaded for device in self._devices(other)}
        for device in self._devices(name) - in_use:  # measure a device only while it is empty
            self._budgets[device] = BUDGET_SHARE * free_bytes(device)
        return sum(self._budgets[device] for device in self._devices(name))

    def bytes_in_budget_of(self, name: str, sizes: Sizes) -> float:
        """Return how many of the bytes in `sizes` count against the budget of model `name`."""
        if self._total is not None:
            return sum(sizes.values())
        return self.bytes_on_devices_of(name, sizes)

    def bytes_on_devices_of(self, name: str, sizes: Sizes) -> float:
        """Return how many of the bytes in `sizes` lie on the devices of model `name`.

        A model that is spread over several GPUs is taken to be split equally among them.
        """
        return sum(
            size * len(self._devices(other) & self._devices(name)) / len(self._devices(other))
            for other, size in sizes.items()
        )

    def _devices(self, name: str) -> set[str]:
        return devices_of(self._offered[name])
