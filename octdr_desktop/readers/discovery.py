"""Scan discovery: finds the scans in files and directory trees, reading only headers."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from stat import S_ISREG

from octdr_desktop.domain import Scan
from octdr_desktop.domain.errors import NotAMacularScanError, OctdrError
from octdr_desktop.readers.options import NO_OPTIONS, ReadOptions
from octdr_desktop.readers.registry import (
    IMAGE_SERIES,
    ExportFormat,
    detect_format,
    format_export_remedy,
    make_unknown_format_error,
)
from octdr_desktop.readers.source import (
    DuplicateScanError,
    LocateParts,
    MissingImageMetadataError,
    ScanPart,
    ScanSource,
    SourceOrError,
    make_unsupported_scan_error,
    try_read,
    try_read_sources,
)
from octdr_desktop.util.paths import RealPathCache

_SYSTEM_FILE_NAMES = {"thumbs.db", "desktop.ini", "__macosx", "$recycle.bin", "system volume information"}


@dataclass(frozen=True)
class DiscoveryResult:
    """The outcome of `discover`: the scans, and an error for each file that yielded none."""

    sources: tuple[ScanSource, ...]
    skipped: tuple[OctdrError, ...]
    """Valid files that are not macular scans, found in a directory or in the same export as a scan."""
    failed: tuple[OctdrError, ...]


@dataclass(frozen=True)
class _PendingPart:
    """A part of a volume. It is assembled after all paths are searched, as a volume may span directories."""

    export_format: ExportFormat
    part: ScanPart

    @property
    def path(self) -> Path:
        return self.part.path


type _SearchResult = SourceOrError | _PendingPart
type _FilesByFormat = dict[ExportFormat | None, list[Path]]
"""The key is None for files of no known format."""


def discover(
    paths: Iterable[Path | str], options: ReadOptions = NO_OPTIONS, locate_parts: LocateParts | None = None
) -> DiscoveryResult:
    """List each scan once, in the order of `paths` and then of file names. Bad input raises no exception.

    With `locate_parts`, a volume in several DICOM files is completed from files that `paths` omit.
    """
    entries: list[tuple[_SearchResult, bool]] = []
    # Consecutive files of one directory are read together, because a shell wildcard passes a series that way.
    groups = groupby(map(Path, paths), lambda path: (path.parent, _is_directory(path)))
    for (_, is_directory), group in groups:
        search = _search_directories if is_directory else _search_files
        entries += search(list(dict.fromkeys(group)), options)
    results = _assemble_parts([result for result, _ in entries], options, locate_parts)
    scan_paths = {result.path for result in results if isinstance(result, ScanSource)}
    real_paths = RealPathCache()
    real_scan_paths = set(map(real_paths.resolve_path, scan_paths))
    # Keyed by real path, because `paths` may overlap.
    sources: dict[tuple[str, str | None], ScanSource] = {}
    skipped: dict[tuple[str, str], OctdrError] = {}
    failed: dict[tuple[str, str], OctdrError] = {}
    for result, (_, may_skip) in zip(results, entries, strict=True):
        real_path = real_paths.resolve_path(result.path or "")
        if isinstance(result, ScanSource) and may_skip and str(result.original_path) in real_scan_paths:
            result = DuplicateScanError(
                "This is octdr's copy of a scan that is also being read", "Read it alone", result.path
            )
        if isinstance(result, ScanSource):
            sources.setdefault((real_path, result.part), result)
        else:
            is_skipped = isinstance(result, NotAMacularScanError) and (may_skip or result.path in scan_paths)
            (skipped if is_skipped else failed).setdefault((real_path, result.cause), result)
    return DiscoveryResult(tuple(sources.values()), tuple(skipped.values()), tuple(failed.values()))


def read_scan(path: Path | str, options: ReadOptions = NO_OPTIONS) -> Scan:
    """Load the only scan in a file or directory."""
    discovery = discover([path], options)
    if discovery.failed:
        raise discovery.failed[0]
    if len(discovery.sources) > 1:
        raise OctdrError(
            f"The path contains {len(discovery.sources)} scans, but exactly one is required",
            "Specify a single file, or export the scan separately",
            Path(path),
        )
    return discovery.sources[0].load()


def _list_directory(directory: Path) -> tuple[list[Path], list[Path]]:
    """Return the files and the subdirectories, sorted by name, without hidden and system files."""
    files: list[Path] = []
    subdirectories: list[Path] = []
    for entry in scan_directory(directory):
        (subdirectories if is_directory_entry(entry) else files).append(Path(entry.path))
    return files, subdirectories


def scan_directory(directory: Path | str) -> list[os.DirEntry[str]]:
    """Return the entries, sorted by name, without hidden and system files."""
    with os.scandir(directory) as entries:
        return [
            entry
            for entry in sorted(entries, key=attrgetter("name"))
            if not entry.name.startswith(".") and entry.name.lower() not in _SYSTEM_FILE_NAMES
        ]


def is_directory_entry(entry: os.DirEntry[str]) -> bool:
    """Return whether `entry` is a directory or a link to one; False if that cannot be determined."""
    try:
        return entry.is_dir()
    except OSError:
        return False


def _is_directory(path: Path) -> bool:
    return try_read(path, path.is_dir) is True


def _assemble_parts(
    results: Sequence[_SearchResult], options: ReadOptions, locate_parts: LocateParts | None
) -> list[SourceOrError]:
    """Replace each pending part with the source or the error of its volume."""
    parts_by_format: dict[ExportFormat, list[ScanPart]] = {}
    for result in results:
        if isinstance(result, _PendingPart):
            parts_by_format.setdefault(result.export_format, []).append(result.part)
    assembled: dict[ScanPart, SourceOrError] = {}
    for export_format, parts in parts_by_format.items():
        assembled |= export_format.load_reader().assemble_parts(parts, options, locate_parts)
    return [assembled[result.part] if isinstance(result, _PendingPart) else result for result in results]


def _search_files(paths: Sequence[Path], options: ReadOptions) -> Iterator[tuple[_SearchResult, bool]]:
    """Yield each result and whether it may be skipped. A file that was specified must contain a scan."""
    files_by_format, results = _group_by_format(paths)
    images = files_by_format.pop(IMAGE_SERIES, [])
    results += _read_exports(files_by_format, options)
    # A B-scan spacing implies that the images form one scan.
    is_series = len(images) > 1 and options.bscan_um is not None
    if is_series:
        results += _read_image_series(images[0].parent, images, options)
    else:
        results += [result for image in images for result in _read_image_series(image, [image], options)]
    indices: dict[Path | None, int] = {path: index for index, path in enumerate(paths)}
    for result in sorted(results, key=lambda result: indices.get(result.path, 0)):
        is_outside_series = is_series and result.path in images
        yield result, is_outside_series or isinstance(result, DuplicateScanError)


def _search_directories(roots: Sequence[Path], options: ReadOptions) -> Iterator[tuple[_SearchResult, bool]]:
    """Yield each result and whether it may be skipped."""
    for root in roots:
        results = list(_walk_tree(root, options))
        # Images may be screenshots, so their missing spacing is a failure only if the tree has no export.
        has_exports = any(not isinstance(result, NotAMacularScanError) for result in results)
        for result in results:
            yield result, has_exports or not isinstance(result, MissingImageMetadataError)
        if not has_exports and not any(isinstance(result, MissingImageMetadataError) for result in results):
            cause = "The folder contains no macular OCT scan"
            yield NotAMacularScanError(cause, format_export_remedy(), root), False


def _walk_tree(root: Path, options: ReadOptions) -> Iterator[_SearchResult]:
    pending, visited, real_paths = [root], set(), RealPathCache()
    while pending:
        directory = pending.pop()
        # Symbolic links may form a cycle.
        if (real_path := real_paths.resolve_path(directory)) in visited:
            continue
        visited.add(real_path)
        listing = try_read(directory, partial(_list_directory, directory))
        if isinstance(listing, OctdrError):
            yield listing
            continue
        files, subdirectories = listing
        yield from sorted(_read_directory(directory, files, options), key=lambda result: str(result.path))
        pending += reversed(subdirectories)


def _read_directory(directory: Path, files: Sequence[Path], options: ReadOptions) -> list[_SearchResult]:
    files_by_format, results = _group_by_format(files)
    # Companion files are read through their index file, and are not reported.
    companion_suffixes = {suffix for key in files_by_format if key for suffix in key.companion_suffixes}
    images, unknown_files = (
        [file for file in files_by_format.pop(key, []) if file.suffix.lower() not in companion_suffixes]
        for key in (IMAGE_SERIES, None)
    )
    results += _read_exports(files_by_format | {None: unknown_files}, options)
    if any(key and not key.is_general_purpose for key in files_by_format):
        results += [make_unsupported_scan_error("an image next to an export", image) for image in images]
    elif images:
        results += _read_image_series(directory, images, options)
    return results


def _group_by_format(files: Sequence[Path]) -> tuple[_FilesByFormat, list[_SearchResult]]:
    """Return the files of each format, and an error for each file that cannot be examined."""
    files_by_format: _FilesByFormat = {}
    errors: list[_SearchResult] = []
    for file in files:
        export_format = try_read(file, partial(_detect_file_format, file))
        if isinstance(export_format, OctdrError):
            errors.append(export_format)
        else:
            files_by_format.setdefault(export_format, []).append(file)
    return files_by_format, errors


def _detect_file_format(file: Path) -> ExportFormat | None:
    if not S_ISREG(file.stat().st_mode):
        raise NotAMacularScanError("This is not a regular file", format_export_remedy())
    return detect_format(file)


def _read_exports(files_by_format: _FilesByFormat, options: ReadOptions) -> Iterator[_SearchResult]:
    for export_format, files in files_by_format.items():
        if export_format is None:
            yield from map(make_unknown_format_error, files)
            continue
        for result in export_format.load_reader().find_scans(files, options):
            yield result if isinstance(result, SourceOrError) else _PendingPart(export_format, result)


def _read_image_series(path: Path, images: Sequence[Path], options: ReadOptions) -> list[SourceOrError]:
    return try_read_sources(path, partial(IMAGE_SERIES.load_reader().read_series, path, images, options))
