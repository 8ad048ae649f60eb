"""Regenerates the manual's screenshots from the demo, which has only synthetic patients.

xvfb-run -s "-screen 0 1920x1080x24" python docs/images/screenshots.py [DIRECTORY]
"""

import sys
import time
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from octdr_desktop.gui import app
from octdr_desktop.gui.shell.pages import WindowPage
from octdr_desktop.gui.viewer.compare_page import CompareMode

output_directory = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent
application = app.create_application(sys.exit)

with app.WindowManager() as windows:
    window = windows.open_demo()
    window.setWindowState(Qt.WindowState.WindowNoState)
    window.resize(1366, 768)

    def wait_until(condition):
        while not condition():
            application.processEvents()
            time.sleep(0.02)

    def save_screenshot(name, widget=window):
        for _ in range(6):
            window.workspace.jobs.wait_until_idle()
            QTest.qWait(150)
        widget.grab().save(str(output_directory / f"{name}.png"), quality=0)

    wait_until(lambda: window.pages.page is WindowPage.READ and not window.queue.is_busy)
    pane = window.pages.viewer.pane
    for view in ("Review", "Summary", "Correct", "Trend", "Compare"):
        pane.show_view(view)
        save_screenshot(view.lower())
    pane.compare_page.mode_actions[CompareMode.STRIP].trigger()
    save_screenshot("strip")
    window.pages.show_page(WindowPage.COHORT)
    cohort = window.pages.cohort
    for combo_box, text in (
        (cohort.options.source_box, "Synthetic trial.csv"),
        (cohort.options.group_by, "arm"),
        (cohort.options.analysis, "Change over time"),
    ):
        window.workspace.jobs.wait_until_idle()
        combo_box.setCurrentText(text)
    window.workspace.jobs.wait_until_idle()
    cohort.tabs.setCurrentWidget(cohort.tabs.figures["Mean change"])
    save_screenshot("cohort")
    window.pages.show_review_queue()
    save_screenshot("patients")
    window.commands.open_report()
    save_screenshot("report", application.activeModalWidget())
