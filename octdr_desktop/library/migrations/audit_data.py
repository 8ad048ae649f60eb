"""Formats 2 and 4: fill `audit.data` from the display text, which was the only record of these values."""

import json
import re
from sqlite3 import Connection

# Literals, because they describe what format 1 wrote and must not follow later changes.
_SEND_ACTIONS, _EDIT_ACTION = ("send DICOM", "cancel send"), "edit patient"
_ARCHIVE_PATTERN = re.compile(r"(?:^| )to (.*)")
_REPLACED_VALUE_PATTERN = re.compile(r"(?:^|, )(patient_id|name) (?!– )(.*?) → ")


def fill_audit_data(connection: Connection) -> None:
    sql = "SELECT entry_id, action, detail FROM audit WHERE action IN (?, ?, ?)"
    for entry_id, action, detail in connection.execute(sql, [*_SEND_ACTIONS, _EDIT_ACTION]).fetchall():
        if action == _EDIT_ACTION:
            data = dict(_REPLACED_VALUE_PATTERN.findall(detail))
        else:
            data = {"archive": match[1]} if (match := _ARCHIVE_PATTERN.search(detail)) else {}
        if data:
            text = json.dumps(data, ensure_ascii=False)
            connection.execute("UPDATE audit SET data = ? WHERE entry_id = ?", [text, entry_id])


def fill_export_paths(connection: Connection) -> None:
    """Format 4: the detail of these exports ends with `to PATH`."""
    connection.execute(
        "UPDATE audit SET data = json_object('path', substr(detail, instr(' ' || detail, ' to ') + 3)) "
        "WHERE action IN ('export report', 'export DICOM') AND instr(' ' || detail, ' to ')"
    )
