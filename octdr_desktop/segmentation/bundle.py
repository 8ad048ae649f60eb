"""The model directory: an ONNX network and its `model.json` description."""

import hashlib
import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from octdr_desktop.domain.errors import ModelError
from octdr_desktop.util.files import write_bytes_atomically
from octdr_desktop.util.package_data import MODELS_DIRECTORY

SHIPPED_MODEL_DIRECTORY = MODELS_DIRECTORY / "segmentation"
NETWORK_FILE = "network.onnx"
GPU_NETWORK_FILE = "network-gpu.onnx"
DESCRIPTION_FILE = "model.json"


@dataclass(frozen=True)
class ModelBundle:
    """A model directory, identified by its `version`."""

    directory: Path
    version: str
    """`NAME-CHECKSUM`, so that different weights never share a version."""
    network: str
    """The architecture, as a key of the training package's `NETWORKS`."""
    seen_subjects: dict[str, list[str]]
    """The training subjects, by the name of their labelled directory."""
    optional_outputs: tuple[str, ...] = ()
    """The members of `OPTIONAL_OUTPUT_NAMES` that the network has."""
    seen_bscans: frozenset[str] = field(default=frozenset(), repr=False)
    """The pixel fingerprints of the training subjects' B-scans; a model of release 0.1.0 has none."""

    @classmethod
    def load(cls, directory: Path | str = SHIPPED_MODEL_DIRECTORY) -> ModelBundle:
        directory = Path(directory)
        try:
            description = json.loads((directory / DESCRIPTION_FILE).read_bytes())
            checksum = hashlib.sha256((directory / NETWORK_FILE).read_bytes()).hexdigest()
            version = f"{description['name']}-{checksum[:8]}"
            optional_outputs = tuple(description.get("optional_outputs", ()))
            seen_bscans = frozenset(description.get("seen_bscans", ()))
            return cls(
                directory,
                version,
                description["network"],
                description["seen_subjects"],
                optional_outputs,
                seen_bscans,
            )
        except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
            remedy = (
                f"Choose a directory that `octdr train` wrote, with {NETWORK_FILE} and {DESCRIPTION_FILE}"
            )
            raise ModelError(f"This is not a model ({error})", remedy, directory) from error

    def rewrite_training_data(
        self, seen_subjects: dict[str, list[str]], seen_bscans: Collection[str]
    ) -> ModelBundle:
        """Replace both lists in `model.json`, and return the reloaded model, which has the same version."""
        name = self.version.rpartition("-")[0]
        self.write_description(
            self.directory, name, self.network, seen_subjects, self.optional_outputs, seen_bscans
        )
        return self.load(self.directory)

    @staticmethod
    def write_description(
        directory: Path,
        name: str,
        network: str,
        seen_subjects: dict[str, list[str]],
        optional_outputs: Sequence[str] = (),
        seen_bscans: Collection[str] = (),
    ) -> None:
        description = {
            "name": name,
            "network": network,
            "optional_outputs": list(optional_outputs),
            "seen_subjects": seen_subjects,
            "seen_bscans": sorted(seen_bscans),
        }
        write_bytes_atomically(
            directory / DESCRIPTION_FILE, f"{json.dumps(description, indent=1)}\n".encode()
        )
