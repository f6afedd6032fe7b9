"""How well the job overlaps fetching and computing, against the stand-in with a delay on each request.

    python -m benchmarks.cytomine_overlap SLIDE

Three times are taken in one run: the job with the delay; computing alone, which is the job without it;
and fetching alone, which sends the delayed job's requests again and does nothing with the replies.
"""

import argparse
import http.client
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from pathlib import Path
from urllib.parse import urlencode

from allred.cores import granted_cores
from allred.cytomine.server.remote_slide import RemoteSlide
from tests.standin import StandIn, router
from tests.standin.messages import Reply, Request

Pictures = dict[str, Reply]


def is_picture(request: Request) -> bool:
    return request.path.endswith(".png")


def time_job(slide: Path, pictures: Pictures, delay_s: float) -> tuple[float, list[Request]]:
    """The stand-in shares our cores, so it encodes each picture only the first time."""
    with StandIn() as server:

        def serve_kept(request: Request, serve) -> Reply:
            if is_picture(request) and request.path not in pictures:
                pictures[request.path] = serve()
            return pictures.get(request.path) or serve()

        server.intercept, server.delay_s = serve_kept, delay_s
        form = {"images": [server.add_image(slide)], "all_tissue": True}
        command = router.command(server, server.add_job(server.manager), **form)
        started = time.perf_counter()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - started, server.requests


def time_fetching(requests: list[Request], pictures: Pictures, delay_s: float) -> float:
    """Pictures on as many threads as the job has, and the rest one after another."""
    with StandIn() as server, ThreadPoolExecutor(granted_cores() + RemoteSlide.waiting_readers) as pool:
        server.intercept, server.delay_s = lambda request, _: pictures.get(request.path, Reply({})), delay_s

        def send(request: Request) -> None:
            connection = http.client.HTTPConnection(server.host)
            connection.request(
                request.method, f"/api/{request.path}?{urlencode(request.query)}", request.body
            )
            connection.getresponse().read()
            connection.close()

        started = time.perf_counter()
        for are_pictures, run in groupby(requests, is_picture):
            list((pool.map if are_pictures else map)(send, run))
        return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("slide", type=Path)
    parser.add_argument("--delay-ms", type=float, default=50)
    arguments = parser.parse_args()
    slide, delay_s = arguments.slide.resolve(), arguments.delay_ms / 1000

    pictures: Pictures = {}
    time_job(slide, pictures, 0)
    computing_s, _ = time_job(slide, pictures, 0)
    job_s, requests = time_job(slide, pictures, delay_s)
    fetching_s = time_fetching(requests, pictures, delay_s)

    picture_count = sum(map(is_picture, requests))
    print(f"{picture_count} pictures and {len(requests) - picture_count} other requests")
    print(f"Computing alone {computing_s:7.1f} s")
    print(f"Fetching alone  {fetching_s:7.1f} s")
    print(f"The job         {job_s:7.1f} s, {job_s / max(computing_s, fetching_s):.2f} times the slower")


if __name__ == "__main__":
    main()
