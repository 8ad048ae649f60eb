"""Segmentation training, resuming, fine-tuning, pseudo-labels and evaluation, on synthetic eyes."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from octdr_desktop.cli.commands import app
from octdr_desktop.domain import LesionType, Surface
from octdr_desktop.domain.errors import LabelledDirectoryError, ModelError
from octdr_desktop.segmentation import ModelBundle, Segmenter
from octdr_desktop.training.fine_tuning.trainer import fine_tune_model
from octdr_desktop.training.labelled_data import ABSENT, PRESENT, UNGRADED, read_labelled_directory
from octdr_desktop.training.segmentation import trainer
from octdr_desktop.training.segmentation.checkpoint import WEIGHTS_FILE
from octdr_desktop.training.segmentation.dataset import remove_grader_bias
from octdr_desktop.training.segmentation.evaluation import evaluate_directory
from octdr_desktop.training.segmentation.examples import HRF, PED, SUBRETINAL, make_example
from octdr_desktop.training.segmentation.export import export_bundle
from octdr_desktop.training.segmentation.folds import Fold, load_fold_bundles
from octdr_desktop.training.segmentation.networks import build_network
from octdr_desktop.training.segmentation.networks.surface_unet import LargeSurfaceUNet, SurfaceUNet
from octdr_desktop.training.segmentation.pseudo_labels import add_pseudo_labels
from octdr_desktop.training.segmentation.recipe import SegmentationRecipe, SourceSettings, TrainingCycle
from octdr_desktop.training.segmentation.runs import train_model
from tests.support.labelled_data import write_labelled_directory

NARROW_WIDTHS = (8,) * 5  # Muon's bfloat16 matrix products are slow on most CPUs.
SMALL_CROPS_TOML = "batch_size = 1\ncrop_shapes = [[96, 64]]\n"
RECIPE = SegmentationRecipe(
    "tiny",
    (TrainingCycle(2, 1e-3, "surface-unet-large"), TrainingCycle(5, 1e-3, use_muon=True)),
    batch_size=1,
    echo_count=2,
    crop_shapes=((96, 64),),
)


@pytest.fixture(autouse=True)
def short_calibration(monkeypatch):
    monkeypatch.setattr(trainer, "_CALIBRATION_BATCHES", 1)


@pytest.fixture(scope="module")
def template_directory(tmp_path_factory):
    return write_labelled_directory(tmp_path_factory.mktemp("template"), without_surfaces=[1])


@pytest.fixture
def labelled_directory(template_directory, tmp_path):
    return shutil.copytree(template_directory, tmp_path / "clinic")


@pytest.fixture
def recipe_file(tmp_path):
    path = tmp_path / "recipe.toml"
    path.write_text(f'name = "mine"\n{SMALL_CROPS_TOML}cycles = [{{ steps = 2, learning_rate = 1e-3 }}]')
    return path


def test_distillation_interrupted_mid_cycle_resumes_to_the_same_weights(
    labelled_directory, tmp_path, monkeypatch
):
    def interrupt(message):
        if "step 3 of 5" in message:
            assert "teacher" in message
            raise InterruptedError

    monkeypatch.setattr(trainer, "CHECKPOINT_INTERVAL_S", 0)
    monkeypatch.setattr(SurfaceUNet, "WIDTHS", NARROW_WIDTHS)
    monkeypatch.setattr(LargeSurfaceUNet, "WIDTHS", NARROW_WIDTHS)
    uninterrupted = train_model([labelled_directory], RECIPE, tmp_path / "uninterrupted", print)
    with pytest.raises(InterruptedError):
        train_model([labelled_directory], RECIPE, tmp_path / "interrupted", interrupt)
    messages = []
    assert (
        train_model([labelled_directory], RECIPE, tmp_path / "interrupted", messages.append).version
        == uninterrupted.version
    )
    assert len(messages) == 2
    with pytest.raises(ModelError, match="another recipe"):
        train_model([labelled_directory], replace(RECIPE, seed=1), tmp_path / "interrupted", print)


def test_cross_validation_scores_every_subject_once_while_held_out(labelled_directory, recipe_file, tmp_path):
    output_directory, runner = tmp_path / "run", CliRunner()
    arguments = [
        str(labelled_directory),
        "--out",
        str(output_directory),
        "--recipe",
        str(recipe_file),
        "--folds",
        "2",
    ]
    assert runner.invoke(app, ["train", "segmentation", *arguments]).stdout.count("mine-") == 2
    held_out = []
    for bundle in load_fold_bundles(output_directory):
        (result,) = json.loads((bundle.directory / "evaluation.json").read_text())
        assert not set(result["held_out_subjects"]) & set(bundle.seen_subjects["clinic"])
        held_out += result["held_out_subjects"]
    assert sorted(held_out) == ["s0", "s1", "s2", "s3", "s4"]
    evaluation = runner.invoke(
        app,
        [
            "evaluate",
            "segmentation",
            str(labelled_directory),
            "--cross-validated",
            str(output_directory),
            "--json",
        ],
    )
    (pooled,) = json.loads(evaluation.stdout)
    assert (pooled["bscans"], pooled["includes_training_subjects"]) == (5, False)


def test_folds_are_stratified_by_diagnosis(tmp_path):
    (bscan,) = read_labelled_directory(write_labelled_directory(tmp_path / "one", 1))
    bscans = [
        replace(bscan, subject=f"p{index}", diagnosis="AMD" if index % 5 else "DME") for index in range(25)
    ]
    for number in range(1, 6):
        held_out = Fold(number, 5).select_held_out_subjects(bscans)
        assert sorted(bscan.diagnosis for bscan in bscans if bscan.subject in held_out) == ["AMD"] * 4 + [
            "DME"
        ]


def test_ddp_ranks_get_different_batches_and_keep_identical_weights(labelled_directory, tmp_path):
    script = tmp_path / "train_with_hook.py"
    script.write_text(
        textwrap.dedent(f"""
        from pathlib import Path
        from octdr_desktop.cli import main
        from octdr_desktop.training.segmentation import trainer
        from octdr_desktop.training.segmentation.lightning_module import SegmentationModule
        from octdr_desktop.training.segmentation.networks.surface_unet import SurfaceUNet

        def record_step(module, output, batch, index):
            weights = sum(float(p.detach().double().sum()) for p in module.parameters())
            with Path({str(tmp_path)!r}, f"rank{{module.global_rank}}").open("a") as file:
                print(float(batch.image.sum()), weights, file=file)

        SegmentationModule.on_train_batch_end = record_step
        SurfaceUNet.WIDTHS = {NARROW_WIDTHS}
        trainer._CALIBRATION_BATCHES = 1
        main()
        """)
    )
    recipe = tmp_path / "two.toml"
    cycle = "[[cycles]]\nsteps = 2\nlearning_rate = 1e-3\n"
    recipe.write_text(f'name = "two"\n{SMALL_CROPS_TOML}{cycle}{cycle}muon = true')
    arguments = [labelled_directory, "--out", tmp_path / "run", "--recipe", recipe, "--devices", "2"]
    process = subprocess.run(
        [sys.executable, script, "train", "segmentation", *arguments],
        env=os.environ | {"CUDA_VISIBLE_DEVICES": "", "PYTHONPATH": os.pathsep.join(sys.path)},
        capture_output=True,
        text=True,
    )
    assert process.stdout.count("two-") == 1, process.stderr
    first, second = (np.loadtxt(tmp_path / f"rank{rank}") for rank in (0, 1))
    assert (first[:, 0] != second[:, 0]).all()
    assert first[:, 1].tolist() == second[:, 1].tolist()
    assert len(set(first[:, 1])) == 4


def test_fine_tuning_starts_from_the_shipped_weights_and_inherits_their_subjects(
    labelled_directory, tmp_path
):
    shipped = ModelBundle.load()
    tuned = fine_tune_model(labelled_directory, shipped, {"s4"}, tmp_path / "tuned", 1, print)
    assert tuned.seen_subjects == shipped.seen_subjects | {"clinic": ["s0", "s1", "s2", "s3"]}
    assert tuned.seen_bscans > shipped.seen_bscans
    assert len(tuned.seen_bscans - shipped.seen_bscans) == 4
    before, after = (
        evaluate_directory(labelled_directory, Segmenter(bundle), subjects={"s4"})["summary"][
            "mean_surface_error_um"
        ]
        for bundle in (shipped, tuned)
    )
    assert after != before
    assert after == pytest.approx(before, abs=2)


def write_model_without_optional_outputs(directory):
    """Write the layout of release 0.1.0: 18 head channels, and no `optional_outputs` in `model.json`."""
    export_bundle(build_network("surface-unet"), directory, "old", "surface-unet", {}, optional_outputs=())
    with np.load(ModelBundle.load().directory / WEIGHTS_FILE) as arrays:
        weights = {key: array[:18] if "head.logits" in key else array for key, array in arrays.items()}
    np.savez(directory / WEIGHTS_FILE, **weights)
    (directory / "model.json").write_text('{"name": "old", "network": "surface-unet", "seen_subjects": {}}')
    return ModelBundle.load(directory)


def test_a_model_without_optional_outputs_is_fine_tuned_without_them(labelled_directory, tmp_path):
    old = write_model_without_optional_outputs(tmp_path / "old")
    tuned = fine_tune_model(labelled_directory, old, {"s4"}, tmp_path / "tuned", 1, print)
    result = Segmenter(tuned).segment(read_labelled_directory(labelled_directory)[4].pixels[None], 3.9, 15)
    assert (tuned.optional_outputs, result.lesion_types, result.ez_present) == ((), None, None)
    assert result.measured.mean() > 0.95


def write_lesion_types(labelled_directory, name, lesion_types):
    (labelled_directory / "lesion-types").mkdir(exist_ok=True)
    Image.fromarray(lesion_types).save(labelled_directory / "lesion-types" / f"{name}.png")


def test_lesion_type_masks_become_detachment_labels(labelled_directory):
    lesion_types = np.zeros((320, 256), np.uint8)
    lesion_types[:3, 0] = 1, 2, 3
    write_lesion_types(labelled_directory, "s1", lesion_types)
    graded, _, ungraded = (
        make_example(bscan, SourceSettings()) for bscan in read_labelled_directory(labelled_directory)[1:4]
    )
    assert graded.lesions[:3, 0, SUBRETINAL].tolist() == [ABSENT, PRESENT, ABSENT]
    assert graded.lesions[:3, 0, PED].tolist() == [ABSENT, ABSENT, PRESENT]
    assert (ungraded.lesions[..., SUBRETINAL:] == UNGRADED).all()
    write_lesion_types(labelled_directory, "s1", lesion_types + 1)
    with pytest.raises(LabelledDirectoryError, match="0, 1, 2, 3 and 128"):
        read_labelled_directory(labelled_directory)


def test_hrf_absent_above_labels_only_the_inner_retina(labelled_directory):
    (labelled_directory / "foci" / "s3.png").unlink()
    example = make_example(
        read_labelled_directory(labelled_directory)[3], SourceSettings(hrf_absent_above=Surface.IPL_INL)
    )
    absent_row_count = (example.lesions[..., HRF] == ABSENT).sum(axis=0)
    assert absent_row_count == pytest.approx(example.surfaces_px[Surface.IPL_INL], abs=0.51)


def test_pseudo_labels_fill_ungraded_surfaces_between_the_graded_ones(labelled_directory):
    bscan = read_labelled_directory(labelled_directory)[0]
    graded = [Surface.ILM, Surface.IPL_INL, Surface.OS_RPE, Surface.BM]
    partial_px = np.full_like(bscan.gradings[0], np.nan)
    partial_px[graded] = bscan.gradings[0][graded]
    partial_px[Surface.IPL_INL] += 15  # Below the predicted INL/OPL, which must then be clipped.
    labelled = add_pseudo_labels(
        make_example(replace(bscan, gradings=(partial_px,)), SourceSettings()), Segmenter()
    )
    assert np.array_equal(labelled.surfaces_px[graded], partial_px[graded])
    assert (labelled.weights[graded] == 1).all()
    assert 0.2 < labelled.weights[Surface.OPL_ONL].mean() <= 0.5
    assert (np.diff(labelled.surfaces_px, axis=0) >= 0).all()


def test_the_mean_offset_of_a_second_grader_is_removed(labelled_directory):
    bscan = read_labelled_directory(labelled_directory)[0]
    (rows,) = bscan.gradings
    pair = [replace(bscan, gradings=(rows, rows + offset_px)) for offset_px in (1, 3)]
    gaps = [np.mean(bscan.gradings[1] - bscan.gradings[0]) for bscan in remove_grader_bias(pair)]
    assert gaps == pytest.approx([-1, 1], abs=1e-4)


def test_a_known_grader_offset_is_reported_as_surface_error(labelled_directory):
    segmenter = Segmenter()
    for bscan in read_labelled_directory(labelled_directory):
        rows = segmenter.segment(bscan.pixels[None], 3.9, 15).surfaces_px[:, 0]
        np.savez(
            labelled_directory / "surfaces" / f"{bscan.name}.npz",
            ILM=rows[Surface.ILM] + 2,
            BM=rows[Surface.BM],
        )
    result = evaluate_directory(labelled_directory, segmenter)
    assert result["surfaces"]["ILM"] == pytest.approx({"error_um": 7.8, "bias_um": -7.8}, abs=0.01)
    assert result["summary"]["mean_surface_error_um"] == pytest.approx(3.9, abs=0.01)
    assert set(result["classes"]) == {"Vitreous", "Choroid", "Fluid", "HRF"}


def test_pseudo_labels_have_lower_weight_and_preserve_graded_lesions(labelled_directory):
    example = make_example(read_labelled_directory(labelled_directory)[1], SourceSettings())
    labelled = add_pseudo_labels(example, Segmenter())
    assert not example.weights.any()
    assert 0.2 < labelled.weights.mean() <= 0.5
    assert np.array_equal(labelled.lesions, example.lesions)


def test_errors_in_a_labelled_directory_name_the_file(labelled_directory):
    Image.new("L", (64, 64)).save(labelled_directory / "fluid" / "s2.png")
    with pytest.raises(LabelledDirectoryError, match=r"s2\.png"):
        read_labelled_directory(labelled_directory)
    np.savez(labelled_directory / "surfaces" / "s0.npz", ILM=np.zeros(7))
    with pytest.raises(LabelledDirectoryError, match=r"s0\.npz"):
        read_labelled_directory(labelled_directory)


def test_a_control_with_graded_foci_is_not_a_healthy_subject(labelled_directory):
    index = labelled_directory / "index.csv"
    index.write_text(index.read_text().replace("DME", "control").replace("s4.png,s4", "s4.png,s3"))
    (labelled_directory / "foci" / "s4.png").unlink()
    assert [bscan.is_healthy_subject for bscan in read_labelled_directory(labelled_directory)] == [
        1,
        0,
        1,
        0,
        0,
    ]


def test_evaluate_scores_lesion_types_against_their_masks(labelled_directory):
    """`s1` has subretinal fluid and no cysts, and `s0` has no `lesion-types/` mask."""
    fluid = read_labelled_directory(labelled_directory)[1].lesions[0] == PRESENT
    scores = {}
    for lesion_type in (LesionType.SRF, LesionType.PED):
        write_lesion_types(labelled_directory, "s1", fluid.astype(np.uint8) * lesion_type.value)
        scores[lesion_type] = evaluate_directory(labelled_directory, Segmenter(), subjects={"s0", "s1"})[
            "lesion_types"
        ]["SRF"]
    assert scores[LesionType.SRF]["bscans"] == 1
    assert scores[LesionType.SRF]["dice"] > 0.7
    assert scores[LesionType.PED]["dice"] == 0
