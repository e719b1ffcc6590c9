//! Ranks features by risk.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::{ChangeSize, FeatureRisk, FindingGroup, RiskRank};
use crate::audit::analysis::change_stats::ChangeStats;
use crate::audit::review::RegressionIndex;
use crate::evaluator::evaluation::CriterionVerdict;
use crate::git::object_id::{FileChange, ObjectId};
use crate::project::snapshot::{ProjectSnapshot, ProjectState};
use crate::proof::evidence::FailToPass;
use crate::util::words::contains_any_word;
use crate::util::{paths, text};
use crate::workflow::board::{FeatureStatus, VerificationState};

/// In changed lines.
const LARGE_CHANGE_LINES: usize = 600;
const SENSITIVE_KEYWORDS: &str = "auth authn authz authentication authorization oauth login password \
    permission permissions payment payments billing stripe migration migrations migrate crypto \
    secrets workflows circleci jenkinsfile gitlab deploy";

/// Computes the size and risk of changes.
pub struct RiskAssessor<'a> {
    state: &'a ProjectState,
    change_stats: HashMap<(Option<&'a ObjectId>, &'a str), &'a ChangeStats>,
    configured_sensitive_paths: Option<&'a BTreeSet<String>>,
}

impl<'a> RiskAssessor<'a> {
    /// Indexes the change statistics in `snapshot`.
    pub fn from_snapshot(snapshot: &'a ProjectSnapshot) -> Self {
        let review = snapshot.history.as_ready().map(|history| &history.review);
        let revisions = review.into_iter().flat_map(|review| &review.revisions);
        let lines = revisions.flat_map(|revision| {
            revision
                .detector_data::<ChangeStats>()
                .map(|stats| ((revision.commit_id(), &*stats.path), stats))
        });

        Self {
            state: &snapshot.state,
            change_stats: lines.collect(),
            configured_sensitive_paths: review.map(|review| &review.sensitive_paths),
        }
    }

