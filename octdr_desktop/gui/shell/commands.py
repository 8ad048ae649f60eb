"""The handlers of the main window's menu actions and buttons."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtWidgets import QWidget

from octdr_desktop.gui.output.maintenance_dialog import MaintenanceDialog
from octdr_desktop.gui.patients import patient_actions
from octdr_desktop.gui.patients.patient_form import PatientForm
from octdr_desktop.gui.patients.picker import PatientPicker
from octdr_desktop.gui.patients.signer_form import SignerForm
from octdr_desktop.gui.patients.variable_values import ValueForm
from octdr_desktop.gui.shell.page_stack import PageStack
from octdr_desktop.gui.shell.pages import WindowPage
from octdr_desktop.gui.widgets import file_dialogs, messages
from octdr_desktop.gui.workspace import PatientRecord, Workspace
from octdr_desktop.library import Patient, Visit
from octdr_desktop.library.comparison_scans import NO_FELLOW_SCAN, ScanHistory, count_days_apart
from octdr_desktop.library.importing import Importer
from octdr_desktop.presentation import format_date
from octdr_desktop.readers.registry import list_export_suffixes
from octdr_desktop.util.text import format_count

if TYPE_CHECKING:
    from octdr_desktop.gui.pacs.commands import PacsCommands

_SHEET_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xlsm", ".xls", ".ods")
_SHEET_FILE_FILTER = "Tables (*.csv *.tsv *.txt *.xlsx *.xlsm *.xls *.ods);;All files (*)"


class WindowCommands(QObject):
    """Commands on a scan or patient apply to the one in the banner. `window` is the dialogs' parent."""

    batch_started = Signal(object)
    """The user has added this `ImportBatch` to an idle queue."""

    def __init__(
        self,
        window: QWidget,
        workspace: Workspace,
        pages: PageStack,
        importer: Importer,
        get_pacs_commands: Callable[[], PacsCommands],
    ) -> None:
        super().__init__(window)
        self._window, self._workspace, self._library = window, workspace, workspace.library
        self._pages, self._importer, self._get_pacs_commands = pages, importer, get_pacs_commands

    def ensure_identities_visible(self) -> bool:
        """Offer to show hidden identities, which a dialog would reveal. Return whether they are visible."""
        workspace = self._workspace
        if workspace.identities.hidden and messages.prompt_choice(
            self._window, "Show identities?", "This command displays patients' names or IDs.", "Show"
        ):
            workspace.set_identities_hidden(False)
        return not workspace.identities.hidden

    def can_modify_records(self) -> bool:
        """Return whether identities are visible and no corrections are unsaved, prompting if needed."""
        return self.ensure_identities_visible() and self._pages.viewer.confirm_leave()

    def import_paths(self, paths: list[Path]) -> None:
        """Queue exports for import. A single spreadsheet is opened as clinical data or as a cohort table."""
        pages = self._pages
        if len(paths) == 1 and paths[0].suffix.lower() in _SHEET_SUFFIXES:
            if pages.page is WindowPage.COHORT:
                pages.cohort.options.open_table(paths[0])
            else:
                self.import_sheet(paths[0])
        elif paths:
            was_idle, batch = self._importer.wait(0), self._importer.add(paths)
            if was_idle:
                self.batch_started.emit(batch)
            if pages.page is not WindowPage.READ:
                pages.show_import_queue()

    def import_files(self) -> None:
        if self.ensure_identities_visible():
            patterns = " ".join(f"*{suffix}" for suffix in list_export_suffixes())
            name_filter = f"All files (*);;OCT exports ({patterns})"  # DICOM files often have no suffix.
            self.import_paths(
                file_dialogs.choose_files(self._window, self._workspace, "Import scans", name_filter)
            )

    def import_directory(self) -> None:
        if self.ensure_identities_visible() and (
            directory := file_dialogs.choose_directory(self._window, self._workspace, "Import scans")
        ):
            self.import_paths([directory])

    def import_sheet(self, path: Path | None = None) -> None:
        from octdr_desktop.gui.importing.sheet_dialog import SheetImportDialog

        if not self.ensure_identities_visible():
            return
        if path := path or file_dialogs.choose_file(
            self._window, self._workspace, "Import clinical data", _SHEET_FILE_FILTER
        ):
            SheetImportDialog(self._window, self._workspace, path).open()

    def open_report(self, print_when_ready: bool = False) -> None:
        from octdr_desktop.gui.output.report_dialog import ReportDialog
        from octdr_desktop.reports.gather import MatchChoice

        viewer, scan = self._pages.viewer, self._workspace.scan
        if scan and viewer.confirm_leave():
            self._workspace.jobs.wait_for_writes()
            compared_id = viewer.pane.get_comparison_scan_id() if viewer.scan_id else None
            compared_match = MatchChoice(
                scan_id=compared_id, is_suggested=viewer.pane.compare_page.is_match_suggested
            )
            dialog = ReportDialog(self._window, self._workspace, scan, compared_match)
            dialog.print_when_ready = print_when_ready
            dialog.open()

    def export_table(self) -> None:
        from octdr_desktop.gui.output.table_dialog import TableExportDialog

        scan_list = self._pages.patients.scan_list
        if scan_list.ids and self._pages.viewer.confirm_leave():
            TableExportDialog(
                self._window, self._workspace, scan_list.get_selected_ids(), scan_list.ids
            ).open()

    def send_to_pacs(self) -> None:
        if scan_ids := self._get_target_scan_ids():
            self._get_pacs_commands().send_scans(scan_ids)

    def save_as_dicom(self) -> None:
        if scan_ids := self._get_target_scan_ids():
            self._get_pacs_commands().save_scans(scan_ids)

    def show_pacs_activity(self) -> None:
        self._get_pacs_commands().show_activity()

    def open_pacs_settings(self) -> None:
        self._get_pacs_commands().open_settings()

    def export_nifti(self) -> None:
        from octdr_desktop.gui.output.array_export_dialog import ArrayExportDialog

        if scans := self._library.scans.list_scan_rows(self._get_target_scan_ids()):
            ArrayExportDialog(self._window, self._workspace, scans).open()

    def export_corrections(self) -> None:
        from octdr_desktop.gui.output.export_dialogs import CorrectionsExportDialog

        if self._pages.viewer.confirm_leave():
            CorrectionsExportDialog(self._window, self._workspace).open()

    def backup_library(self) -> None:
        if directory := file_dialogs.choose_new_directory(
            self._window, self._workspace, "Back up into", "backup"
        ):
            operation = partial(self._library.maintenance.create_backup, directory)
            MaintenanceDialog(
                self._window, self._workspace, "Back up the library", f"To {directory.name}", operation
            ).open()

    def check_library(self) -> None:
        subtitle = "The database, and every file against its checksum"
        MaintenanceDialog(
            self._window,
            self._workspace,
            "Check the library",
            subtitle,
            self._library.maintenance.check_integrity,
        ).open()

    def find_patient(self) -> None:
        def select_patient(patient: Patient) -> None:
            if self._pages.show_page(WindowPage.PATIENTS):
                self._workspace.select_patient(patient.key)

        if self.ensure_identities_visible():
            self._pick_patient("All patients", "Including those who have no scan", select_patient)

    def edit_patient(self) -> None:
        if self.ensure_identities_visible() and (record := self._load_patient_record()):
            PatientForm(self._window, self._workspace, record.patient).open()

    def edit_values(self) -> None:
        """Edit the patient's values of own variables or, if the library has none, add a variable."""
        if self.ensure_identities_visible() and (record := self._load_patient_record()):
            if record.variables:
                ValueForm(self._window, self._workspace, record).open()
            else:
                self.edit_variables()

    def edit_variables(self) -> None:
        from octdr_desktop.gui.patients.variable_list import VariableListDialog

        VariableListDialog(self._window, self._workspace).open()

    def edit_visit(self, visit: Visit | None = None) -> None:
        """Edit `visit`, by default that of the active scan. With neither, add a visit."""
        from octdr_desktop.gui.patients.visit_form import VisitForm

        if self.ensure_identities_visible() and (record := self._load_patient_record()):
            scan = self._workspace.scan
            visit_date = visit.day if visit else scan.acquired.date() if scan else None
            stored_visit = (
                self._library.visits.get_visit(record.patient.key, visit_date) if visit_date else None
            )
            VisitForm(self._window, self._workspace, record.patient, stored_visit).open()

    def edit_signer(self) -> None:
        SignerForm(self._window, self._workspace).open()

    def add_visit(self) -> None:
        from octdr_desktop.gui.patients.visit_form import VisitForm

        if self.ensure_identities_visible() and (record := self._load_patient_record()):
            VisitForm(self._window, self._workspace, record.patient, None).open()

    def merge_patients(self) -> None:
        if self.can_modify_records() and (record := self._load_patient_record()):
            patient = record.patient
            on_picked = partial(patient_actions.merge_patients, self._window, self._workspace, patient)
            self._pick_patient(
                "Merge with…", self._workspace.identities.format_identity(patient), on_picked, patient.key
            )

    def move_scan(self) -> None:
        if self.can_modify_records() and (scan := self._workspace.scan):
            on_picked = partial(patient_actions.move_scan, self._window, self._workspace, scan)
            subtitle = f"Now filed under {self._workspace.identities.format_identity(scan)}"
            self._pick_patient(
                "Move the scan to…", subtitle, on_picked, scan.patient_key, allow_new_patient=True
            )

    def delete_scan(self) -> None:
        if self.can_modify_records() and (scan := self._workspace.scan):
            patient_actions.delete_scan(self._window, self._workspace, scan)

    def delete_patient(self) -> None:
        if self.can_modify_records() and (record := self._load_patient_record()):
            patient_actions.delete_patient(self._window, self._workspace, record)

    def reanalyse_selected_scans(self) -> None:
        if scan_ids := self._get_target_scan_ids():
            self._confirm_reanalysis(scan_ids, f"Analyse {format_count(len(scan_ids), 'scan')} again?")

    def reanalyse_outdated_scans(self) -> None:
        library = self._library

        def on_ids_loaded(scan_ids: list[int]) -> None:
            if not scan_ids:
                self._workspace.status_message.emit("Every scan’s result is up to date.")
            elif self._pages.viewer.confirm_leave():
                count_text = format_count(len(scan_ids), "scan")
                self._confirm_reanalysis(scan_ids, f"Analyse the {count_text} whose result is outdated?")

        self._workspace.jobs.submit(
            "outdated",
            lambda: library.reanalysis.list_outdated_scan_ids(
                library.models.load_analyser().segmenter.bundle.version
            ),
            on_ids_loaded,
        )

    def choose_model(self) -> None:
        from octdr_desktop.gui.corrections.model_dialog import ModelDialog

        ModelDialog(self._window, self._workspace).open()

    def open_repeatability_settings(self) -> None:
        from octdr_desktop.gui.shell.repeatability_dialog import RepeatabilityDialog

        RepeatabilityDialog(self._window, self._workspace).open()

    def check_installation(self) -> None:
        from octdr_desktop.gui.help.about import DiagnosticsDialog

        DiagnosticsDialog(self._window, self._workspace).open()

    def show_manual(self) -> None:
        from octdr_desktop.diagnostics import get_manual_path
        from octdr_desktop.gui.help.manual import ManualDialog

        ManualDialog(self._window, self._workspace, get_manual_path()).show()  # Modeless.

    def show_about(self) -> None:
        from octdr_desktop.gui.help.about import AboutDialog

        AboutDialog(self._window, self._workspace).open()

    def toggle_full_screen(self) -> None:
        self._window.setWindowState(self._window.windowState() ^ Qt.WindowState.WindowFullScreen)

    def step_in_list(self, step: int) -> None:
        """Select the scan `step` rows below the active one in the scan list."""
        if scan_id := self._pages.patients.scan_list.find_adjacent_scan_id(step):
            self._pages.select_scan(scan_id)
        else:
            self._workspace.status_message.emit("There is no further scan in the list.")

    def step_in_visits(self, step: int) -> None:
        """Select another scan of the active eye; a positive `step` is later."""
        scan, record = self._workspace.scan, self._workspace.record
        if scan and record:
            eye_scan_ids = [
                eye_scan.scan_id for eye_scan in reversed(record.scans) if eye_scan.eye is scan.eye
            ]
            if 0 <= (index := eye_scan_ids.index(scan.scan_id) + step) < len(eye_scan_ids):
                self._pages.select_scan(eye_scan_ids[index])
            else:
                self._workspace.status_message.emit(
                    f"This eye has no {'later' if step > 0 else 'earlier'} scan."
                )

    def select_fellow_scan(self) -> None:
        if (scan := self._workspace.scan) is None:
            return
        fellow = ScanHistory.load(self._library, scan.patient_key).find_fellow_scan(scan)
        if fellow is None:
            self._workspace.status_message.emit(NO_FELLOW_SCAN)
        elif self._pages.select_scan(fellow.scan_id) and count_days_apart(scan, fellow):
            self._workspace.status_message.emit(
                f"The other eye was scanned on another day, {format_date(fellow.acquired)}."
            )

    def _get_target_scan_ids(self) -> list[int]:
        """Return the selected scans if there are several, else the active scan; none if the user cancels.

        Ctrl+click can leave a single selected row that is not the active scan. The active scan then applies.
        """
        pages, scan = self._pages, self._workspace.scan
        if not pages.viewer.confirm_leave():
            return []
        self._workspace.jobs.wait_for_writes()
        selected_ids = (
            pages.patients.scan_list.get_selected_ids() if pages.page is WindowPage.PATIENTS else []
        )
        return [scan.scan_id] if scan and len(selected_ids) < 2 else selected_ids

    def _confirm_reanalysis(self, scan_ids: list[int], question: str) -> None:
        detail = "The library’s model is used. Earlier results are kept, and a correction stays active."
        if messages.prompt_choice(self._window, question, detail, "Analyse"):
            self._importer.reanalyse(scan_ids)

    def _load_patient_record(self) -> PatientRecord | None:
        key = self._workspace.patient_key
        return None if key is None else PatientRecord.load(self._library, key)

    def _pick_patient(
        self,
        title: str,
        subtitle: str,
        on_picked: Callable[[Patient], object],
        excluded_key: int | None = None,
        allow_new_patient: bool = False,
    ) -> None:
        picker = PatientPicker(self._window, self._workspace, title, subtitle, on_picked, excluded_key)
        if allow_new_patient:
            picker.add_new_patient_button()
        picker.open()
