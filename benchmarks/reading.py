"""How much faster than OpenSlide a slide is read, in the boxes that the engine asks for, on one thread.

python benchmarks/reading.py SLIDE
"""

import sys
import time
from collections.abc import Callable

import cv2
from openslide import OpenSlide

from allred.slides.opening import open_slide
from allred.slides.slide import Box

TILE_PX = 1024
MARGIN_PX = 48


def cpu_seconds(read: Callable[[Box, int], object], size_px: tuple[int, int], reduction: int) -> float:
    whole = Box(0, 0, *(side // reduction for side in size_px))
    start = time.process_time()
    for top in range(0, whole.bottom, TILE_PX):
        for left in range(0, whole.right, TILE_PX):
            box = Box(left, top, left + TILE_PX, top + TILE_PX).grown(MARGIN_PX).overlap(whole)
            read(box.scaled(reduction), reduction)
    return time.process_time() - start


def compare(path: str, reduction: int) -> None:
    with OpenSlide(path) as reference, open_slide(path) as slide:

        def read_reference(box: Box, reduction: int) -> object:
            return reference.read_region(box[:2], 0, (box.width, box.height)).reduce(reduction)

        theirs, ours = (
            cpu_seconds(read, reference.dimensions, reduction) for read in (read_reference, slide.read)
        )
    print(f"Reduction {reduction}: OpenSlide {theirs:.2f} s, ours {ours:.2f} s, ratio {theirs / ours:.1f}")


if __name__ == "__main__":
    cv2.setNumThreads(1)
    for reduction in 1, 2:
        compare(sys.argv[1], reduction)
