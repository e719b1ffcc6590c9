//! Dispatches actions: handles navigation and global ones, and delegates the project actions.

use super::evaluations::go_to_location;
use super::fetch::request_fetch;
use super::jobs::dispatch_effect;
use super::project_commands::handle_project_action;
use crate::tui::dialogs::overlay::{InputPurpose, Overlay, PageContent, PickerChoice};
use crate::tui::settings::action::{Action, ActionScope};
use crate::tui::settings::keymap::KeyBinding;
use crate::tui::state::AppState;
use crate::tui::state::effect::{AppEffect, FetchRequest, TerminalRequest};
use crate::tui::style::text::{StyledLine, pad_to_width, styled, unstyled, with_prefix};
use crate::tui::style::theme::StyleRole;
use crate::tui::tabs::TABS;
use crate::tui::tabs::cockpit::COCKPIT_TAB;
use crate::tui::tabs::item::ItemTarget;
use crate::tui::tabs::pane::PaneId;

/// Applies `action` to `state` and returns the resulting effects.
pub fn dispatch_action(state: &mut AppState, action: Action) -> Vec<AppEffect> {
    // An open diff handles the action first.
    if let Some(Overlay::Diff(diff_view)) = state.overlays.last_mut() {
        if diff_view.handle_action(action) {
            return Vec::new();
        }
        if action == Action::Mark {
            let toggled = diff_view.toggle_seen();
            return Vec::from_iter(
                toggled.map(|(digest, is_seen)| AppEffect::SetChecked(digest, is_seen)),
            );
        }
    }

    let page_step = state.page_height.get().max(2) as isize - 1;
    let has_overlay = !state.overlays.is_empty();
    match action {
        Action::Down => state.scroll_by(1),
        Action::Up => state.scroll_by(-1),
        Action::PageDown => state.scroll_by(page_step),
        Action::PageUp => state.scroll_by(-page_step),
        Action::Top => state.scroll_by(isize::MIN),
        Action::Bottom => state.scroll_by(isize::MAX / 2),
        Action::Right | Action::Left if !has_overlay => {
            cycle_pane_or_section(state, action == Action::Right)
        }
        Action::Tab(tab) => switch_tab(state, tab),
        Action::Zoom if let Some(Overlay::Diff(diff_view)) = state.overlays.last() => {
            state.open_page("Detail", PageContent::Live(diff_view.request.target.clone()), None);
        }
        Action::Zoom => state.is_zoomed ^= true,
        Action::Filter if matches!(state.overlays.last(), None | Some(Overlay::Diff(_))) => {
            state.open_input("/", InputPurpose::Filter, "");
        }

        Action::Back | Action::Quit if has_overlay => _ = state.overlays.pop(),
        // Closing also cancels a fetch that has not opened yet.
        Action::Back | Action::Quit if state.pending_fetch.is_some() => state.pending_fetch = None,
        Action::Back => {
            state.is_zoomed = false;
            state.marked_subjects.clear();
            state.reviewed_digests.clear();
            return apply_filter(state, String::new(), false);
        }
        Action::Quit
            if !state.marked_subjects.is_empty()
                && state.marked_subjects != state.quit_warning_subjects =>
        {
            warn_about_unsigned_marks(state)
        }
        Action::Quit => return vec![AppEffect::Quit],

        Action::Help => state.open_page("Keys", PageContent::Static(build_help_page(state)), None),
        Action::Alarms => {
            state.open_page("Alerts", PageContent::Live(ItemTarget::HealthIssues), None)
        }
        Action::Agents => state.open_page("Agents", PageContent::Live(ItemTarget::Agents), None),
        Action::Palette => open_command_palette(state),
        Action::Themes => open_theme_picker(state),

        Action::Rerun => return toggle_reruns(state),
        Action::Cancel => return vec![AppEffect::CancelJob],
        Action::Lock => return vec![AppEffect::LockKey],
        Action::Quality => {
            state.set_status_message(StyleRole::Accent, "Reading the last two months…");
            return request_fetch(state, FetchRequest::Quality);
        }
        Action::Worktrees => {
            state.set_status_message(StyleRole::Accent, "Reading the worktrees…");
            return request_fetch(state, FetchRequest::Worktrees);
        }
        Action::Reload => {
            return vec![AppEffect::Reload, AppEffect::Terminal(TerminalRequest::Redraw)];
        }
        Action::Suspend => return vec![AppEffect::Terminal(TerminalRequest::Suspend)],

        // Project actions are ignored while the user is reviewing a stamp.
        _ if state.overlays.iter().any(|overlay| matches!(overlay, Overlay::Stamp(_))) => {}
        _ if let Some(view) = state.view.clone() => {
            return handle_project_action(state, &view, action);
        }
        _ => {}
    }
    Vec::new()
}

/// Warns before quitting: an unsigned approval is only a mark, and marks are lost on exit.
fn warn_about_unsigned_marks(state: &mut AppState) {
    state.quit_warning_subjects = state.marked_subjects.clone();

    let keymap = &state.preferences.keymap;
    let sign_key = keymap.primary_key(Action::Stamp);
    let quit_key = keymap.primary_key(Action::Quit);
    let count = state.marked_subjects.len();
    state.set_status_message(
        StyleRole::Warn,
        format!("{count} marked and not signed: {sign_key} signs, {quit_key} again quits."),
    );
}

fn open_theme_picker(state: &mut AppState) {
    let themes = state.preferences.themes.iter().enumerate();
    let choices = themes
        .map(|(index, theme)| (vec![unstyled(&theme.name)], PickerChoice::Theme(index)))
        .collect();
    state.open_picker("Themes", choices, state.preferences.theme_index);
}

