"""The KV cache of all sequences. It is one tensor for each layer, which is handed out in pages."""

import heapq

import torch

PAGE = 64  # tokens
FEWEST_PAGES = 4
SCRATCH_PAGE = 0  # the rows that only pad a batch write here


class Page:
    """It is free again when the last sequence drops it. Sequences share a page once it is full."""

    def __init__(self, free: list[int]) -> None:
        self._free, self.number = free, heapq.heappop(free)

    def __del__(self) -> None:
        heapq.heappush(self._free, self.number)


class PagePool:
    def __init__(self) -> None:
        self.size = FEWEST_PAGES
        self.free = list(range(SCRATCH_PAGE + 1, self.size))
        self.layers: dict[int, torch.Tensor] = {}  # [slots, heads, key size + value size]
        self.moves = 0  # how often the tensors have been replaced

    def take(self) -> Page:
        if not self.free:
            self._resize(self.size * 3 // 2)
        return Page(self.free)

    def layer(self, index: int, like: torch.Tensor) -> torch.Tensor:
        """It is made on first use, because only the model knows a layer's shape and device."""
        if index not in self.layers:
            self.layers[index] = like.new_empty(self.size * PAGE, *like.shape[1:])
        return self.layers[index]

    def copy(self, page: Page) -> Page:
        new = self.take()
        for layer in self.layers.values():
            pages = layer.unflatten(0, (-1, PAGE))
            pages[new.number] = pages[page.number]
        return new

    def settle(self, usual_size: int) -> None:
        """Give back what a burst took. Low pages are used first, so the high ones come free."""
        if self.size < usual_size:
            self._resize(usual_size)
        elif self.size >= 2 * (least := max(usual_size, FEWEST_PAGES)):
            needed = max({least - 1, *set(range(self.size)).difference(self.free)}) + 1
            if 2 * needed <= self.size:
                self._resize(needed)

    def _resize(self, size: int) -> None:
        self.moves += 1
        kept = min(size, self.size) * PAGE
        for index in list(self.layers):  # one at a time, so that the pool is never held twice
            resized = self.layers[index].new_empty(size * PAGE, *self.layers[index].shape[1:])
            resized[:kept] = self.layers[index][:kept]
            self.layers[index] = resized
        self.free[:] = [*sorted(n for n in self.free if n < size), *range(self.size, size)]
        self.size = size
