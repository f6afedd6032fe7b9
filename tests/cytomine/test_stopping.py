"""A signal to stop is heard, wherever the main thread happens to be."""

import os
import subprocess
import sys

# Python runs a signal's handler between any two steps, also while `Event.wait` holds the event's lock.
SIGNAL_INSIDE_A_PAUSE = """
import signal
from allred.cli.terminal import connected

with connected(None, interrupts=False) as gateway:
    with gateway.stopped._cond:
        signal.raise_signal(signal.SIGTERM)
    assert gateway.stopped.wait(10)
"""


def test_a_signal_that_arrives_inside_a_pause_stops_the_service():
    keys = {"CYTOMINE_HOST": "http://127.0.0.1:9", "CYTOMINE_PUBLIC_KEY": "a", "CYTOMINE_PRIVATE_KEY": "b"}
    subprocess.run(
        [sys.executable, "-c", SIGNAL_INSIDE_A_PAUSE], env=os.environ | keys, check=True, timeout=15
    )
