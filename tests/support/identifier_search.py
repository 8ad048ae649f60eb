"""Searches a directory's file names, raw bytes and decompressed contents for identifiers."""

import gzip
import io
import json
import re
import unicodedata
import zipfile
from datetime import date, datetime
from urllib.parse import quote

from PIL import Image

ENCODINGS = ("utf-8", "latin-1", "utf-16-le", "utf-16-be")
DATE_FORMATS = (
    *(
        "%Y-%m-%d",
        "%Y%m%d",
        "%Y/%m/%d",
        "%Y_%m_%d",
        "%d/%m/%Y",
        "%m/%d/%Y",
        "%d.%m.%Y",
        "%d-%m-%Y",
        "%m-%d-%Y",
    ),
    *("%d/%m/%y", "%m/%d/%y", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"),
)
_MIN_BINARY_MATCH_BYTES = 6


def list_spellings(identifier):
    if isinstance(identifier, datetime):
        times = [f"{identifier:{pattern}}" for pattern in ("%H:%M", "%H-%M-%S", "%Y%m%d%H%M%S")]
        return [*list_spellings(identifier.date()), *times]
    if isinstance(identifier, date):
        padded = [f"{identifier:{pattern}}" for pattern in DATE_FORMATS]
        return [*padded, *(re.sub(r"\b0", "", text) for text in padded)]
    text = str(identifier)
    unaccented = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return [text, unicodedata.normalize("NFD", text), unaccented, json.dumps(text)[1:-1], quote(text)]


def iter_contents(name, content):
    """Yield the name and the bytes of a file and, recursively, of everything that it compresses."""
    yield name, name.encode()
    yield name, content
    if content.startswith(b"\x1f\x8b"):
        yield from iter_contents(f"{name}!gzip", gzip.decompress(content))
    elif content.startswith(b"PK\3\4"):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            for member in archive.namelist():
                yield from iter_contents(f"{name}!{member}", archive.read(member))
    elif content.startswith(b"\x89PNG"):
        yield name, repr(Image.open(io.BytesIO(content)).info).encode()


def find_identifiers(paths, identifiers):
    """Return each `(file, spelling)` that occurs in the files and directories `paths`, ignoring ASCII case.

    Voxels contain any short byte sequence by chance, so shorter spellings are searched only in text.
    """
    spellings = {spelling for identifier in identifiers for spelling in list_spellings(identifier)}
    # Without its zero bytes, Latin text in UTF-16 or UTF-32 of either byte order is Latin-1.
    needles = {
        spelling.encode(encoding, "replace").replace(b"\0", b"").lower(): spelling
        for spelling in spellings
        for encoding in ENCODINGS
    }
    files = [(file, path.parent) for path in paths for file in (path, *path.rglob("*")) if file.is_file()]
    assert files
    matches = set()
    for file, root in files:
        for name, content in iter_contents(str(file.relative_to(root)), file.read_bytes()):
            is_text = b"\0" not in content
            haystack = content.replace(b"\0", b"").lower()
            matches.update(
                (name, spelling)
                for needle, spelling in needles.items()
                if (is_text or len(needle) >= _MIN_BINARY_MATCH_BYTES) and needle in haystack
            )
    return sorted(matches)
