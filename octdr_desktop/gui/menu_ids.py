"""The identifiers of the menu bar's menus, to which both the main window and the viewer add actions."""

from enum import Enum


class MenuId(Enum):
    """The value is the menu's title, with its mnemonic."""

    FILE = "&File"
    EDIT = "&Edit"
    PATIENT = "&Patient"
    VIEW = "&View"
    SCAN = "&Scan"
    CORRECT = "&Correct"
    RESEARCH = "&Research"
    HELP = "&Help"
