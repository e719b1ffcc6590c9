//! `bisect`: finds the commit that broke a feature, using a scratch checkout.

mod search;

use self::search::{
    BisectResult, BisectVerdict, build_bisect_check, classify_bisect_run, find_first_bad,
};
use super::attribution::feature_commits::TreeRef;
use super::evidence::FirstBadCommit;
use super::scratch_checkout::{ScratchCheckout, load_manifest};
use crate::checks::definition::{Check, CheckId};
use crate::checks::execution::ProgressEvent;
use crate::checks::runner::CheckRunner;
use crate::error::{Error, Result};
use crate::git::object_id::{Commit, ObjectId};
use crate::project::loader::load_report;
use crate::project::report::ProjectReport;
use crate::project::snapshot::ProjectSnapshot;
use crate::util::text;
use crate::workflow::board::FeatureStatus;

const MAX_BISECT_COMMITS: usize = 100_000;
const MAX_STORED_BISECT_RESULTS: usize = 200;

/// Returns every check that `bisect` may run, for the user to accept.
pub fn list_bisect_checks(
    snapshot: &ProjectSnapshot,
    report: &ProjectReport,
    id: &str,
) -> Result<Vec<Check>> {
    let build = snapshot.state.settings.find_check(CheckId::Build);
    Ok(build.into_iter().chain([resolve_bisect_target(snapshot, report, id)?.1]).collect())
}

/// Returns the status of the feature `id` and the check that detects its regression.
fn resolve_bisect_target<'a>(
    snapshot: &ProjectSnapshot,
    report: &'a ProjectReport,
    id: &str,
) -> Result<(&'a FeatureStatus, Check)> {
    let list = snapshot.state.list.require_list()?;
    let index = list.require_index(id)?;
    let status = report.features.as_ref().and_then(|features| features.get(index));

    let check = status
        .and_then(|status| build_bisect_check(&snapshot.state, &list.features[index], status));
    status.zip(check).ok_or_else(|| {
        let fix = "Run `countersign check exit`, so that its tests are known.";
        Error::refused(format!("{id} has no test and no command to try"), fix)
    })
}

/// Returns the first bad commit for feature `id`, or `None` if uncommitted changes break it.
pub fn bisect_feature(runner: &mut CheckRunner, id: &str) -> Result<Option<Commit>> {
    let workspace = runner.workspace;
    let (snapshot, report) = load_report(workspace);
    let (status, check) = resolve_bisect_target(&snapshot, &report, id)?;
    let tree = snapshot.tree.require_ready()?;
    let good = find_last_good_commit(runner, status, tree.head.as_ref())?;
    let Some((head, good)) = tree.head.as_ref().zip(good) else {
        let message = format!("no commit is known at which {id} held");
        return Err(Error::refused(
            message,
            "It takes a stamp or a commit of the feature to start from.",
        ));
    };

    let checkout = ScratchCheckout::new(workspace, &snapshot.state, tree, runner.cancel.clone())?;
    let mut bisector = Bisector { runner, checkout, check };
    if bisector.is_work_tree_good()? {
        let message = format!("{id} is not broken: it passes on a copy of today's tree");
        return Err(Error::refused(message, "If it fails only sometimes, no commit can be named."));
    }

    let first_bad = bisector.bisect_range(&good, head)?;
    if let (Some(commit), Some(regression), Some(record)) =
        (&first_bad, &status.regression, &status.record)
    {
        let record = record.id.clone();
        let breakage = regression.kind.to_string();
        workspace.local_store.first_bad_commits().update(|bad_commits| {
            bad_commits.push(FirstBadCommit { record, breakage, commit: commit.id.clone() });
            bad_commits.drain(..bad_commits.len().saturating_sub(MAX_STORED_BISECT_RESULTS));
        })?;
    }
    Ok(first_bad)
}

