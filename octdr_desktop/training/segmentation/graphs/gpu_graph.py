"""The graph for GPUs: half precision, with the CPU graph's weights and activation limits but no rounding."""

import numpy as np
import onnx

from octdr_desktop.segmentation.runtime import INPUT_NAME
from octdr_desktop.training.segmentation.graphs.layers import GraphBuilder, parse_layers


def build_gpu_graph(quantised: onnx.ModelProto) -> onnx.ModelProto:
    """The input and the outputs are 32-bit floats."""
    builder = GraphBuilder(quantised)
    layers = parse_layers(quantised)
    tensors = {INPUT_NAME: builder.add_node("Cast", INPUT_NAME, to=onnx.TensorProto.FLOAT16)}
    for layer in layers:
        inputs: list[object] = [tensors[name] for name in layer.inputs]
        inputs += [values.astype(np.float16) for values in layer.weights_and_bias]
        if layer.op_type == "Resize":
            inputs += ["", np.array([1, 1, 2, 2], np.float32)]
        name = builder.add_node(layer.op_type, *inputs, **layer.attributes)
        if layer.output_range and layer.op_type != "Resize":
            name = builder.add_node("Clip", name, *map(np.float16, layer.output_range.limits))
        tensors[layer.output] = name
    return builder.build_model(
        builder.add_node("Cast", tensors[layers[-1].output], to=onnx.TensorProto.FLOAT)
    )
