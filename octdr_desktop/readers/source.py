"""`ScanSource`, a scan whose header has been read, and the error handling that all readers share."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Protocol

from octdr_desktop.domain import (
    AcquisitionTime,
    Eye,
    FundusImage,
    Geometry,
    Identity,
    InstrumentGrid,
    Scan,
    SourceStudy,
)
from octdr_desktop.domain.arrays import Floats, Pixels
from octdr_desktop.domain.errors import (
    CancelledError,
    MissingMetadataError,
    NotAMacularScanError,
    OctdrError,
    UnreadableExportError,
)

REEXPORT_REMEDY = "Copy or export the scan again"


class DuplicateScanError(NotAMacularScanError):
    """Another copy of a scan that is being read. It is skipped even if its file was specified."""


class MissingImageMetadataError(MissingMetadataError, NotAMacularScanError):
    """Images whose spacing was not given, and which therefore may or may not be B-scans."""


def make_unsupported_scan_error(scan_kind: str, path: Path | None = None) -> NotAMacularScanError:
    """Return the error for a valid file of another kind. `scan_kind` is a noun phrase with its article."""
    return NotAMacularScanError(
        f"This is {scan_kind}, not a macular OCT scan",
        "Choose a macular cube, line raster or radial scan",
        path,
    )


def make_corrupt_file_error(cause: str, path: Path | None = None) -> UnreadableExportError:
    return UnreadableExportError(cause, REEXPORT_REMEDY, path)


@contextmanager
def translate_read_errors(path: Path) -> Iterator[None]:
    """Convert any exception in the block to an `OctdrError`, with `path` unless it already has one."""
    try:
        yield
    except CancelledError:
        raise
    except OctdrError as error:
        if error.path is not None:
            raise
        raise type(error)(error.cause, error.remedy, path) from error.__cause__
    except FileNotFoundError as error:
        raise UnreadableExportError("There is no such file or folder", "Check the path", path) from error
    except PermissionError as error:
        raise UnreadableExportError(
            "Access is denied", "Check the permissions, and close any program that has the file open", path
        ) from error
    except Exception as error:
        # Third-party parsers and codecs raise almost every built-in exception for corrupt input.
        detail = " ".join(str(error).split())[:200] or type(error).__name__
        raise make_corrupt_file_error(f"The file is damaged or truncated ({detail})", path) from error


def try_read[T](path: Path, read: Callable[[], T]) -> T | OctdrError:
    """Call `read`, and return its error instead of raising it, so that one bad file does not stop a batch."""
    try:
        with translate_read_errors(path):
            return read()
    except OctdrError as error:
        # Return a copy, because the original's traceback would keep the file's contents in memory.
        return type(error)(error.cause, error.remedy, error.path)


class BscanObserver(Protocol):
    """Receives B-scans while their volume is being read. It is used from several threads."""

    @property
    def focus_bscan(self) -> int:
        """The index near which B-scans are read first. It may change at any time."""

    def add_bscan(self, index: int, pixels: Pixels) -> None:
        """`index` and `pixels` are as in the loaded scan. It may raise `CancelledError`."""


@dataclass(frozen=True, eq=False)
class ScanSource:
    """One volume of an export: its header values, and a function that loads its pixels."""

    path: Path
    geometry: Geometry
    eye: Eye | None
    read_pixels: Callable[[], Pixels] = field(repr=False)
    identity: Identity = field(default_factory=Identity)
    acquired: AcquisitionTime = field(default_factory=AcquisitionTime)
    instrument: str | None = None
    protocol: str | None = None
    instrument_grid: InstrumentGrid | None = None
    notes: tuple[str, ...] = ()
    part: str | None = None
    """Identifies the volume if `path` holds several, as in `series 2 of 3`."""
    order_known: bool = True
    """If false, the first B-scan may be the inferior one."""
    study: SourceStudy | None = None
    additional_files: tuple[Path, ...] = ()
    """The other files of a volume that is stored in several, duplicates included."""
    series_incomplete: bool = False
    original_path: Path | None = None
    """The real path of the export from which octdr wrote this file, if it did."""
    read_fundus: Callable[[], FundusImage | None] | None = field(default=None, repr=False)
    read_instrument_surfaces: Callable[[], Floats | None] | None = field(default=None, repr=False)
    eye_confirmed: bool = False
    """See `Scan.eye_confirmed`. Only a scan that octdr wrote records it."""
    stream_pixels: Callable[[BscanObserver], Pixels] | None = field(default=None, repr=False)
    """Like `read_pixels`, for a format whose B-scans can be displayed before all of them are read."""
    has_burned_in_annotation: bool = False
    _revisions: list[tuple[int, int] | None] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "_revisions", list(map(_get_file_revision, self.files)))

    @property
    def files(self) -> tuple[Path, ...]:
        return self.path, *self.additional_files

    @property
    def label(self) -> str:
        """The path and `part`, for messages."""
        return str(self.path) if self.part is None else f"{self.path} ({self.part})"

    def load(self, observer: BscanObserver | None = None) -> Scan:
        """Read the pixels. Raise `UnreadableExportError` if a file changed after its header was read."""
        with translate_read_errors(self.path):
            try:
                if observer and self.stream_pixels:
                    self._require_unchanged_files()
                    pixels = self.stream_pixels(observer)
                else:
                    pixels = self.read_pixels()
            except OctdrError as error:
                if error.path in (None, self.path):
                    raise
                # Callers identify the scan by `label`, so the cause must name the file that failed.
                cause = f"{error.path.name}: {error.cause}"
                raise type(error)(cause, error.remedy, error.path) from error.__cause__
            notes = list(self.notes)
            fundus = self._read_optional(self.read_fundus, "fundus image", notes)
            surfaces_px = self._read_optional(self.read_instrument_surfaces, "own segmentation", notes)
            self._require_unchanged_files()
            return Scan(
                pixels,
                self.geometry,
                self.eye,
                self.path,
                self.identity,
                self.acquired,
                self.instrument,
                self.protocol,
                self.instrument_grid,
                tuple(notes),
                order_known=self.order_known,
                study=self.study,
                eye_confirmed=self.eye_confirmed,
                series_incomplete=self.series_incomplete,
                fundus=fundus,
                instrument_surfaces_px=surfaces_px,
                has_burned_in_annotation=self.has_burned_in_annotation,
            )

    def _require_unchanged_files(self) -> None:
        """Otherwise one patient's pixels could be displayed or stored with another patient's header."""
        if list(map(_get_file_revision, self.files)) != self._revisions:
            raise UnreadableExportError("The file changed while it was being read", "Open it again")

    def _read_optional[T](self, read: Callable[[], T] | None, name: str, notes: list[str]) -> T | None:
        """No measurement depends on this content, so a failure only appends to `notes`."""
        result = try_read(self.path, read) if read else None
        if isinstance(result, OctdrError):
            notes.append(f"The export's {name} is missing or damaged, and was not read.")
            return None
        return result


class ScanPart(Protocol):
    """The part of a volume that one file holds, where the other parts may be in any directory."""

    @property
    def path(self) -> Path: ...


SourceOrError = ScanSource | OctdrError
type LocateParts = Callable[[str, AcquisitionTime], Iterable[Path]]
"""Given a Series Instance UID and its time, returns more directories that may hold files of the series."""


def try_read_sources(path: Path, read: Callable[[], list[SourceOrError]]) -> list[SourceOrError]:
    """Call `read`, and return a list of only its error if it fails."""
    results = try_read(path, read)
    return [results] if isinstance(results, OctdrError) else results


def read_each_file(
    paths: Iterable[Path], read_file: Callable[[Path], list[SourceOrError]]
) -> list[SourceOrError]:
    """Concatenate the results of `read_file` for all `paths`. An exception becomes that file's error."""
    return [result for path in paths for result in try_read_sources(path, partial(read_file, path))]


def label_parts(results: list[SourceOrError], part_noun: str) -> list[SourceOrError]:
    """Number the sources and errors of one file, as in `series 2 of 3`. A single result is not numbered."""
    if len(results) == 1:
        return results
    parts = [f"{part_noun} {number} of {len(results)}" for number in range(1, len(results) + 1)]
    return [
        replace(result, part=part)
        if isinstance(result, ScanSource)
        else type(result)(f"{part.capitalize()}: {result.cause}", result.remedy, result.path)
        for result, part in zip(results, parts, strict=True)
    ]


def _get_file_revision(path: Path) -> tuple[int, int] | None:
    """Return the size and modification time of a file, or None for a directory."""
    if path.is_dir():
        return None
    status = path.stat()
    return status.st_size, status.st_mtime_ns