/// Returns the stamp's commit if it is an ancestor of `head`, or else a commit of the feature.
fn find_last_good_commit(
    runner: &CheckRunner,
    status: &FeatureStatus,
    head: Option<&ObjectId>,
) -> Result<Option<ObjectId>> {
    let git = &runner.workspace.git;
    let stamped = status.record.as_ref().and_then(|record| record.stamp.commit.as_ref());
    if let Some((stamped, head)) = stamped.filter(|commit| commit.is_well_formed()).zip(head)
        && git.resolve_commit(&stamped.0)?.is_some()
        && git.merge_base(stamped, head)?.as_ref() == Some(stamped)
    {
        return Ok(Some(stamped.clone()));
    }

    let commits = status
        .feature_commits
        .iter()
        .flat_map(|commits| commits.exclusive.iter().chain(&commits.shared));
    let finishing = commits
        .clone()
        .find(|commit| commit.finished_features.iter().any(|feature| feature.id == status.id));
    Ok(finishing.or(commits.clone().next()).and_then(|commit| commit.commit_id().cloned()))
}

struct Bisector<'a, 'r> {
    runner: &'a mut CheckRunner<'r>,
    checkout: ScratchCheckout<'a>,
    check: Check,
}

impl Bisector<'_, '_> {
    fn is_work_tree_good(&mut self) -> Result<bool> {
        let execution = self.checkout.run_control(&self.check, self.runner.on_progress)?;
        Ok(classify_bisect_run(&self.check, &execution.verdict, execution.test_results.as_ref())
            == BisectVerdict::Good)
    }

    fn test_commit(&mut self, commit: &Commit) -> Result<BisectVerdict> {
        (self.runner.on_progress)(ProgressEvent::Bisecting(commit));
        let manifest =
            load_manifest(self.runner.workspace, &TreeRef::from_commit(Some(commit.id.clone())))?;
        let execution = self.checkout.run_with_build_fallback(
            &manifest,
            &self.check,
            self.runner.on_progress,
        )?;
        if self.checkout.take_inconclusive_reason().is_some() {
            return Ok(BisectVerdict::Skip);
        }
        Ok(classify_bisect_run(&self.check, &execution.verdict, execution.test_results.as_ref()))
    }

    fn bisect_range(&mut self, good: &ObjectId, last: &ObjectId) -> Result<Option<Commit>> {
        let git = &self.runner.workspace.git;
        let later_commits =
            git.list_first_parent_changes(Some(good), last, MAX_BISECT_COMMITS)?.into_iter().rev();
        let mut commits = git.list_recent_commits(good, 1)?;
        commits.extend(later_commits.map(|(commit, _)| commit));

        let first_bad = match find_first_bad(commits.len(), |index| {
            self.test_commit(&commits[index])
        })? {
            BisectResult::NoBadCommit => return Ok(None),
            BisectResult::FirstBad(index) => commits.swap_remove(index),
            BisectResult::NoGoodCommit => {
                return Err(build_no_good_commit_error(good, self.checkout.get_isolation_hint()));
            }
            BisectResult::Ambiguous(range) => {
                return Err(build_ambiguous_range_error(&commits[range]));
            }
        };
        Ok(Some(self.bisect_merged_branch(good, &first_bad)?.unwrap_or(first_bad)))
    }

    /// Bisects the branch that `merge` merged, if that branch descends from `good`.
    fn bisect_merged_branch(&mut self, good: &ObjectId, merge: &Commit) -> Result<Option<Commit>> {
        let git = &self.runner.workspace.git;
        match git.list_parents(&merge.id)?.get(1) {
            Some(merged_parent) if git.merge_base(good, merged_parent)?.as_ref() == Some(good) => {
                self.bisect_range(good, merged_parent)
            }
            _ => Ok(None),
        }
    }
}

fn build_no_good_commit_error(good: &ObjectId, isolation_hint: &str) -> Error {
    Error::refused(
        format!("it passes neither at {} nor at the commits just after it", good.short()),
        format!(
            "The cause is outside the history, such as an installed package, or it never held \
         in a commit. Read the failure's message{isolation_hint}."
        ),
    )
}

fn build_ambiguous_range_error(commits: &[Commit]) -> Error {
    let ids = text::join_truncated(commits.iter().map(|commit| commit.id.short()), 8);
    Error::refused(
        format!("one of {ids} broke it; at those before the last, its tests cannot be run"),
        "Read those commits.",
    )
}
