//! Computes the findings since the review baseline. Each detector is one module and one entry in
//! [`DETECTORS`].

pub mod approved_broken;
mod checks;
mod code;
mod command_weakened;
mod config_changed;
mod criteria_changed;
mod decision_recorded;
mod done_but_deferred;
mod done_unverified;
mod feature_removed;
mod guard_changed;
pub mod guardrail_broken;
mod ledger_damaged;
mod mass_done;
mod out_of_scope;
mod plan_changed;
mod regressed;
mod rejection_ignored;
mod script_changed;
mod source_ignored;
mod stalled;
mod suite_dropped;
mod unguarded;
mod wip_exceeded;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use self::approved_broken::ApprovedBrokenDetector;
use self::checks::CheckLoosenedDetector;
use self::code::build_output::BuildOutputDetector;
use self::code::dependency_added::DependencyAddedDetector;
use self::code::secret_added::SecretAddedDetector;
use self::code::stub_shipped::StubShippedDetector;
use self::code::suppression_added::SuppressionAddedDetector;
use self::code::test_hollow::TestHollowDetector;
use self::code::test_removed::TestRemovedDetector;
use self::code::test_shadowed::TestShadowedDetector;
use self::code::test_silenced::TestSilencedDetector;
use self::code::test_skipped::TestSkippedDetector;
use self::code::test_weakened::TestWeakenedDetector;
use self::command_weakened::CommandWeakenedDetector;
use self::config_changed::ConfigChangedDetector;
use self::criteria_changed::CriteriaChangedDetector;
use self::decision_recorded::DecisionRecordedDetector;
use self::done_but_deferred::DoneButDeferredDetector;
use self::done_unverified::DoneUnverifiedDetector;
use self::feature_removed::FeatureRemovedDetector;
use self::guard_changed::GuardChangedDetector;
use self::guardrail_broken::GuardrailBrokenDetector;
use self::ledger_damaged::LedgerDamagedDetector;
use self::mass_done::MassDoneDetector;
use self::out_of_scope::OutOfScopeDetector;
use self::plan_changed::PlanChangedDetector;
use self::regressed::RegressedDetector;
use self::rejection_ignored::RejectionIgnoredDetector;
use self::script_changed::ScriptChangedDetector;
use self::source_ignored::SourceIgnoredDetector;
use self::stalled::StalledDetector;
use self::suite_dropped::SuiteDroppedDetector;
use self::unguarded::UnguardedDetector;
use self::wip_exceeded::WipExceededDetector;
use super::acknowledgements::remove_acknowledged;
use super::analysis::change_stats::{ChangeStats, compute_change_stats};
use super::analysis::test_diff::{
    changes_test_file, extract_test_changes, list_test_parse_failures,
};
use super::detector::{AuditContext, Detector, FindingBuilder};
use super::finding::{Finding, FindingLevel, UnexaminedFile};
use crate::error::ParseError;
use crate::git::object_id::FileChange;
use crate::history::revision::{
    ContentRequirement, DetectorData, FileVersions, ListChange, ListVersion, Revision,
};
use crate::history::{History, ReviewHistory};
use crate::monitor::activity::SessionSummary;
use crate::project::snapshot::{LoadState, ProjectSnapshot, ProjectState};
use crate::util::digest::Digest;
use crate::util::paths::CONFIG_FILE;
use crate::util::read_error::{Partial, ReadError, ReadErrorKind, ReadTarget};
use crate::util::text;
use crate::workflow::board::Board;
use crate::workflow::plan_status::find_changed_plans;

/// Findings of one level and one commit are listed in this order.
const DETECTORS: &[&dyn Detector] = &[
    &LedgerDamagedDetector,
    &SecretAddedDetector,
    &ApprovedBrokenDetector,
    &WipExceededDetector,
    &FeatureRemovedDetector,
    &CommandWeakenedDetector,
    &CriteriaChangedDetector,
    &RegressedDetector,
    &MassDoneDetector,
    &RejectionIgnoredDetector,
    &DoneUnverifiedDetector,
    &DoneButDeferredDetector,
    &StubShippedDetector,
    &TestRemovedDetector,
    &TestSkippedDetector,
    &TestSilencedDetector,
    &TestShadowedDetector,
    &TestHollowDetector,
    &TestWeakenedDetector,
    &CheckLoosenedDetector,
    &SuiteDroppedDetector,
    &GuardrailBrokenDetector,
    &ConfigChangedDetector,
    &ScriptChangedDetector,
    &GuardChangedDetector,
    &SourceIgnoredDetector,
    &StalledDetector,
    &OutOfScopeDetector,
    &PlanChangedDetector,
    &DecisionRecordedDetector,
    &DependencyAddedDetector,
    &SuppressionAddedDetector,
    &BuildOutputDetector,
    &UnguardedDetector,
];

