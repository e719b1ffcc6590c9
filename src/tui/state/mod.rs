//! The TUI's state: everything that is displayed and that keys act on.

pub mod checked_steps;
pub mod diff_view;
pub mod effect;
pub mod list;
pub mod text_input;

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::mem::{Discriminant, discriminant};
use std::sync::Arc;

use ratatui::layout::Rect;

use self::effect::{AppEffect, FetchResponse, JobKind, RequestId};
use self::list::PaneList;
use self::text_input::create_text_area;
use super::dialogs::overlay::{
    InputDialog, InputPurpose, Overlay, PageContent, PageDialog, PickerChoice, PickerDialog,
};
use super::dialogs::stamp::StampForm;
use super::settings::action::Action;
use super::settings::preferences::Preferences;
use super::style::text::StyledLine;
use super::style::theme::StyleRole;
use super::tabs::TABS;
use super::tabs::cockpit::BOARD_PANE;
use super::tabs::item::{ItemTarget, filter_items};
use super::tabs::pane::{PaneId, ProjectView};
use crate::checks::rerun::RerunPlan;
use crate::error::Result;
use crate::monitor::messages::SubjectRef;
use crate::monitor::notifications::delivery::NotificationHistory;
use crate::util::digest::Digest;
use crate::watcher::event::WatcherHealth;

/// What a mouse click on an area selects or triggers.
#[derive(Clone, Copy)]
pub enum ClickTarget {
    Row(PaneId, usize),
    Action(Action),
}

/// The job that is running, with its progress and output.
pub struct RunningJob {
    pub kind: JobKind,
    pub label: String,
    pub started_step_count: usize,
    pub output: String,
}

/// Content that is loading in the background, to be opened when it arrives.
pub struct PendingFetch {
    pub request_id: RequestId,
    pub origin_focus: FocusPath,
    /// Holds the response while another overlay is open on top of `origin_focus`.
    pub response: Option<Result<FetchResponse>>,
}

/// The current tab and overlay stack, which determine what the next key does.
#[derive(PartialEq)]
pub struct FocusPath {
    tab: usize,
    overlays: Vec<Discriminant<Overlay>>,
}

impl FocusPath {
    /// Returns whether this is `other`, possibly with more overlays on top.
    pub fn starts_with(&self, other: &Self) -> bool {
        self.tab == other.tab && self.overlays.starts_with(&other.overlays)
    }
}

/// The complete state of the TUI.
pub struct AppState {
    pub view: Option<Arc<ProjectView>>,
    pub preferences: Preferences,
    pub focused_pane: PaneId,
    pub last_cockpit_pane: PaneId,
    /// Indexed by tab, then by pane.
    pub lists: Vec<Vec<PaneList>>,
    pub is_zoomed: bool,
    pub marked_subjects: Vec<SubjectRef>,
    /// The marked subjects that the user has been warned would be lost on quitting.
    pub quit_warning_subjects: Vec<SubjectRef>,
    /// For each marked feature that was approved in its diff view, the digest that was reviewed.
    pub reviewed_digests: HashMap<SubjectRef, Digest>,
    /// The digests of the saved checked steps.
    pub checked_items: HashSet<Digest>,
    pub overlays: Vec<Overlay>,
    pub pending_fetch: Option<PendingFetch>,
    pub last_request_id: RequestId,
    /// A consent dialog that is deferred until the user stops typing.
    pub pending_consent: Option<PageDialog>,
    /// Shown until the next key.
    pub status_message: Option<(StyleRole, String)>,
    pub caption: Option<String>,
    pub watcher_health: WatcherHealth,
    pub job: Option<RunningJob>,
    pub is_key_unlocked: bool,
    /// The user's re-run setting, which overrides the config.
    pub rerun_override: Option<bool>,
    pub last_rerun: Option<RerunPlan>,
    /// The causes that the user has already been notified of.
    pub notification_history: NotificationHistory,
    pub terminal_title: String,
    /// Recorded during drawing, like `page_height`, for mouse clicks and paging.
    pub click_targets: RefCell<Vec<(Rect, ClickTarget)>>,
    pub page_height: Cell<usize>,
}

impl AppState {
    /// Creates the initial state, with no project loaded and the board focused.
    pub fn new(preferences: Preferences) -> Self {
        Self {
            view: None,
            preferences,
            focused_pane: BOARD_PANE,
            last_cockpit_pane: BOARD_PANE,
            lists: create_empty_lists(),
            is_zoomed: false,
            marked_subjects: Vec::new(),
            quit_warning_subjects: Vec::new(),
            reviewed_digests: HashMap::new(),
            checked_items: HashSet::new(),
            overlays: Vec::new(),
            pending_fetch: None,
            last_request_id: RequestId::default(),
            pending_consent: None,
            status_message: None,
            caption: None,
            watcher_health: WatcherHealth::default(),
            job: None,
            is_key_unlocked: false,
            rerun_override: None,
            last_rerun: None,
            notification_history: NotificationHistory::default(),
            terminal_title: String::new(),
            click_targets: RefCell::default(),
            page_height: Cell::new(10),
        }
    }

