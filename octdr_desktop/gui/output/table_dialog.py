"""The dialog that exports the sector table of the selected or listed scans as CSV."""

from datetime import date
from functools import partial

from PySide6.QtWidgets import QCheckBox, QWidget

from octdr_desktop.cohort import TableLayout, TableOptions, export_table
from octdr_desktop.cohort.export.writer import describe_foreign_files, find_foreign_files
from octdr_desktop.gui.widgets import messages
from octdr_desktop.gui.widgets.basic import PlainLabel
from octdr_desktop.gui.widgets.dialogs import FormDialog, create_form_layout
from octdr_desktop.gui.widgets.fields import ValueComboBox
from octdr_desktop.gui.widgets.file_dialogs import build_file_name, choose_save_path
from octdr_desktop.gui.workspace import Workspace
from octdr_desktop.library import ScanQuery
from octdr_desktop.util.text import format_count, format_list


class TableExportDialog(FormDialog):
    def __init__(
        self, parent: QWidget, workspace: Workspace, selected_ids: list[int], listed_ids: list[int]
    ) -> None:
        super().__init__(parent, workspace, "Export table", "Every layer and sector, as CSV", "Export…")
        scopes = (
            {f"The selection ({format_count(len(selected_ids), 'scan')})": selected_ids}
            if selected_ids
            else {}
        )
        if listed_ids and listed_ids != selected_ids:
            scopes[f"The whole list ({format_count(len(listed_ids), 'scan')})"] = listed_ids
        self.scope = ValueComboBox("Scans", scopes)
        self.table_layout = ValueComboBox(
            "Layout", {"One row per scan": TableLayout.WIDE, "One row per value": TableLayout.LONG}
        )
        self.decimal_comma = ValueComboBox(
            "Numbers", {"Decimal point": False, "Decimal comma, with semicolons": True}
        )
        self.include_identities = QCheckBox("Include names, IDs, dates and notes")
        self.include_identities.setEnabled(not workspace.identities.hidden)
        self.body.addLayout(
            create_form_layout(
                {
                    "Scans": self.scope,
                    "Layout": self.table_layout,
                    "Numbers": self.decimal_comma,
                    "": self.include_identities,
                }
            )
        )
        note = "Otherwise patients appear by study ID. Treatments and data dictionaries are saved too."
        self.body.addWidget(PlainLabel(note, "small", wrap=True))

    def submit(self) -> None:
        workspace, name = self.workspace, build_file_name("octdr", date.today(), suffix=".csv")
        path = choose_save_path(self, workspace, "Export the table", name)
        if path is None:
            return
        foreign_paths = find_foreign_files(self.library, path)
        detail = f"{describe_foreign_files(foreign_paths)}."
        if foreign_paths and not messages.prompt_choice(self, "Replace your own data?", detail, "Replace"):
            return
        query = ScanQuery(scan_ids=self.scope.get_value())
        options = TableOptions(
            self.table_layout.get_value(), self.include_identities.isChecked(), self.decimal_comma.get_value()
        )
        self.submit_write(
            partial(export_table, self.library, path, query, options, overwrite=bool(foreign_paths)),
            lambda table: workspace.status_message.emit(
                f"Exported {format_count(table.scan_count, 'scan')}."
                + f" Omitted as identifying: {format_list(table.omitted_variables)}."
                * bool(table.omitted_variables)
            ),
        )
