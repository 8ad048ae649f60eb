"""The training run: cosine cycles with pseudo-labelling between them, resumable from a checkpoint."""

import hashlib
import json
import logging
import time
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import lightning
import torch
from lightning.fabric.plugins.environments.lightning import LightningEnvironment
from lightning.fabric.plugins.environments.slurm import SLURMEnvironment
from lightning.pytorch.utilities import rank_zero_only
from torch import nn

from octdr_desktop.domain.errors import ModelError
from octdr_desktop.segmentation import ModelBundle, Segmenter
from octdr_desktop.segmentation.bundle import DESCRIPTION_FILE, NETWORK_FILE
from octdr_desktop.segmentation.runtime import EZ_OUTPUT, OPTIONAL_OUTPUT_NAMES
from octdr_desktop.training.segmentation.batches import BatchDataset, TrainingBatch
from octdr_desktop.training.segmentation.checkpoint import WEIGHTS_FILE, load_checkpoint, save_checkpoint
from octdr_desktop.training.segmentation.dataset import TrainingDataset
from octdr_desktop.training.segmentation.export import export_bundle
from octdr_desktop.training.segmentation.graphs.quantisation import QUANTISED_NETWORKS, quantise_network
from octdr_desktop.training.segmentation.lightning_module import SegmentationModule
from octdr_desktop.training.segmentation.networks import build_network
from octdr_desktop.training.segmentation.recipe import SegmentationRecipe, TrainingCycle
from octdr_desktop.training.segmentation.torch_inference import create_training_segmenter
from octdr_desktop.util.files import make_private_directory, write_bytes_atomically

CHECKPOINT_INTERVAL_S = 60.0
_CALIBRATION_BATCHES = 16
ReportCallback = Callable[[str], None]


@dataclass(frozen=True)
class HardwareOptions:
    """The devices and processes of a run."""

    devices: int = 1
    """GPUs on each machine, or processes where there is no GPU."""
    machines: int = 1
    workers: int = 0
    """Augmentation processes for each device."""


