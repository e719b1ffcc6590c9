//! Computes the outcome of an audit or a gate. A read error never counts as a pass.

use super::finding::{Finding, FindingLevel};
use crate::util::read_error::{Partial, ReadError};
use crate::workflow::conditions::condition::{Condition, ConditionState};

/// The overall result of an audit or a gate.
#[derive(Debug, PartialEq)]
pub enum AuditOutcome<'a> {
    Pass,
    Fail,
    /// Nothing failed, but an input could not be read.
    Inconclusive(&'a ReadError),
}

/// Returns the outcome for `findings`; any alert fails it.
pub fn compute_audit_outcome(findings: &Partial<Vec<Finding>>) -> AuditOutcome<'_> {
    compute_outcome(findings, |finding| finding.level == FindingLevel::Alert)
}

/// Returns the outcome for `conditions`; any failed condition fails it.
pub fn compute_gate_outcome(conditions: &Partial<Vec<Condition>>) -> AuditOutcome<'_> {
    compute_outcome(conditions, |condition| condition.state == ConditionState::Fail)
}

fn compute_outcome<T>(
    examined: &Partial<Vec<T>>,
    is_failure: impl Fn(&T) -> bool,
) -> AuditOutcome<'_> {
    if examined.partial_value().iter().any(is_failure) {
        return AuditOutcome::Fail;
    }
    examined.read_errors().first().map_or(AuditOutcome::Pass, AuditOutcome::Inconclusive)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::util::read_error::ReadErrorKind;
    use crate::workflow::conditions::condition::{ConditionId, build_condition};

    #[test]
    fn failure_overrides_read_errors_and_only_complete_result_passes() {
        let read_error = ReadError::for_path("a.py", ReadErrorKind::MissingFromClone);
        for (state, read_errors, expected) in [
            (ConditionState::Pass, None, AuditOutcome::Pass),
            (ConditionState::Fail, None, AuditOutcome::Fail),
            (ConditionState::Pass, Some(&read_error), AuditOutcome::Inconclusive(&read_error)),
            (ConditionState::Fail, Some(&read_error), AuditOutcome::Fail),
        ] {
            let conditions = Partial::new(
                vec![build_condition(ConditionId::Base, state, "")],
                read_errors.cloned(),
            );
            assert_eq!(compute_gate_outcome(&conditions), expected);
        }

        assert_eq!(
            compute_audit_outcome(&Partial::new(Vec::new(), [read_error.clone()])),
            AuditOutcome::Inconclusive(&read_error)
        );
    }
}
