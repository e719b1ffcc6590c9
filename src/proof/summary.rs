//! Describes what is proved and what is only claimed about a feature.

use super::evidence::{FailToPass, Proof};
use crate::test_runners::test_result::TestOutcome;
use crate::util::text;
use crate::workflow::board::{FeatureStatus, VerificationState};

/// Returns sentences on the feature's test results and its fail-to-pass result.
pub fn describe_proof(status: &FeatureStatus) -> Vec<String> {
    let Some(proof) = &status.proof else { return Vec::new() };
    let tests_sentence = (!proof.tests.is_empty()).then(|| describe_test_results(status, proof));
    let caveat = if proof.is_from_other_process { " (reported by another process)" } else { "" };

    let proof_sentence =
        proof.fail_to_pass.zip(proof.detail.as_ref()).map(|(fail_to_pass, detail)| {
            match fail_to_pass {
                FailToPass::Yes if proof.is_guess() => {
                    format!("Earned, if these are its tests: {detail}{caveat}.")
                }
                FailToPass::Yes => format!("Earned: {detail}{caveat}."),
                FailToPass::No => format!("Hollow: {detail}{caveat}."),
                FailToPass::Unknown => format!("Not proved: {detail}."),
            }
        });
    tests_sentence.into_iter().chain(proof_sentence).collect()
}

fn describe_test_results(status: &FeatureStatus, proof: &Proof) -> String {
    let counts = proof.counts();
    let total = proof.tests.len();
    let summary = match proof.tests_with_outcome(TestOutcome::NotRun).count() {
        0 if counts.passed == 1 && total == 1 => "Its test passes".to_owned(),
        0 if counts.passed == total => format!("Its {total} tests pass"),
        0 => format!("Of its {}: {counts}", text::format_count(total, "test")),
        not_run_count if not_run_count == total => {
            format!("Its {} did not run in the work tree", text::format_count(total, "test"))
        }
        not_run_count => format!("Of its {total} tests: {counts}, {not_run_count} did not run"),
    };
    let qualifier = match (&proof.result, status.verification) {
        (None, _) if counts.passed + counts.failed > 0 => " in a scratch copy",
        (_, VerificationState::Stale) if status.check.is_none() => ", on an earlier tree",
        _ => "",
    };
    format!("{summary}{qualifier} ({}).", proof.describe_origin())
}

/// Returns a sentence for each claim about the feature that no run has verified.
pub fn describe_unproved_claims(status: &FeatureStatus) -> Vec<String> {
    let proof = status.proof.as_deref();
    let has_tests = status.has_tests();
    let masks_exit_code = status.result.as_ref().is_some_and(|result| result.masks_exit_code);

    let feature_claim = match proof.and_then(|proof| proof.fail_to_pass) {
        _ if masks_exit_code && !has_tests => Some("that it works, since its command cannot fail"),
        _ if status.check.is_none() && !has_tests => {
            Some("that it works, since it has no command, and no test is linked to it")
        }
        _ if proof.is_some_and(Proof::is_guess) => Some("that these tests are this feature's"),
        Some(FailToPass::Yes) => None,
        Some(FailToPass::No) => Some("that it works, since its proof does not need its work"),
        Some(FailToPass::Unknown) | None => {
            Some("that its tests need its work, which `prove` would show")
        }
    };
    let names = text::join_truncated(status.attachments.iter().map(|file| &file.name), 4);
    let attachment_claim = (!names.is_empty()).then(|| format!("what the agent attached, {names}"));

    let claims = feature_claim.map(str::to_owned).into_iter().chain(attachment_claim);
    claims.map(|claim| format!("Only claimed: {claim}.")).collect()
}
