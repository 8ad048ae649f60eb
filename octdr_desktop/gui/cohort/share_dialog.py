"""The dialog that writes a pseudonymous bundle of the Cohort page's scans."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PySide6.QtWidgets import QCheckBox, QFileDialog, QLayout, QWidget

from octdr_desktop.domain.errors import OctdrError
from octdr_desktop.gui.cohort.fields import CheckList, DynamicComboBox, TextField
from octdr_desktop.gui.cohort.progress import ProgressRow
from octdr_desktop.gui.widgets import messages
from octdr_desktop.gui.widgets.basic import PlainLabel, create_button, create_hbox
from octdr_desktop.gui.widgets.dialogs import FormDialog, create_form_layout
from octdr_desktop.gui.widgets.file_dialogs import choose_new_directory
from octdr_desktop.gui.workspace import Workspace
from octdr_desktop.library import Library, ScanQuery, Variable, VariableKind
from octdr_desktop.util.text import format_count

if TYPE_CHECKING:
    from octdr_desktop.cohort.statistics import ScanTable
    from octdr_desktop.study.sharing.bundle import Bundle

_NOTE = (
    "The bundle has no name, ID or path, and each patient's dates are shifted. The key links it to your "
    "patients: keep it, use the same key for further bundles of this study, and never share it."
)


class ShareDialog(FormDialog):
    def __init__(self, parent: QWidget, workspace: Workspace, selections: Mapping[str, ScanTable]) -> None:
        """`selections` are the sets of the library's scans that can be shared, by label."""
        super().__init__(parent, workspace, "Share scans", "As a pseudonymous bundle", "Write bundle…")
        self._parent = parent
        self._scan_ids = {
            label: set(scans.get_text_column("scan_id").tolist()) for label, scans in selections.items()
        }
        self.selection = DynamicComboBox(
            "Scans",
            {label: f"{label} ({format_count(len(ids), 'scan')})" for label, ids in self._scan_ids.items()},
        )
        self.key_path = TextField("Key", "an existing key, or a new CSV file")
        self.checked_images = TextField(
            "Checked images", "none", "The IDs of scans to share although text is detected in their B-scans"
        )
        self.keep_labels, self.omit_variables = CheckList("Keep labels"), CheckList("Omit variables")
        self.tables_only = QCheckBox("Tables only, without scans, masks and maps")
        self._form = create_form_layout(
            {
                "Scans": self.selection,
                "Key": create_hbox(self.key_path, create_button("Choose…", self._choose_key)),
                **{
                    f.accessibleName(): f
                    for f in (self.keep_labels, self.omit_variables, self.checked_images)
                },
                "": self.tables_only,
            }
        )
        self.progress_row = ProgressRow()
        self.progress_row.cancel_button.hide()
        self.body.addWidget(PlainLabel(_NOTE, wrap=True))
        self.body.addLayout(self._form)
        self.body.addWidget(self.progress_row)
        self.body.addStrut(500)
        if layout := self.layout():  # The dialog grows as rows and messages appear.
            layout.setSizeConstraint(QLayout.SizeConstraint.SetFixedSize)
        self.finished.connect(self.progress_row.stop)
        self._show_variables([])
        self.confirm_button.setEnabled(False)
        workspace.jobs.submit(
            self, self.library.variables.list_variables, self._show_variables, self.show_error
        )

    def submit(self) -> None:
        key_path = Path(self.key_path.get_value()).expanduser()
        if not key_path.is_absolute():
            raise OctdrError("No key file is chosen", "Choose the study's key, or the full path of a new one")
        if not re.fullmatch(r"[\d,;\s]*", checked_ids := self.checked_images.get_value()):
            raise OctdrError(f"'{checked_ids}' is not a list of scan IDs", "Enter numbers such as 12, 15")
        if not (directory := choose_new_directory(self, self.workspace, "Write the bundle into", "bundle")):
            return
        options = {
            "tables_only": self.tables_only.isChecked(),
            "checked_images": tuple(map(int, re.findall(r"\d+", checked_ids))),
            "keep_labels": self.keep_labels.get_checked_values(),
            "omit_variables": self.omit_variables.get_checked_values(),
        }
        scan_ids, progress = self._scan_ids[self.selection.get_value()], self.progress_row.start("Writing…")
        self.confirm_button.setEnabled(False)
        job = partial(_write_bundle, self.library, directory, key_path, scan_ids, options, progress.report)
        self.workspace.jobs.submit(self, job, self._on_written, self.show_error)

    def show_error(self, error: Exception) -> None:
        self.progress_row.stop()
        self.confirm_button.setEnabled(True)
        super().show_error(error)

    def _show_variables(self, variables: Sequence[Variable]) -> None:
        shareable = [variable for variable in variables if not variable.is_identifying]
        categories = [variable for variable in shareable if variable.kind is VariableKind.CATEGORY]
        for check_list, members in ((self.keep_labels, categories), (self.omit_variables, shareable)):
            check_list.set_options({variable.name: variable.name for variable in members}, ())
            self._form.setRowVisible(check_list, bool(members))
        self.confirm_button.setEnabled(True)

    def _choose_key(self) -> None:
        """An existing key is reused, not replaced. Its directory is not remembered, unlike in other
        dialogs.
        """
        selected, _ = QFileDialog.getSaveFileName(
            self,
            "Choose the study's key",
            self.key_path.get_value() or str(Path.home() / "study-key.csv"),
            "CSV (*.csv)",
            options=QFileDialog.Option.DontConfirmOverwrite,
        )
        if selected:
            self.key_path.setText(selected if Path(selected).suffix else f"{selected}.csv")

    def _on_written(self, bundle: Bundle) -> None:
        self.accept()
        notices = "\n\n".join(map(messages.format_parameters_as_labels, bundle.notices))
        messages.show_information(self._parent, bundle.summary, notices)


def _write_bundle(
    library: Library,
    directory: Path,
    key_path: Path,
    scan_ids: set[str],
    options: Mapping[str, Any],
    progress: Callable[[float], None],
) -> Bundle:
    from octdr_desktop.study.sharing.bundle import BundleOptions, write_bundle

    query = ScanQuery(scan_ids=sorted(map(int, scan_ids)))
    return write_bundle(library, directory, key_path, query, BundleOptions(**options), progress)
