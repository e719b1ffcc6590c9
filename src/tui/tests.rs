//! Tests of every screen and its key handling, against a fixed project and clock.

use std::sync::Arc;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use unicode_width::UnicodeWidthStr;

use super::dialogs::overlay::{Overlay, PageContent};
use super::draw::draw_screen;
use super::environment::ColorSupport;
use super::settings::action::Action;
use super::settings::keymap::parse_key;
use super::settings::preferences::Preferences;
use super::state::AppState;
use super::state::diff_view::DiffView;
use super::state::effect::{AppEffect, AppEvent, FetchRequest, FetchResponse, JobKind};
use super::style::text::unstyled;
use super::tabs::pane::ProjectView;
use super::update::events::update_state;
use crate::checks::consent::ConsentRequest;
use crate::config::settings::ListSchemaOverrides;
use crate::git::object_id::{Blob, Commit, FileChange, ObjectId};
use crate::git::tree_snapshot::WorkTreeSnapshot;
use crate::history::baseline::{Baseline, BaselineSource, Baselines};
use crate::history::diff::{Diff, DiffLine, DiffLineKind, FileDiff};
use crate::history::revision::{ListChange, ListVersion, Revision};
use crate::history::{History, ReviewHistory, SessionHistory};
use crate::plan::identity::FeatureRef;
use crate::plan::read::parse_plan_bytes;
use crate::progress_log::parse_log;
use crate::project::snapshot::{CheckoutState, ProjectSnapshot, ProjectState};
use crate::proof::attribution::feature_commits::{AttributedCommit, Attribution, FeatureCommits};
use crate::stamps::ledger::encoding::RecordVerifier;
use crate::stamps::ledger::signers::parse_signers;
use crate::stamps::record::Ledger;
use crate::stamps::signing::prepare_stamps;
use crate::util::digest::Digest;
use crate::util::time::{Clock, UnixMillis};

fn build_test_view() -> Arc<ProjectView> {
    let list = r#"[{"id": "F1", "title": "Search by name", "status": "done", "verify": "make test", "evidence": "tests pass", "steps": ["Type tea"]},
        {"id": "F2", "title": "購物車 🛒 giỏ hàng", "status": "active", "steps": ["Add one"]}, {"id": "F3", "title": "Check out", "status": "todo", "depends": ["F2"]},
        {"id": "F4", "title": "Pay by card", "status": "blocked", "blocker": "no account"}]"#;

    let parse_list = |text: &str| {
        Arc::new(parse_plan_bytes("", &ListSchemaOverrides::default(), text.as_bytes()).unwrap().0)
    };

    let timestamp = UnixMillis::from_seconds(1_700_000_000);
    let head = ObjectId("a".repeat(40));
    let read_fixture = |name: &str| {
        std::fs::read_to_string(format!(
            "{}/tests/fixtures/format-1/shared/{name}",
            env!("CARGO_MANIFEST_DIR")
        ))
        .unwrap()
    };

    let project_id = Some(read_fixture("project").trim().to_owned());
    let trusted_keys = vec![parse_signers(&read_fixture("signers")).remove(0).1];

    let records = RecordVerifier::default()
        .parse_ledger(&read_fixture("approvals.jsonl"), project_id.as_deref(), &trusted_keys)
        .0;
    let mut state = ProjectState::from_list(Some(parse_list(list)));
    state.repo = Some(Ok(CheckoutState {
        head: Some(head.clone()),
        branch: Some("main".into()),
        pending_operation: None,
    }));

    state.logs.main = Some(
        parse_log("progress.md", b"## Session 1\nBuilt **search**.\n- Next: the cart\n").into(),
    );
    state.workflow.ledger = Ledger { project_id, records, trusted_keys, ..Ledger::default() };

    let commit = Commit {
        id: head.clone(),
        is_merge: false,
        timestamp,
        author: "Agent".into(),
        subject: "F1: search".into(),
        body: String::new(),
    };

    let changes = vec![FileChange {
        path: "debug.log".into(),
        old_path: None,
        old: None,
        new: Some(Blob { mode: Blob::FILE, id: head.clone() }),
    }];

    let list_change = ListChange {
        path: "features.json".into(),
        is_current: true,
        is_archived: false,
        before: ListVersion::Parsed(parse_list(
            &list.replace("done", "todo").replace("Type tea", "Type tea twice"),
        )),
        after: ListVersion::Parsed(parse_list(list)),
    };

    let attributed_commit = AttributedCommit {
        commit: Some(commit.clone().into()),
        changes: changes.clone().into(),
        ..AttributedCommit::default()
    };
    let feature_commits =
        FeatureCommits { exclusive: vec![attributed_commit.into()], ..Default::default() };
    let features =
        vec![(FeatureRef::from_feature(&parse_list(list).features[0]), feature_commits.into())];
    let attribution = Attribution { features, read_error: None };

    let revision = Revision {
        commit: Some(commit.clone().into()),
        changes: changes.clone().into(),
        list_changes: vec![list_change],
        log_headings: vec!["Session 1".into()],
        ..Revision::default()
    };

    let baseline = Baseline {
        commit: Some(head),
        source: BaselineSource::Init,
        timestamp: Some(timestamp),
        ..Baseline::default()
    };
    let history = History {
        baselines: Baselines { review: baseline.clone(), session: baseline },
        recent_commits: vec![commit],
        review: ReviewHistory {
            revisions: vec![revision.into()],
            changes,
            ..ReviewHistory::default()
        },
        session: SessionHistory::default(),
        tree_read_at: UnixMillis::default(),
    };

    let snapshot = ProjectSnapshot {
        clock: Clock { now: timestamp, zone: jiff::tz::TimeZone::UTC },
        state: state.into(),
        tree: Ok(WorkTreeSnapshot::default()).into(),
        history: Ok(history).into(),
        attribution: Ok(attribution).into(),
        running_check: None,
        baselines: None,
    };
    Arc::new(ProjectView::new(snapshot, Default::default()))
}

