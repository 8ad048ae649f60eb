"""The Held tab: previews held scans, and resolves or discards them in bulk."""

from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from pathlib import Path

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QImage
from PySide6.QtWidgets import QStackedWidget, QWidget

from octdr_desktop.gui import theme
from octdr_desktop.gui.identity import IdentityFormatter
from octdr_desktop.gui.importing.queue import ImportQueue
from octdr_desktop.gui.importing.resolve_dialog import ResolveDialog
from octdr_desktop.gui.widgets import messages
from octdr_desktop.gui.widgets.basic import (
    Card,
    Placeholder,
    PlainLabel,
    create_button,
    create_hbox,
    create_vbox,
)
from octdr_desktop.gui.widgets.images import ImageView, to_qimage
from octdr_desktop.gui.widgets.tables import RowTableColumn, RowTableModel, RowTableView
from octdr_desktop.gui.workspace import Workspace
from octdr_desktop.library import HeldScan, Library
from octdr_desktop.presentation import WITHHELD, format_date, format_datetime, record_labels
from octdr_desktop.util.text import format_count

_SIDEBAR_WIDTH_PX = 320
_SMOOTH = Qt.TransformationMode.SmoothTransformation


@dataclass(frozen=True)
class _HeldScanPreview:
    bscan: QImage
    conflict_text: str


def _format_dates(held: HeldScan) -> str:
    return " or ".join(map(format_date, held.label.acquired.candidates)) or WITHHELD


_COLUMNS: list[RowTableColumn[HeldScan]] = [
    RowTableColumn("Why it is held", lambda held: held.reason.cause, colour=lambda _: theme.WARNING),
    RowTableColumn("Patient", lambda held: held.label.identity.name or WITHHELD, 150),
    RowTableColumn("ID", lambda held: held.label.identity.patient_id or WITHHELD, 90),
    RowTableColumn("Eye", lambda held: held.label.eye or WITHHELD, 48),
    RowTableColumn("Date", _format_dates, 180),
    RowTableColumn("File", lambda held: Path(held.source).name, 170, colour=lambda _: theme.MUTED),
]


