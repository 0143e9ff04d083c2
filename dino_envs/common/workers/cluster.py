"""Workers on a Ray cluster."""

import contextlib
import inspect
import os
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from dino_envs.common import stopping
from dino_envs.common.errors import UserError
from dino_envs.common.workers.payload import Finished, checked, opened, pickled

LOCAL = "local"  # as the address: start a cluster on this machine
_OPEN_TO_OTHER_MACHINES = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"  # despite its name, on Linux too
# A cluster that we start listens on the loopback address alone, reports nothing, and runs at normal priority.
_LOCAL_SETTINGS = {
    _OPEN_TO_OTHER_MACHINES: "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_worker_niceness": "0",
}
MAX_LOSSES = 3  # of one task, with no report in between
SECONDS_BETWEEN_LOOKS = 0.5
REPORT, RESULT = range(2)


class _Flag:
    """An actor beside the driver, through which tasks hear that they are to stop."""

    def __init__(self) -> None:
        self.raised = False

    def set(self) -> None:
        self.raised = True

    def is_set(self) -> bool:
        return self.raised


def _watch(flag: Any, done: threading.Event) -> None:
    """On a node: pass on a request to stop, until the task is done."""
    import ray

    with contextlib.suppress(ray.exceptions.RayError):
        while not done.wait(SECONDS_BETWEEN_LOOKS):
            if ray.get(flag.is_set.remote()) and not done.is_set():
                stopping.requested.set()


def _run(payload: bytes, task: bytes, flag: Any) -> Iterator[tuple[int, Any]]:
    """On a node: do one task."""
    done = threading.Event()
    stopping.requested.clear()  # Ray reuses its processes
    if flag is not None:
        threading.Thread(target=_watch, args=(flag, done), daemon=True).start()
    try:
        with opened(payload, task) as result:
            if inspect.isgenerator(result):
                for report in result:
                    yield REPORT, report
                result = None
    except UserError as error:
        result = UserError(str(error))
    finally:
        done.set()
    yield RESULT, result


def _read_loopback_setting_again() -> None:
    """Ray reads it only as it is imported, which the user's script may have done before we set it."""
    from ray._private import ray_constants

    ray_constants.ENABLE_RAY_CLUSTER = ray_constants.env_bool(_OPEN_TO_OTHER_MACHINES, False)


@contextlib.contextmanager
def _connected(address: str, cpus: int | None) -> Iterator[Any]:
    """Yields the module `ray`. A connection that the user has made is used as it is, and left open."""
    if address == LOCAL:
        for name, value in _LOCAL_SETTINGS.items():
            os.environ.setdefault(name, value)
    import ray

    if ray.is_initialized():
        yield ray
        return
    local_options = {}
    if address == LOCAL:
        _read_loopback_setting_again()
        local_options = {"include_dashboard": False, "num_cpus": cpus}
    try:
        ray.init(address, logging_level="error", **local_options)
    except (ConnectionError, ValueError) as error:
        raise UserError(f"cannot reach a Ray cluster at {address!r}: {error}") from None
    try:
        yield ray
    finally:
        ray.shutdown()


def _fitted(needs: dict[str, Any], nodes: list[dict[str, float]], may_grow: bool) -> dict[str, Any]:
    """What to ask for. Ray would wait for ever for a node that fits, so say if there is none."""
    cpus, gpus = needs["num_cpus"], needs["num_gpus"]
    if gpus is None:
        gpus = 1 if any(node.get("GPU") for node in nodes) else 0
    if not any(node.get("CPU", 0) >= cpus and node.get("GPU", 0) >= gpus for node in nodes):
        problem = f"each task needs {cpus} CPUs and {gpus} GPUs, which no node of the Ray cluster has"
        if not may_grow:
            raise UserError(f"{problem}. Lower threads, or choose another device.")
        warnings.warn(f"{problem}. Waiting for one to join.", stacklevel=1)
    return {"num_cpus": cpus, "num_gpus": gpus}


def _stop_flag(ray: Any) -> Any:
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=True)
    return ray.remote(_Flag).options(num_cpus=0, scheduling_strategy=here).remote()


class _Dispatch:
    """The tasks on a cluster. Each sends a stream of reports, and then its result."""

    def __init__(
        self, ray: Any, payload: bytes, tasks: Sequence[Any], needs: dict[str, Any], saves: bool
    ) -> None:
        self.ray = ray
        self.tasks = tasks
        self.payload = ray.put(payload)
        self.stop_flag = _stop_flag(ray) if saves else None
        # Ray's own retry would send a task as it was at first, without the progress that it has reported.
        self.remote_run = ray.remote(_run).options(max_retries=0, **needs)
        self.streams: dict[Any, int] = {}  # to the index of each unfinished task
        self.losses: Counter[int] = Counter()

    def send(self, index: int) -> None:
        stream = self.remote_run.remote(self.payload, pickled(self.tasks[index]), self.stop_flag)
        self.streams[stream] = index

    def results(self, on_report: Callable[[int, Any], None] | None) -> Finished:
        while self.streams:
            if self.stop_flag is not None and stopping.requested.is_set():
                self.stop_flag.set.remote()
            ready, _ = self.ray.wait(list(self.streams), timeout=SECONDS_BETWEEN_LOOKS)
            for stream in ready:
                index = self.streams.pop(stream)
                try:
                    kind, value = self.ray.get(next(stream))
                except self.ray.exceptions.RayTaskError:
                    raise  # from the work itself, so it would only come again
                # A crashed worker, a dead node and a lack of memory share only this base class.
                except (self.ray.exceptions.RayError, StopIteration) as error:
                    self._send_again(index, error)
                    continue
                if kind == RESULT:
                    yield index, checked(value)
                else:
                    self.streams[stream] = index
                    self.losses[index] = 0
                    assert on_report is not None
                    on_report(index, value)

    def _send_again(self, index: int, error: Exception) -> None:
        self.losses[index] += 1
        if self.losses[index] > MAX_LOSSES:
            raise UserError(
                f"a task was lost {self.losses[index]} times on Ray ({type(error).__name__}): "
                "its worker keeps crashing, or runs out of memory"
            ) from None
        if not stopping.requested.is_set():
            self.send(index)

    def cancel(self) -> None:
        for stream in self.streams:
            self.ray.cancel(stream, force=True)


def on_ray(
    payload: bytes,
    tasks: Sequence[Any],
    address: str,
    jobs: int,
    needs: dict[str, Any],
    saves: bool,
    on_report: Callable[[int, Any], None] | None,
) -> Finished:
    local_cpus = jobs * needs["num_cpus"] if jobs > 1 else None  # None: all that the machine has
    with _connected(address, local_cpus) as ray, stopping.deferred() if saves else contextlib.nullcontext():
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        dispatch = _Dispatch(ray, payload, tasks, _fitted(needs, nodes, may_grow=address != LOCAL), saves)
        try:
            for index in range(len(tasks)):
                dispatch.send(index)
            yield from dispatch.results(on_report)
        finally:
            dispatch.cancel()
