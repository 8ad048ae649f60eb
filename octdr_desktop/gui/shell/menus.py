"""The menu bar and its shortcuts."""

from collections.abc import Iterable
from functools import partial

from PySide6.QtCore import QObject
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QMainWindow, QMenu

from octdr_desktop.gui.help.shortcuts import ShortcutsDialog
from octdr_desktop.gui.menu_ids import MenuId
from octdr_desktop.gui.shell.commands import WindowCommands
from octdr_desktop.gui.shell.page_stack import PageStack
from octdr_desktop.gui.shell.pages import WindowPage
from octdr_desktop.gui.widgets.basic import create_action
from octdr_desktop.gui.workspace import Workspace


class MainMenus(QObject):
    """Creates the window's actions, and enables those that apply to the current page and selection."""

    def __init__(
        self,
        window: QMainWindow,
        workspace: Workspace,
        pages: PageStack,
        commands: WindowCommands,
        *,
        uses_pacs: bool,
    ) -> None:
        super().__init__(window)
        self._window, self._workspace, self._pages = window, workspace, pages
        create = partial(create_action, self)
        self.import_files = create("&Import files…", commands.import_files, "Ctrl+O")
        self.import_directory = create("Import &folder…", commands.import_directory, "Ctrl+Shift+O")
        self.import_sheet = create("Import clinical &data…", commands.import_sheet)
        self.report = create("&Report…", commands.open_report, "Ctrl+Shift+P")
        self.print = create("&Print report…", partial(commands.open_report, print_when_ready=True), "Ctrl+P")
        self.export = create("&Export table…", commands.export_table, "Ctrl+Shift+E")
        self.send = create("&Send to PACS…", commands.send_to_pacs, "Ctrl+Shift+D")
        self.save_dicom = create("Save as DIC&OM…", commands.save_as_dicom)
        self.nifti = create("Export as &NIfTI…", commands.export_nifti)
        self.pacs_activity = create("PACS &activity…", commands.show_pacs_activity)
        pacs_settings = create("PACS settin&gs…", commands.open_pacs_settings)
        for action in (self.send, self.pacs_activity, pacs_settings):
            action.setVisible(uses_pacs)
        self.save_cohort = create("Save cohort &statistics…", lambda: pages.cohort.save_action.trigger())
        self.export_corrections = create("&Export corrections…", commands.export_corrections)
        self.choose_model = create("Segmentation &model…", commands.choose_model)
        self.analyse_outdated = create("&Analyse outdated scans…", commands.reanalyse_outdated_scans)
        self.demo = create("Open the &demo")
        self.open_scan = create("&Read", pages.open_active_scan, "Ctrl+Return")
        self.open_scan.setShortcuts([QKeySequence("Ctrl+Return"), QKeySequence("Ctrl+Enter")])
        self.edit_patient = create("Edit &patient…", commands.edit_patient)
        self.edit_visit = create("Edit &visit…", commands.edit_visit, "Ctrl+E")
        self.edit_values = create("Edit own values…", commands.edit_values)
        self.edit_variables = create("Own variables…", commands.edit_variables)
        self.hide_identities = create(
            "&Hide identities", self._on_hide_identities_toggled, "Ctrl+Shift+H", checked=False
        )
        self.show_visits = create(
            "&Visits beside the scan", self.update_visits_visibility, "Ctrl+B", checked=True
        )
        eye_navigation = [
            create("&Earlier scan of this eye", partial(commands.step_in_visits, -1), "Alt+Left"),
            create("&Later scan of this eye", partial(commands.step_in_visits, 1), "Alt+Right"),
            create("&Other eye", commands.select_fellow_scan, "Ctrl+T"),
        ]
        reanalyse = create("&Analyse again…", commands.reanalyse_selected_scans)
        scan_editing = [
            create("&Move scan to another patient…", commands.move_scan),
            create("Delete &scan…", commands.delete_scan),
        ]
        scan_actions = [reanalyse, *scan_editing]
        add_visit = create("Add a v&isit…", commands.add_visit)
        patient_editing = [
            create("Mer&ge with another patient…", commands.merge_patients),
            create("&Delete patient…", commands.delete_patient),
        ]
        list_navigation = [
            create("&Next scan in the list", partial(commands.step_in_list, 1), "Alt+Down"),
            create("P&revious scan in the list", partial(commands.step_in_list, -1), "Alt+Up"),
        ]
        result_exports = [self.send, self.save_dicom, self.nifti]
        self._banner_actions = list_navigation
        self._single_scan_actions = [self.report, self.print, *eye_navigation, *scan_editing]
        self._multi_scan_actions = [*result_exports, reanalyse]
        self._patient_actions = [
            self.edit_patient,
            self.edit_visit,
            self.edit_values,
            add_visit,
            *patient_editing,
        ]
        self.menus: dict[MenuId, QMenu] = {}
        self._add_menu(
            MenuId.FILE,
            [self.import_files, self.import_directory, self.import_sheet],
            [self.report, self.print, self.export],
            result_exports,
            [self.pacs_activity, pacs_settings],
            [
                create("Repeatabi&lity settings…", commands.open_repeatability_settings),
                create("&Back up the library…", commands.backup_library),
                create("&Check the library", commands.check_library),
            ],
            [create("&Quit", window.close, "Ctrl+Q")],
        )
        self._add_menu(MenuId.EDIT)
        self._add_menu(
            MenuId.PATIENT,
            [create("&Find", pages.focus_search, "Ctrl+F"), create("All pa&tients…", commands.find_patient)],
            [*list_navigation, *eye_navigation],
            [self.edit_patient, self.edit_visit, add_visit, create("Sign off as…", commands.edit_signer)],
            [self.edit_values, self.edit_variables],
            scan_actions,
            patient_editing,
        )
        self._add_menu(
            MenuId.VIEW,
            [
                create("&Patients", pages.focus_search, "Ctrl+L"),
                create("&Worklist", pages.show_review_queue, "Ctrl+D"),
                self.open_scan,
                create("&Import queue", partial(pages.show_page, WindowPage.IMPORT), "Ctrl+I"),
            ],
            [
                self.hide_identities,
                self.show_visits,
                create("&Full screen", commands.toggle_full_screen, "F11"),
            ],
        )
        self._add_menu(
            MenuId.RESEARCH,
            [create("&Cohort", partial(pages.show_page, WindowPage.COHORT), "Ctrl+G"), self.save_cohort],
            [
                create("Scans &worth correcting", partial(pages.show_page, WindowPage.CORRECTIONS), "Ctrl+K"),
                *(self.export_corrections, self.choose_model, self.analyse_outdated),
            ],
        )
        self._add_menu(
            MenuId.HELP,
            [
                create("&Manual", commands.show_manual),
                create("&Keys and mouse", self._show_shortcuts, "F1"),
                self.demo,
            ],
            [
                create("&Check this installation…", commands.check_installation),
                create("&About octdr", commands.show_about),
            ],
        )
        self.list_context_menu = QMenu(window)
        _add_action_groups(
            self.list_context_menu,
            [
                [self.open_scan, self.report, self.export],
                result_exports,
                [self.edit_patient, self.edit_visit, self.edit_values],
                scan_actions,
            ],
        )
        self._viewer_actions: dict[QMenu, list[QAction]] = {}
        workspace.selection_changed.connect(self.update_actions)
        workspace.identities_changed.connect(self.update_actions)
        pages.cohort_save_enabled_changed.connect(self.update_actions)
        pages.page_changed.connect(self._on_page_changed)

    def add_viewer_actions(self, actions_by_menu: dict[MenuId, list[QAction]]) -> None:
        """Register the viewer's actions. They are shown only on the Read page."""
        for menu_id, actions in actions_by_menu.items():
            if menu_id not in self.menus:
                self._add_menu(menu_id)
                self._window.menuBar().insertMenu(
                    self.menus[MenuId.RESEARCH].menuAction(), self.menus[menu_id]
                )
            menu = self.menus[menu_id]
            self._viewer_actions[menu] = [menu.addSeparator(), *actions]
        self.set_viewer_actions_visible(self._pages.page is WindowPage.READ)

    def list_menus(self) -> list[QMenu]:
        """Return the menus in menu bar order."""
        menu_order = self._window.menuBar().actions()
        return sorted(self.menus.values(), key=lambda menu: menu_order.index(menu.menuAction()))

    def set_viewer_actions_visible(self, is_visible: bool) -> None:
        """Add or remove the viewer's actions.

        Removal disables a shortcut without changing its enabled state.
        """
        for menu, actions in self._viewer_actions.items():
            for action in actions:
                menu.removeAction(action)
            if is_visible:
                menu.addActions(actions)
        for menu in self.menus.values():
            menu.menuAction().setEnabled(not menu.isEmpty())

    def update_actions(self) -> None:
        workspace, pages = self._workspace, self._pages
        has_banner = pages.page.has_patient_banner
        for action in self._banner_actions:
            action.setEnabled(has_banner)
        self.save_cohort.setEnabled(pages.page is WindowPage.COHORT and pages.cohort.save_action.isEnabled())
        has_selection = (
            pages.page is WindowPage.PATIENTS and pages.patients.scan_list.selectionModel().hasSelection()
        )
        for action in self._multi_scan_actions:
            action.setEnabled(has_banner and (has_selection or workspace.scan is not None))
        for action in self._single_scan_actions:
            action.setEnabled(workspace.scan is not None and has_banner)
        is_searching = pages.page is WindowPage.PATIENTS and pages.patients.has_search_text
        self.open_scan.setEnabled(workspace.scan is not None or is_searching)
        for action in self._patient_actions:
            action.setEnabled(workspace.patient_key is not None and has_banner)
        self.hide_identities.setChecked(workspace.identities.hidden)

    def update_visits_visibility(self) -> None:
        self._pages.viewer.sidebar.setVisible(self.show_visits.isChecked())

    def _on_page_changed(self) -> None:
        self.set_viewer_actions_visible(self._pages.page is WindowPage.READ)
        self.update_actions()

    def _show_shortcuts(self) -> None:
        self.set_viewer_actions_visible(True)
        gestures = self._pages.viewer.pane.GESTURES
        dialog = ShortcutsDialog(self._window, self._workspace, self.list_menus(), gestures)
        self.set_viewer_actions_visible(self._pages.page is WindowPage.READ)
        dialog.open()

    def _add_menu(self, menu_id: MenuId, *groups: list[QAction]) -> None:
        menu = self.menus[menu_id] = self._window.menuBar().addMenu(menu_id.value)
        _add_action_groups(menu, groups)

    def _on_hide_identities_toggled(self) -> None:
        self._workspace.set_identities_hidden(self.hide_identities.isChecked())


def _add_action_groups(menu: QMenu, groups: Iterable[list[QAction]]) -> None:
    for group in groups:
        if not menu.isEmpty():
            menu.addSeparator()
        menu.addActions(group)