class HeldScansView(QStackedWidget):
    count_changed = Signal(int)

    def __init__(self, workspace: Workspace, queue: ImportQueue) -> None:
        super().__init__()
        self._workspace, self._queue = workspace, queue
        self._previewed_scan: HeldScan | None = None
        self.table = RowTableView(RowTableModel(_COLUMNS), "Held scans")
        self.image_view, self.details = ImageView(), PlainLabel(role="muted", wrap=True)
        self.image_view.setFixedHeight(200)
        self.select_similar_button = create_button("Select all like it", self._select_similar)
        self.select_similar_button.setToolTip(
            "Every scan from the same import that is held for the same reason"
        )
        self.discard_button = create_button("Discard…", self._discard_selected)
        self.resolve_button = create_button("Resolve…", self._resolve_selected, primary=True)
        sidebar = Card()
        sidebar.setFixedWidth(_SIDEBAR_WIDTH_PX)
        sidebar.setLayout(create_vbox(self.image_view, self.details, None, margin=10))
        hint = PlainLabel("These scans are stored, and are analysed once you resolve them.", "muted")
        self._list_panel, self._placeholder = QWidget(), Placeholder()
        self._list_panel.setLayout(
            create_vbox(
                create_hbox(hint, None, self.select_similar_button, self.discard_button, self.resolve_button),
                create_hbox(self.table, sidebar),
            )
        )
        self.addWidget(self._placeholder)
        self.addWidget(self._list_panel)
        self.table.selectionModel().selectionChanged.connect(self._on_selection_changed)
        self.table.activated.connect(self._resolve_selected)
        workspace.library_changed.connect(self.refresh)
        workspace.identities_changed.connect(self._update_visible_panel)
        self.refresh()

    def refresh(self) -> None:
        self._workspace.jobs.submit(
            "held scans", self._workspace.library.held_scans.list_held_scans, self._show_scans
        )

    def select_scan(self, held_id: int) -> None:
        self.table.select_rows(
            [index for index, held in enumerate(self.table.row_model.rows) if held.held_id == held_id]
        )

    def _show_scans(self, held_scans: list[HeldScan]) -> None:
        self.table.update_rows(held_scans, attrgetter("held_id"))
        if held_scans and not self.table.get_selected_rows():
            self.table.select_rows([0], 0)
        self._update_visible_panel()
        self._on_selection_changed()
        self._queue.set_held_ids({scan.held_id for scan in held_scans})
        self.count_changed.emit(len(held_scans))

    def _update_visible_panel(self) -> None:
        count = len(self.table.row_model.rows)
        if count:
            self._placeholder.set_message(
                f"{format_count(count, 'scan')} held", "Show identities to resolve them."
            )
        else:
            self._placeholder.set_message(
                "Nothing is held", "A scan is held if its patient, eye or date is uncertain."
            )
        self.setCurrentWidget(
            self._list_panel if count and not self._workspace.identities.hidden else self._placeholder
        )

    def _on_selection_changed(self) -> None:
        selected = self.table.get_selected_rows()
        for button in (self.select_similar_button, self.discard_button, self.resolve_button):
            button.setEnabled(bool(selected))
        self.resolve_button.setText(f"Resolve {len(selected):,}…" if len(selected) > 1 else "Resolve…")
        held = selected[0] if selected else None
        if held == self._previewed_scan:
            return
        self._previewed_scan = held
        self._workspace.jobs.cancel("held preview")
        self.image_view.show_image(None)
        self.details.clear()
        if held:
            job = partial(_load_preview, self._workspace.library, held)
            self._workspace.jobs.submit(
                "held preview", job, partial(self._show_preview, held), self._on_preview_failed
            )

    def _show_preview(self, held: HeldScan, preview: _HeldScanPreview) -> None:
        self.image_view.show_image(preview.bscan)
        export_text = f"The export says:\n{record_labels.format_export_identity(held.label.identity)}"
        self.details.setText(
            record_labels.join_labels(
                f"{held.reason.cause}.", export_text, preview.conflict_text, held.source, separator="\n\n"
            )
        )

    def _on_preview_failed(self, error: Exception) -> None:
        self.details.setText(messages.format_error(error))

    def _select_similar(self) -> None:
        reason_batches = {(held.reason, held.batch) for held in self.table.get_selected_rows()}
        self.table.select_rows(
            [
                index
                for index, held in enumerate(self.table.row_model.rows)
                if (held.reason, held.batch) in reason_batches
            ]
        )

    def _resolve_selected(self) -> None:
        if selected := self.table.get_selected_rows():
            ResolveDialog(self, self._workspace, self._queue.importer, selected).open()

    def _discard_selected(self) -> None:
        selected = self.table.get_selected_rows()
        question = f"Discard {format_count(len(selected), 'held scan')}?"
        if messages.prompt_choice(
            self,
            question,
            "The library's copy is deleted. The export is unchanged.",
            "Discard",
            is_destructive=True,
        ):
            self._workspace.submit_write(partial(_discard_scans, self._workspace.library, selected))


def _load_preview(library: Library, held: HeldScan) -> _HeldScanPreview:
    conflict_text = ""
    scan = library.held_scans.load_held_scan(held.held_id)
    if held.patient_key:
        patient = library.patients.get_patient(held.patient_key)
        conflict_text = f"The library has:\n{IdentityFormatter().format_identity(patient)}"
        if patient.birth_estimate and not patient.birth_date:
            conflict_text += f", born about {patient.birth_estimate.year}"
    for stored_scan in library.scans.list_scan_rows([held.scan_id] if held.scan_id else []):
        conflict_text += f", {stored_scan.eye}, {format_datetime(stored_scan.acquired)}"
    return _HeldScanPreview(
        to_qimage(scan.pixels[len(scan.pixels) // 2]).scaled(600, 400, mode=_SMOOTH), conflict_text
    )


def _discard_scans(library: Library, scans: list[HeldScan]) -> None:
    for held in scans:
        library.deletion.discard_held_scan(held.held_id)
