//! The evidence for a feature that this process observed. A stamp attests to nothing else.

use super::subject::{DraftContext, build_observed_result};
use crate::checks::definition::{Check, CheckId, CheckOutcome};
use crate::plan::feature::FeatureState;
use crate::proof::evidence::Proof;
use crate::proof::summary::{describe_proof, describe_unproved_claims};
use crate::proof::verification::{compute_result_verification, compute_tests_verification};
use crate::stamps::record::ObservedResult;
use crate::test_runners::test_result::TestOutcome;
use crate::util::text;
use crate::workflow::board::{FeatureStatus, VerificationState};

/// The observed results of a feature, and the obstacles to approving it.
#[derive(Default)]
pub struct FeatureEvidence {
    pub summary_lines: Vec<String>,
    pub unmet_conditions: Vec<String>,
    /// The checks that this process has not yet run.
    pub pending_checks: Vec<Check>,
    pub results: Vec<ObservedResult>,
}

impl FeatureEvidence {
    /// Collects the command and test evidence for the feature of `status`.
    pub fn collect(context: &DraftContext, status: &FeatureStatus) -> Self {
        let mut evidence = Self::default();
        if let Some(check) = &status.check {
            evidence.add_command_result(context, status, check);
        } else if status.state != FeatureState::Done {
            let FeatureStatus { id, state, .. } = status;
            evidence
                .unmet_conditions
                .push(format!("{id} is {state}, not done, and has no command"));
        }

        match status.proof.as_deref().filter(|proof| proof.link.is_some()) {
            Some(proof) => evidence.add_test_results(context, status, proof),
            None if status.check.is_none() => evidence.request_first_suite_run(context),
            None => {}
        }
        evidence.summary_lines.extend(describe_proof(status));
        evidence.summary_lines.extend(describe_unproved_claims(status));
        evidence
    }

    fn add_command_result(
        &mut self,
        context: &DraftContext,
        status: &FeatureStatus,
        check: &Check,
    ) {
        let result = status.result.as_deref().filter(|result| context.is_observed(result));
        let line = match result {
            None => format!("`{}` has not run here on this tree", check.to_display_string()),
            Some(result) if !result.changed_during_run.is_empty() => {
                let changed_paths = text::join_truncated(&result.changed_during_run, 3);
                format!("{changed_paths} changed while `{}` ran", result.command)
            }
            Some(result) => {
                self.results.push(build_observed_result(&status.id, result));
                format!("`{}`: {} ({})", result.command, result.outcome, result.detail)
            }
        };

        if compute_result_verification(result, Some(context.tree)) != VerificationState::Pass {
            self.unmet_conditions.push(format!("{}: {line}", status.id));
            self.pending_checks.push(check.clone());
        }
        self.summary_lines.push(line);
    }

    fn add_test_results(&mut self, context: &DraftContext, status: &FeatureStatus, proof: &Proof) {
        let Some(check) =
            proof.check.as_ref().filter(|_| !proof.is_user_selected || !proof.tests.is_empty())
        else {
            return;
        };
        let is_observed = |result: &&_| context.is_observed(result);
        let result = proof
            .result
            .as_deref()
            .filter(is_observed)
            .filter(|result| result.changed_during_run.is_empty());
        let failing_tests =
            proof.tests_with_outcome(TestOutcome::Fail).map(|test| test.id.to_string());

        let unmet_reason = match (result, compute_tests_verification(proof, Some(context.tree))) {
            (None, _) => {
                self.pending_checks.push(check.clone());
                (!proof.is_guess())
                    .then(|| "its tests have not passed here on this tree".to_owned())
            }
            (Some(_), VerificationState::Fail) => {
                Some(format!("failing: {}", text::join_truncated(failing_tests, 3)))
            }
            (Some(_), _) if proof.is_guess() => None,
            (Some(result), VerificationState::Pass) => {
                let passed = ObservedResult {
                    outcome: CheckOutcome::Pass,
                    ..build_observed_result("its tests", result)
                };
                self.results.push(passed);
                None
            }
            (Some(_), _) => Some("not all of its tests ran".to_owned()),
        };
        self.unmet_conditions.extend(unmet_reason.map(|reason| format!("{}: {reason}", status.id)));
    }

    /// Adds the suite to the pending checks if it never ran: the feature's tests are then unknown.
    fn request_first_suite_run(&mut self, context: &DraftContext) {
        let suite = context.state.settings.find_check(CheckId::Tests);
        let has_run =
            |suite: &Check| context.state.results.iter().any(|result| result.key == suite.key());
        self.pending_checks.extend(suite.filter(|suite| !has_run(suite)));
    }
}
