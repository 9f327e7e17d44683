"""Just enough of an event loop for tasks, locks, queues and `gather`. Only a job's can sleep."""

import asyncio
import heapq
import inspect
import logging
import time
from collections import deque
from typing import Any

_NO_WAITING = "a handler cannot wait, since every other event would wait too: set a timer, or start a job"


class Loop(asyncio.BaseEventLoop):
    """asyncio's own run loop polls sockets, which a mod does not have."""

    def __init__(self) -> None:
        super().__init__()
        self.may_sleep = False
        self._soon: deque[asyncio.Handle] = deque()
        self._later: list[asyncio.TimerHandle] = []
        self._children: list[asyncio.Task[Any]] = []

    def finish(self, result: Any) -> Any:
        """Gives what a function returned, having run it and its tasks to their ends if it was `async`."""
        if not inspect.iscoroutine(result):
            return result
        asyncio._set_running_loop(self)
        try:
            task = asyncio.Task(result, loop=self)
            self._run_ready()
            while self._later and not task.done():
                self._wake_next()
            unfinished = [each for each in (task, *self._children) if not each.done()]
            for each in unfinished:
                each.cancel()
            self._run_ready()
            if task in unfinished or (unfinished and not self.may_sleep and not task.exception()):
                raise RuntimeError("the job waits for something that cannot happen" if self.may_sleep else _NO_WAITING)
            for child in self._children:
                # It failed and nobody awaited it, as happens to a loop that was meant to run in the background.
                if child._log_traceback and not task.exception():
                    child.result()
            return task.result()
        finally:
            self._children.clear()
            asyncio._set_running_loop(None)

    def _run_ready(self) -> None:
        while self._soon:
            if not (handle := self._soon.popleft()).cancelled():
                handle._run()

    def _wake_next(self) -> None:
        if not (timer := heapq.heappop(self._later)).cancelled():
            time.sleep(max(timer.when() - self.time(), 0))
            self._soon.append(timer)
            self._run_ready()

    def call_soon(self, callback: Any, *arguments: Any, context: Any = None) -> asyncio.Handle:  # type: ignore[override]
        self._soon.append(handle := asyncio.Handle(callback, arguments, self, context))
        return handle

    def call_at(self, when: float, callback: Any, *arguments: Any, context: Any = None) -> asyncio.TimerHandle:  # type: ignore[override]
        if not self.may_sleep:
            raise RuntimeError(_NO_WAITING)
        heapq.heappush(self._later, timer := asyncio.TimerHandle(when, callback, arguments, self, context))
        return timer

    def create_task(self, coro: Any, **options: Any) -> asyncio.Task[Any]:
        self._children.append(task := super().create_task(coro, **options))
        return task

    def call_exception_handler(self, context: dict[str, Any]) -> None:
        logging.error(context["message"], exc_info=context.get("exception"))
