"""The settings dialog for the repeatability that the change flags use."""

from functools import partial

from PySide6.QtWidgets import QCheckBox, QPlainTextEdit, QRadioButton, QWidget

from octdr_desktop.domain.errors import OctdrError
from octdr_desktop.gui.widgets import messages
from octdr_desktop.gui.widgets.basic import Notice, PlainLabel, create_button, create_hbox
from octdr_desktop.gui.widgets.dialogs import FormDialog
from octdr_desktop.gui.widgets.fields import create_number_field
from octdr_desktop.gui.workspace import Workspace
from octdr_desktop.library import Library
from octdr_desktop.library.repeatability_setting import (
    create_clinic_repeatability,
    get_repeatability,
    set_repeatability,
)
from octdr_desktop.measurement.repeatability import (
    MIN_REPEATABILITY_EYE_COUNT,
    PUBLISHED_REPEATABILITY,
    Repeatability,
    RepeatabilitySource,
)
from octdr_desktop.presentation.repeatability import format_repeatability

_EXPLANATION = (
    "A change in thickness is starred if it exceeds the coefficient of repeatability of CST. A change in CST "
    "within the clinic’s own value is also rated stable. Reports that were already issued do not change."
)


class RepeatabilityDialog(FormDialog):
    def __init__(self, parent: QWidget, workspace: Workspace) -> None:
        super().__init__(parent, workspace, "Repeatability", "This setting belongs to this library", "Save")
        self._stored = stored = get_repeatability(self.library)
        self._measured = stored if stored.source is RepeatabilitySource.MEASURED else None
        published_um = PUBLISHED_REPEATABILITY.coefficient_um
        self.source_buttons = {
            RepeatabilitySource.PUBLISHED: QRadioButton(f"Published: {published_um:g} µm"),
            RepeatabilitySource.TYPED: QRadioButton("Typed, in µm"),
            RepeatabilitySource.MEASURED: QRadioButton(
                f"Measured from same-day scans of at least {MIN_REPEATABILITY_EYE_COUNT} eyes"
            ),
        }
        typed_um = stored.coefficient_um if stored.source is RepeatabilitySource.TYPED else None
        self.coefficient_field = create_number_field("Repeatability", typed_um)
        self.coefficient_field.setMaximumWidth(90)
        self.measure_button = create_button("Measure", self.measure_repeatability)
        self.treatment_days_box = QCheckBox("Include treatment days: scans always precede the treatment")
        self.result_notice, self.notices_view = Notice(), QPlainTextEdit(readOnly=True)
        self.notices_view.setAccessibleName("Notices")
        self.notices_view.setPlaceholderText("Excluded scans and other notices of a measurement appear here.")
        published, typed, measured = self.source_buttons.values()
        self.body.addWidget(PlainLabel(_EXPLANATION, wrap=True))
        self.body.addWidget(PlainLabel(f"In use: {format_repeatability(stored)}", "strong", wrap=True))
        self.body.addWidget(published)
        self.body.addLayout(create_hbox(typed, self.coefficient_field, None))
        self.body.addLayout(create_hbox(measured, self.measure_button, None))
        self.body.addLayout(create_hbox(22, self.treatment_days_box))
        self.body.addWidget(self.result_notice)
        self.body.addWidget(self.notices_view, 1)
        self.source_buttons[stored.source].setChecked(True)
        self.coefficient_field.textEdited.connect(typed.click)
        self.treatment_days_box.toggled.connect(self._discard_measurement)
        self.resize(620, 560)

    def get_value(self) -> Repeatability:
        if self.source_buttons[RepeatabilitySource.PUBLISHED].isChecked():
            return PUBLISHED_REPEATABILITY
        if self.source_buttons[RepeatabilitySource.TYPED].isChecked():
            typed, stored = (
                create_clinic_repeatability(self.coefficient_field.get_required_value()),
                self._stored,
            )
            is_unchanged = (typed.source, typed.coefficient_um) == (stored.source, stored.coefficient_um)
            return stored if is_unchanged else typed
        if self._measured is None:
            raise OctdrError("No repeatability has been measured", "Click Measure")
        return self._measured

    def submit(self) -> None:
        self.submit_write(partial(set_repeatability, self.library, self.get_value()))

    def measure_repeatability(self) -> None:
        self._discard_measurement()
        self.error_notice.set_message("")
        self.result_notice.set_message("Measuring…", "neutral")
        job = partial(_measure_in_library, self.library, self.treatment_days_box.isChecked())
        self.workspace.jobs.submit(self, job, self._on_measured, self._on_measurement_failed)

    def _discard_measurement(self) -> None:
        self.workspace.jobs.cancel(self)
        self._measured = None
        self.result_notice.set_message("")
        self.notices_view.clear()

    def _on_measured(self, result: tuple[Repeatability, str, tuple[str, ...]]) -> None:
        self._measured, description, notices = result
        self.source_buttons[RepeatabilitySource.MEASURED].setChecked(True)
        self.result_notice.set_message(description, "accent")
        self.notices_view.setPlainText(messages.format_parameters_as_labels("\n".join(notices)))

    def _on_measurement_failed(self, error: Exception) -> None:
        self.result_notice.set_message(messages.format_error(error), "danger")


def _measure_in_library(library: Library, treatment_days: bool) -> tuple[Repeatability, str, tuple[str, ...]]:
    """Runs on a job thread, which also imports SciPy."""
    from octdr_desktop.cohort.repeatability.clinic_value import measure_clinic_repeatability
    from octdr_desktop.cohort_report.repeatability_tables import describe_clinic_measurement

    repeatability, analysis = measure_clinic_repeatability(library, treatment_days)
    return repeatability, describe_clinic_measurement(analysis), analysis.notices