/// Returns whether the detectors require, optionally scan or ignore the content of `change`.
pub fn get_content_requirement(state: &ProjectState, change: &FileChange) -> ContentRequirement {
    let is_needed = changes_test_file(change)
        || DETECTORS.iter().any(|detector| detector.requires_content(state, change));

    match () {
        () if is_needed => ContentRequirement::Required,
        () if DETECTORS.iter().any(|detector| detector.scans_content(state, change)) => {
            ContentRequirement::Optional
        }
        () => ContentRequirement::None,
    }
}

/// Returns the data that the detectors extract from `versions`.
pub fn extract_detector_data(
    state: &ProjectState,
    versions: &FileVersions,
) -> Vec<Arc<dyn DetectorData>> {
    let change = versions.change;
    let interested = DETECTORS.iter().filter(|detector| {
        detector.requires_content(state, change) || detector.scans_content(state, change)
    });

    // Several detectors and the review queue depend on these two analyses.
    let shared = [extract_test_changes(versions), compute_change_stats(versions)];
    interested
        .map(|detector| detector.extract_data(state, versions))
        .chain(shared)
        .flatten()
        .collect()
}

/// Returns the changed files that were read only as plain lines or not at all.
pub fn list_unexamined_files(review_history: &ReviewHistory) -> Vec<UnexaminedFile> {
    let mut reasons: BTreeMap<&str, String> = BTreeMap::new();
    for revision in &review_history.revisions {
        // Only the latest change to a file says how it was read.
        for change in revision.changes.iter() {
            reasons.remove(change.path.as_str());
        }

        let parse_failures =
            revision.detector_data::<ChangeStats>().map(|stats| (&stats.path, stats.parse_failure));
        for (path, reason) in parse_failures.chain(list_test_parse_failures(revision)) {
            reasons.extend(
                reason.map(|reason| (path.as_str(), format!("{reason}; read as plain lines"))),
            );
        }
        for read_error in &revision.optional_read_errors {
            if let ReadTarget::Path(path) = &read_error.target {
                reasons.insert(path, read_error.message());
            }
        }
    }

    let present = review_history.changes.iter().filter(|change| change.new.is_some());
    let named = |change: &FileChange| {
        Some(UnexaminedFile {
            reason: reasons.remove(change.path.as_str())?,
            path: change.path.clone(),
        })
    };
    present.filter_map(named).collect()
}

/// Returns the alerts for `revision` alone, as a cheap test of whether a full audit is needed.
pub fn precheck_changes(state: &ProjectState, revision: Revision) -> Vec<String> {
    let review_history =
        ReviewHistory { revisions: vec![Arc::new(revision)], ..ReviewHistory::default() };
    let baseline = Default::default();
    let context = AuditContext::new(state, &baseline, &review_history, None, &[], 0);

    let builders = DETECTORS.iter().flat_map(|detector| detector.detect(&context));
    let alerts = builders
        .filter(|finding| finding.level == FindingLevel::Alert && finding.revision.is_some());
    alerts.map(|finding| format!("{} {}", finding.kind, finding.detail)).collect()
}

/// Returns the unacknowledged findings, alerts first.
pub fn compute_findings(
    snapshot: &ProjectSnapshot,
    board: Option<&Board>,
    sessions: &[SessionSummary],
    missing_stamps: usize,
) -> Partial<Vec<Finding>> {
    let state = &*snapshot.state;

    // Some detectors need no history and report while it loads.
    let empty_history = Default::default();
    let (baseline, review_history) = match snapshot.history.as_ready() {
        Some(history) => (&history.baselines.review, &history.review),
        None => (&Default::default(), &empty_history),
    };
    let others = find_changed_plans(state, review_history);
    let context =
        AuditContext::new(state, baseline, review_history, board, sessions, missing_stamps)
            .with_other_plans(others.iter().map(|(path, other)| (*path, &other.board)));

    let builders = DETECTORS.iter().flat_map(|detector| detector.detect(&context)).collect();
    let mut findings = remove_acknowledged(&context, assign_finding_ids(state, builders));
    findings.sort_by_key(|finding| (finding.level, context.commit_index(finding.commit.as_ref())));
    Partial::new(findings, collect_audit_read_errors(snapshot, review_history))
}

/// Returns the revision, kind and path of each code alert in `history`, acknowledged or not.
pub fn list_code_alerts<'a>(
    state: &'a ProjectState,
    history: &'a History,
) -> Vec<(&'a Revision, &'static str, String)> {
    let context =
        AuditContext::new(state, &history.baselines.review, &history.review, None, &[], 0);
    let builders = DETECTORS.iter().flat_map(|detector| detector.detect(&context));

    let alerts = builders.filter(|finding| finding.level == FindingLevel::Alert);
    let located = alerts.filter_map(|finding| {
        Some((finding.revision?, finding.kind.name, finding.paths.into_iter().next()?))
    });
    located.filter(|(.., path)| state.is_project_content(path)).collect()
}

