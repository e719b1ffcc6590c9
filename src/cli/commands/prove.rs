//! The `prove` and `bisect` subcommands, which run tests in a scratch copy.

use serde_json::json;

use crate::cli::context::{CommandContext, ExitStatus};
use crate::cli::output::{print_json, print_line};
use crate::cli::progress::run_with_progress;
use crate::error::Result;
use crate::proof::bisect::bisect_feature;
use crate::proof::evidence::{FailToPass, ProofResult, TestLinkKind};
use crate::proof::fail_to_pass::{ProveOutcome, ProveRequest, prove_features};

/// Runs the fail-to-pass proofs in `request`. Succeeds if each feature's tests fail without its
/// changes.
pub fn run_prove_command(context: &CommandContext, request: &ProveRequest) -> Result<ExitStatus> {
    let outcomes = run_with_progress(context, "prove", |runner| prove_features(runner, request))?;

    if context.is_json {
        let features: Vec<_> = outcomes.iter().map(serialize_outcome).collect();
        print_json(&json!({"schema": 1, "features": features}));
    } else if outcomes.is_empty() {
        print_line("No feature awaits review. Name one: `countersign prove ID`.");
    } else {
        print_proof_results(&outcomes);
    }
    Ok(outcomes.iter().all(|outcome| outcome.result.fail_to_pass == FailToPass::Yes))
}

fn serialize_outcome(ProveOutcome { result, is_cached }: &ProveOutcome) -> serde_json::Value {
    let ProofResult { feature, fail_to_pass, detail, link, tests, .. } = result;
    let proof = json!({"link": link, "earned": fail_to_pass, "detail": detail, "tests": tests});
    json!({
        "id": feature.id,
        "earned": fail_to_pass,
        "detail": detail,
        "kept": is_cached,
        "proof": proof,
    })
}

fn print_proof_results(outcomes: &[ProveOutcome]) {
    let width = outcomes
        .iter()
        .map(|outcome| outcome.result.feature.id.chars().count())
        .max()
        .unwrap_or(0)
        .min(24);
    for ProveOutcome { result, is_cached } in outcomes {
        let ProofResult { feature, fail_to_pass, detail, .. } = result;
        let guess_suffix =
            if result.link == Some(TestLinkKind::Added) { " Its tests are a guess." } else { "" };
        let cached_suffix = if *is_cached { " (kept; --again runs it anew)" } else { "" };
        print_line(format!(
            "{:width$}  {fail_to_pass:<7}  {detail}.{guess_suffix}{cached_suffix}",
            feature.id
        ));
    }
}

/// Prints the commit that broke the feature `id`.
pub fn run_bisect_command(context: &CommandContext, id: &str) -> Result<ExitStatus> {
    let culprit = run_with_progress(context, "bisect", |runner| bisect_feature(runner, id))?;

    match culprit {
        _ if context.is_json => {
            let (commit, subject) = culprit.map(|commit| (commit.id, commit.subject)).unzip();
            print_json(&json!({"schema": 1, "id": id, "commit": commit, "subject": subject}));
        }
        Some(commit) => {
            print_line(format!("{id} is broken since {} {}", commit.id.0, commit.subject))
        }
        None => print_line(format!("{id} holds at HEAD: the uncommitted work breaks it.")),
    }
    Ok(true)
}
