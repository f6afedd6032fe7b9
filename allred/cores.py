"""How many cores this process may really use."""

import os


def granted_cores() -> int:
    """The least of the CPU affinity, the container's quota and Slurm's grant."""
    import joblib

    cores = joblib.cpu_count()
    # Slurm does not always enforce its grant through either of the others.
    slurm = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE") or cores
    return max(1, min(cores, int(slurm)))
