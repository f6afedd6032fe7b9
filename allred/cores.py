"""How many cores this process may really use, and threads to use them."""

import os
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager


def granted_cores() -> int:
    """The least of the CPU affinity, the container's quota and Slurm's grant."""
    import joblib

    cores = joblib.cpu_count()
    # Slurm does not always enforce its grant through either of the others.
    slurm = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE") or cores
    return max(1, min(cores, int(slurm)))


@contextmanager
def thread_pool(threads: int) -> Iterator[Executor]:
    """On an error, work that has not begun is dropped instead of awaited."""
    pool = ThreadPoolExecutor(threads)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)
