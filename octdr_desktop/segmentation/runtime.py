"""An ONNX Runtime session on the GPU (CUDA), with a fallback to the CPU."""

import contextlib
import ctypes
import hashlib
import io
import itertools
import math
import sys
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnxruntime

from octdr_desktop.domain.arrays import Floats
from octdr_desktop.domain.errors import ModelError
from octdr_desktop.segmentation.bundle import GPU_NETWORK_FILE

_CUDA, _CPU = "CUDAExecutionProvider", "CPUExecutionProvider"
_LOG_SEVERITY_FATAL = 4
_MAX_BATCH_PX = 8_000_000  # About 80 bands, whose outputs take 170 MB.
GPU_CHECKSUM_KEY = "gpu_network_sha256"
INPUT_NAME = "band"
OUTPUT_NAMES = ["surfaces", "lesions", "retina"]
DETACHMENTS_OUTPUT, EZ_OUTPUT = OPTIONAL_OUTPUT_NAMES = ("detachments", "ez")


class NetworkOutput(NamedTuple):
    """The network's result for one band; the training package's `Prediction` documents the shapes."""

    surfaces: Floats
    lesions: Floats
    retina: Floats
    detachments: Floats | None = None
    ez: Floats | None = None


def _has_nvidia_driver() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


class OnnxNetwork:
    """Thread-safe. On a CPU each `run` uses one core, so callers distribute B-scans over threads."""

    def __init__(self, path: Path) -> None:
        onnxruntime.disable_telemetry_events()
        onnxruntime.set_default_logger_severity(_LOG_SEVERITY_FATAL)
        self.gpu_error: str | None = None
        """Why CUDA initialisation failed, if there is a GPU and it is not used."""
        self.device = "CPU"
        self.is_batched = False
        """Whether `run` is fastest with many bands in one call."""
        self._path = path
        try:
            self._session = _create_session(path.read_bytes(), _CPU)
        except Exception as error:
            remedy = "Choose a directory that `octdr train` wrote, or reinstall octdr"
            raise ModelError(f"The network cannot be run ({error})", remedy, path) from error
        available_names = {output.name for output in self._session.get_outputs()}
        self._output_names = OUTPUT_NAMES + [
            name for name in OPTIONAL_OUTPUT_NAMES if name in available_names
        ]
        if _CUDA in onnxruntime.get_available_providers() and _has_nvidia_driver():
            try:
                with contextlib.redirect_stdout(io.StringIO()):  # It prints each missing library.
                    onnxruntime.preload_dlls()
                self.use_gpu_graph(_CUDA)
                self.device = "CUDA"
            except Exception as error:  # noqa: BLE001 - ONNX Runtime's errors share no narrower base.
                self.gpu_error = str(error)

    def use_gpu_graph(self, provider: str) -> None:
        """Switch to the GPU's graph and batching. A model with one graph uses that graph."""
        checksum = self._session.get_modelmeta().custom_metadata_map.get(GPU_CHECKSUM_KEY)
        path = self._path.with_name(GPU_NETWORK_FILE) if checksum else self._path
        graph = path.read_bytes()
        if checksum and hashlib.sha256(graph).hexdigest() != checksum:
            raise RuntimeError(f"{path} does not belong to {self._path.name}")
        self._session, self.is_batched = _create_session(graph, provider), True

    def run(self, bands: Sequence[Floats]) -> list[NetworkOutput]:
        """Return one result for each band.

        On a GPU, bands of equal shape are batched; padding the others would change their results. On a CPU,
        bands run singly, so that the feature maps stay in cache.
        """
        indices_by_shape: dict[tuple[int, ...], list[int]] = defaultdict(list)
        for index, band in enumerate(bands):
            indices_by_shape[band.shape].append(index)
        max_batch_px = _MAX_BATCH_PX if self.is_batched else 0
        batches = [
            batch
            for shape, indices in indices_by_shape.items()
            for batch in itertools.batched(indices, max(max_batch_px // math.prod(shape), 1), strict=False)
        ]
        results: dict[int, NetworkOutput] = {}
        for indices in batches:
            outputs = self._run_batch(np.stack([bands[index] for index in indices])[:, None])
            for position, index in enumerate(indices):
                results[index] = NetworkOutput(**{name: batch[position] for name, batch in outputs.items()})
        return [results[index] for index in range(len(bands))]

    def _run_batch(self, bands: Floats) -> dict[str, Floats]:
        return dict(
            zip(self._output_names, self._session.run(self._output_names, {INPUT_NAME: bands}), strict=True)
        )


def _create_session(graph: bytes, provider: str) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = _LOG_SEVERITY_FATAL
    provider_options = {}
    if provider == _CUDA:
        # CUDA lacks integer convolutions, so it emulates the 8-bit graph of an earlier release in floats.
        options.add_session_config_entry("session.disable_quant_qdq", "1")
        # Band heights vary, so benchmarking cuDNN's algorithms for each costs more than it saves. TF32 would
        # make the results of a 32-bit graph differ from the CPU's.
        provider_options = {"cudnn_conv_algo_search": "HEURISTIC", "use_tf32": "0"}
    # Without `enable_fallback=0` a failure is printed to standard output, in the middle of the results.
    session = onnxruntime.InferenceSession(
        graph, options, providers=[(provider, provider_options)], enable_fallback=0
    )
    if provider not in session.get_providers():
        raise RuntimeError("the CUDA or cuDNN libraries could not be loaded")
    # Some errors appear only at the first convolution.
    session.run(OUTPUT_NAMES, {INPUT_NAME: np.zeros((1, 1, 32, 32), np.float32)})
    return session
