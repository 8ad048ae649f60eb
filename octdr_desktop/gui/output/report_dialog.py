"""The dialog that previews, saves and prints a scan's report."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from PySide6.QtCore import QLocale, Qt
from PySide6.QtGui import QImage, QPageSize
from PySide6.QtPrintSupport import QPrintDialog, QPrinter
from PySide6.QtWidgets import QDialog, QDialogButtonBox, QScrollArea, QStackedWidget, QWidget

from octdr_desktop.domain import Identity
from octdr_desktop.gui.identity import IdentityFormatter
from octdr_desktop.gui.jobs import raise_if_cancelled
from octdr_desktop.gui.output.page_selector import PageSelector, read_saved_pages, save_pages
from octdr_desktop.gui.output.pdf_pages import print_pdf, render_page_images
from octdr_desktop.gui.widgets.basic import Placeholder, PlainLabel, create_button, create_hbox, create_vbox
from octdr_desktop.gui.widgets.dialogs import FormDialog
from octdr_desktop.gui.widgets.fields import ValueComboBox
from octdr_desktop.gui.widgets.file_dialogs import build_file_name, choose_save_path
from octdr_desktop.gui.widgets.images import ImageView
from octdr_desktop.gui.workspace import Workspace
from octdr_desktop.library import AuditAction, Library, ScanRow
from octdr_desktop.presentation import format_datetime
from octdr_desktop.reports.gather import BEST_MATCH, NO_MATCH, MatchChoice, gather
from octdr_desktop.reports.pages import ReportPage
from octdr_desktop.reports.paper import Paper
from octdr_desktop.util.files import write_bytes_atomically
from octdr_desktop.util.text import format_count

_PAGE_WIDTH_PX = 780
_SIDEBAR_WIDTH_PX = 240


@dataclass(frozen=True)
class _ReportDocument:
    pdf: bytes
    save: Callable[[Path], None]
    store: Callable[[], int | None] | None
    """Stores a copy in the library and returns its ID. None if identities are hidden."""
    omitted_pages: tuple[tuple[str, str], ...] = ()


def _build_document(
    library: Library,
    scan: ScanRow,
    identities: IdentityFormatter,
    paper: Paper,
    match: MatchChoice,
    pages: tuple[ReportPage, ...],
) -> _ReportDocument:
    from octdr_desktop.reports.pdf import render_pdf
    from octdr_desktop.reports.report import make_report

    if not identities.hidden:
        report = make_report(library, scan.scan_id, paper, match, pages)
        store = partial(
            library.reports.store_issued_report,
            scan.scan_id,
            report.pdf,
            report.also_shows,
            report.analysis_id,
        )
        return _ReportDocument(
            report.pdf, partial(report.save, library, overwrite=True), store, report.left_out
        )
    content = gather(library, scan.scan_id, match, pages).content
    content = replace(
        content, patient=Identity(name=identities.format_name(scan), sex=scan.sex), notes="", plan=""
    )
    pdf = render_pdf(content, paper)

    def save_pdf(path: Path) -> None:
        write_bytes_atomically(path, pdf)
        library.audit.record_action(
            AuditAction.EXPORT_REPORT, f"without identity, to {path}", scan_id=scan.scan_id, path=str(path)
        )

    return _ReportDocument(pdf, save_pdf, None, content.left_out)


def _load_issued_document(library: Library, report_id: int) -> _ReportDocument:
    save = partial(library.reports.export_report, report_id, overwrite=True)
    return _ReportDocument(library.reports.read_report_pdf(report_id), save, lambda: report_id)


class ReportDialog(FormDialog):
    def __init__(
        self, parent: QWidget, workspace: Workspace, scan: ScanRow, compared_match: MatchChoice
    ) -> None:
        """`compared_match` is the scan in the Compare view, which the user may add to the report."""
        super().__init__(
            parent, workspace, "Report", workspace.identities.describe_scans([scan]), "Save PDF…"
        )
        self._scan = scan
        self.document: _ReportDocument | None = None
        self.print_when_ready = False
        self.print_button = create_button("Print…", self._print_report)
        self.buttons.addButton(self.print_button, QDialogButtonBox.ButtonRole.ActionRole)
        self.cancel_button.setText("Close")
        self.paper = ValueComboBox(
            "Paper", {"A4": Paper.A4, "Letter": Paper.LETTER}, self._get_default_paper()
        )
        self.match = ValueComboBox("Compared with", self._list_match_choices(compared_match))
        self.version = ValueComboBox("Version", self._list_versions())
        self.pages = PageSelector(read_saved_pages(workspace.settings), column_count=1)
        self.pages.selection_changed.connect(self._on_pages_changed)
        self._notes_label = PlainLabel(role="small", wrap=True)
        self._placeholder = Placeholder()
        self._scroll = QScrollArea(alignment=Qt.AlignmentFlag.AlignHCenter)
        self._stack = QStackedWidget()
        self._stack.addWidget(self._placeholder)
        self._stack.addWidget(self._scroll)
        options, sidebar = create_vbox(spacing=4), QWidget()
        for choice in (self.version, self.paper, self.match):
            options.addWidget(PlainLabel(choice.label, "small"))
            options.addWidget(choice)
            options.addSpacing(6)
            choice.currentIndexChanged.connect(self._update_preview)
        options.addWidget(PlainLabel("Add pages", "small"))
        options.addWidget(self.pages)
        sidebar.setLayout(create_vbox(options, self._notes_label, None))
        sidebar.setFixedWidth(_SIDEBAR_WIDTH_PX)
        self.body.addLayout(create_hbox(self._stack, sidebar, spacing=16))
        self.resize(_PAGE_WIDTH_PX + _SIDEBAR_WIDTH_PX + 76, parent.window().height() - 24)
        self._update_preview()

    def submit(self) -> None:
        scan, identities = self._scan, self.workspace.identities
        patient_label = identities.format_name(scan) if identities.hidden else scan.patient_id
        name = build_file_name("OCT", patient_label, scan.eye, scan.acquired.date(), suffix=".pdf")
        path = choose_save_path(self, self.workspace, "Save the report", name)
        if path and self.document:
            self.library.files.require_external_path(path)
            self.submit_write(
                partial(self.document.save, path), self._create_status_callback("Report saved.")
            )

    def _print_report(self) -> None:
        printer = QPrinter(QPrinter.PrinterMode.HighResolution)
        is_letter = self.paper.get_value() is Paper.LETTER
        printer.setPageSize(QPageSize(QPageSize.PageSizeId.Letter if is_letter else QPageSize.PageSizeId.A4))
        printer.setDocName("OCT report")  # No patient name: other users can see the print queue.
        if QPrintDialog(printer, self).exec() == QDialog.DialogCode.Accepted and self.document:
            job = partial(_print_document, self.library, self._scan, self.document, printer)
            self.submit_write(job, self._create_status_callback("Report sent to the printer."))

    def _create_status_callback(self, text: str) -> Callable[[None], None]:
        workspace = self.workspace
        return lambda _: workspace.status_message.emit(text)

    def _get_default_paper(self) -> Paper:
        is_letter = QLocale().territory() in (QLocale.Country.UnitedStates, QLocale.Country.Canada)
        stored_paper = self.workspace.settings.value("paper", "letter" if is_letter else "a4")
        return Paper.LETTER if stored_paper == Paper.LETTER else Paper.A4

    def _list_match_choices(self, compared_match: MatchChoice) -> dict[str, MatchChoice]:
        choices = {"No other patient": NO_MATCH}
        rows = self.library.scans.list_scan_rows(
            [] if compared_match.scan_id is None else [compared_match.scan_id]
        )
        if rows and rows[0].patient_key != self._scan.patient_key:
            choices["The patient in Compare"] = compared_match
        return choices | {"The best match": BEST_MATCH}

    def _list_versions(self) -> dict[str, int | None]:
        issued_reports = (
            [] if self.workspace.identities.hidden else self.library.reports.list_reports(self._scan.scan_id)
        )
        versions: dict[str, int | None] = {"New report": None}
        for index, report in enumerate(issued_reports):
            match_note = "with another patient, " * self.library.reports.has_comparison_patient(
                report.report_id
            )
            created_text = format_datetime(report.created.astimezone())
            versions[f"No. {len(issued_reports) - index}, {match_note}{created_text}"] = report.report_id
        return versions

    def _on_pages_changed(self) -> None:
        save_pages(self.workspace.settings, self.pages.get_value())
        self._update_preview()

    def _update_preview(self) -> None:
        self._set_document(None)
        self.error_notice.set_message("")
        self._placeholder.set_message("", "Preparing the report…")
        report_id, paper = self.version.get_value(), self.paper.get_value()
        if self.sender() is self.paper:
            self.workspace.settings.setValue("paper", paper.value)
        self.paper.setEnabled(report_id is None)
        self.match.setEnabled(report_id is None)
        self.pages.setEnabled(report_id is None)
        pages = self.pages.get_value()
        library, scan, identities, match = (
            self.library,
            self._scan,
            self.workspace.identities,
            self.match.get_value(),
        )
        width_px = round(_PAGE_WIDTH_PX * self.devicePixelRatioF())

        def render_preview() -> tuple[_ReportDocument, list[QImage]]:
            document = (
                _load_issued_document(library, report_id)
                if report_id
                else _build_document(library, scan, identities, paper, match, pages)
            )
            raise_if_cancelled()
            return document, list(render_page_images(document.pdf, width_px))

        self.workspace.jobs.submit(self, render_preview, self._show_preview, self._on_preview_failed)

    def _show_preview(self, result: tuple[_ReportDocument, list[QImage]]) -> None:
        document, images = result
        pages, layout = QWidget(), create_vbox(spacing=12)
        for image in images:
            page = ImageView()
            page.show_image(image)
            page.setFixedSize(_PAGE_WIDTH_PX, round(_PAGE_WIDTH_PX * image.height() / image.width()))
            layout.addWidget(page)
        pages.setLayout(layout)
        self._scroll.setWidget(pages)
        self._set_document(document)
        notes = [f"{format_count(len(images), 'page')}."]
        notes += [f"Left out: {page}. {reason}" for page, reason in document.omitted_pages]
        if document.store is None:
            notes.append(
                "Identities are hidden: this copy names no patient, and is not stored in the library."
            )
        self._notes_label.setText("\n\n".join(notes))
        if self.print_when_ready:
            self.print_when_ready = False
            self._print_report()

    def _on_preview_failed(self, error: Exception) -> None:
        self._placeholder.set_message("No report", "")
        self.show_error(error)

    def _set_document(self, document: _ReportDocument | None) -> None:
        self.document = document
        self._notes_label.clear()
        self._stack.setCurrentWidget(self._scroll if document else self._placeholder)
        self.confirm_button.setEnabled(document is not None)
        self.print_button.setEnabled(document is not None)


def _print_document(library: Library, scan: ScanRow, document: _ReportDocument, printer: QPrinter) -> None:
    if printer.outputFileName():
        library.files.require_external_path(Path(printer.outputFileName()))
    detail = f"report {document.store() or 'not stored'}" if document.store else "without identity"
    library.audit.record_action(AuditAction.PRINT_REPORT, detail, scan_id=scan.scan_id)
    print_pdf(document.pdf, printer)
