//! Decides which checks rerun automatically: build and tests, never startup.

use super::definition::Check;
use crate::project::report::ProjectReport;
use crate::util::digest::Digest;
use crate::workflow::conditions::condition::ConditionId;

/// The checks to rerun, and the state that triggered the rerun.
pub struct RerunPlan {
    pub due_checks: Vec<Check>,
    fingerprint: Digest,
    /// The files that changed during the preceding runs.
    changed_during_run: Vec<String>,
}

/// Returns the next rerun, or `None` if no change since `last` requires one.
pub fn plan_rerun(report: &ProjectReport, last: Option<&RerunPlan>) -> Option<RerunPlan> {
    let fingerprint = report.fingerprint.clone()?;
    let rows = || {
        report
            .exit_conditions
            .iter()
            .filter(|row| matches!(row.id, ConditionId::Build | ConditionId::Tests))
    };
    let changed_during_run: Vec<String> = rows()
        .filter_map(|row| row.result.as_ref())
        .flat_map(|result| result.changed_during_run.clone())
        .collect();
    // A check that changes the same files each time would otherwise rerun indefinitely.
    if last.is_some_and(|last| {
        last.fingerprint == fingerprint
            || !changed_during_run.is_empty() && changed_during_run == last.changed_during_run
    }) {
        return None;
    }

    let due = rows()
        .filter(|row| row.result.as_ref().is_none_or(|result| result.fingerprint != fingerprint));
    Some(RerunPlan {
        due_checks: due.filter_map(|row| row.check.clone()).collect(),
        fingerprint,
        changed_during_run,
    })
}
