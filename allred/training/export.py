"""A torch module as the two files that `methods.runtime` runs."""

import copy
import io
import warnings

import safetensors.torch
import torch


def network_files(name: str, module: torch.nn.Module, example: torch.Tensor) -> dict[str, bytes]:
    """`example` is a batch shaped N x rows x columns x channels; the first three may vary in the export."""
    module = copy.deepcopy(module).cpu().eval()
    exported = io.BytesIO()
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        # The tracing exporter writes no source paths into the file.
        torch.onnx.export(
            module,
            (example.cpu(),),
            exported,  # type: ignore[arg-type]
            input_names=["pixels"],
            dynamic_axes={"pixels": {0: "batch", 1: "rows", 2: "columns"}},
            opset_version=17,
            dynamo=False,
        )
    weights = {key: tensor.contiguous() for key, tensor in module.state_dict().items()}
    return {f"{name}.onnx": exported.getvalue(), f"{name}.safetensors": safetensors.torch.save(weights)}
