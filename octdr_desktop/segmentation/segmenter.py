"""`Segmenter`: from B-scan pixels to surfaces and lesions on the original pixel grid."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from functools import partial
from itertools import batched, islice

from octdr_desktop.domain import Segmentation
from octdr_desktop.domain.arrays import Pixels
from octdr_desktop.domain.errors import TooLargeError
from octdr_desktop.segmentation import input_transforms
from octdr_desktop.segmentation.bundle import NETWORK_FILE, ModelBundle
from octdr_desktop.segmentation.decoding import DecodedBscan, decode_prediction, stack_bscans
from octdr_desktop.segmentation.inference import BscanPrediction, predict_bscans
from octdr_desktop.segmentation.runtime import OnnxNetwork
from octdr_desktop.segmentation.surfaces import find_continuous_paths

MAX_DEPTH_UM = 13_000
MAX_WIDTH_UM = 30_000
_MAX_CHUNK_BSCANS = 8  # B-scans per Viterbi pass.
_CHUNKS_PER_BATCH = 8
_MAX_THREADS = 8

ProgressCallback = Callable[[float], None]
"""Called with the fraction done; it may raise `CancelledError`."""
PreviewCallback = Callable[[range, Segmentation], None]
"""Called with consecutive B-scan indices and their provisional segmentation, central B-scans first."""
type _ChunkDecoder = Callable[[Pixels, list[BscanPrediction]], list[DecodedBscan]]


class Segmenter:
    """Segments with one model. Thread-safe."""

    def __init__(
        self,
        bundle: ModelBundle | None = None,
        threads: int | None = None,
        network: OnnxNetwork | None = None,
    ) -> None:
        """`network` replaces the bundle's ONNX network, for inference during training."""
        self.bundle = bundle or ModelBundle.load()
        self.network = network or OnnxNetwork(self.bundle.directory / NETWORK_FILE)
        self._thread_count = threads or min(os.process_cpu_count() or 1, _MAX_THREADS)

    def segment(
        self,
        pixels: Pixels,
        axial_um: float,
        lateral_um: float,
        progress: ProgressCallback | None = None,
        preview: PreviewCallback | None = None,
    ) -> Segmentation:
        """Segment `(B-scan, depth, A-scan)` pixels. Surfaces are NaN in columns without a retina."""
        bscan_count, depth, ascan_count = pixels.shape
        if depth * axial_um > MAX_DEPTH_UM or ascan_count * lateral_um > MAX_WIDTH_UM:
            raise TooLargeError(
                f"The spacing makes the B-scan {depth * axial_um / 1000:.1f} mm deep and "
                f"{ascan_count * lateral_um / 1000:.1f} mm wide; the limits are {MAX_DEPTH_UM // 1000} and "
                f"{MAX_WIDTH_UM // 1000} mm",
                "Check that the spacing is in micrometres per pixel",
            )
        working_shape = input_transforms.compute_working_shape((depth, ascan_count), axial_um, lateral_um)
        chunk_size = min(_MAX_CHUNK_BSCANS, -(-bscan_count // self._thread_count))
        chunks = _split_from_centre(bscan_count, chunk_size)
        decoded_bscans: dict[int, DecodedBscan] = {}
        pool = ThreadPoolExecutor(self._thread_count, "segment")
        try:
            segment_chunks = self._segment_in_batches if self.network.is_batched else self._segment_in_threads
            decoded_chunks = segment_chunks(
                [pixels[chunk.start : chunk.stop] for chunk in chunks],
                working_shape,
                partial(_decode_chunk, working_rows=working_shape[0], spacing_um=(axial_um, lateral_um)),
                pool,
            )
            for chunk, decoded_chunk in zip(chunks, decoded_chunks, strict=True):
                decoded_bscans.update(zip(chunk, decoded_chunk, strict=True))
                if preview:
                    preview(chunk, stack_bscans(decoded_chunk, depth))
                if progress:
                    progress(len(decoded_bscans) / bscan_count)
        finally:
            pool.shutdown(cancel_futures=True)
        return stack_bscans([decoded_bscans[index] for index in range(bscan_count)], depth)

    def _segment_in_threads(
        self, chunks: list[Pixels], working_shape: tuple[int, int], decode: _ChunkDecoder, pool: Executor
    ) -> Iterator[list[DecodedBscan]]:
        """Run the network in every thread, as suits a CPU."""
        return pool.map(
            lambda chunk: decode(chunk, predict_bscans(list(chunk), working_shape, self.network)), chunks
        )

    def _segment_in_batches(
        self, chunks: list[Pixels], working_shape: tuple[int, int], decode: _ChunkDecoder, pool: Executor
    ) -> Iterator[list[DecodedBscan]]:
        """Run the network on large batches in this thread, while `pool` decodes the previous batch."""
        pending: list[Future[list[DecodedBscan]]] = []
        for batch in batched(chunks, _CHUNKS_PER_BATCH, strict=False):
            bscans = [bscan for chunk in batch for bscan in chunk]
            predictions = iter(predict_bscans(bscans, working_shape, self.network, pool.map))
            submitted = [pool.submit(decode, chunk, list(islice(predictions, len(chunk)))) for chunk in batch]
            yield from (future.result() for future in pending)
            pending = submitted
        yield from (future.result() for future in pending)


def _decode_chunk(
    bscans: Pixels, predictions: list[BscanPrediction], working_rows: int, spacing_um: tuple[float, float]
) -> list[DecodedBscan]:
    paths = find_continuous_paths([prediction.log_probabilities for prediction in predictions])
    return [
        decode_prediction(*inputs, working_rows, *spacing_um)
        for inputs in zip(predictions, paths, bscans, strict=True)
    ]


def _split_from_centre(bscan_count: int, chunk_size: int) -> list[range]:
    """Return chunks of B-scan indices, in order of their distance from the central B-scan."""
    indices = range(bscan_count)
    chunks = [indices[start : start + chunk_size] for start in indices[::chunk_size]]
    return sorted(chunks, key=lambda chunk: abs(chunk.start + chunk.stop - 1 - bscan_count))
