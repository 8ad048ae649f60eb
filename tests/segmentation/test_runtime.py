"""Model loading, CUDA fallback and batching."""

import shutil

import numpy as np
import pytest

from octdr_desktop.domain.errors import ModelError
from octdr_desktop.segmentation import ModelBundle, Segmenter, runtime
from octdr_desktop.segmentation.bundle import GPU_NETWORK_FILE, NETWORK_FILE, SHIPPED_MODEL_DIRECTORY
from octdr_desktop.synthetic import EyeSpec, make_cube_geometry, synthetic_eye


@pytest.mark.skipif(runtime._has_nvidia_driver(), reason="CUDA may really work here")
@pytest.mark.skipif(
    "CUDAExecutionProvider" not in runtime.onnxruntime.get_available_providers(), reason="no CUDA build here"
)
def test_cuda_failure_falls_back_to_cpu_without_output(monkeypatch, capfd):
    monkeypatch.setattr(runtime, "_has_nvidia_driver", lambda: True)
    network = runtime.OnnxNetwork(SHIPPED_MODEL_DIRECTORY / NETWORK_FILE)
    assert network.device == "CPU"
    assert network.gpu_error
    assert capfd.readouterr() == ("", "")


def test_the_shipped_weights_are_small():
    assert (SHIPPED_MODEL_DIRECTORY / NETWORK_FILE).stat().st_size < 10_000_000


def test_version_depends_on_the_weights_and_a_corrupt_network_is_rejected(tmp_path):
    directory = shutil.copytree(SHIPPED_MODEL_DIRECTORY, tmp_path / "modèle")
    assert Segmenter(ModelBundle.load(directory)).bundle.version == ModelBundle.load().version
    (directory / NETWORK_FILE).write_bytes(b"not a network")
    assert ModelBundle.load(directory).version != ModelBundle.load().version
    with pytest.raises(ModelError, match="cannot be run"):
        Segmenter(ModelBundle.load(directory))


def test_a_directory_without_a_model_is_rejected(tmp_path):
    with pytest.raises(ModelError, match="not a model"):
        ModelBundle.load(tmp_path)


def test_gpu_batches_bands_by_shape_and_preserves_their_order(monkeypatch):
    network = runtime.OnnxNetwork(SHIPPED_MODEL_DIRECTORY / NETWORK_FILE)
    bands = [
        np.random.default_rng(seed).random((rows, 64), np.float32) for seed, rows in enumerate((32, 64, 32))
    ]
    single_results, batch_sizes, run_batch = (
        [network.run([band])[0] for band in bands],
        [],
        network._run_batch,
    )
    monkeypatch.setattr(network, "is_batched", True)
    monkeypatch.setattr(
        network, "_run_batch", lambda batch: batch_sizes.append(len(batch)) or run_batch(batch)
    )
    for batched, single in zip(network.run(bands), single_results, strict=True):
        np.testing.assert_allclose(batched[1], single[1], atol=1e-3)
    assert batch_sizes == [2, 1]


def test_the_gpu_graph_and_its_batches_agree_with_the_cpu_graph(monkeypatch):
    monkeypatch.setattr("octdr_desktop.segmentation.segmenter._CHUNKS_PER_BATCH", 2)
    scan = synthetic_eye(EyeSpec(geometry=make_cube_geometry(11, 400, 256, 3.9), oedema_um=350)).scan
    cpu_segmenter, gpu_segmenter = Segmenter(threads=4), Segmenter(threads=4)
    gpu_segmenter.network.use_gpu_graph("CPUExecutionProvider")
    cpu_px, gpu_px = (
        segmenter.segment(scan.pixels, 3.9, 11.7).surfaces_px for segmenter in (cpu_segmenter, gpu_segmenter)
    )
    assert not np.array_equal(cpu_px, gpu_px)
    assert np.abs((gpu_px - cpu_px).mean(axis=(1, 2))).max() * 3.9 < 0.5
    assert np.abs(gpu_px - cpu_px)[[0, -1]].mean(axis=2).max() * 3.9 < 0.5


def test_another_models_gpu_graph_is_rejected(tmp_path):
    directory = shutil.copytree(SHIPPED_MODEL_DIRECTORY, tmp_path / "model")
    (directory / GPU_NETWORK_FILE).write_bytes((directory / NETWORK_FILE).read_bytes())
    network = runtime.OnnxNetwork(directory / NETWORK_FILE)
    with pytest.raises(RuntimeError, match=r"does not belong to network\.onnx"):
        network.use_gpu_graph("CPUExecutionProvider")
    assert not network.is_batched
