"""The installers, built from a stub of the frozen application."""

import os
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest
from PIL import Image

import octdr_desktop
from installer import contents, debian, icon, launch, notices, windows
from installer.release import Release, read_source_version
from octdr_desktop.util.package_data import RESOURCES_DIRECTORY
from tests.support.qt_availability import needs_qt

PACKAGE = Path(octdr_desktop.__file__).parent


@pytest.fixture
def release(tmp_path):
    application = tmp_path / "frozen" / "octdr"
    (application / "_internal" / "a $b").mkdir(parents=True)
    (application / "_internal" / "a $b" / "é.txt").write_text("data")
    (application / "octdr.exe").write_text("program")
    return Release(application, read_source_version(), quick=True)


def test_version():
    assert read_source_version() == octdr_desktop.__version__


def test_every_module_is_listed():
    modules = contents.list_modules(PACKAGE)
    assert {"octdr_desktop", "octdr_desktop.gui.viewer", "octdr_desktop.diagnostics.device"} <= set(modules)
    assert len(modules) == len(list(PACKAGE.rglob("*.py"))) - 1


@pytest.mark.parametrize(
    ("name", "is_bundled"),
    [
        ("PySide6/Qt/plugins/platforms/libqxcb.so", True),
        ("PySide6/plugins/platforms/qwindows.dll", True),
        ("PySide6/plugins/iconengines/qsvgicon.dll", True),
        ("onnxruntime/capi/libonnxruntime_providers_cuda.so", True),
        ("octdr_desktop/models/segmentation/network.onnx", True),
        ("octdr_desktop/models/segmentation/weights.npz", False),
        ("PySide6/Qt/plugins/platforminputcontexts/libqtvirtualkeyboardplugin.so", False),
        ("reportlab/fonts/DarkGardenMK.pfb", False),
    ],
)
def test_bundled_file_selection(name, is_bundled):
    assert contents.is_used(name) is is_bundled


def test_dangling_links_are_removed():
    valid_link, dangling_link = ("a.so", "lib/a.so", "SYMLINK"), ("b.so", "lib/b.so", "SYMLINK")
    assert contents.remove_dangling_links(
        [valid_link, dangling_link], [(str(Path("lib/a.so")), "/a.so", "BINARY")]
    ) == [valid_link]


def test_interpreter_libraries_replace_system_libraries(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.base_prefix", str(tmp_path))
    (tmp_path / "lib").mkdir()
    for name in ("libssl.so.3", "libreadline.so.8"):
        (tmp_path / "lib" / name).touch()
    entries = [(name, f"/lib/{name}", "BINARY") for name in ("libssl.so.3", "libreadline.so.8", "libz.so.1")]
    sources = [source for _, source, _ in contents.add_python_libraries(entries)]
    assert list(filter(contents.should_bundle, sources)) == [str(tmp_path / "lib" / "libssl.so.3")]


def test_licences_cover_what_wheels_omit():
    text = notices.build_notices(
        [metadata.distribution(name) for name in ("PySide6-Essentials", "shiboken6", "numpy")]
    )
    assert text.count("This version of the GNU Lesser General Public License incorporates") == 1
    for expected_text in (
        "The Qt Company",
        "Unicode, Inc.",
        "NumPy Developers",
        "PYTHON SOFTWARE FOUNDATION LICENSE",
    ):
        assert expected_text in text


@pytest.mark.parametrize(
    ("terms", "has_text", "expected_error"),
    [
        ("GPL-3.0-only", True, "under the GPL"),
        ("MIT", False, "no licence text"),
        ("LGPL-3.0-only", True, None),
    ],
)
def test_unknown_or_gpl_terms_stop_the_build(tmp_path, terms, has_text, expected_error):
    (info := tmp_path / "part-1.dist-info").mkdir()
    (info / "METADATA").write_text(f"Name: part\nVersion: 1\nLicense-Expression: {terms}\n")
    (info / "LICENSE").write_text("Its own terms")
    (info / "RECORD").write_text("part-1.dist-info/LICENSE,,\n" if has_text else "")
    distributions = [metadata.PathDistribution(info)]
    if expected_error:
        with pytest.raises(SystemExit, match=expected_error):
            notices.build_notices(distributions)
    else:
        assert "Its own terms" in notices.build_notices(distributions)


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has this variable")
def test_other_programs_get_the_users_library_path(monkeypatch):
    monkeypatch.setattr(
        os, "environ", {"LD_LIBRARY_PATH": "/opt/octdr:/cuda", "LD_LIBRARY_PATH_ORIG": "/cuda"}
    )
    launch.restore_child_environment()
    assert os.environ == {"LD_LIBRARY_PATH": "/cuda", "PYINSTALLER_RESET_ENVIRONMENT": "1"}


def test_uninstaller_deletes_each_file_before_its_directory(release):
    assert windows.build_removal_commands(release).splitlines() == [
        r'Delete "$INSTDIR\octdr.exe"',
        r'Delete "$INSTDIR\_internal\a $$b\é.txt"',
        r'RMDir "$INSTDIR\_internal\a $$b"',
        r'RMDir "$INSTDIR\_internal"',
    ]
    assert "RMDir /r" not in (windows.HERE / "octdr.nsi").read_text("utf-8")


@pytest.mark.skipif(not all(windows.list_required_tools().values()), reason="needs NSIS")
@needs_qt
def test_windows_installer_compiles(release, tmp_path):
    icon.write_ico(RESOURCES_DIRECTORY / "icons" / "octdr.svg", ico := tmp_path / "octdr.ico")
    with Image.open(ico) as image:
        assert image.convert("RGB").getpixel((128, 30)) == (0x11, 0x14, 0x19)
    assert windows.build(release, ico, tmp_path).read_bytes().startswith(b"MZ")


@pytest.mark.skipif(not all(debian.list_required_tools().values()), reason="needs dpkg-dev")
def test_debian_package(release, tmp_path):
    shutil.copy("/bin/true", release.application / "octdr")
    (release.application / "octdr.exe").chmod(0o600)
    package = debian.build(release, "octdr", tmp_path)

    def run_dpkg_deb(*expected_text):
        return subprocess.check_output(["dpkg-deb", expected_text[0], package, *expected_text[1:]], text=True)

    assert run_dpkg_deb("--field", "Depends").startswith("libc6 (>=")
    listing = {line.split()[5]: line.split()[:2] for line in run_dpkg_deb("--contents").splitlines()}
    assert listing["./opt/octdr/octdr"] == ["-rwxr-xr-x", "root/root"]
    assert listing["./opt/octdr/octdr.exe"] == ["-rw-r--r--", "root/root"]
    assert {"./usr/bin/octdr", "./usr/share/applications/octdr.desktop"} <= set(listing)
    assert "./usr/share/icons/hicolor/scalable/apps/octdr.svg" in listing
    run_dpkg_deb("--control", tmp_path / "control")
    assert [file.name for file in (tmp_path / "control").iterdir()] == ["control"]
