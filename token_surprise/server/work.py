"""Running a request's task on a model, wherever the host lets a model run."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from typing import Any

import gradio as gr

from components.service import Service
from components.zero_gpu import message_of, with_gpu
from inference.backend import Cancel
from inference.errors import Busy, for_a_visitor

Task = Callable[..., Iterator[Any]]


class Worker:
    def __init__(self, service: Service) -> None:
        self.service = service

        def guarded(task: Task, name: str, cancel: Cancel, *arguments: Any) -> Iterator[Any]:
            """Errors are yielded, as ZeroGPU would drop their text."""
            try:
                with closing(service.pool.lease(name)) as attempts:
                    while (model := next(attempts)) is None:
                        yield None
                    yield from task(model, cancel, *arguments)
            except Exception as error:
                yield for_a_visitor(error)

        self._guarded: Callable[..., Any] = with_gpu(guarded)

    def model_name(self, given: Any) -> str:
        name = self.service.pool.names[0] if given is None else given
        self.service.pool.check_name(name)
        return name

    def run(self, task: Task, name: str, cancel: Cancel, *arguments: Any) -> Iterator[Any]:
        """`task` takes a model, a `Cancel` and the arguments. It and all of these must pickle."""
        items = self.run_with_pauses(task, name, cancel, *arguments)
        return (item for item in items if item is not None)

    def run_with_pauses(
        self, task: Task, name: str, cancel: Cancel, *arguments: Any
    ) -> Generator[Any, None, None]:
        """It also yields None while it waits for the model, as Gradio stops only at a yield."""
        try:
            with closing(self._guarded(task, name, cancel, *arguments)) as items:
                for item in items:
                    if cancel.is_set():
                        break
                    if isinstance(item, Exception):
                        raise item
                    yield item
        except gr.Error as error:
            raise Busy(message_of(error)) from None
        cancel.check()
