"""Directories whose Windows access control list names the user.

`os.mkdir(path, 0o700)` grants access to OWNER RIGHTS instead. What an elevated process creates is owned by
the Administrators group, so the same user cannot open it without elevation.
"""

import ctypes
import sys
from ctypes import wintypes
from functools import cache
from pathlib import Path

assert sys.platform == "win32"

_advapi32 = ctypes.WinDLL("advapi32", use_last_error=True)
_kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)

_CURRENT_PROCESS_TOKEN = wintypes.HANDLE(-4)
"""The pseudo-handle that the inline function `GetCurrentProcessToken` returns."""
_TOKEN_USER_CLASS, _SDDL_REVISION = 1, 1
_TOKEN_USER_BYTES = 256
"""Exceeds `sizeof(TOKEN_USER)` plus `SECURITY_MAX_SID_SIZE`, which is 68."""


class _SecurityAttributes(ctypes.Structure):
    _fields_ = (
        ("nLength", wintypes.DWORD),
        ("lpSecurityDescriptor", wintypes.LPVOID),
        ("bInheritHandle", wintypes.BOOL),
    )


def create_private_directory(directory: Path) -> None:
    """Create `directory` for the user, SYSTEM and Administrators alone; its contents inherit that."""
    attributes = _SecurityAttributes(ctypes.sizeof(_SecurityAttributes), _get_security_descriptor(), False)
    _check_result(_kernel32.CreateDirectoryW(str(directory), ctypes.byref(attributes)), str(directory))


@cache
def _get_security_descriptor() -> wintypes.LPVOID:
    """Allocated once, for the life of the process."""
    token_user, size = ctypes.create_string_buffer(_TOKEN_USER_BYTES), wintypes.DWORD()
    _check_result(
        _advapi32.GetTokenInformation(
            _CURRENT_PROCESS_TOKEN, _TOKEN_USER_CLASS, token_user, len(token_user), ctypes.byref(size)
        )
    )
    sid_pointer, sid = wintypes.LPVOID.from_buffer(token_user), wintypes.LPWSTR()
    _check_result(_advapi32.ConvertSidToStringSidW(sid_pointer, ctypes.byref(sid)))
    # A protected (P) list of inheritable (OICI) entries that allow (A) full access (FA).
    sddl = "D:P" + "".join(f"(A;OICI;FA;;;{trustee})" for trustee in ("SY", "BA", sid.value))
    descriptor = wintypes.LPVOID()
    _check_result(
        _advapi32.ConvertStringSecurityDescriptorToSecurityDescriptorW(
            sddl, _SDDL_REVISION, ctypes.byref(descriptor), None
        )
    )
    return descriptor


def _check_result(succeeded: int, filename: str | None = None) -> None:
    if not succeeded:
        error = ctypes.WinError(ctypes.get_last_error())
        error.filename = filename
        raise error