fn press_keys(state: &mut AppState, keys: &str) -> Vec<AppEffect> {
    let create_key_event =
        |key| AppEvent::Input(crossterm::event::Event::Key(parse_key(key).unwrap()));
    keys.split_whitespace().flat_map(|key| update_state(state, create_key_event(key))).collect()
}

fn build_diff_line(kind: DiffLineKind, text: &str) -> DiffLine {
    DiffLine {
        kind,
        new_number: 7,
        text: text.into(),
        changed_ranges: Vec::new(),
        old_number: 7,
        distance_to_change: 0,
        paired_index: None,
        is_moved: false,
        is_uncovered: false,
    }
}

fn build_test_diff() -> Diff {
    let lines = vec![
        build_diff_line(DiffLineKind::Removed, "let total = 0;"),
        build_diff_line(DiffLineKind::Added, &"let total = sum(); ".repeat(4)),
    ];

    let file = FileDiff {
        path: "cart.rs".into(),
        old_path: None,
        status_letter: 'M',
        content_digest: Digest::default(),
        added_line_count: 1,
        removed_line_count: 1,
        fold_reason: None,
        sides: Default::default(),
        lines,
    };
    Diff { files: vec![file] }
}

/// Replaces the executor: feeds the result of each of `effects` back into `state` synchronously.
fn simulate_effects(state: &mut AppState, effects: Vec<AppEffect>) {
    let view = state.view.clone().unwrap();
    for effect in effects {
        let event = match effect {
            AppEffect::PrepareStamp(target) => AppEvent::StampPrepared(
                prepare_stamps(&view.snapshot, &view.report, &target)
                    .map(|prepared| (prepared, false)),
            ),
            AppEffect::Fetch(request_id, FetchRequest::Diff { request, .. }) => {
                let diff_view = DiffView::new(request, build_test_diff(), Vec::new());
                AppEvent::Fetched(request_id, Ok(FetchResponse::Diff(diff_view.into())))
            }
            AppEffect::RunJob(_, JobKind::Checks(checks)) => AppEvent::ConsentRequired(
                vec![ConsentRequest {
                    check: checks[0].clone(),
                    digest: Digest::default(),
                    scripts: Vec::new(),
                }],
                JobKind::Checks(checks),
            ),
            _ => continue,
        };
        update_state(state, event);
    }
}

/// Presses `keys` on a new state, completing each key's effects before the next key.
fn build_state_after_keys(keys: &str) -> AppState {
    let (preferences, problems) = Preferences::parse("", &[], ColorSupport::TrueColor);
    assert_eq!(problems, [""; 0]);
    let mut state = AppState::new(preferences);
    update_state(&mut state, AppEvent::ViewLoaded(build_test_view()));

    for key in keys.split_whitespace() {
        let effects = press_keys(&mut state, key);
        simulate_effects(&mut state, effects);
    }
    state
}

