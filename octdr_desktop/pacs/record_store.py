"""PACS state in the library: JSON records in its settings table, and locks in its `pacs` directory."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

from octdr_desktop.library import Library
from octdr_desktop.library.encoding import PARSE_ERRORS, encode_json
from octdr_desktop.pacs.errors import PacsError
from octdr_desktop.util.files import PRIVATE_FILE_MODE, make_private_directory
from octdr_desktop.util.serialization import deserialize_dataclass, serialize_dataclass

if TYPE_CHECKING:
    from filelock import BaseFileLock


class JsonRecordStore[T]:
    """A key-value store for records of one type, under the setting names `pacs <name>:<key>`.

    The records share the library's transactions and backups.
    """

    def __init__(self, library: Library, name: str, record_type: type[T]) -> None:
        self._library, self._prefix, self._record_type = library, f"pacs {name}:", record_type

    def get(self, key: str) -> T | None:
        text = self._library.settings.get_setting(self._prefix + key)
        return None if text is None else self._decode(text)

    def put(self, key: str, record: T | None) -> None:
        """Store `record`, or delete `key` if `record` is None."""
        self._library.settings.set_setting(
            self._prefix + key, None if record is None else encode_json(serialize_dataclass(record))
        )

    def list_keys(self) -> set[str]:
        return set(self._library.settings.list_settings(self._prefix))

    def load_all(self) -> dict[str, T]:
        texts = self._library.settings.list_settings(self._prefix)
        return {key: self._decode(text) for key, text in texts.items()}

    def _decode(self, text: str) -> T:
        try:
            record: T = deserialize_dataclass(self._record_type, json.loads(text))
        except PARSE_ERRORS as error:
            cause = f"The library's record “{self._prefix[:-1]}” is damaged"
            raise PacsError(cause, "Restore the library from a backup", self._library.directory) from error
        return record


def get_pacs_directory(library: Library) -> Path:
    return library.directory / "pacs"


def create_process_lock(library: Library, task: str) -> BaseFileLock:
    """Return a lock that all processes of the library share. The OS releases it if its owner dies."""
    from filelock import FileLock

    make_private_directory(get_pacs_directory(library))
    return FileLock(get_pacs_directory(library) / f"{task}.lock", mode=PRIVATE_FILE_MODE, thread_local=False)
