//! Invariants that each parser must satisfy for any input. The targets in `fuzz/` call them with
//! random input, and the tests replay the seeds.

mod reports;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::sync::Arc;

pub use self::reports::{fuzz_config, fuzz_evaluation, fuzz_runner_output, fuzz_transcript};
use crate::clients::event::{HookEventKind, parse_hook_event};
use crate::clients::patch::{apply_replacements, parse_file_patches};
use crate::clients::tool_call::ToolCall;
use crate::config::settings::ListSchemaOverrides;
use crate::guard::analyze::analyze_tool_call;
use crate::guard::protected_paths::ProtectedPaths;
use crate::history::revision::find_added;
use crate::plan::edit::{apply_state_change, apply_state_change_to_file};
use crate::plan::feature::{FeatureList, FeatureState};
use crate::plan::feature_matching::FeatureDiff;
use crate::plan::file_source::OverlaySource;
use crate::plan::format::{PlanSource, StateChangeRequest};
use crate::plan::formats::find_plan_path;
use crate::plan::read::{parse_plan, parse_plan_bytes};
use crate::progress_log::parse_log;
use crate::project::snapshot::ProjectState;
use crate::stamps::ledger::encoding::RecordVerifier;
use crate::stamps::ledger::signers::parse_signers;
use crate::stamps::record::LedgerRecord;
use crate::util::paths::UserDirs;
use crate::util::text;
use crate::workflow::board::build_board;
use crate::workflow::rules::find_edit_violations;

fn parse_fuzzed_list(bytes: &[u8]) -> Option<FeatureList> {
    parse_plan_bytes("features.json", &ListSchemaOverrides::default(), bytes)
        .ok()
        .map(|(list, _)| list)
}

/// Checks that a list that parses yields a board, matches itself and violates no edit rule.
pub fn fuzz_list(bytes: &[u8]) {
    let Some(list) = parse_fuzzed_list(bytes).map(Arc::new) else { return };

    let diff = FeatureDiff::new(&list, &list);
    assert!(diff.added.is_empty() && diff.removed.is_empty());

    let state = ProjectState::from_list(Some(list.clone()));
    assert!(
        build_board(&state, None, None).is_some_and(|board| board.completion.finished == 0),
        "finished without proof"
    );
    assert!(
        find_edit_violations(&state, &list, &list).is_empty(),
        "an edit that changes nothing breaks a rule"
    );
}

/// Checks that entry spans lie within the text and escaped headings have no control characters.
pub fn fuzz_log(bytes: &[u8]) {
    let log = parse_log("progress.md", bytes);
    for entry in &log.entries {
        assert!(log.text.get(entry.body_span.clone()).is_some());
        assert!(!text::escape_control_chars(&entry.heading).contains(text::is_control_or_bidi));
    }
}

/// Checks that only lines signed by the fixture's key are accepted as records.
pub fn fuzz_ledger(bytes: &[u8]) {
    const SIGNED: &str = include_str!("../../tests/fixtures/format-1/shared/approvals.jsonl");
    const SIGNERS: &str = include_str!("../../tests/fixtures/format-1/shared/signers");
    const PROJECT: &str = include_str!("../../tests/fixtures/format-1/shared/project");
    static STAMPS: std::sync::OnceLock<Vec<Arc<LedgerRecord>>> = std::sync::OnceLock::new();

    let keys: Vec<String> = parse_signers(SIGNERS).into_iter().map(|(_, key)| key).collect();
    let parse_records =
        |text: &str| RecordVerifier::default().parse_ledger(text, Some(PROJECT.trim()), &keys).0;
    let signed = STAMPS.get_or_init(|| parse_records(SIGNED));
    let text = String::from_utf8_lossy(bytes);
    assert!(!signed.is_empty());
    for record in parse_records(&text) {
        assert!(
            signed.iter().any(|signed_record| signed_record.id == record.id
                && signed_record.stamp == record.stamp)
        );
    }
    parse_signers(&text);
}

/// Builds paths in directories that do not exist, so that results are independent of the host.
fn build_fake_protected_paths() -> ProtectedPaths {
    let home = Path::new("/nonexistent/home");
    ProtectedPaths {
        root: "/nonexistent/project".into(),
        dirs: UserDirs::from_home(home, home.join("bin/countersign")),
        key_paths: vec![home.join(".config/countersign/key")],
    }
}

/// Suppresses the panic hook for the shell parser. The fuzzer aborts on any panic, but the guard
/// catches these and denies the call.
fn ignore_shell_parser_panics() {
    static ONCE: std::sync::Once = std::sync::Once::new();
    ONCE.call_once(|| {
        let previous_hook = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            if panic.location().is_none_or(|location| !location.file().contains("brush-parser")) {
                previous_hook(panic);
            }
        }));
    });
}

fn is_denied(call: &ToolCall) -> bool {
    ignore_shell_parser_panics();
    let protected = build_fake_protected_paths();
    analyze_tool_call(call, &protected.root, &protected)
        .map_or(true, |analysis| analysis.violation.is_some())
}

