"""Custom models stored in the library, and the selection of the model that analyses new scans."""

import hashlib
import json
import threading
from pathlib import Path
from typing import TYPE_CHECKING

from octdr_desktop.domain.errors import ModelError
from octdr_desktop.library.audit import AuditAction
from octdr_desktop.library.errors import translate_storage_errors
from octdr_desktop.library.store import LibraryStore, Repository
from octdr_desktop.util.files import make_private_directory, write_bytes_atomically

if TYPE_CHECKING:
    from octdr_desktop.dr_score.model import DrModel
    from octdr_desktop.pipeline import Analyser
    from octdr_desktop.segmentation import ModelBundle

_SELECTED_MODEL_SETTING = "chosen model"
_MODEL_SETTING_PREFIX = "model "
"""Followed by a model's version, it names the setting that maps the model's file names to stored files."""
_FINE_TUNING_WEIGHTS_FILE = "weights.npz"
_LOAD_LOCK = threading.Lock()


class ModelRepository(Repository):
    """A DR model is stored and selected together with the segmentation model that it was fitted to."""

    def __init__(self, store: LibraryStore) -> None:
        super().__init__(store)
        self._analyser_cache: dict[str | None, Analyser] = {}

    def get_selected_model(self) -> str | None:
        """Return the selected model's version, or None for the model shipped with the installed octdr."""
        return self._settings.get_setting(_SELECTED_MODEL_SETTING)

    def list_stored_models(self) -> list[str]:
        return list(self._settings.list_settings(_MODEL_SETTING_PREFIX))

    def store_model(self, directory: Path | str, dr_directory: Path | str | None = None) -> str:
        """Check that a model loads, copy it into the library, and return its version."""
        from octdr_desktop.dr_score import model as dr
        from octdr_desktop.segmentation import ModelBundle, Segmenter
        from octdr_desktop.segmentation.bundle import DESCRIPTION_FILE, GPU_NETWORK_FILE, NETWORK_FILE

        directory = Path(directory)
        version = Segmenter(ModelBundle.load(directory)).bundle.version
        paths = [directory / NETWORK_FILE, directory / DESCRIPTION_FILE]
        paths += [*directory.glob(GPU_NETWORK_FILE), *directory.glob(_FINE_TUNING_WEIGHTS_FILE)]
        if dr_directory:
            dr_directory = Path(dr_directory)
            fitted_version = dr.DrModel.load(dr_directory).description.segmentation_model
            if fitted_version != version:
                raise ModelError(
                    f"This DR model was fitted to segmentation model {fitted_version}, not {version}",
                    "Fit one to this model's directory with `octdr train dr --model`",
                    dr_directory,
                )
            paths += [dr_directory / dr.WEIGHTS_FILE, dr_directory / dr.DESCRIPTION_FILE]
        with self._files.begin_transaction() as file_transaction:
            new_files = {
                path.name: file_transaction.write_file(".model", path.read_bytes()) for path in paths
            }
            with self._db.transaction():
                stored_names = self._get_stored_names(version)
                for name, file in new_files.items():
                    if name in stored_names:
                        file_transaction.schedule_deletion(stored_names[name])
                    stored_names[name] = file_transaction.register_file(file)
                self._settings.set_setting(_MODEL_SETTING_PREFIX + version, json.dumps(stored_names))
                self._audit.record_action(AuditAction.STORE_MODEL, version)
        return version

    def select_model(self, version: str | None) -> None:
        """Use this model, or the shipped one for None, for future analyses. Stored results do not change."""
        with self._db.transaction():
            if version is not None and not self._get_stored_names(version):
                raise ModelError(
                    f"{version} is neither a model directory nor a model stored in the library",
                    "Check the path, or see `octdr model list`",
                )
            self._settings.set_setting(_SELECTED_MODEL_SETTING, version)
            self._audit.record_action(AuditAction.SELECT_MODEL, version or "shipped")

    def load_models(self, version: str | None) -> tuple[ModelBundle, DrModel]:
        """Load a stored segmentation model, or the shipped one for None, and its DR model."""
        from octdr_desktop.dr_score.model import WEIGHTS_FILE, DrModel
        from octdr_desktop.segmentation import ModelBundle

        if version is None:
            return ModelBundle.load(), DrModel.load()
        stored_names = self._get_stored_names(version)
        directory = self._update_cache_directory(stored_names)
        bundle = ModelBundle.load(directory)
        return bundle, DrModel.load(directory) if WEIGHTS_FILE in stored_names else DrModel.load()

    def load_analyser(self) -> Analyser:
        """Return an `Analyser` for the selected models, cached until any process changes the selection."""
        from octdr_desktop.pipeline import Analyser

        with _LOAD_LOCK:
            version = self.get_selected_model()
            cache_key = version and self._settings.get_setting(_MODEL_SETTING_PREFIX + version)
            if cache_key not in self._analyser_cache:
                self._analyser_cache.clear()
                self._analyser_cache[cache_key] = Analyser(*self.load_models(version))
            return self._analyser_cache[cache_key]

    def _get_stored_names(self, version: str) -> dict[str, str]:
        """Return the name of each of the model's stored files, keyed by its name in a model directory."""
        return dict(json.loads(self._settings.get_setting(_MODEL_SETTING_PREFIX + version) or "{}"))

    def _update_cache_directory(self, stored_names: dict[str, str]) -> Path:
        """Return a model directory with copies of the stored files, rewriting any copy that differs."""
        cache_name = hashlib.sha256(json.dumps(stored_names).encode()).hexdigest()[:16]
        directory = self._directory / "models" / cache_name
        with translate_storage_errors(self._directory):
            for name, stored_name in stored_names.items():
                file, path = self._files.get_record(stored_name), directory / name
                if path.exists() and hashlib.sha256(path.read_bytes()).hexdigest() == file.sha256:
                    continue
                content = self._files.read_verified(stored_name)
                make_private_directory(directory)
                write_bytes_atomically(path, bytes(content))
        return directory
