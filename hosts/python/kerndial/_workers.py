"""Writes KERNDIAL_TRACE when a worker of multiprocessing ends: by os._exit or SIGTERM, which skip the plugin's hook."""

import os
import signal
import sys
import threading
import time
import weakref
from collections.abc import Callable
from multiprocessing import current_process, parent_process, util
from typing import Any

_actions: weakref.WeakKeyDictionary[Any, Callable[[Any], None]] = weakref.WeakKeyDictionary()


def before_exit(owner: Any, action: Callable[[Any], None]) -> None:
    """In a worker that traces, calls action(owner) before the process ends, if `owner` still lives."""
    importing_main = getattr(current_process(), "_inheriting", False)
    if not os.environ.get("KERNDIAL_TRACE") or not (parent_process() or importing_main):
        return
    _actions[owner] = action
    _register_finalizer()
    util.register_after_fork(owner, _register_finalizer)  # a forkserver's worker drops those made while importing
    if threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        _catch_sigterm()


def _run_actions() -> None:
    for owner, action in list(_actions.items()):
        action(owner)


def _register_finalizer(*_: Any) -> None:
    util.Finalize(None, _run_actions, exitpriority=-sys.maxsize)


def _terminate(*_: Any) -> None:
    try:
        _run_actions()
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTERM)


def _catch_sigterm() -> None:
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    if (taken := signal.set_wakeup_fd(writer)) != -1:  # an event loop handles the signals
        signal.set_wakeup_fd(taken)
        os.close(reader)
        os.close(writer)
        return
    signal.signal(signal.SIGTERM, _terminate)
    threading.Thread(target=_repeat_sigterm, args=(reader,), daemon=True).start()


def _repeat_sigterm(reader: int) -> None:
    """Python puts off a signal that comes just before a blocking call, and Pool.terminate would wait for ever."""
    while numbers := os.read(reader, 64):
        if signal.SIGTERM in numbers and signal.getsignal(signal.SIGTERM) is _terminate:
            time.sleep(0.1)
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)


def _forget() -> None:
    """The child of a fork counts into its parent's traces."""
    _actions.clear()
    if signal.getsignal(signal.SIGTERM) is _terminate:
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


os.register_at_fork(after_in_child=_forget)
