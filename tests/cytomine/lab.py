"""A laboratory for the tests: a server with a small synthetic slide, and the two ways of working on it."""

import gzip
import io
import json
import os
import subprocess
from contextlib import redirect_stderr, redirect_stdout
from functools import cache
from typing import NamedTuple
from unittest.mock import patch

import shapely

import allred.cli
from allred.cytomine import job
from allred.slides.synthetic import draw_slide
from tests.standin import StandIn, router

QUICK_RETRIES = {"ALLRED_RETRY_PAUSE_S": "0.001"}
TERM_NAMES = {"N": "N (negative)", "W": "W (weak)", "M": "M (moderate)", "S": "S (strong)"}
FIGURES = {"Allred score", "Allred proportion", "Allred intensity", "Percent positive", "H-score"}
KEYS = FIGURES | {"Receptor status", "Cell counts", "Allred flags", "Allred run"}
# Unlike itself upside down, so that a missing flip shows.
OUTLINE = shapely.Polygon([(8, 6), (440, 10), (436, 250), (12, 330)])


@cache
def synthetic(width_px=448, height_px=352, **options):
    return draw_slide(width_px, height_px, **{"stroma_share": 0.0} | options)


class Ran(NamedTuple):
    code: int
    output: str
    user: object
    stdout: str

    @property
    def comment(self):
        return self.user.job["statusComment"]

    def succeeded(self):
        assert self.code == 0, self.output
        assert not self.user.job or (self.user.job["status"], self.user.job["progress"]) == (3, 100)
        return self

    def failed(self, *words):
        said = self.comment if self.user.job else self.output
        assert self.code == 1, self.output
        assert not self.user.job or self.user.job["status"] == 4
        assert "Traceback" not in self.output, self.output
        assert all(word in said for word in words), said
        return self


class Lab(StandIn):
    """The synthetic nuclei are no test of the tumour call, so every nucleus is counted."""

    def add_outlined(self, slide=None, name=None, user=None):
        image = self.add_image(slide or synthetic(), name)
        return image, self.draw(image, OUTLINE, user=user)

    def launch(self, *images, user=None, as_process=False, **form):
        """`user` is whoever launches a new job, or the user of an earlier job to start that one again."""
        user = user if user and user.job else self.add_job(user or self.manager)
        form = {"images": list(images), "all_nuclei": True} | form
        if as_process:
            done = subprocess.run(
                router.command(self, user, **form),
                env=os.environ | QUICK_RETRIES,
                capture_output=True,
                text=True,
            )
            return Ran(done.returncode, done.stdout + done.stderr, user, done.stdout)
        return _captured(lambda: job.main(router.arguments(self, user, **form)), user, {})

    def command(self, *words, user=None, **environment):
        user = user or self.manager
        argv = ["allred", "cytomine", *(str(getattr(word, "id", word)) for word in words)]
        with patch("sys.argv", argv):
            return _captured(allred.cli.main, user, self.environment(user) | environment)

    def score(self, image, *words, **options):
        return self.command("score", "--image", image, "--all-nuclei", *words, **options)

    def result(self, host, name="result.json"):
        return json.loads(self.files_of(host)[name])

    def corrected_counts(self, host):
        return self.result(host, "corrected-result.json")["counts"]

    def tumor_nuclei(self, host, name="cells.csv.gz"):
        """Sorted x, y and grade, from the attached table."""
        rows = [line.split(",") for line in gzip.decompress(self.files_of(host)[name]).decode().splitlines()]
        return sorted((float(x), float(y), grade) for x, y, tumor, grade, *_ in rows[1:] if tumor == "1")

    def graded_dots(self, image, user=None):
        """Sorted x, y and the first letter of each term."""
        return sorted(
            (*xy, "".join(self.terms[term]["name"][0] for term in dot.terms))
            for dot in (*self.dots(image, user), *self.groups(image, user))
            for xy in shapely.get_coordinates(dot.geometry).round(2).tolist()
        )

    def grade_term(self, grade):
        return self.term(TERM_NAMES[grade])

    def dots_of_grade(self, image, grade, user=None):
        return [dot for dot in self.dots(image, user) if dot.terms == [self.grade_term(grade)]]


def counts_text(counts):
    return ", ".join(f"{grade} {counts[grade]}" for grade in "NWMS")


def _captured(main, user, environment):
    stdout, stderr = io.StringIO(), io.StringIO()
    with (
        patch.dict(os.environ, QUICK_RETRIES | environment),
        redirect_stdout(stdout),
        redirect_stderr(stderr),
    ):
        try:
            code = main()
        except SystemExit as end:
            code = end.code
    if isinstance(code, str):
        stderr.write(code)
    return Ran(int(bool(code)), stdout.getvalue() + stderr.getvalue(), user, stdout.getvalue())
