//! Formats the evidence that a feature works: its tests and the agent's attachments.

use super::builder::DetailBuilder;
use crate::proof::evidence::FailToPass;
use crate::proof::summary::describe_proof;
use crate::test_runners::test_result::{TestOutcome, TestResult};
use crate::tui::style::text::{StyledLine, styled, unstyled, with_prefix};
use crate::tui::style::theme::StyleRole;
use crate::tui::tabs::item::get_test_icon;
use crate::util::text;
use crate::workflow::board::FeatureStatus;

const MAX_MESSAGE_LINES: usize = 6;
const MAX_LISTED_TESTS: usize = 200;

/// Appends a short summary of the proof, the first failures and the attachments.
/// [`append_proof_tests`] appends the full test list.
pub fn append_proof_summary(builder: &mut DetailBuilder, status: &FeatureStatus) {
    let fail_to_pass = status.proof.as_ref().and_then(|proof| proof.fail_to_pass);
    let role = if fail_to_pass == Some(FailToPass::No) { StyleRole::Warn } else { StyleRole::Text };

    let regression = status
        .regression
        .iter()
        .map(|regression| styled(StyleRole::Fail, format!("It is {regression}.")));
    let proof_lines = describe_proof(status).into_iter().map(|line| styled(role, line));
    let failing_tests =
        status.proof.iter().flat_map(|proof| proof.tests_with_outcome(TestOutcome::Fail));
    builder.push_section(
        "Proof",
        regression.chain(proof_lines).chain(format_test_failures(failing_tests.take(3))),
    );

    let attachment_lines = status.attachments.iter().map(|file| {
        let size = format!("  {} kB, a claim", file.size_bytes.div_ceil(1000));
        with_prefix(StyleRole::Dim, "• ", &file.name).with_span(StyleRole::Dim, size)
    });
    builder.push_section("Attached", attachment_lines);
}

/// Formats each of `tests` with its location and the first lines of its failure message.
pub fn format_test_failures<'a>(tests: impl Iterator<Item = &'a TestResult>) -> Vec<StyledLine> {
    let mut lines = Vec::new();
    for test in tests {
        let line = test.line.map_or_else(String::new, |line| format!(":{line}"));
        let location =
            test.id.file.as_ref().map_or_else(String::new, |file| format!("  {file}{line}"));
        lines.push(
            with_prefix(StyleRole::Fail, "✗ ", &test.id.name).with_span(StyleRole::Dim, location),
        );

        let message_lines =
            test.message.iter().flat_map(|message| message.lines()).take(MAX_MESSAGE_LINES);
        lines.extend(message_lines.map(|line| with_prefix(StyleRole::Border, "  │ ", line)));
    }
    lines
}

/// Appends the feature's tests grouped by file, up to `MAX_LISTED_TESTS`.
pub fn append_proof_tests(builder: &mut DetailBuilder, status: &FeatureStatus) {
    let Some(proof) = &status.proof else { return };
    let listed_tests = &proof.tests[..proof.tests.len().min(MAX_LISTED_TESTS)];

    let mut lines = Vec::new();
    for file_tests in listed_tests.chunk_by(|left, right| left.id.file == right.id.file) {
        lines.extend(file_tests[0].id.file.iter().map(|file| styled(StyleRole::Dim, file)));
        for test in file_tests {
            let (role, glyph) = get_test_icon(test.outcome);
            let flaky = if test.is_flaky { "  flaky" } else { "" };
            lines.push(
                with_prefix(role, format!("  {glyph} "), &test.id.name)
                    .with_span(StyleRole::Warn, flaky),
            );
        }
    }

    let omitted_count = proof.tests.len() - listed_tests.len();
    lines.extend(
        (omitted_count > 0)
            .then(|| unstyled(format!("and {}", text::format_count(omitted_count, "more test")))),
    );
    builder.push_section("Its tests", lines);
}
