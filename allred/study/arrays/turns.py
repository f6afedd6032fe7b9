from typing import Any


def in_turns(array: Any, layout: Any, score: Any) -> Any:
    array._layout = layout
    return array.in_turns(lambda core: score(core, False))


def name_doubts(core: Any, layout: Any) -> Any:
    return None


def judged(result: Any, *_: Any) -> Any:
    return result