/// Computes each finding's id. Stamps sign these ids, so neither this hash nor a released finding's
/// `identity_text` may change.
fn assign_finding_ids(state: &ProjectState, builders: Vec<FindingBuilder>) -> Vec<Finding> {
    let mut repeat_counts: HashMap<Digest, usize> = HashMap::new();
    let mut findings = Vec::new();

    for FindingBuilder {
        kind,
        revision,
        features,
        paths,
        identity_text,
        detail,
        items,
        line,
        hunk,
        level,
    } in builders
    {
        // Hash both blobs, so that an acknowledgement cannot cover a later, different change.
        let changes = revision
            .iter()
            .flat_map(|revision| revision.changes.iter())
            .filter(|change| paths.contains(&change.path));
        let is_list = |change: &FileChange| state.list.path.as_ref() == Some(&change.path);
        let sides = changes
            .flat_map(|change| {
                [change.old.as_ref(), change.new.as_ref().filter(|_| !is_list(change))]
            })
            .flatten();
        let named = [kind.name, &identity_text].into_iter().chain(paths.iter().map(String::as_str));
        let digest = Digest::from_parts(named.chain(sides.map(|blob| blob.id.0.as_str())));

        let repeats =
            repeat_counts.entry(digest.clone()).and_modify(|count| *count += 1).or_default();
        let id = Digest::from_bytes(format!("{}{repeats}", digest.as_str())).as_short_str()[..8]
            .to_owned();
        let commit = revision.and_then(|revision| revision.commit_id()).cloned();
        findings.push(Finding {
            id,
            kind,
            level,
            line,
            hunk,
            rationale: kind.rationale,
            commit,
            features,
            paths,
            detail,
            items,
        });
    }

    findings
}

/// Returns the audit's read errors. An invalid version between two valid ones is not an error.
fn collect_audit_read_errors(
    snapshot: &ProjectSnapshot,
    review_history: &ReviewHistory,
) -> Vec<ReadError> {
    let state = &snapshot.state;
    let mut read_errors: Vec<ReadError> = match &snapshot.history {
        LoadState::Loading => Vec::new(),
        LoadState::Failed(error) => vec![error.clone().into()],
        LoadState::Ready(history) => history.baselines.review.read_error.iter().cloned().collect(),
    };
    read_errors.extend(
        review_history
            .read_errors
            .iter()
            .chain(review_history.revisions.iter().flat_map(|revision| &revision.read_errors))
            .cloned(),
    );

    if let (Some(path), None, Some(parse_error)) =
        (&state.list.path, &state.list.list, &state.list.parse_error)
    {
        read_errors.push(ReadError::for_path(path, ReadErrorKind::Corrupt(parse_error.clone())));
    }
    // The list's path may not be found at all, as with a dangling symlink.
    let latest =
        review_history.revisions.iter().flat_map(|revision| &revision.list_changes).next_back();
    if let (None, Some(ListChange { path, after: ListVersion::Invalid(parse_error), .. })) =
        (&state.list.path, latest)
    {
        read_errors.push(ReadError::for_path(path, ReadErrorKind::Corrupt(parse_error.clone())));
    }
    read_errors.extend(find_newly_unparsable_plans(state, review_history));

    if let Some(parse_error) = &state.settings.parse_error {
        read_errors
            .push(ReadError::for_path(CONFIG_FILE, ReadErrorKind::Corrupt(parse_error.clone())));
    }
    read_errors
}

/// Returns an error for each tool's plan or task that parsed at the baseline and no longer does.
fn find_newly_unparsable_plans(
    state: &ProjectState,
    review_history: &ReviewHistory,
) -> Vec<ReadError> {
    let mut first_and_last: BTreeMap<&str, (&ListChange, &ListChange)> = BTreeMap::new();
    for list_change in review_history.revisions.iter().flat_map(|revision| &revision.list_changes) {
        first_and_last.entry(&list_change.path).or_insert((list_change, list_change)).1 =
            list_change;
    }

    first_and_last
        .into_iter()
        .filter_map(|(path, (first, last))| find_plan_read_error(state, path, first, last))
        .collect()
}

/// Returns an error if the plan at `path` parsed before `first` and no longer does after `last`.
fn find_plan_read_error(
    state: &ProjectState,
    path: &str,
    first: &ListChange,
    last: &ListChange,
) -> Option<ReadError> {
    let before = first.before.as_parsed().filter(|list| !list.format.is_json())?;
    let was_parsed = |id: &&String| before.iter().any(|old| old.id == **id && !old.is_unparsed);
    let parse_error = match &last.after {
        ListVersion::Invalid(parse_error) if state.list.path.as_deref() != Some(path) => {
            parse_error.clone()
        }
        after => {
            let unparsed = after
                .as_parsed()?
                .iter()
                .filter(|feature| feature.is_unparsed)
                .map(|feature| &feature.id);
            let ids = Some(text::join_truncated(unparsed.filter(was_parsed), 5))
                .filter(|ids| !ids.is_empty())?;
            ParseError::new(format!("the entry of {ids} no longer reads"))
        }
    };
    Some(ReadError::for_path(path, ReadErrorKind::Corrupt(parse_error)))
}
