"""The exported network in 8-bit integers, which is about 1.5 times as fast on a CPU."""

import logging
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
from numpy.typing import NDArray
from onnxruntime import quantization

_WHOLE_BYTES = {"scale": np.array(1, np.float32), "zero_point": np.array(0, np.uint8)}


class _Batches(quantization.CalibrationDataReader):
    def __init__(self, codes: Sequence[NDArray[np.uint8]]) -> None:
        self._codes = iter(codes)

    def get_next(self) -> dict[str, NDArray[np.uint8]] | None:
        batch = next(self._codes, None)
        return None if batch is None else {"pixels": batch}


def quantized(exported: bytes, codes: Sequence[NDArray[np.uint8]]) -> bytes:
    """`codes` are batches of typical input, which set the range of each layer."""
    model = onnx.load_from_string(exported)
    *_, last = (node for node in model.graph.node if node.op_type == "Conv")
    cast = next(node for node in model.graph.node if node.op_type == "Cast")
    logging.disable(logging.WARNING)  # the quantizer advises preprocessing that this graph does not need
    try:
        with TemporaryDirectory() as folder, redirect_stdout(None):
            path = Path(folder, "quantized.onnx")
            quantization.quantize_static(
                model,
                path,
                _Batches(codes),
                quant_format=quantization.QuantFormat.QOperator,
                activation_type=quantization.QuantType.QUInt8,
                weight_type=quantization.QuantType.QInt8,
                per_channel=True,
                reduce_range=True,  # full-range weights overflow on processors without VNNI
                nodes_to_exclude=[last.name],  # rounded heights would tie, and move the peaks
                calibrate_method=quantization.CalibrationMethod.Percentile,
                extra_options={
                    "CalibPercentile": 99.995,
                    "TensorQuantOverrides": {cast.output[0]: [_WHOLE_BYTES]},
                },
            )
            model = onnx.load(path)
    finally:
        logging.disable(logging.NOTSET)
    _take_codes_as_they_are(model.graph)
    return model.SerializeToString()


def _take_codes_as_they_are(graph: onnx.GraphProto) -> None:
    """The input is bytes already, so its round trip through floats is cut out."""
    cast, quantize = (next(n for n in graph.node if n.op_type == kind) for kind in ("Cast", "QuantizeLinear"))
    next(node for node in graph.node if quantize.output[0] in node.input).input[0] = cast.input[0]
    graph.node.remove(cast)
    graph.node.remove(quantize)
