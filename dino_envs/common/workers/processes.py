"""Workers on this machine. loky starts them without running the user's script again."""

import concurrent.futures
import contextlib
import os
import signal
import threading
import warnings
from collections.abc import Iterator, Sequence
from multiprocessing.connection import Connection
from typing import Any

import loky

from dino_envs.common import stopping
from dino_envs.common.errors import UserError
from dino_envs.common.own_process import keep_freed_memory
from dino_envs.common.workers.payload import Finished, checked, opened, pickled

_payload = b""
# loky replaces a worker whose memory has grown, as it does when a later task imports torch. Nothing is lost.
warnings.filterwarnings("ignore", "A worker (stopped|was restarted) while some jobs were given")


def _wait_until_closed(line: Connection) -> None:
    with contextlib.suppress(OSError, EOFError):
        line.recv()


def _obey_parent(stop_line: Connection, life_line: Connection) -> None:
    """The parent closes one pipe to ask for a stop. If it dies, both close."""
    _wait_until_closed(stop_line)
    stopping.requested.set()
    _wait_until_closed(life_line)
    os._exit(1)


def _start_worker(payload: bytes, saves: bool, stop_line: Connection, life_line: Connection) -> None:
    global _payload
    _payload = payload
    keep_freed_memory()
    if saves:
        stopping.defer_for_good()
    else:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C means
    if hasattr(signal, "pthread_sigmask"):
        signal.pthread_sigmask(signal.SIG_UNBLOCK, stopping.SIGNALS)
    threading.Thread(target=_obey_parent, args=(stop_line, life_line), daemon=True).start()


def _run(task: bytes) -> Any:
    try:
        with opened(_payload, task) as result:
            return result
    except UserError as error:
        return UserError(str(error))


@contextlib.contextmanager
def _signals_held() -> Iterator[None]:
    """A new process inherits this. If a signal killed one as it starts, the pool would kill the others."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, stopping.SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def on_processes(payload: bytes, tasks: Sequence[Any], jobs: int, saves: bool) -> Finished:
    """Work that `saves` is asked to stop and waited for. Only a second Ctrl-C kills it."""
    context = loky.backend.get_context("loky")
    # The workers hold the reading end of each pipe, and we hold the other.
    stop_line, stop = context.Pipe(duplex=False)
    life_line, life = context.Pipe(duplex=False)
    pool = loky.ProcessPoolExecutor(
        jobs, context=context, initializer=_start_worker, initargs=(payload, saves, stop_line, life_line)
    )
    pending: dict[Any, int] = {}
    kill = not saves
    with stop_line, stop, life_line, life, stopping.deferred() if saves else contextlib.nullcontext():
        try:
            with _signals_held():
                pending = {pool.submit(_run, pickled(task)): index for index, task in enumerate(tasks)}
            while pending:
                if stopping.requested.is_set():
                    stop.close()
                finished, _ = concurrent.futures.wait(pending, timeout=0.1, return_when="FIRST_COMPLETED")
                for future in finished:
                    yield pending.pop(future), checked(future.result())
        except loky.BrokenProcessPool:
            raise UserError("a worker process died: it crashed, or ran out of memory") from None
        except KeyboardInterrupt:
            kill = True
            raise
        finally:
            stop.close()  # after one task's error, the others save
            pool.shutdown(kill_workers=kill and bool(pending))
