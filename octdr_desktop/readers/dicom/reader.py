"""The DICOM reader: dispatches each file by its SOP class, and assembles volumes that span several files."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from pydicom.uid import MediaStorageDirectoryStorage, OphthalmicTomographyImageStorage, RawDataStorage

from octdr_desktop.domain.errors import NotAMacularScanError, OctdrError, UnreadableExportError
from octdr_desktop.readers.dicom import zeiss
from octdr_desktop.readers.dicom.completeness import FULL_FIELD_ASPECT, find_series_files
from octdr_desktop.readers.dicom.header import read_header
from octdr_desktop.readers.dicom.series import StackGroup, estimate_aspect, group_volumes
from octdr_desktop.readers.dicom.stacks import FrameStack, read_stacks
from octdr_desktop.readers.dicom.standard import build_volume_source
from octdr_desktop.readers.options import ReadOptions
from octdr_desktop.readers.source import (
    LocateParts,
    SourceOrError,
    label_parts,
    make_unsupported_scan_error,
    try_read,
)
from octdr_desktop.util.paths import RealPathCache


def find_scans(paths: Sequence[Path], options: ReadOptions) -> list[SourceOrError | FrameStack]:
    """Read the headers of the DICOM files of one directory. Pass the returned stacks to `assemble_parts`."""
    results: list[SourceOrError] = []
    stacks: list[FrameStack] = []
    for path in paths:
        file_results = try_read(path, partial(_read_file, path, options))
        for result in [file_results] if isinstance(file_results, OctdrError) else file_results:
            if isinstance(result, FrameStack):
                stacks.append(result)
            else:
                results.append(result)
    return [*zeiss.reject_ambiguous_angiography(results), *stacks]


def assemble_parts(
    stacks: Sequence[FrameStack], options: ReadOptions, locate_parts: LocateParts | None
) -> dict[FrameStack, SourceOrError]:
    """Map each stack to the source or error of its volume, whose path is that of the volume's first file.

    Files of the same volumes that are not in `stacks` are joined if `locate_parts` is given. Otherwise they
    only mark their volumes as incomplete.
    """
    # Overlapping search paths yield one stack several times.
    unique_stacks: dict[tuple[str, int], FrameStack] = {}
    real_paths = RealPathCache()
    originals = {
        stack: unique_stacks.setdefault((real_paths.resolve_path(stack.path), min(stack.frames)), stack)
        for stack in stacks
    }
    requested = set(unique_stacks.values())
    volumes = group_volumes(unique_stacks.values())
    unlisted, corrupt_series_uids = _read_unlisted_parts(volumes, options, locate_parts)
    if unlisted:
        volumes = group_volumes([*unique_stacks.values(), *unlisted])
    results_by_path: dict[Path, list[tuple[StackGroup, SourceOrError]]] = {}
    for complete in volumes:
        members = [stack for stack in (*complete.stacks, *complete.duplicates) if stack in requested]
        can_join_unlisted = locate_parts is not None and not complete.is_ambiguous
        for volume in [complete] if members and can_join_unlisted else group_volumes(members):
            first = volume.stacks[0]
            build_source = partial(
                build_volume_source,
                volume,
                options,
                unread_file_count=len(complete.stacks) - len(volume.stacks),
                has_corrupt_file=first.series_uid in corrupt_series_uids,
            )
            results_by_path.setdefault(first.path, []).append((volume, try_read(first.path, build_source)))
    results: dict[FrameStack, SourceOrError] = {}
    for file_results in results_by_path.values():
        file_results.sort(key=lambda entry: min(entry[0].stacks[0].frames))
        labelled = label_parts([result for _, result in file_results], "volume")
        for (volume, _), result in zip(file_results, labelled, strict=True):
            results |= dict.fromkeys((*volume.stacks, *volume.duplicates), result)
    return {stack: results[original] for stack, original in originals.items()}


def _read_file(path: Path, options: ReadOptions) -> Sequence[SourceOrError | FrameStack]:
    header = read_header(path)
    if header.sop_class == MediaStorageDirectoryStorage:
        raise NotAMacularScanError(
            "This is the index of a DICOM export", "Select the folder that contains it"
        )
    if header.sop_class == RawDataStorage:
        return zeiss.read_raw_data(header, options)
    if zeiss.is_instrument_export(header):
        return [zeiss.read_instrument_export(header, options)]
    if header.sop_class == OphthalmicTomographyImageStorage:
        return read_stacks(header)
    raise make_unsupported_scan_error(f"a DICOM object of another class ({header.sop_class.name})")


def _read_unlisted_parts(
    volumes: Sequence[StackGroup], options: ReadOptions, locate_parts: LocateParts | None
) -> tuple[list[FrameStack], set[str]]:
    """Return more stacks of possibly incomplete volumes, and the UIDs of series that have a corrupt file."""
    series_by_directory: dict[Path, set[str]] = {}
    real_paths = RealPathCache()
    for volume in volumes:
        first = volume.stacks[0]
        if first.series_uid and (estimate_aspect(volume.stacks) or 0) < FULL_FIELD_ASPECT:
            located_directories = locate_parts(first.series_uid, first.acquired) if locate_parts else ()
            for directory in {*(stack.path.parent for stack in volume.stacks), *located_directories}:
                series_by_directory.setdefault(Path(real_paths.resolve_path(directory)), set()).add(
                    first.series_uid
                )
    listed_files = {
        Path(real_paths.resolve_path(stack.path.parent), stack.path.name)
        for volume in volumes
        for stack in (*volume.stacks, *volume.duplicates)
    }
    stacks, corrupt_series_uids = [], set()
    for directory, series_uids in sorted(series_by_directory.items()):
        with suppress(OSError):
            files = [
                file
                for file in sorted(directory.iterdir())
                if file not in listed_files and not file.name.startswith(".")
            ]
            uids_by_file = find_series_files(files, series_uids)
            for result in find_scans(list(uids_by_file), options):
                if isinstance(result, FrameStack):
                    stacks.append(result)
                elif isinstance(result, UnreadableExportError) and result.path:
                    corrupt_series_uids.add(uids_by_file[result.path])
    return stacks, corrupt_series_uids