    /// Returns the total size of the content changes in `changes`.
    pub fn compute_size<'b>(
        &self,
        changes: impl Iterator<Item = (Option<&'b ObjectId>, &'b FileChange)>,
    ) -> ChangeSize {
        let mut size = ChangeSize::default();
        let mut paths = HashSet::new();
        for (commit, change) in changes.filter(|(_, change)| self.state.is_content_change(change)) {
            paths.insert(&change.path);
            if let Some(stats) = self.change_stats.get(&(commit, change.path.as_str())) {
                (size.added_line_count, size.removed_line_count) = (
                    size.added_line_count + stats.added_line_count,
                    size.removed_line_count + stats.removed_line_count,
                );
            }
        }
        ChangeSize { file_count: paths.len(), ..size }
    }

    /// Returns the sorted sensitive paths in `changes`.
    pub fn find_sensitive_paths<'b>(
        &self,
        changes: impl Iterator<Item = &'b FileChange>,
    ) -> Vec<String> {
        let is_sensitive = |path: &&String| {
            let is_product = !paths::is_test_file(path)
                && !paths::is_documentation(path)
                && !paths::is_vendored_or_generated(path);
            is_product && contains_any_word(path, SENSITIVE_KEYWORDS)
                || self
                    .configured_sensitive_paths
                    .is_some_and(|configured| configured.contains(*path))
        };
        let sensitive: BTreeSet<&String> =
            changes.map(|change| &change.path).filter(is_sensitive).collect();
        sensitive.into_iter().cloned().collect()
    }

    /// Returns the risk rank of the feature at `index`, with its reasons.
    pub fn assess_feature(
        &self,
        index: usize,
        status: &FeatureStatus,
        alerts: &[FindingGroup],
        regressions: &RegressionIndex,
    ) -> FeatureRisk {
        let list_commits = || {
            status.feature_commits.iter().flat_map(|work| work.exclusive.iter().chain(&work.shared))
        };
        let size =
            self.compute_size(list_commits().flat_map(|commit| {
                commit.changes.iter().map(|change| (commit.commit_id(), change))
            }));
        let sensitive =
            self.find_sensitive_paths(list_commits().flat_map(|commit| commit.changes.iter()));

        let findings = alerts.iter().flat_map(FindingGroup::findings);
        let kinds: BTreeSet<&str> = findings
            .filter(|finding| status.is_affected_by(finding))
            .map(|finding| finding.kind.name)
            .collect();

        let broken_ids = text::join_truncated(
            regressions.find_broken_by(status).into_iter().map(text::format_feature_id),
            2,
        );

        let file_names =
            text::join_truncated(sensitive.iter().map(|path| paths::file_name(path)), 2);
        let lines = size.added_line_count + size.removed_line_count;
        let mut ranked_reasons = vec![rank_proof(status)];
        ranked_reasons.extend(
            (!kinds.is_empty()).then(|| (RiskRank::HasAlerts, text::join_truncated(kinds, 2))),
        );
        ranked_reasons.extend(
            (!broken_ids.is_empty())
                .then(|| (RiskRank::CausedRegression, format!("broke {broken_ids}"))),
        );
        ranked_reasons.extend(
            describe_pending_decision(status).map(|reason| (RiskRank::NeedsDecision, reason)),
        );
        let unmet = status
            .evaluation
            .as_ref()
            .filter(|evaluation| evaluation.verdict == CriterionVerdict::Unmet);
        ranked_reasons
            .extend(unmet.map(|evaluation| (RiskRank::NeedsDecision, evaluation.to_string())));
        ranked_reasons.extend(
            (!file_names.is_empty())
                .then(|| (RiskRank::Sensitive, format!("sensitive: {file_names}"))),
        );
        ranked_reasons.extend(
            (lines > LARGE_CHANGE_LINES).then(|| (RiskRank::Large, format!("{lines} lines"))),
        );

        ranked_reasons.sort();
        let rank = ranked_reasons[0].0;
        let reasons = ranked_reasons
            .into_iter()
            .filter(|(reason_rank, _)| *reason_rank < RiskRank::Passing || *reason_rank == rank);
        FeatureRisk { index, rank, size, reasons: reasons.map(|(_, reason)| reason).collect() }
    }
}

fn rank_proof(status: &FeatureStatus) -> (RiskRank, String) {
    let proof = status.proof.as_deref();
    let (rank, reason) = match (status.verification, proof.and_then(|proof| proof.fail_to_pass)) {
        _ if let Some(broken) = &status.regression => {
            return (RiskRank::Failing, broken.to_string());
        }
        (VerificationState::Fail, _) => (RiskRank::Failing, "fails"),
        (VerificationState::Error, _) => (RiskRank::Failing, "could not run"),
        (_, Some(FailToPass::No)) => (RiskRank::Failing, "passes without its work"),
        (VerificationState::None, _) if proof.is_some_and(|proof| proof.is_guess()) => {
            (RiskRank::Unproved, "its tests are a guess")
        }
        (VerificationState::None, _) if status.check.is_some() || status.has_tests() => {
            (RiskRank::Unproved, "never run")
        }
        (VerificationState::None, _) => (RiskRank::Unproved, "no proof"),
        (VerificationState::Pass, Some(FailToPass::Yes)) => (RiskRank::WellProved, "well proved"),
        (VerificationState::Pass, _) => (RiskRank::Passing, "passes"),
        (VerificationState::Stale, _) => (RiskRank::Passing, "passed earlier"),
    };
    (rank, reason.to_owned())
}

fn describe_pending_decision(status: &FeatureStatus) -> Option<String> {
    use crate::workflow::board::AttentionReason::{
        CriteriaChanged, NotRevised, OpenRequest, Revised,
    };
    let reason = status.attention_reason.as_ref()?;
    matches!(reason, OpenRequest(_) | CriteriaChanged | Revised | NotRevised)
        .then(|| reason.to_string())
}
