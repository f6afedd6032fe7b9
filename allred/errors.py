"""Errors meant for users. Each message names the input, the cause and the remedy."""


class AllredError(Exception):
    """Bad input or a failed step. A slide that cannot be scored is a result instead, not an error."""


class PixelSizeError(AllredError):
    """The pixel size is missing or implausible. `problem` lets a shell name its own input as the remedy."""

    def __init__(self, problem: str) -> None:
        super().__init__(problem)
        self.problem = problem

    def __str__(self) -> str:
        return f"{self.problem} Give the true size in microns per pixel with --mpp."


def unexpected(error: Exception) -> str:
    return f"The program failed ({type(error).__name__}). Send its log to your administrator."
