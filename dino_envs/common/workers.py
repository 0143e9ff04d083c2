"""Run a function on many tasks: here, on local processes or on Ray. The results are the same."""

import concurrent.futures
import contextlib
import functools
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures.process import BrokenProcessPool
from typing import Any

import cloudpickle

from dino_envs.common.errors import UserError, require_extra, whole_number
from dino_envs.engine.registry import own_spec, register_game

MAX_JOBS = 256
LOCAL = "local"  # as Ray's address: start a cluster on this machine
# A cluster that we start listens on the loopback address alone, reports nothing, and runs at normal priority.
_LOCAL_RAY = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_worker_niceness": "0",
}

Work = Callable[[Any], Any]
Finished = Generator[tuple[int, Any], None, None]


def run_tasks(
    work: Work, tasks: Sequence[Any], env_id: str, jobs: int = 1, ray: str | None = None
) -> Finished:
    """Yield each task's index and `work(task)`, as they finish. `work` is shipped once to each worker."""
    jobs = whole_number("jobs", jobs, 1, MAX_JOBS)
    if ray is None and (jobs == 1 or len(tasks) <= 1):
        return ((index, work(task)) for index, task in enumerate(tasks))
    try:
        # In two layers, since a user's game must be registered before anything that names it is unpacked.
        parcel = cloudpickle.dumps((own_spec(env_id), cloudpickle.dumps(work)))
    except Exception as error:
        raise UserError(
            f"an agent or game cannot be sent to other processes ({error}). "
            "Use one job, or name the agent as package.module:factory."
        ) from error
    if ray is None:
        return _on_processes(parcel, tasks, jobs)
    require_extra("ray", "Running on Ray")
    return _on_ray(parcel, tasks, ray, jobs)


@functools.lru_cache(maxsize=1)
def _unpacked(parcel: bytes) -> Work:
    try:
        spec, work = cloudpickle.loads(parcel)
        if spec is not None:
            register_game(spec)
        return cloudpickle.loads(work)
    except ImportError as error:
        raise UserError(f"a worker cannot import {error.name}: install it where the workers run") from None


def _run(parcel: bytes, task: Any) -> Any:
    """A user's error comes back as a value, so that no worker's traceback is attached to its message."""
    try:
        return _unpacked(parcel)(task)
    except UserError as error:
        return UserError(str(error))


def _checked(result: Any) -> Any:
    if isinstance(result, UserError):
        raise result
    return result


_parcel = b""


def _start_worker(parcel: bytes) -> None:
    global _parcel
    _parcel = parcel
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C means
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _run_in_worker(task: Any) -> Any:
    try:
        return _run(_parcel, task)
    except KeyboardInterrupt:  # a training run has saved; the pool would go on to the next task
        os._exit(130)


@contextlib.contextmanager
def _without_main_module() -> Iterator[None]:
    """Stop new processes from running the user's script again: cloudpickle ships what they need of it."""
    main = vars(sys.modules["__main__"])
    hidden: dict[str, Any] = {name: main.pop(name) for name in ("__file__", "__spec__") if name in main}
    main["__spec__"] = None
    try:
        yield
    finally:
        main.update(hidden)


def _on_processes(parcel: bytes, tasks: Sequence[Any], jobs: int) -> Finished:
    others = set(multiprocessing.active_children())
    spawn = multiprocessing.get_context("spawn")
    with concurrent.futures.ProcessPoolExecutor(jobs, spawn, _start_worker, (parcel,)) as pool:
        try:
            with _without_main_module():
                futures = {pool.submit(_run_in_worker, task): index for index, task in enumerate(tasks)}
            for future in concurrent.futures.as_completed(futures):
                yield futures[future], _checked(future.result())
        except BaseException as error:
            pool.shutdown(wait=False, cancel_futures=True)
            for worker in set(multiprocessing.active_children()) - others:
                worker.terminate()
            if isinstance(error, BrokenProcessPool):
                raise UserError("a worker process died: it crashed, or ran out of memory") from None
            raise


def _on_ray(parcel: bytes, tasks: Sequence[Any], address: str, jobs: int) -> Finished:
    if address == LOCAL:
        for name, value in _LOCAL_RAY.items():
            os.environ.setdefault(name, value)
    import ray

    ours = not ray.is_initialized()
    if ours:
        local = (
            {"include_dashboard": False, "num_cpus": jobs if jobs > 1 else None} if address == LOCAL else {}
        )
        try:
            ray.init(address, logging_level="error", **local)
        except (ConnectionError, ValueError) as error:
            raise UserError(f"cannot reach a Ray cluster at {address!r}: {error}") from None
    pending: dict[Any, int] = {}
    try:
        shipped, remote = ray.put(parcel), ray.remote(_run)
        pending = {remote.remote(shipped, task): index for index, task in enumerate(tasks)}
        while pending:
            (finished,), _ = ray.wait(list(pending))
            yield pending.pop(finished), _checked(ray.get(finished))
    except ray.exceptions.WorkerCrashedError:
        raise UserError("a Ray worker died: it crashed, or ran out of memory") from None
    finally:
        for unfinished in pending:
            ray.cancel(unfinished, force=True)
        if ours:
            ray.shutdown()
