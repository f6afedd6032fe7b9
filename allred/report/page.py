"""The HTML report."""

from allred.display import status_text
from allred.result import Result
from allred.slides.slide import Slide


def render_report(result: Result, slide: Slide | None = None) -> str:
    return f"<!doctype html><title>Report</title><h1>{result.run.marker} {status_text(result.status)}</h1>"
