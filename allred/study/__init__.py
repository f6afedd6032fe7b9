"""Many slides in one command: where each result goes, what is already finished, and the summary table."""
