"""The Cohort page without the main window."""

import pytest

from octdr_desktop.gui.cohort.page import CohortPage
from octdr_desktop.gui.workspace import Workspace


@pytest.fixture
def workspace(library, settings):
    workspace, errors = Workspace(library, settings), []
    workspace.failed.connect(errors.append)
    yield workspace
    workspace.close()
    assert errors == []


@pytest.fixture
def page(workspace, qtbot):
    page = CohortPage(workspace)
    qtbot.addWidget(page)
    page.resize(1280, 680)
    return page
