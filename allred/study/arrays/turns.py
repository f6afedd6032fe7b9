"""What the rest of an array means for a core's own result: its controls, and doubts about its name."""

from collections.abc import Callable, Generator
from contextlib import closing
from functools import partial
from typing import Protocol, TypeVar

from msgspec.structs import replace

from allred.assessment import assess
from allred.errors import AllredError
from allred.flags import Flag
from allred.result import Result, Summary
from allred.study.arrays.layout import Core, Layout
from allred.study.arrays.microarray import Microarray
from allred.study.entry import CONTROL_FAILED, are_unstained, must_stain


class _Scored(Protocol):
    @property
    def summary(self) -> Summary: ...


S = TypeVar("S", bound=_Scored)


def in_turns(
    array: Microarray, layout: Layout, score: Callable[[Core, bool], S]
) -> Generator[tuple[Core, S | AllredError], None, None]:
    """Positive controls go first. `score` is told whether they have failed, and may decline its core."""

    def scored(controls_failed: bool, core: Core) -> S:
        return score(core, controls_failed and not core.control)

    summaries: list[Summary] = []
    for are_controls in True, False:
        turn = [core for core in layout.cores if core.outline and must_stain(core.control) is are_controls]
        with closing(array.each(partial(scored, are_unstained(summaries)), turn)) as coming:
            for core, outcome in zip(turn, coming, strict=True):
                summaries += [] if isinstance(outcome, AllredError) else [outcome.summary]
                yield core, outcome


def name_doubts(core: Core, layout: Layout) -> list[Flag]:
    return [replace(flag, from_image=True) for flag in (*core.name_flags, *layout.flags)]


def judged(result: Result, doubts: list[Flag], controls_failed: bool) -> Result:
    if controls_failed and result.allred and not result.counts.is_over_10_percent:
        flags = [CONTROL_FAILED, *(flag for flag in result.flags if flag.from_image)]
        result = replace(assess(result.cells, result.outlines(), result.run, flags), overview=result.overview)
    return replace(result, flags=(*result.flags, *doubts))
