"""Unless told not to, ONNX Runtime reports its use to its maker, and keeps an identifier in the home."""

import os
import subprocess
import sys

from tests.app_engine.engine import ROOT


def test_loading_a_network_starts_no_telemetry(tmp_path):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("ORT_", "XDG_"))}
    program = "from allred.methods import load_method; load_method('default')"
    environment |= {"HOME": str(tmp_path), "CUDA_VISIBLE_DEVICES": ""}
    subprocess.run([sys.executable, "-c", program], cwd=ROOT, env=environment, check=True)
    assert list(tmp_path.iterdir()) == []
