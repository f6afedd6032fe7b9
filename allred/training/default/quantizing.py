"""The exported network in 8-bit integers, which is about 1.5 times as fast on a CPU."""

import logging
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx.helper import make_node
from onnx.numpy_helper import from_array, to_array
from onnxruntime import quantization

from allred.training.default.widening import widen_first_layer

_WHOLE_BYTES = {"scale": np.array(1, np.float32), "zero_point": np.array(0, np.uint8)}
_LARGEST_WEIGHT = 63  # larger ones overflow on processors without VNNI


class _Batches(quantization.CalibrationDataReader):
    def __init__(self, codes: Sequence[NDArray[np.uint8]]) -> None:
        self._codes = iter(codes)

    def get_next(self) -> dict[str, NDArray[np.uint8]] | None:
        batch = next(self._codes, None)
        return None if batch is None else {"pixels": batch}


def quantized(exported: bytes, codes: Sequence[NDArray[np.uint8]]) -> bytes:
    """`codes` are batches of typical input, which set the range of each layer."""
    model = onnx.load_from_string(exported)
    *_, last = (place for place, node in enumerate(model.graph.node) if node.op_type == "Conv")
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
                reduce_range=True,  # to `_LARGEST_WEIGHT`
                # Rounded heights would tie, and move the peaks.
                nodes_to_exclude=[node.name for node in model.graph.node[last:]],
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
    _upsample_by_copying(model.graph)
    widen_first_layer(model.graph)
    _end_in_one_product(model.graph)
    return model.SerializeToString()


def _take_codes_as_they_are(graph: onnx.GraphProto) -> None:
    """The input is bytes already, so its round trip through floats is cut out."""
    cast, quantize = (next(n for n in graph.node if n.op_type == kind) for kind in ("Cast", "QuantizeLinear"))
    next(node for node in graph.node if quantize.output[0] in node.input).input[0] = cast.input[0]
    graph.node.remove(cast)
    graph.node.remove(quantize)


def _end_in_one_product(graph: onnx.GraphProto) -> None:
    """The last layer reads bytes and gives floats. As a convolution, it would reorder them three times."""
    *_, last = (node for node in graph.node if node.op_type == "Conv")
    floats = next(node for node in graph.node if last.input[0] in node.output)
    kernel = next(tensor for tensor in graph.initializer if tensor.name == last.input[1])
    weights = to_array(kernel)[:, :, 0, 0].T
    scales = abs(weights).max(axis=0) / _LARGEST_WEIGHT
    kernel.CopyFrom(from_array((weights / scales).round().astype(np.int8), kernel.name))
    graph.initializer.append(from_array(scales, "last/scales"))
    maps, scale, zero = floats.input
    factors = ["last/in", kernel.name, scale, "last/scales", zero, "", last.input[2]]
    steps = [
        make_node("Transpose", [maps], ["last/in"], perm=[0, 2, 3, 1]),
        make_node("MatMulIntegerToFloat", factors, ["last/out"], domain="com.microsoft"),
        make_node("Transpose", ["last/out"], last.output, perm=[0, 3, 1, 2]),
    ]
    _replace(graph, last, steps)
    if not any(floats.output[0] in node.input for node in graph.node):
        graph.node.remove(floats)


def _replace(graph: onnx.GraphProto, node: onnx.NodeProto, steps: Sequence[onnx.NodeProto]) -> None:
    position = list(graph.node).index(node)
    graph.node.remove(node)
    for step in reversed(steps):
        graph.node.insert(position, step)


def _upsample_by_copying(graph: onnx.GraphProto) -> None:
    """The runtime resizes bytes one at a time. Doubling each pixel and then each row copies whole blocks."""
    for name, values in ("as_rows", [0, 0, -1]), ("doubling", [1, 2, 2, 1]):
        graph.initializer.append(from_array(np.array(values, np.int64), name))
    for resize in [node for node in graph.node if node.op_type == "Resize"]:
        pixels, pairs, rows, row_pairs, shape, doubled, large = (f"{resize.name}/{step}" for step in range(7))
        steps = [
            make_node("Transpose", resize.input[:1], [pixels], perm=[0, 2, 3, 1]),
            make_node("Concat", [pixels, pixels], [pairs], axis=3),
            make_node("Reshape", [pairs, "as_rows"], [rows]),
            make_node("Concat", [rows, rows], [row_pairs], axis=2),
            make_node("Shape", [pixels], [shape]),
            make_node("Mul", [shape, "doubling"], [doubled]),
            make_node("Reshape", [row_pairs, doubled], [large]),
            make_node("Transpose", [large], resize.output, perm=[0, 3, 1, 2]),
        ]
        _replace(graph, resize, steps)
    for constant in [node for node in graph.node if node.op_type == "Constant"]:  # the scales of the resizes
        graph.node.remove(constant)
