"""Run `Segmenter` on a torch network, on the training device."""

import threading
from collections.abc import Sequence

import numpy as np
import torch

from octdr_desktop.domain.arrays import Floats
from octdr_desktop.segmentation import ModelBundle, Segmenter
from octdr_desktop.segmentation.runtime import OUTPUT_NAMES, OnnxNetwork


class _TorchNetwork(OnnxNetwork):
    def __init__(
        self, network: torch.nn.Module, device: torch.device, optional_outputs: Sequence[str]
    ) -> None:
        self._output_names = [*OUTPUT_NAMES, *optional_outputs]
        self.device, self.gpu_error = device.type.upper(), None
        self.is_batched = True
        self._network, self._device, self._lock = network.to(device).eval(), device, threading.Lock()

    def _run_batch(self, bands: Floats) -> dict[str, Floats]:
        with self._lock, torch.no_grad():
            outputs = self._network(torch.from_numpy(bands).to(self._device))
            return {
                name: np.ascontiguousarray(getattr(outputs, name).cpu().numpy())
                for name in self._output_names
            }


def create_training_segmenter(
    bundle: ModelBundle, network: torch.nn.Module, device: torch.device
) -> Segmenter:
    """Use torch on a GPU, where ONNX Runtime would need separate CUDA libraries, and the faster ONNX on a
    CPU.
    """
    torch_network = None if device.type == "cpu" else _TorchNetwork(network, device, bundle.optional_outputs)
    return Segmenter(bundle, 1, network=torch_network)
