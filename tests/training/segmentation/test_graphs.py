"""The CPU's and the GPU's graphs against the torch network that they were converted from."""

import numpy as np
import torch

from octdr_desktop.segmentation import input_transforms
from octdr_desktop.segmentation.bundle import NETWORK_FILE, SHIPPED_MODEL_DIRECTORY
from octdr_desktop.segmentation.runtime import OnnxNetwork
from octdr_desktop.synthetic import EyeSpec, make_cube_geometry, synthetic_eye
from octdr_desktop.training.segmentation.checkpoint import WEIGHTS_FILE, load_checkpoint
from octdr_desktop.training.segmentation.export import export_bundle
from octdr_desktop.training.segmentation.graphs.quantisation import quantise_network
from octdr_desktop.training.segmentation.networks import build_network


def test_both_graphs_reproduce_every_output(tmp_path):
    bscan = synthetic_eye(EyeSpec(geometry=make_cube_geometry(3, 320, 96, 3.9), oedema_um=200)).scan.pixels[1]
    lut = input_transforms.compute_brightness_lut(input_transforms.compute_block_means(bscan))
    band = lut[bscan]
    network = build_network("surface-unet").eval()
    load_checkpoint(SHIPPED_MODEL_DIRECTORY / WEIGHTS_FILE, network)
    export_bundle(network, tmp_path / "float", "test", "surface-unet", {})
    quantise_network(tmp_path / "float" / NETWORK_FILE, tmp_path, [band[None, None]])
    with torch.no_grad():
        expected = [output[0].numpy() for output in network(torch.from_numpy(band[None, None]))]

    onnx_network = OnnxNetwork(tmp_path / NETWORK_FILE)
    (cpu_outputs,) = onnx_network.run([band])
    onnx_network.use_gpu_graph("CPUExecutionProvider")
    (gpu_outputs,) = onnx_network.run([band])
    for outputs in (cpu_outputs, gpu_outputs):
        for actual_output, expected_output in zip(outputs, expected, strict=True):
            assert np.abs(actual_output - expected_output).mean() < 0.3