class SegmentationTrainer:
    """Writes the model to `output_directory`, and each cycle's checkpoint and model under its `cycles/`."""

    def __init__(
        self,
        dataset: TrainingDataset,
        recipe: SegmentationRecipe,
        output_directory: Path,
        report: ReportCallback,
        hardware: HardwareOptions = HardwareOptions(),
        initial_model: ModelBundle | None = None,
        encoder_weights: Path | None = None,
    ) -> None:
        """With `initial_model`, the first cycle starts from that model's weights."""
        self._dataset = dataset
        self._recipe = recipe
        self._output_directory = output_directory
        self._report = report
        self._hardware = hardware
        self._initial_model = initial_model
        self._encoder_weights = encoder_weights
        inherited_subjects = initial_model.seen_subjects if initial_model else {}
        self._seen_subjects = _merge_subjects(dataset.subjects, inherited_subjects)
        self._seen_bscans = dataset.fingerprints.union(initial_model.seen_bscans if initial_model else ())
        self._device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self.is_global_zero = rank_zero_only.rank == 0  # type: ignore[attr-defined]
        """False in the other ranks of a distributed run, which write nothing."""

    def run(self) -> ModelBundle:
        """Train the cycles that are not yet complete, and return the final model."""
        self._check_run_fingerprint()
        previous_model = None
        for cycle_number, cycle in enumerate(self._recipe.cycles, 1):
            cycle_directory = self._output_directory / "cycles" / str(cycle_number)
            if not (cycle_directory / DESCRIPTION_FILE).exists():
                self._train_cycle(cycle_number, cycle, cycle_directory, previous_model)
            previous_model = ModelBundle.load(cycle_directory)
        assert previous_model
        return self._write_final_model(previous_model) if self.is_global_zero else previous_model

    def _write_final_model(self, last_model: ModelBundle) -> ModelBundle:
        source_directory, output_directory = last_model.directory, self._output_directory
        copied_names = [WEIGHTS_FILE, DESCRIPTION_FILE]
        if last_model.network in QUANTISED_NETWORKS:
            examples, weights = self._dataset.get_weighted_examples(None)
            batches = BatchDataset(examples, weights, batch_size=4, seed=[self._recipe.seed])
            bands = (batches[batch_index].image.numpy() for batch_index in range(_CALIBRATION_BATCHES))
            quantise_network(source_directory / NETWORK_FILE, output_directory, bands)
        else:
            copied_names.insert(0, NETWORK_FILE)
        for name in copied_names:
            write_bytes_atomically(output_directory / name, (source_directory / name).read_bytes())
        return ModelBundle.load(output_directory)

    def create_segmenter(self, bundle: ModelBundle) -> Segmenter:
        return create_training_segmenter(bundle, self._load_network(bundle), self._device)

    def _get_optional_outputs(self) -> Sequence[str]:
        """Export no output that the run cannot train: fine-tuning is too short to learn a new one."""
        if self._initial_model:
            return self._initial_model.optional_outputs
        return OPTIONAL_OUTPUT_NAMES if self._dataset.has_lesion_types else (EZ_OUTPUT,)

    def _build_network(self, network_name: str) -> nn.Module:
        is_final = network_name == self._recipe.cycles[-1].network
        network = build_network(network_name, self._encoder_weights if is_final else None)
        network.to(memory_format=torch.channels_last)
        return network

    def _load_network(self, bundle: ModelBundle) -> nn.Module:
        network = self._build_network(bundle.network)
        load_checkpoint(bundle.directory / WEIGHTS_FILE, network)
        return network

    def _check_run_fingerprint(self) -> None:
        """Reject another run's output directory; resuming it would record the wrong training subjects."""
        initial_version = self._initial_model and self._initial_model.version
        identity = json.dumps([self._recipe.format_identity(), self._seen_subjects, initial_version])
        fingerprint = hashlib.sha256(identity.encode()).hexdigest()[:12]
        marker_path = self._output_directory / "cycles" / f"plan-{fingerprint}"
        is_in_use = any(marker_path.parent.glob("plan-*")) or (self._output_directory / NETWORK_FILE).exists()
        if is_in_use and not marker_path.exists():
            cause = "This directory holds a model or a run with another recipe or other subjects"
            raise ModelError(cause, "Choose a new directory", self._output_directory)
        make_private_directory(marker_path.parent)
        marker_path.touch()

    def _train_cycle(
        self,
        cycle_number: int,
        cycle: TrainingCycle,
        cycle_directory: Path,
        previous_model: ModelBundle | None,
    ) -> None:
        torch.manual_seed(self._recipe.seed + cycle_number)
        source_model, teacher = previous_model or self._initial_model, None
        if source_model and source_model.network == cycle.network:
            network = self._load_network(source_model)
        else:
            network = self._build_network(cycle.network)
            teacher = self._load_network(source_model) if source_model else None

        def make_batches(first_step: int, rank: int, device: torch.device) -> Iterator[TrainingBatch]:
            self._device = device
            examples, weights = self._dataset.get_weighted_examples(
                self.create_segmenter(source_model) if source_model else None
            )
            seed = (self._recipe.seed, cycle_number, rank)
            batch_dataset = BatchDataset(
                examples, weights, self._recipe.batch_size, seed, self._recipe.crop_shapes
            )
            return batch_dataset.iter_echoed_batches(
                range(first_step, cycle.steps), self._recipe.echo_count, self._hardware.workers, device
            )

        module = SegmentationModule(network, cycle, make_batches, teacher)
        checkpoint_path = cycle_directory / "checkpoint.npz"
        if checkpoint_path.exists():
            module.completed_steps = load_checkpoint(checkpoint_path, network, module.optimiser)
        title = f"Cycle {cycle_number} of {len(self._recipe.cycles)}, {cycle.network}"
        lightning_trainer = self._create_lightning_trainer(
            cycle.steps - module.completed_steps, _CheckpointCallback(checkpoint_path, title, self._report)
        )
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="lightning")  # Not actionable for users.
            lightning_trainer.fit(module)
        self.is_global_zero = lightning_trainer.is_global_zero
        if self.is_global_zero:
            export_bundle(
                network,
                cycle_directory,
                self._recipe.name,
                cycle.network,
                self._seen_subjects,
                self._get_optional_outputs(),
                self._seen_bscans,
            )
            checkpoint_path.unlink(missing_ok=True)
        lightning_trainer.strategy.barrier()

    def _create_lightning_trainer(self, steps: int, callback: lightning.Callback) -> lightning.Trainer:
        for name in ("lightning.pytorch", "lightning.fabric"):
            logging.getLogger(name).setLevel(logging.WARNING)
        hardware = self._hardware
        is_distributed = hardware.devices * hardware.machines > 1
        if self._device.type == "cuda" and hardware.devices > torch.cuda.device_count():
            raise ModelError(f"This machine has {torch.cuda.device_count()} GPUs", "Ask for fewer devices")
        return lightning.Trainer(
            accelerator=self._device.type,
            devices=hardware.devices,
            num_nodes=hardware.machines,
            strategy="ddp" if is_distributed else "auto",
            # Lightning's cluster detection starts MPI wherever mpi4py is installed.
            plugins=None if SLURMEnvironment.detect() else [LightningEnvironment()],
            max_steps=steps,
            max_epochs=1,
            callbacks=[callback],
            use_distributed_sampler=False,
            barebones=True,
        )


class _CheckpointCallback(lightning.Callback):
    """Periodically checks that the loss is finite, saves a checkpoint and reports progress."""

    def __init__(self, checkpoint_path: Path, title: str, report: ReportCallback) -> None:
        self._checkpoint_path, self._title, self._report = checkpoint_path, title, report
        self._saved_at = time.monotonic()

    def on_train_batch_end(self, trainer: lightning.Trainer, module: Any, *_: Any) -> None:
        completed_steps, steps = module.completed_steps, module.cycle.steps
        is_checkpoint_due = time.monotonic() - self._saved_at >= CHECKPOINT_INTERVAL_S
        if trainer.is_global_zero and (is_checkpoint_due or completed_steps in (1, steps)):
            if not all(term.isfinite() for term in module.loss_terms.values()):
                raise ModelError("The loss is not finite", "Lower the recipe's learning rate")
            if is_checkpoint_due and completed_steps < steps:
                save_checkpoint(self._checkpoint_path, module.network, module.optimiser, completed_steps)
            self._saved_at = time.monotonic()
            terms = ", ".join(f"{name} {term:.3f}" for name, term in module.loss_terms.items())
            self._report(f"{self._title}, step {completed_steps} of {steps}: {terms}")


def _merge_subjects(*subject_maps: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    names = sorted({name for subjects in subject_maps for name in subjects})
    return {
        name: sorted({subject for subjects in subject_maps for subject in subjects.get(name, ())})
        for name in names
    }
