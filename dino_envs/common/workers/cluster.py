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
from dino_envs.common.workers.parcel import Finished, checked, opened, pickled

LOCAL = "local"  # as the address: start a cluster on this machine
# A cluster that we start listens on the loopback address alone, reports nothing, and runs at normal priority.
_LOCAL_SETTINGS = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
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
    import ray

    with contextlib.suppress(ray.exceptions.RayError):
        while not done.wait(SECONDS_BETWEEN_LOOKS):
            if ray.get(flag.is_set.remote()) and not done.is_set():
                stopping.requested.set()


def _run(parcel: bytes, task: bytes, flag: Any) -> Iterator[tuple[int, Any]]:
    done = threading.Event()
    stopping.requested.clear()  # Ray reuses its processes
    if flag is not None:
        threading.Thread(target=_watch, args=(flag, done), daemon=True).start()
    try:
        with opened(parcel, task) as result:
            if inspect.isgenerator(result):
                for report in result:
                    yield REPORT, report
                result = None
    except UserError as error:
        result = UserError(str(error))
    finally:
        done.set()
    yield RESULT, result


@contextlib.contextmanager
def _connected(address: str, cpus: int | None) -> Iterator[Any]:
    if address == LOCAL:
        for name, value in _LOCAL_SETTINGS.items():
            os.environ.setdefault(name, value)
    import ray

    if ray.is_initialized():
        yield ray
        return
    local = {"include_dashboard": False, "num_cpus": cpus} if address == LOCAL else {}
    try:
        ray.init(address, logging_level="error", **local)
    except (ConnectionError, ValueError) as error:
        raise UserError(f"cannot reach a Ray cluster at {address!r}: {error}") from None
    try:
        yield ray
    finally:
        ray.shutdown()


def _fitted(needs: dict[str, Any], nodes: list[dict[str, float]], may_grow: bool) -> dict[str, Any]:
    """Ray would wait for ever for a node that fits."""
    if needs["num_gpus"] is None:
        needs = needs | {"num_gpus": int(any(node.get("GPU") for node in nodes))}
    cpus, gpus = needs["num_cpus"], needs["num_gpus"]
    if not any(node.get("CPU", 0) >= cpus and node.get("GPU", 0) >= gpus for node in nodes):
        problem = f"each task needs {cpus} CPUs and {gpus} GPUs, which no node of the Ray cluster has"
        if not may_grow:
            raise UserError(f"{problem}. Lower threads, or choose another device.")
        warnings.warn(f"{problem}. Waiting for one to join.", stacklevel=1)
    return needs


def _stop_flag(ray: Any) -> Any:
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=True)
    return ray.remote(_Flag).options(num_cpus=0, scheduling_strategy=here).remote()


def on_ray(
    parcel: bytes,
    tasks: Sequence[Any],
    address: str,
    jobs: int,
    needs: dict[str, Any],
    saves: bool,
    on_report: Callable[[int, Any], None] | None,
) -> Finished:
    with (
        _connected(address, jobs * needs["num_cpus"] if jobs > 1 else None) as ray,
        stopping.deferred() if saves else contextlib.nullcontext(),
    ):
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        # Ray's own retry would send a task as it was at first, without the progress that it has reported.
        remote = ray.remote(_run).options(max_retries=0, **_fitted(needs, nodes, address != LOCAL))
        shipped, flag = ray.put(parcel), _stop_flag(ray) if saves else None
        pending = {remote.remote(shipped, pickled(task), flag): index for index, task in enumerate(tasks)}
        losses: Counter[int] = Counter()
        try:
            while pending:
                if flag is not None and stopping.requested.is_set():
                    flag.set.remote()
                for stream in ray.wait(list(pending), timeout=SECONDS_BETWEEN_LOOKS)[0]:
                    index = pending.pop(stream)
                    try:
                        kind, value = ray.get(next(stream))
                    except ray.exceptions.RayTaskError:
                        raise  # from the work itself, so it would only come again
                    except (ray.exceptions.RayError, StopIteration) as error:
                        losses[index] += 1
                        if losses[index] > MAX_LOSSES:
                            raise UserError(
                                f"a task was lost {losses[index]} times on Ray ({type(error).__name__}): "
                                "its worker crashes, or runs out of memory"
                            ) from None
                        if not stopping.requested.is_set():
                            pending[remote.remote(shipped, pickled(tasks[index]), flag)] = index
                        continue
                    if kind == RESULT:
                        yield index, checked(value)
                    else:
                        pending[stream], losses[index] = index, 0
                        assert on_report is not None
                        on_report(index, value)
        finally:
            for unfinished in pending:
                ray.cancel(unfinished, force=True)
