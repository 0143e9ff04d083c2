"""Run a function on many tasks: here, on local processes or on Ray. The results are the same."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from dino_envs.common.errors import UserError, brief, require, whole_number
from dino_envs.common.workers.payload import Finished, Work, packed

MAX_JOBS = 256


@dataclass(frozen=True)
class Workers:
    jobs: int = 1
    ray: str | None = None  # a cluster's address
    # What a task asks a cluster for. With `gpus` None it takes one if the cluster has any.
    cpus: int = 1
    gpus: int | None = 0

    def __post_init__(self) -> None:
        whole_number("jobs", self.jobs, 1, MAX_JOBS)
        if self.ray is not None:
            if not isinstance(self.ray, str) or not self.ray.strip():
                raise UserError(f"ray must be 'local', 'auto' or a cluster's address, not {brief(self.ray)}")
            require("Running on Ray", "ray")

    def run(
        self,
        work: Work,
        tasks: Sequence[Any],
        *,
        saves: bool = False,
        on_report: Callable[[int, Any], None] | None = None,
    ) -> Finished:
        """Yield each task's index and `work(task)`, as they finish. `work` is shipped once to each worker.

        Work that `saves` is never killed: it is told through `stopping`, and waited for. On Ray it may be a
        generator, whose values go to `on_report`. A task whose node is lost is sent again as it is then.
        """
        if self.ray is not None:
            from dino_envs.common.workers.cluster import on_ray

            needs = {"num_cpus": self.cpus, "num_gpus": self.gpus}
            return on_ray(packed(work), tasks, self.ray, int(self.jobs), needs, saves, on_report)
        if self.jobs == 1 or len(tasks) <= 1:
            return ((index, work(task)) for index, task in enumerate(tasks))
        from dino_envs.common.workers.processes import on_processes

        return on_processes(packed(work), tasks, min(int(self.jobs), len(tasks)), saves)