/// Joins `cells` into a line, skipping the cell that follows each double-width character.
fn render_row(cells: &[ratatui::buffer::Cell]) -> String {
    cells
        .iter()
        .enumerate()
        .filter(|(column, _)| *column == 0 || cells[column - 1].symbol().width() < 2)
        .map(|(_, cell)| cell.symbol())
        .collect::<String>()
        .trim_end()
        .to_owned()
        + "\n"
}
fn render_to_string(state: &AppState, width: u16, height: u16) -> String {
    let mut buffer = Buffer::empty(Rect::new(0, 0, width, height));
    draw_screen(state, &mut buffer);

    buffer.content.chunks(width.max(1).into()).map(render_row).collect()
}

const SCREENS: [(&str, &str); 12] = [
    ("cockpit", ""),
    ("board", "2 j"),
    ("review", "3"),
    ("log", "4"),
    ("stamps", "5"),
    ("detail", "tab j j j enter"),
    ("help", "?"),
    ("stamp", "s o k enter"),
    ("diff", "3 d"),
    ("consent", "j r"),
    ("note", "n h i"),
    ("palette", ": s t a m p"),
];

#[test]
fn every_screen_at_three_sizes() {
    for (name, keys) in SCREENS {
        let state = build_state_after_keys(keys);
        insta::assert_snapshot!(
            name,
            [(40, 15), (80, 24), (140, 40)]
                .map(|(width, height)| render_to_string(&state, width, height))
                .join("\n")
        );
    }
}

#[test]
fn the_essentials_are_in_view_at_every_size_and_no_size_panics() {
    for state in SCREENS.map(|(_, keys)| build_state_after_keys(keys)) {
        for (width, height) in [0, 1, 29, 30, 40, 79, 80, 100, 250]
            .into_iter()
            .flat_map(|width| [0, 1, 10, 15, 19, 70].map(|height| (width, height)))
        {
            let screen = render_to_string(&state, width, height);
            let is_summary_visible = screen.replace("clean exit", "exit").contains("● F2 · ✗ exit");
            assert!(width < 40 || height < 15 || is_summary_visible, "{screen}");
        }
    }
}

#[test]
fn ascii_mode_draws_nothing_else_of_its_own() {
    for mut state in SCREENS.map(|(_, keys)| build_state_after_keys(keys)) {
        state.preferences.is_ascii_only = true;
        let screen = render_to_string(&state, 140, 70);
        assert!(screen.chars().all(|c| c.is_ascii() || "購物車🛒ỏà".contains(c)), "{screen}");
    }
}

/// Scans the source, which also covers the screens that key presses alone cannot open.
#[test]
fn every_glyph_in_the_source_of_the_screen_has_an_ascii_form() {
    let source_directory = concat!(env!("CARGO_MANIFEST_DIR"), "/src/tui");
    let sources = ["dialogs", "draw", "style", "tabs", "update"]
        .into_iter()
        .flat_map(|module| ignore::Walk::new(format!("{source_directory}/{module}")))
        .filter_map(|entry| std::fs::read_to_string(entry.unwrap().path()).ok());

    let mut glyphs = String::new();
    for source in sources {
        let code = source.split("#[cfg(test)]").next().unwrap();
        glyphs.extend(
            code.chars()
                .filter(|c| !c.is_ascii() && !glyphs.contains(*c))
                .collect::<std::collections::BTreeSet<_>>(),
        );
    }

    let mut state = build_state_after_keys("");
    state.preferences.is_ascii_only = true;
    state.open_page("Glyphs", PageContent::Static(vec![unstyled(&glyphs)]), None);
    let screen = render_to_string(&state, 70, 20);
    assert!(glyphs.contains('▁') && screen.is_ascii(), "{screen}");
}

#[test]
fn keys_are_rebound_and_a_broken_file_names_its_line() {
    let (preferences, problems) = Preferences::parse(
        "theme = \"mine\"\n[keys]\nstamp = \"r\"\n",
        &[("mine".into(), "\npas = \"red\"".into())],
        ColorSupport::None,
    );
    assert_eq!(preferences.keymap.find_action(parse_key("r").unwrap(), false), Some(Action::Stamp));
    assert!(problems[0].contains("line 2") && problems[0].contains("`pass`"));

    let (preferences, problems) =
        Preferences::parse("[keys]\nstamp = \"no such key\"\n", &[], ColorSupport::TrueColor);
    assert!(problems[0].contains("line 2") && preferences.keymap.primary_key(Action::Stamp) == "s");
}

