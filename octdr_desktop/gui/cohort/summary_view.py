"""The Cohort page's Summary tab. It is one document, which is faster than labels and can be copied."""

import html
from collections.abc import Sequence
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QTextBrowser

from octdr_desktop.gui import theme
from octdr_desktop.gui.cohort.table_view import get_cell_colour
from octdr_desktop.gui.widgets import messages

if TYPE_CHECKING:
    from octdr_desktop.cohort_report.tables import ResultTable

_MAX_SIDE_BY_SIDE_COLUMN_COUNT = 11


class CohortSummaryView(QTextBrowser):
    def __init__(self) -> None:
        super().__init__()
        self.setAccessibleName("Summary")
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.document().setDocumentMargin(12)

    def show_summary(self, tables: Sequence[ResultTable], notices: Sequence[str], methods: str) -> None:
        parts = list(map(_format_table, tables))
        if len(tables) == 2 and sum(len(table.header) for table in tables) <= _MAX_SIDE_BY_SIDE_COLUMN_COUNT:
            first, second = parts
            parts = [
                f"<table width=100%><tr><td width=56%>{first}<td width=4%><td width=40%>{second}</table>"
            ]
        parts.append(_format_heading("Notices" if notices else "No notices"))
        for notice in notices:
            text = html.escape(messages.format_parameters_as_labels(notice))
            parts.append(f"<p style='color:{theme.WARNING}; margin:5px 0'>{text}</p>")
        parts += [_format_heading("Methods"), f"<p style='margin:0'>{html.escape(methods)}</p>"]
        scroll_position = self.verticalScrollBar().value()
        self.setHtml("".join(parts))
        self.verticalScrollBar().setValue(scroll_position)


def _format_heading(text: str, top_margin_px: int = 16) -> str:
    style = f"font-size:{theme.HEADING}px; font-weight:bold; margin:{top_margin_px}px 0 4px 0"
    return f"<p style='{style}'>{html.escape(text)}</p>"


def _format_table(table: ResultTable) -> str:
    rows = []
    for cells in (table.header, *table.rows):
        rows.append("<tr>")
        for index, cell in enumerate(cells):
            is_label = index < table.label_column_count
            colour = theme.MUTED if is_label or cells is table.header else get_cell_colour(index, cells)
            rows.append(
                f"<td align={'left' if is_label else 'right'} style='color:{colour}'>{html.escape(cell)}"
            )
    caption_style = f"color:{theme.MUTED}; font-size:{theme.SMALL}px; margin:0 0 4px 0"
    return (
        f"{_format_heading(table.title, 4)}<p style='{caption_style}'>{html.escape(table.caption)}</p>"
        f"<table width=100% cellspacing=0 cellpadding=2>{''.join(rows)}</table>"
    )
