"""Parse a quantised `surface-unet` into layers, and assemble a graph from their replacements."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from octdr_desktop.domain.arrays import Floats
from octdr_desktop.segmentation.input_transforms import BRIGHTNESS_RANGE

CONTRIB_DOMAIN = "com.microsoft"


@dataclass(frozen=True)
class QuantisedRange:
    """An 8-bit activation stands for `(value - zero_point) * scale`."""

    scale: float
    zero_point: int

    @property
    def limits(self) -> tuple[float, float]:
        return -self.zero_point * self.scale, (255 - self.zero_point) * self.scale


_INPUT_SCALE = (BRIGHTNESS_RANGE[1] - BRIGHTNESS_RANGE[0]) / 255
INPUT_RANGE = QuantisedRange(_INPUT_SCALE, round(-BRIGHTNESS_RANGE[0] / _INPUT_SCALE))
MAX_WEIGHT = 64  # Without VNNI, the sum of two products with a larger weight can overflow 16 bits.
MAX_HEAD_WEIGHT = 127  # Its weights are unsigned, and that kernel cannot overflow.


@dataclass
class NetworkLayer:
    """A `Conv`, an `Add` or a twofold nearest-neighbour `Resize`."""

    op_type: str
    inputs: list[str]
    output: str
    attributes: dict[str, Any]
    weights_and_bias: list[Floats]
    output_range: QuantisedRange | None = None
    """Its limits also do the work of a ReLU. None for the last layer, whose logits are floats."""


def quantise_weights(weights: Floats, max_weight: int) -> tuple[Floats, Floats]:
    """Return integer-valued weights, and the scale of each output channel."""
    scales: Floats = np.abs(weights).reshape(len(weights), -1).max(axis=1).clip(1e-12) / max_weight
    return np.rint(weights.T / scales).T, scales


def parse_layers(model: onnx.ModelProto) -> list[NetworkLayer]:
    """Return the layers of a graph in the QDQ format, up to the last convolution, with rounded weights."""
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    layers: dict[str, NetworkLayer] = {}
    sources = {model.graph.input[0].name: model.graph.input[0].name}
    for node in model.graph.node[: _find_tail_index(model)]:
        output = node.output[0]
        if node.op_type == "DequantizeLinear" and node.input[0] in constants:
            values, scales = constants[node.input[0]], constants[node.input[1]]  # Weights are symmetric.
            constants[output] = (values.T * scales).T.astype(np.float32)
        elif node.op_type in ("Conv", "Add", "Resize"):
            inputs = [sources[name] for name in node.input if name in sources]
            attributes = {item.name: helper.get_attribute_value(item) for item in node.attribute}
            parameters = [constants[name] for name in node.input[1:]] if node.op_type == "Conv" else []
            layers[output] = NetworkLayer(node.op_type, inputs, output, attributes, parameters)
            sources[output] = output
        elif node.op_type in ("QuantizeLinear", "DequantizeLinear", "Relu", "Cast"):
            sources[output] = sources[node.input[0]]
            if node.op_type == "QuantizeLinear" and not (layer := layers[sources[output]]).output_range:
                scale, zero_point = (constants[name].item() for name in node.input[1:])
                layer.output_range = QuantisedRange(scale, zero_point)
        elif node.op_type != "Constant":
            raise ValueError(f"Node {node.name} has the unsupported type {node.op_type}")
    stem, *_, head = layers.values()
    for layer, max_weight in ((stem, MAX_WEIGHT), (head, MAX_HEAD_WEIGHT)):  # The graph has these as floats.
        values, scales = quantise_weights(layer.weights_and_bias[0], max_weight)
        layer.weights_and_bias[0] = (values.T * scales).T
    return list(layers.values())


def _find_tail_index(model: onnx.ModelProto) -> int:
    """Return the index of the first node after the last convolution."""
    return max(index for index, node in enumerate(model.graph.node) if node.op_type == "Conv") + 1


class GraphBuilder:
    """Collects the nodes that replace the layers of `source`."""

    def __init__(self, source: onnx.ModelProto) -> None:
        self._source = source
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def add_node(self, op_type: str, *inputs: Any, domain: str = "", **attributes: Any) -> str:
        """Append a node and return its output's name. An input is a tensor's name or a constant."""
        output = f"node_{len(self._nodes)}"
        names = [value if isinstance(value, str) else self._add_constant(value) for value in inputs]
        self._nodes.append(helper.make_node(op_type, names, [output], domain=domain, **attributes))
        return output

    def _add_constant(self, value: Any) -> str:
        self._constants.append(numpy_helper.from_array(np.asarray(value), f"constant_{len(self._constants)}"))
        return self._constants[-1].name

    def build_model(self, logits: str) -> onnx.ModelProto:
        """Connect the float tensor `logits` to the source's nodes that derive the outputs from it."""
        graph, tail_index = self._source.graph, _find_tail_index(self._source)
        tail = graph.node[tail_index:]
        tail_inputs = {name for node in tail for name in node.input}
        nodes = [
            *self._nodes,
            helper.make_node("Identity", [logits], graph.node[tail_index - 1].output),
            *(n for n in graph.node[:tail_index] if n.op_type == "Constant" and n.output[0] in tail_inputs),
            *tail,
        ]
        constants = [
            *self._constants,
            *(tensor for tensor in graph.initializer if tensor.name in tail_inputs),
        ]
        return helper.make_model(
            helper.make_graph(nodes, graph.name, graph.input, graph.output, constants),
            opset_imports=[self._source.opset_import[0], helper.make_opsetid(CONTRIB_DOMAIN, 1)],
            ir_version=self._source.ir_version,
        )
