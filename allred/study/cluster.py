"""Where the slides of a cohort are worked on: here, or on a Dask cluster."""

from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager

from allred.cores import thread_pool
from allred.errors import AllredError


@contextmanager
def open_executor(scheduler: str | None, local_threads: int = 1) -> Iterator[Executor]:
    """Threads of this process or, given a scheduler's address, its workers.

    Dask runs a task again when its worker dies, so a task must be safe to repeat.
    """
    if scheduler is None:
        with thread_pool(local_threads) as threads:
            yield threads
        return

    try:
        from distributed import Client
    except ImportError as error:
        raise AllredError("--scheduler needs Dask. Install allred with its `cluster` extra.") from error
    try:
        client = Client(scheduler, set_as_default=False)
    except (OSError, ValueError) as error:
        raise AllredError(
            f"No Dask scheduler answers at {scheduler} ({error}). Give the address that it printed."
        ) from error
    with client:
        # Not pure: the same arguments may name a file that has changed.
        yield client.get_executor(pure=False)
