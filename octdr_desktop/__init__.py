"""Reading diabetic retinopathy on OCT. Research use only; not a medical device."""

import os

__version__ = "0.2.0"

# ONNX Runtime reports its use to Microsoft, on Linux too, unless this is set before it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# Idle OpenBLAS and OpenCV threads busy-wait by default, which takes cores from the segmentation's threads.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")  # 2 ** 4 cycles.
os.environ.setdefault("OPENCV_THREAD_POOL_ACTIVE_WAIT_WORKER", "0")
