"""The signals that ask a run to stop: Ctrl-C, a job scheduler's, and a closed terminal's."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

_STOPPING = [each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP")]


@contextmanager
def on_stop(handler: Callable[[int], None]) -> Iterator[None]:
    """Inside this block, each calls `handler`, unless it is being ignored, as under `nohup`."""
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for each in _STOPPING:
                if signal.getsignal(each) not in (signal.SIG_IGN, None):
                    before = signal.signal(each, lambda number, _: handler(number))
                    stack.callback(signal.signal, each, before)
        yield
