"""`allred demo`."""

from pathlib import Path

from allred.cli.common import OutOption


def demo(out: OutOption = Path("demo")) -> None:
    """Draw a synthetic ER slide, score it and write its report."""
    import shapely
    from msgspec.structs import replace

    from allred import Region, analyze
    from allred.assessment import assess
    from allred.cli.readout import progress_bar, say, summary_text
    from allred.display import counts_text
    from allred.report.atomic import check_writable
    from allred.report.files import REPORT_HTML
    from allred.report.page import SYNTHETIC
    from allred.report.wording import headline
    from allred.slides.opening import open_slide
    from allred.slides.synthetic import draw_slide
    from allred.study.task import save

    check_writable(out)
    with progress_bar("Scoring") as show:
        drawn = draw_slide(
            2400,
            1700,
            percent_positive=75,
            grade_shares=(2, 4, 4),
            stroma_share=0.55,
            is_reactive=True,
            glass_um=40,
        )
        image = drawn.save(out / drawn.name)
        outline = shapely.Point(1000, 850).buffer(660) | shapely.Point(1650, 780).buffer(560)
        tumor = Region(outline.buffer(200).buffer(-200) - shapely.Point(1700, 700).buffer(150), "Tumour")
        with open_slide(image) as slide:
            result = analyze(slide, [tumor], progress=lambda done, total: show(done / total))
            result = replace(result, flags=(*result.flags, SYNTHETIC))
            note = save(result, slide, image.absolute(), out)

    truth = assess(drawn.truth, [tumor], result.run)
    say(f"{image} (synthetic: it shows the software at work, not its accuracy)\n{summary_text(result)}\n")
    for label, reading in ("Drawn", truth), ("Found", result):
        others = reading.counts_all_nuclei.total - reading.counts.total
        say(f"{label}: {headline(reading)}; tumour {counts_text(reading.counts)}; {others} other nuclei")
    say(f"\nReport: {out / REPORT_HTML}" + (f"\n{note}" if note else ""))