    /// Returns the list of the focused pane.
    pub fn focused_list(&self) -> &PaneList {
        self.pane_list(self.focused_pane)
    }

    /// Returns the list of `pane`.
    pub fn pane_list(&self, pane: PaneId) -> &PaneList {
        &self.lists[pane.tab][pane.index]
    }

    /// Returns the list of the focused pane, mutably.
    pub fn focused_list_mut(&mut self) -> &mut PaneList {
        &mut self.lists[self.focused_pane.tab][self.focused_pane.index]
    }

    /// Returns the current tab and overlay stack.
    pub fn focus_path(&self) -> FocusPath {
        FocusPath {
            tab: self.focused_pane.tab,
            overlays: self.overlays.iter().map(discriminant).collect(),
        }
    }

    /// Returns the target that keys act on: that of the open page or diff, or the selected row.
    pub fn current_target(&self) -> Option<ItemTarget> {
        match self.overlays.last() {
            Some(Overlay::Page(PageDialog { content: PageContent::Live(target), .. })) => {
                Some(target.clone())
            }
            Some(Overlay::Diff(diff_view)) => Some(diff_view.request.target.clone()),
            Some(_) => None,
            None => self.focused_list().selected_item().map(|item| item.target.clone()),
        }
    }

    /// Shows `message` in the style of `role` until the next key.
    pub fn set_status_message(&mut self, role: StyleRole, message: impl Into<String>) {
        self.status_message = Some((role, message.into()));
    }

    /// Shows `outcome` as the status message. An empty success message clears it.
    pub fn show_result(&mut self, outcome: Result<String>) {
        self.status_message = match outcome {
            Ok(message) => (!message.is_empty()).then_some((StyleRole::Accent, message)),
            Err(error) => Some((StyleRole::Fail, error.to_string())),
        };
    }

    /// Returns the open stamp form, even if another overlay is on top of it.
    pub fn stamp_form_mut(&mut self) -> Option<&mut StampForm> {
        self.overlays.iter_mut().find_map(|overlay| match overlay {
            Overlay::Stamp(form) => Some(&mut **form),
            _ => None,
        })
    }

    /// Opens a page. If `on_accept` is set, the user can accept the page to execute it.
    pub fn open_page(
        &mut self,
        title: impl Into<String>,
        content: PageContent,
        on_accept: Option<AppEffect>,
    ) {
        self.overlays.push(Overlay::Page(PageDialog::new(title, content, on_accept)));
    }

    /// Scrolls the top overlay, or else moves the selection, by `delta` rows.
    pub fn scroll_by(&mut self, delta: isize) {
        match self.overlays.last_mut() {
            Some(Overlay::Page(page)) => {
                page.scroll_offset.set(page.scroll_offset.get().saturating_add_signed(delta))
            }
            Some(Overlay::Diff(diff_view)) => diff_view.scroll_by(delta),
            Some(_) => {}
            None => {
                let index = self.focused_list().selected_index.saturating_add_signed(delta);
                self.focused_list_mut().select_index(index, delta > 0);
            }
        }
    }

    /// Opens an empty input dialog for `purpose`.
    pub fn open_input(&mut self, title: &str, purpose: InputPurpose, placeholder: &str) {
        self.overlays.push(Overlay::Input(Box::new(InputDialog {
            title: title.to_owned(),
            purpose,
            text_area: create_text_area(placeholder),
        })));
    }

    /// Opens a picker over `choices`, with the cursor at `selected_index`.
    pub fn open_picker(
        &mut self,
        title: &'static str,
        choices: Vec<(Vec<StyledLine>, PickerChoice)>,
        selected_index: usize,
    ) {
        self.status_message = None;
        self.overlays.push(Overlay::Picker(PickerDialog {
            title,
            choices,
            query: String::new(),
            selected_index,
        }));
    }

    /// Returns whether checks are re-run when files change.
    pub fn is_rerun_enabled(&self) -> bool {
        self.rerun_override.unwrap_or_else(|| {
            self.view.as_ref().is_some_and(|view| view.snapshot.state.settings.config.should_rerun)
        })
    }

    /// Rebuilds the lists of the current tab only.
    pub fn rebuild_lists(&mut self) {
        let Some(view) = self.view.clone() else { return };
        let panes = TABS[self.focused_pane.tab].panes;
        view.visible_panes.set(panes);

        for (&pane, list) in panes.iter().zip(&mut self.lists[self.focused_pane.tab]) {
            list.replace_items(filter_items(&view.pane_items(pane), &list.filter));
        }
    }
}

/// Creates an empty list for each pane of each tab.
pub fn create_empty_lists() -> Vec<Vec<PaneList>> {
    TABS.iter().map(|tab| tab.panes.iter().map(|_| PaneList::default()).collect()).collect()
}
