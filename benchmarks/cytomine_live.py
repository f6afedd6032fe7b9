"""How long a pathologist waits at a real server, named as for tests/live.

    python -m benchmarks.cytomine_live [--nuclei 50000]

It asks `allred cytomine watch` for a score, a rescore, single points and a second outline, on a drawn slide.
The yardstick is the same server taking single points, 50 at a time.
"""

import argparse
import math
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

import shapely

from allred.slides.synthetic import draw_slide
from tests.live.app import watching
from tests.live.site import Project, accounts_of_environment, eventually

NUCLEI_IN_A_MEGAPIXEL = 1450
MARGIN_PX = 400


def when(look) -> float:
    eventually(lambda: time.sleep(0.3) or look(), 3600)
    return time.time()


def single_points_a_second(project: Project) -> float:
    place = {"image": project.image, "project": project.id, "user": project.member.id}
    place["term"] = [project.terms()["N (negative)"]]
    started = time.time()
    for row in range(4):
        points = [{"location": f"POINT ({5 + column} {5 + row})", **place} for column in range(50)]
        project.member.call("POST", "annotation.json", points)
    return 200 / (time.time() - started)


def score(project: Project, area: shapely.Geometry):
    """Returns the outline, and the seconds from the end of the analysis to the last dot."""
    earlier = project.properties().get("Allred run")
    asked = time.time()
    outline = project.draw(project.member, area, "Score ER")
    begun = when(lambda: project.description(outline))
    scored = when(lambda: project.properties().get("Allred run", earlier) != earlier)
    # The record of the run is stamped as the analysis ends, rounded down to a second.
    stamp = project.properties()["Allred run"].partition(", ")[2]
    analysed = datetime.strptime(stamp, "%Y-%m-%d %H:%M:%S UTC").replace(tzinfo=UTC).timestamp()
    files = f"{project.image_path}/attachedfile.json"
    old_files = max(file["id"] for file in project.app.listed(files)) if earlier else 0
    # The files follow the last group.
    grouped = when(
        lambda: any(f["filename"] == "result.json" and f["id"] > old_files for f in project.app.listed(files))
    )
    done = when(lambda: "Score ER" not in project.terms_of(outline))
    print(f"  From asking: 'Work has begun' {begun - asked:.1f} s, analysed {analysed - asked:.1f} s")
    print(
        f"  From there: the score {scored - analysed:.1f} s, the groups {grouped - analysed:.1f} s, ", end=""
    )
    print(f"every dot {done - analysed:.1f} s")
    return outline, done - analysed


def answer_s(project: Project, outline, term: str) -> float:
    asked = time.time()
    project.give(project.member, outline, term)
    return when(lambda: term not in project.terms_of(outline)) - asked


def measure(project: Project, side_px: int) -> None:
    print("The first outline")
    outline, dots_s = score(project, shapely.box(0, 0, side_px, side_px))
    count = len(project.graded_dots())
    print(f"  {count} dots in {len(project.shapes(user=project.app.id))} annotations")
    print(f"Rescore {answer_s(project, outline, 'Rescore'):.1f} s")
    field = project.draw(project.member, shapely.box(1, 1, 400, 400))
    print(f"Edit dots {answer_s(project, field, 'Edit dots'):.1f} s: {project.description(field)}")
    print("A second, small outline")
    score(project, shapely.box(side_px + 1, 0, side_px + MARGIN_PX, side_px / 4))
    rate = single_points_a_second(project)
    print(
        f"Single points go up at {rate:.0f} a second: the dots took {dots_s * rate / count:.3f} of that time"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--nuclei", type=int, default=50_000)
    side_px = round(1000 * math.sqrt(parser.parse_args().nuclei / NUCLEI_IN_A_MEGAPIXEL))
    if not (accounts := accounts_of_environment()):
        parser.error("set ALLRED_LIVE_HOST and the three accounts")
    project = Project(*accounts)
    try:
        with tempfile.TemporaryDirectory() as folder:
            slide = draw_slide(side_px + MARGIN_PX, side_px, stroma_share=0)
            project.create(slide.save(Path(folder, "drawn.tif")))
        with watching(project.app.environment, "--project", project.id):
            measure(project, side_px)
    finally:
        project.delete()


if __name__ == "__main__":
    main()
