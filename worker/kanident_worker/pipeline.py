"""What a worker needs of the identification pipeline, and the library's pipeline in that form.

The process that starts the workers imports this module, so torch is loaded only when a method is called.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

if TYPE_CHECKING:
    from kanident.data.experiment import Experiment
    from kanident.schema.options import Options
    from kanident.schema.traces import Identification


class LoadedJob(NamedTuple):
    experiment: Experiment
    options: Options
    progress: Callable[[str, float], None]  # takes the stage and the share done; what it raises ends the job


class Pipeline(Protocol):
    """It is pickled, and each worker process gets a copy."""

    def resolve_device(self, name: str, weights: int = 0) -> str:
        """What `auto`, `cpu` or `cuda[:N]` stands for, for a network of so many weights. Raises if there is none."""

    def warm_up(self, device: str) -> None:
        """Loads whatever the first job would otherwise wait for."""

    def identify_many(self, jobs: Sequence[LoadedJob], device: str) -> Iterator[tuple[int, Identification | Exception]]:
        """Yields each job's position and outcome as it ends. An error that is raised belongs to the whole batch."""


class LibraryPipeline:
    def resolve_device(self, name: str, weights: int = 0) -> str:
        from kanident.estimation.device import resolve_device

        return resolve_device(name, weights)

    def warm_up(self, device: str) -> None:
        from kanident.pipeline import warm_up

        warm_up(device)

    def identify_many(self, jobs: Sequence[LoadedJob], device: str) -> Iterator[tuple[int, Identification | Exception]]:
        from kanident.pipeline import Assignment, identify_many

        return identify_many([Assignment(job.experiment, job.options, job.progress) for job in jobs], device=device)
