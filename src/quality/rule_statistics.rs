//! Computes how often each rule and guardrail triggered, and outcomes before and after it changed.

use super::metrics::{QualityInputs, Ratio, RuleStatistics};
use crate::config::settings::{Config, WorkflowRule};
use crate::git::object_id::Commit;
use crate::guardrails::rule::{ChangedLines, Guardrail};
use crate::guardrails::statistics::{adds_guardrail_match, list_denial_times};
use crate::monitor::journal::{DenialSource, JournalEventKind, StopOutcome};
use crate::project::snapshot::ProjectState;
use crate::stamps::record::StampVerdict;
use crate::stamps::subjects::feature::FeaturePayload;

const RULES: [WorkflowRule; 6] = [
    WorkflowRule::Wip,
    WorkflowRule::DoneNeedsVerify,
    WorkflowRule::CriteriaLocked,
    WorkflowRule::CleanExit,
    WorkflowRule::PlanFirst,
    WorkflowRule::PushNeedsStamp,
];

/// Returns the statistics of the workflow rules and of the guardrails.
pub fn compute_all_statistics(
    state: &ProjectState,
    inputs: &QualityInputs,
) -> (Vec<RuleStatistics>, Vec<RuleStatistics>) {
    let guardrail_statistics = state
        .settings
        .config
        .guardrails
        .iter()
        .map(|guardrail| compute_guardrail_statistics(state, inputs, guardrail));
    (
        RULES.map(|rule| compute_rule_statistics(state, inputs, rule)).into(),
        guardrail_statistics.collect(),
    )
}

fn compute_rule_statistics(
    state: &ProjectState,
    inputs: &QualityInputs,
    rule: WorkflowRule,
) -> RuleStatistics {
    let events = state.worktrees().flat_map(|worktree| worktree.journal.iter());
    let blocked_stops = events.filter(|event| {
        matches!(event.kind, JournalEventKind::Stop { outcome: StopOutcome::Blocked, .. })
    });
    let trigger_count = match rule {
        WorkflowRule::CleanExit => blocked_stops.count(),
        _ => list_denial_times(state, &DenialSource::Rule(rule.to_string())).len(),
    };

    let change_commit = find_last_config_change(inputs, |config| config.rules.mode(rule));
    let mode = state.settings.config.rules.mode(rule).to_string();
    build_statistics(
        rule.to_string(),
        mode,
        trigger_count,
        change_commit,
        collect_stamp_outcomes(state, change_commit),
    )
}

fn compute_guardrail_statistics(
    state: &ProjectState,
    inputs: &QualityInputs,
    guardrail: &Guardrail,
) -> RuleStatistics {
    let trigger_count =
        list_denial_times(state, &DenialSource::Guardrail(guardrail.name.clone())).len();
    let change_commit = find_last_config_change(inputs, |config| {
        config.guardrails.iter().any(|other| other.name == guardrail.name)
    });

    let outcomes = match guardrail.forbidden_pattern() {
        None => collect_stamp_outcomes(state, change_commit),
        Some(_) => {
            // Commits with the same timestamp are ordered by index.
            let commits = &inputs.corpus.commits;
            let newer = commits
                .iter()
                .position(|(commit, _)| Some(&commit.id) == change_commit.map(|change| &change.id));
            let case = |(index, (commit, lines)): (usize, &(Commit, Vec<ChangedLines>))| {
                let is_after = newer.map_or(
                    Some(commit.timestamp) > change_commit.map(|change| change.timestamp),
                    |newer| index < newer,
                );
                (is_after, adds_guardrail_match(guardrail, lines))
            };
            ("commits that added a match", commits.iter().enumerate().map(case).collect())
        }
    };
    build_statistics(
        guardrail.name.clone(),
        guardrail.rule.as_config_entry().0.into(),
        trigger_count,
        change_commit,
        outcomes,
    )
}

/// The outcome's label, and per case whether it followed the change and had the outcome.
type OutcomeSamples = (&'static str, Vec<(bool, bool)>);

fn collect_stamp_outcomes(state: &ProjectState, change_commit: Option<&Commit>) -> OutcomeSamples {
    let stamps = state.ledger.records.iter().map(|record| &record.stamp);
    let feature_stamps = stamps.filter(|stamp| {
        stamp.payload.downcast::<FeaturePayload>().is_some()
            && stamp.verdict != StampVerdict::Revoke
    });
    let cases = feature_stamps.map(|stamp| {
        (
            Some(stamp.timestamp) > change_commit.map(|commit| commit.timestamp),
            stamp.verdict != StampVerdict::Approve,
        )
    });
    ("features sent back", cases.collect())
}

fn build_statistics(
    name: String,
    mode: String,
    trigger_count: usize,
    change_commit: Option<&Commit>,
    (outcome, cases): OutcomeSamples,
) -> RuleStatistics {
    let compute_ratio = |expected_is_after: bool| {
        let samples = cases.iter().filter(|(is_after, _)| *is_after == expected_is_after);
        change_commit.map(|_| Ratio::from_outcomes(samples.map(|(_, has_outcome)| *has_outcome)))
    };

    let before = compute_ratio(false);
    let after = compute_ratio(true);
    RuleStatistics {
        name,
        mode,
        trigger_count,
        changed_at: change_commit.map(|commit| commit.timestamp),
        outcome,
        before,
        after,
    }
}

/// Returns the latest commit that changed the config value that `get_value` extracts.
fn find_last_config_change<T: PartialEq>(
    inputs: &QualityInputs,
    get_value: impl Fn(&Config) -> T,
) -> Option<&Commit> {
    let mut previous = get_value(&Config::default());
    let mut latest = None;
    for (commit, config) in &inputs.configs {
        let current = get_value(config);
        if current != previous {
            (previous, latest) = (current, Some(commit));
        }
    }
    latest
}
