"""Drives the tabs and plots of the Cohort page."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication


def show_tab(page, workspace, title):
    """Wait for the results, and return the tab's view once it is drawn."""
    workspace.jobs.wait_until_idle()
    view = {**page.tabs.tables, **page.tabs.figures}[title]
    page.tabs.setCurrentWidget(view)
    workspace.jobs.wait_until_idle()
    return view


def hover_plot(qtbot, plot, panel_index, x, y):
    """Move the pointer to data coordinates, and return its position."""
    QApplication.processEvents()
    position = plot.map_to_viewport(panel_index, x, y).toPoint()
    qtbot.mouseMove(plot.view.viewport(), position)
    return position


def click_plot(qtbot, page, plot, *point):
    """Click at data coordinates, and return the ID of the scan that opens."""
    with qtbot.waitSignal(page.open_requested) as signal:
        qtbot.mouseClick(plot.view.viewport(), Qt.MouseButton.LeftButton, pos=hover_plot(qtbot, plot, *point))
    return signal.args[0]
