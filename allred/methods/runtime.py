"""Runs a network: its ONNX export on the CPU, or its torch definition on a CUDA GPU."""

import ctypes
from collections.abc import Callable
from functools import cache, lru_cache
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from allred.methods.model_folder import ModelFolder

if TYPE_CHECKING:
    import torch

Module = TypeVar("Module", bound="torch.nn.Module")
Network = Callable[[NDArray[Any]], NDArray[np.float32]]
"""A batch in, a batch out. Several threads may call it at once."""


def load_network(folder: ModelFolder, name: str, build: Callable[[], "torch.nn.Module"]) -> Network:
    """`build` makes the untrained module. It is called only for a GPU, so it should import torch itself."""
    if has_cuda():
        return torch_network(trained_module(folder, name, build()), "cuda")
    return onnx_network(folder.read(f"{name}.onnx"))


@cache
def has_cuda() -> bool:
    # Importing torch takes seconds, so ask for the driver first.
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    if find_spec("torch") is None or find_spec("safetensors") is None:
        return False
    import torch

    return torch.cuda.is_available()


@lru_cache(maxsize=4)  # for the next image of a study
def onnx_network(model: bytes) -> Network:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # the tile loop owns the cores
    options.enable_mem_pattern = False  # it would plan afresh for every shape of tile
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    input_name = session.get_inputs()[0].name
    return lambda batch: session.run(None, {input_name: batch})[0]


def trained_module(folder: ModelFolder, name: str, module: Module) -> Module:
    import safetensors.torch

    module.load_state_dict(safetensors.torch.load(folder.read(f"{name}.safetensors")))
    return module.eval()


def torch_network(module: "torch.nn.Module", device: str) -> Network:
    import torch

    module = module.to(device)

    def run(batch: NDArray[Any]) -> NDArray[np.float32]:
        with torch.inference_mode():
            return module(torch.tensor(batch, device=device)).cpu().numpy()

    return run
