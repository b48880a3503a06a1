"""The KV cache of all sequences: one tensor for each layer, handed out in pages.

A slot is a row of such a tensor, and holds one token's keys and values. A page is `PAGE` slots.
"""

import heapq

import torch

PAGE = 64  # tokens
MIN_PAGES = 4
SCRATCH_PAGE = 0  # the rows that only pad a batch write here


class Page:
    """A handle on one page in every layer. The page is free again once no sequence holds it.

    Sequences may share a page once it is full.
    """

    def __init__(self, free: list[int]) -> None:
        self._free = free
        self.number = heapq.heappop(free)

    def __del__(self) -> None:
        heapq.heappush(self._free, self.number)


class PagePool:
    """The keys and values of all sequences. It grows when its pages run out."""

    def __init__(self) -> None:
        self.size = MIN_PAGES  # in pages
        self.free = list(range(SCRATCH_PAGE + 1, self.size))  # a heap of page numbers
        self.layers: dict[int, torch.Tensor] = {}  # [slots, heads, key size + value size]
        self.resize_count = 0  # how often the tensors have been replaced

    def take(self) -> Page:
        """Take the lowest free page, and grow the pool first if none is free."""
        if not self.free:
            self._resize(self.size * 3 // 2)
        return Page(self.free)  # pops its number from the heap, and pushes it back when deleted

    def layer(self, index: int, like: torch.Tensor) -> torch.Tensor:
        """Return a layer's tensor, whose slots have the shape of the rows of `like`.

        It is made on first use, because only the model knows a layer's shape and device.
        """
        if index not in self.layers:
            self.layers[index] = like.new_empty(self.size * PAGE, *like.shape[1:])
        return self.layers[index]

    def copy(self, page: Page) -> Page:
        """Return a new page with this one's keys and values, in every layer."""
        new = self.take()
        for layer in self.layers.values():
            pages = layer.unflatten(0, (-1, PAGE))
            pages[new.number] = pages[page.number]
        return new

    def resize_when_idle(self, idle_size: int) -> None:
        """Grow the pool to `idle_size` pages, or shrink it towards that size.

        It shrinks only if it can at least halve, and never drops a page that is in use.
        """
        if self.size < idle_size:
            self._resize(idle_size)
            return
        min_size = max(idle_size, MIN_PAGES)
        if self.size < 2 * min_size:
            return
        # Low pages are used first, so the high ones come free.
        used_pages = set(range(self.size)).difference(self.free)
        last_used_page = max(used_pages)  # there is always one, as `SCRATCH_PAGE` is never free
        needed_size = max(min_size, last_used_page + 1)
        if 2 * needed_size <= self.size:
            self._resize(needed_size)

    def _resize(self, size: int) -> None:
        """Replace each layer's tensor with one of `size` pages. Pages keep their numbers."""
        self.resize_count += 1  # tells the engine that its CUDA graphs point to stale tensors
        copied_slots = min(size, self.size) * PAGE
        for index in list(self.layers):  # one at a time, so that the pool is never held twice
            resized = self.layers[index].new_empty(size * PAGE, *self.layers[index].shape[1:])
            resized[:copied_slots] = self.layers[index][:copied_slots]
            self.layers[index] = resized
        # A sorted list is a valid heap. Change it in place, as each `Page` refers to this list.
        still_free = sorted(number for number in self.free if number < size)
        self.free[:] = [*still_free, *range(self.size, size)]
        self.size = size
