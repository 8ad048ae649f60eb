#!/usr/bin/env bash
# Run octdr's Windows build under Wine on Debian 12: conda-forge's win-64 Python with PyPI's Windows wheels.
#     installer/wine.sh test [PYTEST_ARGUMENTS]    the tests, except those that need torch
#     installer/wine.sh python [ARGUMENTS]         Python itself, e.g. `-m octdr_desktop doctor`
# It needs micromamba and Debian's wine, wine64 and binutils-mingw-w64-x86-64. The first run creates the Wine
# prefix, in $OCTDR_WINE_PREFIX or else build/wine.
set -euo pipefail

root=$(realpath "$(dirname "$0")/..")
WINEPREFIX=$(realpath -m "${OCTDR_WINE_PREFIX:-$root/build/wine}")
python_directory=$WINEPREFIX/drive_c/python
system_directory=$WINEPREFIX/drive_c/windows/system32
export WINEPREFIX WINEDEBUG=${WINEDEBUG:--all}
# Microsoft's C runtime replaces Wine's, which lacks functions that NumPy calls. Without winedbg, a crashed
# process exits instead of waiting for the debugger.
export WINEDLLOVERRIDES="ucrtbase,vcruntime140,vcruntime140_1,msvcp140=n,b;mscoree,mshtml,winedbg.exe="
unset PYTHONPATH PYTHONHOME PYTHONDONTWRITEBYTECODE
cd "$root"
python_version=$(<.python-version)

require_programs() {
    for program; do
        command -v "$program" >/dev/null || { echo "$program is missing; see docs/install.md." >&2 && exit 1; }
    done
}

# Python cannot start under Wine 8 if a standard stream is a regular Linux file, hence the pipe.
run_wine() {
    wine cmd /c exit </dev/null &>/dev/null # Starts Wine's services, which would otherwise keep the pipe open.
    wine "$@" </dev/null 2>&1 | cat
}
run_python() { run_wine "$python_directory/python.exe" "$@"; }

# Link the system DLL $1, which has no code. Each line of standard input is `EXPORT = MODULE.FUNCTION`.
link_forwarder_dll() {
    { echo EXPORTS && cat; } >"$WINEPREFIX/forwarder.def"
    x86_64-w64-mingw32-ld --shared --entry 0 -o "$system_directory/$1" "$WINEPREFIX/forwarder.def"
    rm "$WINEPREFIX/forwarder.def"
}

create_prefix() {
    require_programs micromamba x86_64-w64-mingw32-ld
    mkdir -p "$WINEPREFIX"
    env -u DISPLAY wine winecfg -v win10 </dev/null >/dev/null 2>&1
    local create=(micromamba create --yes --quiet --always-copy --platform win-64 --override-channels)
    rm -rf "$python_directory" "$WINEPREFIX/icu"
    "${create[@]}" --channel conda-forge --prefix "$python_directory" "python=$python_version" pip
    "${create[@]}" --channel conda-forge --prefix "$WINEPREFIX/icu" --no-deps icu

    # Wine 8 aborts in VariantToString, which `platform` reaches through _wmi, and in CopyFile2. The standard
    # library has a fallback for each.
    rm "$python_directory/DLLs/_wmi.pyd"
    sed -i -E "s/hasattr\(_winapi, .CopyFile2.\)/False/" "$python_directory"/Lib/{shutil,pathlib/_os}.py

    # Windows 10 has two DLLs that Wine 8 lacks: Rust extensions import the first, and Qt the second.
    link_forwarder_dll bcryptprimitives.dll <<<"ProcessPrng = advapi32.SystemFunction036"
    cp "$WINEPREFIX"/icu/Library/bin/icu{uc,dt}[0-9]*.dll "$system_directory"
    rm -r "$WINEPREFIX/icu"
    local icu=("$system_directory"/icuuc[0-9]*.dll)
    x86_64-w64-mingw32-objdump -p "${icu[0]}" |
        sed -nE 's/^\s*\[ *[0-9]+\] (ucnv_\w+)_([0-9]+)$/\1 = icuuc\2.\1_\2/Ip' | link_forwarder_dll icuuc.dll
    touch "$WINEPREFIX/created"
}

install_packages() {
    run_python -c '
import re, subprocess, sys, tomllib
with open("pyproject.toml", "rb") as file:
    extras = tomllib.load(file)["project"]["optional-dependencies"]
omitted = re.compile(r"octdr|torch|lightning|monai|transformers|mypy|ruff|import-linter|types-|.*-stubs")
packages = [name for name in extras["dev"] + extras["train"] if not omitted.match(name)]
options = ["--quiet", "--no-compile", "--no-warn-script-location", "--only-binary", ":all:"]
sys.exit(subprocess.call([sys.executable, "-m", "pip", "install", *options, "-e", ".[cluster]", *packages]))'
}

require_programs wine
[[ -e $WINEPREFIX/created ]] || create_prefix
digest=$({ echo "$root" && cat pyproject.toml; } | sha256sum)
if [[ $(cat "$WINEPREFIX/installed" 2>/dev/null) != "$digest" ]]; then
    install_packages
    echo "$digest" >"$WINEPREFIX/installed"
fi
# The checkout's __pycache__ directories hold Linux paths.
export PYTHONPYCACHEPREFIX='C:\pycache'

case ${1-} in
test) run_python -m pytest --ignore tests/training "${@:2}" ;;
python) run_python "${@:2}" ;;
*) echo "Usage: $0 test|python [ARGUMENTS]" >&2 && exit 2 ;;
esac
