"""Message boxes, and formatting of errors for display. Text is never interpreted as markup."""

import html
import traceback

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QMessageBox, QWidget

from octdr_desktop.domain.errors import OctdrError
from octdr_desktop.domain.parameters import Parameter, format_parameters
from octdr_desktop.gui.widgets.basic import set_style_property, to_rich_text

_PARAMETER_LABELS = {
    Parameter.AXIAL_UM: "axial spacing",
    Parameter.LATERAL_UM: "A-scan spacing",
    Parameter.BSCAN_UM: "B-scan spacing",
    Parameter.ORDER: "B-scan order",
    Parameter.ACUITY: "acuity scale",
    Parameter.UNDATED: "undated rows",
    Parameter.WITHIN_DAYS: "days from scan",
    Parameter.KEEP: "keep columns",
    Parameter.COLUMNS: "read columns",
    Parameter.CENTRAL_SUBFIELD: "central subfield of layers",
    Parameter.TREATMENT_DAYS: "include treatment days",
    Parameter.BY: "groups by",
    Parameter.CATEGORICAL: "numbers that are categories",
    Parameter.LAYERS: "layers and lesions",
    Parameter.DRY_BELOW_UM: "dry below, µm",
    Parameter.TREND: "trend in this order",
}
"""The labels of the form fields, where they differ from the parameter's keyword."""


def format_parameters_as_labels(message: str) -> str:
    """Replace each parameter reference in `message` with the quoted label of its form field."""
    return format_parameters(message, _format_label)


def _format_label(parameter: Parameter) -> str:
    return f"“{_PARAMETER_LABELS.get(parameter, parameter.value.replace('_', ' '))}”"


def format_error(error: BaseException) -> str:
    """Return the cause and remedy. The path is omitted, because exports are often named after patients."""
    if isinstance(error, OctdrError):
        return format_parameters_as_labels(error.message)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}. Check that the disk is connected, has free space and is writable."
    return f"An unexpected error occurred ({type(error).__name__})."


def prompt_choice(
    parent: QWidget, question: str, detail: str, *choices: str, is_destructive: bool = False
) -> str | None:
    """Block until one of `choices` is clicked and return it. Cancel, Enter and Escape return None.

    `is_destructive` styles the first choice as a warning.
    """
    box = create_message_box(parent, question, detail)
    buttons = {
        box.addButton(choice.replace("&", "&&"), QMessageBox.ButtonRole.AcceptRole): choice
        for choice in choices
    }
    set_style_property(next(iter(buttons)), "destructive" if is_destructive else "primary", True)
    box.setDefaultButton(box.addButton(QMessageBox.StandardButton.Cancel))
    box.exec()
    return next((choice for button, choice in buttons.items() if button is box.clickedButton()), None)


def show_information(parent: QWidget, title: str, detail: str, expandable_text: str = "") -> None:
    """Open a message box without blocking."""
    box = create_message_box(parent, title, detail)
    box.setDetailedText(expandable_text)
    box.addButton(QMessageBox.StandardButton.Ok)
    box.open()


def show_error(parent: QWidget, title: str, error: BaseException) -> None:
    """Open a message box for `error`, with the traceback if it is unexpected."""
    is_expected = isinstance(error, OctdrError | OSError)
    traceback_text = "" if is_expected else "".join(traceback.format_exception(error))
    show_information(parent, title, format_error(error), traceback_text)


def create_message_box(parent: QWidget | None, title: str, detail: str) -> QMessageBox:
    """Return a message box without buttons that deletes itself when it closes."""
    box = QMessageBox(parent)
    box.setWindowTitle("octdr")
    box.setTextFormat(Qt.TextFormat.RichText)
    box.setText(f"<h3>{html.escape(title, quote=False)}</h3>{to_rich_text(detail)}")
    box.finished.connect(box.deleteLater)
    return box
