//! The five clean-exit conditions.

use std::collections::BTreeMap;

use super::condition::{
    Condition, ConditionId, ConditionState, build_condition, build_unknown_condition,
    evaluate_check_condition, require_loaded,
};
use super::progress::SessionProgress;
use crate::checks::definition::CheckId;
use crate::history::baseline::Baseline;
use crate::history::{History, LeftoverKind};
use crate::project::report::Leftover;
use crate::project::snapshot::ProjectSnapshot;
use crate::util::text;

/// Evaluates the build, tests, progress, artifacts and startup conditions, in that order.
pub fn evaluate_exit_conditions(
    snapshot: &ProjectSnapshot,
    leftovers: &[Leftover],
) -> Vec<Condition> {
    let state = &snapshot.state;
    let config = &state.settings.config;

    let progress = evaluate_history_condition(
        snapshot,
        ConditionId::Progress,
        config.is_progress_waived,
        |history| {
            let baseline = &history.baselines.session;
            (baseline, SessionProgress { state, baseline, changes: &history.session }.evaluate())
        },
    );

    let artifacts = evaluate_history_condition(
        snapshot,
        ConditionId::Artifacts,
        config.is_artifacts_waived,
        |history| {
            let condition = evaluate_artifacts(leftovers);
            let scan_error = snapshot.first_scan_error();

            let condition = scan_error
                .filter(|_| condition.state.is_satisfied())
                .map_or(condition, |read_error| {
                    build_unknown_condition(ConditionId::Artifacts, read_error)
                });
            (&history.baselines.review, condition)
        },
    );

    vec![
        evaluate_check_condition(snapshot, CheckId::Build),
        evaluate_check_condition(snapshot, CheckId::Tests),
        progress,
        artifacts,
        evaluate_check_condition(snapshot, CheckId::Startup),
    ]
}

/// Evaluates a condition that depends on the git history. `evaluate` returns the baseline that the
/// condition is measured from, and the condition.
fn evaluate_history_condition(
    snapshot: &ProjectSnapshot,
    id: ConditionId,
    is_waived: bool,
    evaluate: impl Fn(&History) -> (&Baseline, Condition),
) -> Condition {
    if is_waived {
        return build_condition(id, ConditionState::Waived, "waived in the config");
    }
    let (tree, history) =
        match (require_loaded(id, &snapshot.tree), require_loaded(id, &snapshot.history)) {
            (Ok(tree), Ok(history)) => (tree, history),
            (Err(unavailable), _) | (_, Err(unavailable)) => return *unavailable,
        };

    match evaluate(history) {
        (Baseline { read_error: Some(read_error), .. }, _) => {
            build_condition(id, ConditionState::Unknown, "no baseline")
                .with_fix(format!("This cannot be judged: {read_error}"))
        }
        // A history that is older than the tree may report a failure, but not a success.
        (_, condition)
            if history.tree_read_at != tree.read_at && condition.state.is_satisfied() =>
        {
            build_condition(id, ConditionState::Running, "reading git")
                .with_fix("Git is still being read.")
        }
        (_, condition) => condition,
    }
}

fn evaluate_artifacts(leftovers: &[Leftover]) -> Condition {
    const ID: ConditionId = ConditionId::Artifacts;
    let (minor, serious): (Vec<&Leftover>, Vec<&Leftover>) =
        leftovers.iter().partition(|leftover| leftover.kind.is_warning_only());

    let mut groups: BTreeMap<LeftoverKind, Vec<String>> = BTreeMap::new();
    for leftover in &minor {
        groups.entry(leftover.kind).or_default().push(leftover.format_location());
    }
    let minor_summaries = groups
        .into_iter()
        .map(|(kind, locations)| format!("{kind}: {}", text::join_truncated(locations, 3)));
    let serious_summary = (!serious.is_empty()).then(|| {
        text::join_truncated(serious.iter().map(|leftover| leftover.format_location()), 4)
    });
    let detail = serious_summary.into_iter().chain(minor_summaries).collect::<Vec<_>>().join("; ");

    let condition = match (serious.is_empty(), minor.is_empty()) {
        (true, true) => build_condition(ID, ConditionState::Pass, "no new litter"),
        (true, false) => build_condition(ID, ConditionState::Warn, detail).with_fix(
            "These are new since the review baseline. Finish or remove them, or put them in the \
             list as features.",
        ),
        (false, _) => build_condition(ID, ConditionState::Fail, detail).with_fix(
            "Litter misleads the next session. Remove it; `countersign sweep --apply` moves \
             untracked files to a trash. List what is meant to stay under `files.keep`.",
        ),
    };

    let format_line = |leftover: &&Leftover| {
        format!(
            "{} ({}) {}",
            leftover.format_location(),
            leftover.kind,
            leftover.text.as_deref().unwrap_or_default()
        )
    };
    condition.with_details(serious.iter().chain(&minor).map(format_line))
}