fn toggle_reruns(state: &mut AppState) -> Vec<AppEffect> {
    state.rerun_override = Some(!state.is_rerun_enabled());
    state.last_rerun = None;

    let message = if state.is_rerun_enabled() {
        "Accepted build and test commands now run again on each change."
    } else {
        "Checks run only when asked."
    };
    state.set_status_message(StyleRole::Accent, message);
    // Loading the next view starts any checks that are due.
    vec![AppEffect::Reload]
}

/// Applies the `choice` that the user selected in a picker.
pub fn apply_picker_choice(state: &mut AppState, choice: PickerChoice) -> Vec<AppEffect> {
    match choice {
        PickerChoice::Action(action) => dispatch_action(state, action),
        PickerChoice::Theme(index) => {
            state.preferences.theme_index = index;
            vec![AppEffect::SaveTheme(state.preferences.themes[index].name.clone())]
        }
        PickerChoice::NewPersistentNote => {
            state.open_input(
                "Standing note",
                InputPurpose::PersistentNote,
                "it is in every briefing until you drop it",
            );
            Vec::new()
        }
        PickerChoice::Location(path, line) => go_to_location(state, path, line),
        PickerChoice::Fetch(request) => request_fetch(state, request),
        PickerChoice::Effect(effect) => dispatch_effect(state, effect),
    }
}

/// Filters the list by `query` immediately. In a diff, jumps to a match only if `is_confirmed`.
pub fn apply_filter(state: &mut AppState, query: String, is_confirmed: bool) -> Vec<AppEffect> {
    if let Some(Overlay::Diff(diff_view)) = state.overlays.last_mut() {
        diff_view.search_query = query;
        if is_confirmed && !diff_view.go_to_match(true) {
            state.set_status_message(StyleRole::Warn, "Nothing matches.");
        }
    } else {
        state.focused_list_mut().filter = query;
        state.rebuild_lists();
    }

    Vec::new()
}

fn open_command_palette(state: &mut AppState) {
    let keymap = &state.preferences.keymap;
    let is_in_diff = matches!(state.overlays.last(), Some(Overlay::Diff(_)));
    let is_listed = |binding: &&KeyBinding| match binding.scope {
        ActionScope::Command | ActionScope::Global => true,
        ActionScope::Diff => is_in_diff,
        ActionScope::Navigation => {
            matches!(binding.action, Action::Tab(_) | Action::Filter | Action::Zoom)
        }
    };
    let build_choice = |binding: &KeyBinding| {
        let line = styled(StyleRole::Code, pad_to_width(keymap.primary_key(binding.action), 7))
            .with_span(StyleRole::Text, &binding.help)
            .with_span(StyleRole::Dim, format!("  {}", binding.name));
        (vec![line], PickerChoice::Action(binding.action))
    };

    let choices = keymap.bindings().filter(is_listed).map(build_choice).collect();
    state.open_picker("Commands", choices, 0);
}

fn switch_tab(state: &mut AppState, tab: usize) {
    if state.focused_pane.tab == COCKPIT_TAB {
        state.last_cockpit_pane = state.focused_pane;
    }
    state.focused_pane =
        if tab == COCKPIT_TAB { state.last_cockpit_pane } else { PaneId { tab, index: 0 } };

    state.overlays.retain(|overlay| matches!(overlay, Overlay::Stamp(_)));
    state.rebuild_lists();
}

fn cycle_pane_or_section(state: &mut AppState, is_forward: bool) {
    let pane_count = TABS[state.focused_pane.tab].panes.len();
    if pane_count > 1 {
        state.focused_pane.index =
            (state.focused_pane.index + if is_forward { 1 } else { pane_count - 1 }) % pane_count;
        return;
    }

    let list = state.focused_list_mut();
    let headings: Vec<usize> = (0..list.items.len())
        .filter(|&index| list.items[index].target == ItemTarget::Heading)
        .collect();
    let next_heading = if is_forward {
        headings
            .iter()
            .find(|heading_index| **heading_index > list.selected_index)
            .or(headings.first())
    } else {
        headings
            .iter()
            .rfind(|heading_index| **heading_index + 1 < list.selected_index)
            .or(headings.last())
    };
    list.select_index(next_heading.copied().unwrap_or(list.selected_index), true);
}

fn build_help_page(state: &AppState) -> Vec<StyledLine> {
    let mut lines = Vec::new();
    for (scope, title) in ActionScope::ALL {
        let bindings = state.preferences.keymap.bindings().filter(|binding| binding.scope == scope);
        let rows = bindings.map(|binding| {
            with_prefix(StyleRole::Code, format!("{:<9} ", binding.keys.join(" ")), &binding.help)
        });
        lines.extend(
            std::iter::once(styled(StyleRole::Accent, title))
                .chain(rows)
                .chain([StyledLine::default()]),
        );
    }

    let legend = [
        (
            "rows     ",
            "✓ pass  ✗ fail  ! warn  ~ stale  ◐ running  E could not run  ? not known  – waived",
        ),
        ("claimed  ", "● active  ✓ done  ■ blocked  – dropped  · to do"),
        (
            "verified ",
            "★ earned: it fails without the work  ☆ hollow: it passes without  ? a guess",
        ),
        ("opinion  ", "+ met  ! unmet  ? unsure: a model's word, and no fact"),
        ("approved ", "✓ approved  ← revise  ✗ rejected  ~ void  ? waits for you"),
    ];

    lines
        .into_iter()
        .chain([styled(StyleRole::Accent, "Marks")])
        .chain(legend.map(|(name, description)| with_prefix(StyleRole::Code, name, description)))
        .collect()
}
