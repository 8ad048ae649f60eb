"""The graph for CPUs: 8-bit and channels-last from the input to the logits.

ONNX Runtime's own conversion transposes the largest feature maps six times, and its `Resize` is slow.
"""

import numpy as np
import onnx

from octdr_desktop.segmentation.runtime import INPUT_NAME
from octdr_desktop.training.segmentation.graphs.layers import (
    CONTRIB_DOMAIN,
    INPUT_RANGE,
    MAX_HEAD_WEIGHT,
    MAX_WEIGHT,
    GraphBuilder,
    NetworkLayer,
    QuantisedRange,
    parse_layers,
    quantise_weights,
)

type _Operand = tuple[str, np.float32, np.uint8]
"""A tensor's name, scale and zero point."""


def build_cpu_graph(quantised: onnx.ModelProto) -> onnx.ModelProto:
    builder = GraphBuilder(quantised)
    stem, *layers, head = parse_layers(quantised)
    tensors = {stem.output: _add_stem(builder, stem)}
    for layer in layers:
        first, *others = (tensors[name] for name in layer.inputs)
        if layer.op_type == "Conv":
            tensors[layer.output] = _add_convolution(builder, first, layer)
        elif layer.op_type == "Add":
            output_range = _get_operand_range(layer.output_range)
            name = builder.add_node("QLinearAdd", *first, *others[0], *output_range, domain=CONTRIB_DOMAIN)
            tensors[layer.output] = (name, *output_range)
        else:
            tensors[layer.output] = (_add_upsampling(builder, first[0]), *first[1:])
    return builder.build_model(_add_head(builder, tensors[head.inputs[0]], head))


def _get_operand_range(quantised_range: QuantisedRange | None) -> tuple[np.float32, np.uint8]:
    assert quantised_range
    return np.float32(quantised_range.scale), np.uint8(quantised_range.zero_point)


def _add_stem(builder: GraphBuilder, stem: NetworkLayer) -> _Operand:
    """Rewrite the 6 × 6 convolution as 3 × 3 on 2 × 2 blocks: the fast kernel needs 4 channels."""
    input_range = _get_operand_range(INPUT_RANGE)
    blocks = builder.add_node("SpaceToDepth", INPUT_NAME, blocksize=2)
    pixels = builder.add_node("QuantizeLinear", blocks, *input_range)
    weights, bias = stem.weights_and_bias
    weights = weights.reshape(-1, 3, 2, 3, 2).transpose(0, 2, 4, 1, 3).reshape(-1, 4, 3, 3)
    layer = NetworkLayer("Conv", [], stem.output, {"pads": [1] * 4}, [weights, bias], stem.output_range)
    channels_last = builder.add_node("Transpose", pixels, perm=[0, 2, 3, 1])
    return _add_convolution(builder, (channels_last, *input_range), layer)


def _add_convolution(builder: GraphBuilder, features: _Operand, layer: NetworkLayer) -> _Operand:
    weights, scales = quantise_weights(layer.weights_and_bias[0], MAX_WEIGHT)
    bias = np.rint(layer.weights_and_bias[1] / (scales * features[1])).astype(np.int32)
    output_range = _get_operand_range(layer.output_range)
    inputs = (*features, weights.astype(np.int8), scales, np.int8(0), *output_range, bias)
    name = builder.add_node(
        "QLinearConv", *inputs, domain=CONTRIB_DOMAIN, channels_last=1, **layer.attributes
    )
    return name, *output_range


def _add_upsampling(builder: GraphBuilder, features: str) -> str:
    """Repeat each column and each row, by copying contiguous blocks."""
    shape = builder.add_node("Mul", builder.add_node("Shape", features), [1, 2, 2, 1])
    rows = builder.add_node("Reshape", builder.add_node("Concat", features, features, axis=3), [0, 0, -1])
    return builder.add_node("Reshape", builder.add_node("Concat", rows, rows, axis=2), shape)


def _add_head(builder: GraphBuilder, features: _Operand, head: NetworkLayer) -> str:
    """The 1 × 1 convolution as a matrix product, whose result is not rounded to 8 bits."""
    weights, scales = quantise_weights(head.weights_and_bias[0][..., 0, 0], MAX_HEAD_WEIGHT)
    name, scale, zero_point = features
    pixels = builder.add_node("Reshape", name, [0, -1, weights.shape[1]])
    inputs = (pixels, (weights.T + 128).astype(np.uint8), scale, scales, zero_point, np.uint8(128))
    logits = builder.add_node(
        "MatMulIntegerToFloat", *inputs, head.weights_and_bias[1], domain=CONTRIB_DOMAIN
    )
    # The optimiser would split a four-dimensional transpose into several slower ones.
    channels_first = builder.add_node("Transpose", logits, perm=[0, 2, 1])
    shape = builder.add_node("Concat", [0, 0], builder.add_node("Shape", name, start=1, end=3), axis=0)
    return builder.add_node("Reshape", channels_first, shape)