/// Returns whether `bytes` would parse slowly. The hook denies and exits at its timeout, but here
/// the parser thread would continue and starve the fuzzer.
fn is_slow_to_parse(bytes: &[u8]) -> bool {
    let mut depth = 0usize;
    let is_deep = |byte: &u8| {
        depth = (depth + usize::from(*byte == b'{')).saturating_sub(usize::from(*byte == b'}'));
        depth > 6
    };
    bytes.iter().any(is_deep) || bytes.windows(4).filter(|word| word == b"case").count() > 6
}

/// Checks that every event is parsed or rejected, and that a file tool cannot write the ledger.
pub fn fuzz_hook_event(bytes: &[u8]) {
    const ORIGINAL_TEXT: &str = "{\n  \"passes\": false\n}\n";

    let Ok(HookEventKind::BeforeTool(call)) = parse_hook_event(bytes).map(|event| event.kind)
    else {
        return;
    };

    let is_denied = is_slow_to_parse(bytes) || is_denied(&call);
    match &call {
        ToolCall::Write { path, .. } | ToolCall::Edit { path, .. }
            if path.ends_with("/.countersign/approvals.jsonl") =>
        {
            assert!(is_denied)
        }
        ToolCall::Edit { replacements, .. } => _ = apply_replacements(ORIGINAL_TEXT, replacements),
        ToolCall::Patch(text) => {
            parse_file_patches(text).iter().for_each(|file| _ = file.apply(ORIGINAL_TEXT))
        }
        _ => {}
    }
}

/// Checks that no text after a forbidden command hides it, since a shell runs each line before it
/// reads the next.
pub fn fuzz_shell_guard(bytes: &[u8]) {
    let command = format!("rm .countersign/approvals.jsonl\n{}", String::from_utf8_lossy(bytes));
    assert!(is_slow_to_parse(bytes) || is_denied(&ToolCall::Shell { command, cwd: None }));
}

/// Checks that a plan in any external tool's format can be evaluated, and that a state change
/// modifies at most one line.
pub fn fuzz_plan(bytes: &[u8]) {
    const PATHS: [&str; 10] = [
        "specs/a/tasks.md",
        ".kiro/specs/a/tasks.md",
        "openspec/changes/a/tasks.md",
        "fix_plan.md",
        ".planning/ROADMAP.md",
        ".taskmaster/tasks/tasks.json",
        ".beads/issues.jsonl",
        "sprint-status.yaml",
        "tasks.yaml",
        "backlog/tasks/task-1 - a.md",
    ];

    for path in PATHS {
        let plan_id = find_plan_path(path).unwrap_or_default();
        let file_source = &OverlaySource { base: None, path, bytes: bytes.to_vec().into() };
        let source = PlanSource {
            plan_id: &plan_id,
            project_directory: "",
            schema_overrides: &ListSchemaOverrides::default(),
            file_source,
        };
        let Ok(list) = parse_plan(&source).map(|(list, _)| Arc::new(list)) else { continue };

        let diff = FeatureDiff::new(&list, &list);
        assert!(diff.added.is_empty() && diff.removed.is_empty());
        assert!(
            find_edit_violations(&ProjectState::from_list(Some(list.clone())), &list, &list)
                .is_empty()
        );

        let change = StateChangeRequest {
            index: bytes.len() % list.features.len().max(1),
            target_state: FeatureState::Done,
            reason: None,
        };
        if let Ok(Some((_, edited))) =
            apply_state_change(&source, &change).map(|edited| edited.updated_file)
        {
            let split_lines = |text: &[u8]| {
                text.split(|byte| *byte == b'\n').map(<[u8]>::to_vec).collect::<Vec<_>>()
            };
            assert!(
                list.format.is_json()
                    || find_added(&split_lines(bytes), &split_lines(&edited)).len() <= 1
            );
        }
    }
}

/// Checks that a state change affects only its target feature and changes no criteria.
pub fn fuzz_list_edit(bytes: &[u8]) {
    let Some(before) = parse_fuzzed_list(bytes).filter(|list| !list.features.is_empty()) else {
        return;
    };

    let index = bytes.len() % before.features.len();
    for (target_state, reason) in [
        (FeatureState::Done, Some("é \"ran\"")),
        (FeatureState::Blocked, Some("no key")),
        (FeatureState::Active, None),
    ] {
        let Ok(edited) = apply_state_change_to_file(
            "features.json",
            bytes,
            &StateChangeRequest { index, target_state, reason },
        ) else {
            continue;
        };

        let after = parse_fuzzed_list(&edited).unwrap_or_default();
        assert_eq!(before.features.len(), after.features.len());
        for (position, (old, new)) in before.features.iter().zip(&after.features).enumerate() {
            assert_eq!((&old.id, &old.criteria), (&new.id, &new.criteria));
            assert_eq!(
                new.state == FeatureState::Done,
                if position == index { target_state } else { old.state } == FeatureState::Done
            );
        }
    }
}
