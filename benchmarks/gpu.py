"""The GPU's graph against the CPU's: the difference in each sector, and the time for a further cube.

python -m benchmarks.gpu

Without an NVIDIA GPU, that graph and its batching run on the CPU provider, untimed. The real volumes are
included if ../shared exists.
"""

import statistics
import time
from unittest import mock

import numpy as np

from benchmarks.processes import time_call
from octdr_desktop.pipeline import Analyser
from octdr_desktop.segmentation import runtime
from octdr_desktop.synthetic import EyeSpec, make_cube_geometry, synthetic_eye
from tests.support import real_volumes
from tests.support.shared_data import VOLUMES

EYES = {"synthetic dry": {}, "synthetic oedema": {"oedema_um": 350, "subretinal_fluid_um": 100, "hrf": 30}}


def iter_scans():
    for name, disease in EYES.items():
        yield name, synthetic_eye(EyeSpec(geometry=make_cube_geometry(128, 1024, 512, 1.955), **disease)).scan
    for name in real_volumes.NAMES if VOLUMES.exists() else ():
        yield name, real_volumes.read_original_scan(name)


def time_further_cube_s(analyser, scan):
    """Return the median wall time of an analysis, and the mean time inside the network."""
    network, network_s = analyser.segmenter.network, []
    run = network.run

    def run_timed(bands):
        start = time.perf_counter()
        outputs = run(bands)
        network_s.append(time.perf_counter() - start)
        return outputs

    with mock.patch.object(network, "run", run_timed):
        runs_s = [time_call(lambda: analyser.analyse(scan))[1] for _ in range(3)]
    return statistics.median(runs_s), sum(network_s) / len(runs_s)


def main():
    gpu_analyser = Analyser()
    with mock.patch.object(runtime, "_has_nvidia_driver", lambda: False):
        cpu_analyser = Analyser()
    has_gpu = gpu_analyser.device == "CUDA"
    if not has_gpu:
        print(gpu_analyser.segmenter.network.gpu_error or "There is no GPU", "- using the CPU provider")
        gpu_analyser.segmenter.network.use_gpu_graph("CPUExecutionProvider")
    for name, scan in iter_scans():
        gpu_um, cpu_um = (
            real_volumes.tabulate_sectors_um(analyser.analyse(scan))
            for analyser in (gpu_analyser, cpu_analyser)
        )
        differences_um = np.abs(gpu_um - cpu_um)
        print(
            f"{name}: worst sector {np.nanmax(differences_um[0]):.2f} µm for the retina, "
            f"{np.nanmax(differences_um):.2f} µm for any layer; "
            f"{np.sum(differences_um > 0.5)} of {np.isfinite(differences_um).sum()} values over 0.5 µm",
            flush=True,
        )
        if has_gpu:
            cube_s, network_s = time_further_cube_s(gpu_analyser, scan)
            cpu_s = time_further_cube_s(cpu_analyser, scan)[0]
            print(
                f"  a further cube: GPU {cube_s:.2f} s ({network_s:.3f} s in the network), CPU {cpu_s:.2f} s"
            )


if __name__ == "__main__":
    main()
