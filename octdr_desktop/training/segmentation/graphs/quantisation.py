"""Static 8-bit quantisation of an ONNX network, which doubles its speed on a CPU."""

import hashlib
import logging
import tempfile
from collections.abc import Iterable
from pathlib import Path

import onnx
from onnxruntime import quantization

from octdr_desktop.domain.arrays import Floats
from octdr_desktop.segmentation.bundle import GPU_NETWORK_FILE, NETWORK_FILE
from octdr_desktop.segmentation.runtime import GPU_CHECKSUM_KEY, INPUT_NAME
from octdr_desktop.training.segmentation.graphs.cpu_graph import build_cpu_graph
from octdr_desktop.training.segmentation.graphs.gpu_graph import build_gpu_graph
from octdr_desktop.util.files import write_bytes_atomically

QUANTISED_NETWORKS = ("surface-unet",)
"""The architectures that were measured to keep their accuracy on every class when quantised."""


class _CalibrationReader:
    def __init__(self, batches: Iterable[Floats]) -> None:
        self._feeds = ({INPUT_NAME: bands} for bands in batches)

    def get_next(self) -> dict[str, Floats] | None:
        return next(self._feeds, None)


def quantise_network(source_path: Path, output_directory: Path, batches: Iterable[Floats]) -> None:
    """Write both graphs. `batches` are `(N, 1, H, W)` bands that calibrate the activation ranges."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        preprocessed_path = Path(temporary_directory, "prepared.onnx")
        quantised_path = Path(temporary_directory, "quantised.onnx")
        quantization.quant_pre_process(source_path, preprocessed_path, skip_symbolic_shape=True)
        convolutions = [
            node.name for node in onnx.load(preprocessed_path).graph.node if node.op_type == "Conv"
        ]
        logging.disable(logging.WARNING)  # It would recommend the preprocessing done above.
        try:
            quantization.quantize_static(
                preprocessed_path,
                quantised_path,
                _CalibrationReader(batches),
                op_types_to_quantize=["Conv", "Add", "Relu", "Resize"],
                nodes_to_exclude=[convolutions[0], convolutions[-1]],  # `parse_layers` rounds these.
                activation_type=quantization.QuantType.QUInt8,
                per_channel=True,
                reduce_range=True,  # 8-bit weights overflow on a CPU without VNNI.
            )
        finally:
            logging.disable(logging.NOTSET)
        write_graphs(onnx.load(quantised_path), output_directory)


def write_graphs(quantised: onnx.ModelProto, output_directory: Path) -> None:
    """The CPU's graph holds the checksum of the GPU's, so the model's version identifies both."""
    gpu_bytes, cpu_graph = build_gpu_graph(quantised).SerializeToString(), build_cpu_graph(quantised)
    onnx.helper.set_model_props(cpu_graph, {GPU_CHECKSUM_KEY: hashlib.sha256(gpu_bytes).hexdigest()})
    write_bytes_atomically(output_directory / GPU_NETWORK_FILE, gpu_bytes)
    write_bytes_atomically(output_directory / NETWORK_FILE, cpu_graph.SerializeToString())