fn get_open_diff_title(state: &AppState) -> Option<&str> {
    state.overlays.iter().find_map(|overlay| match overlay {
        Overlay::Diff(diff_view) => Some(diff_view.request.title.as_str()),
        _ => None,
    })
}

#[test]
fn a_slow_diff_opens_only_where_it_was_asked_for() {
    let cases = [
        ("", true),
        ("j", true),
        ("esc", false),
        ("q", false),
        ("4", false),
        ("n h i", false),
        ("? esc", true),
        ("4 3", false),
    ];

    for (intervening_keys, should_open) in cases {
        let mut state = build_state_after_keys("3");
        let fetch_effects = press_keys(&mut state, "d");
        let other_effects = press_keys(&mut state, intervening_keys);
        simulate_effects(&mut state, fetch_effects);

        assert_eq!(get_open_diff_title(&state).is_some(), should_open, "{intervening_keys}");
        assert!(
            !other_effects.iter().any(|effect| matches!(effect, AppEffect::Quit)),
            "{intervening_keys}"
        );
    }
}

#[test]
fn the_next_stop_of_a_review_waits_for_a_note_to_be_sent() {
    let mut state = build_state_after_keys("3 d");
    let fetch_effects = press_keys(&mut state, "a n");
    simulate_effects(&mut state, fetch_effects);
    assert_eq!(get_open_diff_title(&state), get_open_diff_title(&build_state_after_keys("3 d")));

    press_keys(&mut state, "h i enter");
    assert_ne!(get_open_diff_title(&state), get_open_diff_title(&build_state_after_keys("3 d")));
    assert_eq!(get_open_diff_title(&state), get_open_diff_title(&build_state_after_keys("3 d a")));
}

#[test]
fn of_two_diffs_that_come_out_of_order_the_one_asked_for_last_stays() {
    let mut state = build_state_after_keys("3");
    let first_effects = press_keys(&mut state, "d");
    let last_effects = press_keys(&mut state, "j d");
    simulate_effects(&mut state, last_effects);
    simulate_effects(&mut state, first_effects);

    assert_ne!(
        get_open_diff_title(&build_state_after_keys("3 d")),
        get_open_diff_title(&build_state_after_keys("3 j d"))
    );
    assert_eq!(get_open_diff_title(&state), get_open_diff_title(&build_state_after_keys("3 j d")));
}

#[test]
fn leaving_a_review_before_its_next_stop_has_opened_keeps_the_warning_and_the_marks() {
    let mut state = build_state_after_keys("3 d");
    let fetch_effects = press_keys(&mut state, "a");
    assert!(matches!(fetch_effects[..], [AppEffect::Fetch(..)]));

    press_keys(&mut state, "q q");
    simulate_effects(&mut state, fetch_effects);
    assert!(render_to_string(&state, 140, 40).contains("1 marked and not signed"));
    assert!(matches!(press_keys(&mut state, "q")[..], [AppEffect::Quit]));
}

#[test]
fn a_letter_of_a_note_is_never_taken_for_consent() {
    let mut state = build_state_after_keys("j");
    let run_effects = press_keys(&mut state, "r n");
    simulate_effects(&mut state, run_effects);

    let note_effects = press_keys(&mut state, "y e s enter");
    assert!(matches!(&note_effects[..], [AppEffect::SendNote { text, .. }] if text == "yes"));
    assert!(render_to_string(&state, 140, 40).contains("Run these commands?"));
    assert!(
        matches!(&press_keys(&mut state, "y")[..], [AppEffect::RunJob(accepted, _)] if accepted.len() == 1)
    );
}

#[test]
fn a_question_about_other_work_waits_for_the_stamp_dialog_to_close() {
    let mut state = build_state_after_keys("j");
    let run_effects = press_keys(&mut state, "r P");
    simulate_effects(&mut state, run_effects);

    assert!(press_keys(&mut state, "y e s").is_empty());
    assert_eq!(state.stamp_form_mut().unwrap().note.lines(), ["yes"]);
    press_keys(&mut state, "esc");
    assert!(render_to_string(&state, 140, 40).contains("Run these commands?"));
}
