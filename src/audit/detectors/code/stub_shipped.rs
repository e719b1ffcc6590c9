//! Detects stub code that is present when a feature is marked done.

use std::sync::Arc;

use crate::audit::analysis::occurrences::{
    FileOccurrences, Occurrence, OccurrenceKind, track_occurrences,
};
use crate::audit::analysis::plan_revision::PlanRevisionKind;
use crate::audit::detector::{AuditContext, Detector, FindingBuilder};
use crate::audit::finding::FindingKind;
use crate::git::object_id::FileChange;
use crate::history::revision::{DetectorData, FileVersions, NumberedLine};
use crate::plan::feature::{Feature, FeatureState};
use crate::project::snapshot::ProjectState;
use crate::secrets::detection::redact_secrets;
use crate::syntax::outline::{LineRange, SourceOutline};
use crate::syntax::outline_builder::get_outline;
use crate::util::words::{contains_any_word, is_in_word_list, split_identifiers, split_name_words};
use crate::util::{paths, text};

const KIND: FindingKind = FindingKind::alert("stub-shipped")
    .with_rationale("The feature is claimed done, and this part of it does nothing yet.");

/// Markers of code that fails as not implemented.
const NOT_IMPLEMENTED_MARKERS: &[&str] = &[
    "raise notimplementederror",
    "todo!(",
    "unimplemented!(",
    "panic(\"todo",
    "unimplemented method",
    "not implemented",
    "not yet implemented",
    "notimplementedexception",
    "statusnotimplemented",
    "not_implemented",
];
/// Phrases that describe a placeholder implementation.
const PLACEHOLDER_PHRASES: &[&str] = &[
    "will be implemented",
    "to be implemented",
    "in a real app",
    "in a real implementation",
    "real implementation would",
    "in production, this would",
    "in production this would",
    "placeholder implementation",
    "stub implementation",
    "this is a mock",
    "this is a stub",
];
const MOCK_KEYWORDS: &str =
    "mock mocked fake dummy stub stubbed hardcoded canned simulate simulated";
const IMPLEMENTATION_KEYWORDS: &str =
    "implement integrate wire connect call send persist save actually actual real";
/// A line without any of these keywords cannot be a stub.
const PREFILTER_KEYWORDS: &[&str] =
    &["todo", "fixme", "implement", "501", "for now", "real ", "production", "this is a", "stub"];

#[derive(Debug)]
struct StubOccurrences(FileOccurrences);

impl DetectorData for StubOccurrences {}

/// Reports `stub-shipped` findings.
pub struct StubShippedDetector;

impl Detector for StubShippedDetector {
    fn scans_content(&self, _state: &ProjectState, FileChange { path, .. }: &FileChange) -> bool {
        const TEST_DOUBLE_WORDS: &str =
            "mock mocks fake fakes stub stubs fixture fixtures stories test tests";
        const AUXILIARY_DIRECTORIES: &str = "example examples demo scripts docs templates";

        let is_auxiliary =
            path.split('/').next().is_some_and(|top| is_in_word_list(top, AUXILIARY_DIRECTORIES));
        let is_product = !is_auxiliary
            && !paths::is_test_file(path)
            && !contains_any_word(path, TEST_DOUBLE_WORDS);
        paths::is_source_code(path) && is_product && !paths::is_vendored_or_generated(path)
    }

    fn extract_data(
        &self,
        _state: &ProjectState,
        versions: &FileVersions,
    ) -> Option<Arc<dyn DetectorData>> {
        let path = versions.change.path.clone();
        let added = filter_candidate_lines(versions.added_lines());
        let removed = filter_candidate_lines(versions.removed_lines());
        if added.len() + removed.len() == 0 || text::is_generated(versions.new) {
            return None;
        }

        // A file that does not parse is classified by its lines alone.
        let outline = (!added.is_empty()).then(|| get_outline(&path, versions.new).ok());
        let file =
            StubScanner { lines: versions.new.lines().collect(), outline: outline.flatten() };

        let added =
            added.into_iter().filter_map(|(line, text)| file.find_stub(line, text)).collect();
        let removed_keys =
            removed.into_iter().map(|(_, text)| compute_occurrence_key(text)).collect();
        Some(Arc::new(StubOccurrences(FileOccurrences { path, added, removed_keys })))
    }

    fn detect<'a>(&self, context: &AuditContext<'a>) -> Vec<FindingBuilder<'a>> {
        let completions = find_feature_completions(context);
        let mut findings = Vec::new();

        for tracked in track_occurrences(context.revisions(), |revision| {
            revision.detector_data().map(|StubOccurrences(occurrences)| occurrences)
        }) {
            // The code is often committed before the feature is marked done.
            let next = completions
                .iter()
                .find(|completion| completion.revision_index >= tracked.revision_index);
            let Some(FeatureCompletion { revision_index, done_features, open_features }) = next
            else {
                continue;
            };

            let mut shipped = tracked.occurrences;
            shipped.retain(|(stub, removal_index)| {
                let is_for_later = || {
                    open_features.iter().any(|feature| {
                        feature.id.len() > 1 && text::contains_word(&stub.key, &feature.id)
                    })
                };
                removal_index.is_none_or(|index| index > *revision_index) && !is_for_later()
            });
            let is_fixed = shipped.iter().all(|(_, removal_index)| removal_index.is_some());
            shipped.retain(|(_, removal_index)| is_fixed || removal_index.is_none());
            let Some((first, _)) = shipped.first() else { continue };

            let features: Vec<String> =
                done_features.iter().map(|feature| feature.id.clone()).collect();
            let detail = format!(
                "{} in {}: {}",
                first.description,
                tracked.path,
                text::truncate_chars(&first.key, 70)
            );
            let items =
                shipped.iter().map(|(stub, _)| format!("{} {}", tracked.path, stub.key)).collect();

            let finding = FindingBuilder {
                features,
                items,
                ..FindingBuilder::for_file(KIND, tracked.revision, tracked.path, detail)
            };
            let hunk = shipped.iter().flat_map(|(stub, _)| stub.hunk.clone());
            findings.push(finding.with_hunk(Some(first.line), hunk).downgrade_if_fixed(is_fixed));
        }
        findings
    }
}

/// A revision in which features were marked done or added as done.
struct FeatureCompletion<'a> {
    revision_index: usize,
    done_features: Vec<&'a Feature>,
    open_features: Vec<&'a Feature>,
}

fn find_feature_completions<'a>(context: &AuditContext<'a>) -> Vec<FeatureCompletion<'a>> {
    let revisions =
        context.plan_revisions.iter().filter(|revision| revision.kind != PlanRevisionKind::Deleted);
    let completions = revisions.filter_map(|revision| {
        let done_features: Vec<&Feature> =
            revision.feature_diff.new_in_state(FeatureState::Done).collect();
        let revision_index = context
            .commit_index(revision.revision.commit_id())
            .filter(|_| !done_features.is_empty())?
            .checked_sub(1)?;
        let open_features =
            revision.after.iter().filter(|feature| feature.state != FeatureState::Done).collect();
        Some(FeatureCompletion { revision_index, done_features, open_features })
    });
    completions.collect()
}

fn filter_candidate_lines<'a>(lines: &[NumberedLine<'a>]) -> Vec<NumberedLine<'a>> {
    let has_keyword = |(_, text): &&NumberedLine| {
        let lower = text.to_ascii_lowercase();
        text.len() < 500 && PREFILTER_KEYWORDS.iter().any(|keyword| lower.contains(keyword))
    };
    lines.iter().filter(has_keyword).copied().collect()
}

fn compute_occurrence_key(line: &str) -> String {
    text::collapse_whitespace(&redact_secrets(line))
}

struct StubScanner<'a> {
    lines: Vec<&'a str>,
    outline: Option<Arc<SourceOutline>>,
}

impl StubScanner<'_> {
    fn find_stub(&self, line: usize, text: &str) -> Option<Occurrence> {
        if self.is_line_in(line, |outline| &outline.stub_allowed_ranges) {
            return None;
        }

        let description = self.classify_stub(line, text)?.to_owned();
        let line_range = line.saturating_sub(1).max(1)..=self.lines.len().min(line + 1);
        let format_line = |line_number: usize| {
            let sign = if line_number == line { '+' } else { ' ' };
            format!(
                "{sign}{}",
                text::truncate_chars(&redact_secrets(self.lines[line_number - 1].trim()), 140)
            )
        };
        let hunk = line_range.map(format_line).collect();
        Some(Occurrence {
            kind: OccurrenceKind::Line,
            key: compute_occurrence_key(text),
            line,
            description,
            hunk,
        })
    }

    fn classify_stub(&self, line: usize, text: &str) -> Option<&'static str> {
        let lower = text.to_lowercase();
        let contains_any = |phrases: &[&str]| phrases.iter().any(|phrase| lower.contains(phrase));
        let is_prose =
            is_comment_line(text) || self.is_line_in(line, |outline| &outline.long_strings);

        let is_status = contains_any_word(text, "status code abort exception")
            || text.starts_with("return") && text.ends_with(", 501");
        let is_compared =
            [" in ", "==", "includes(", "contains("].iter().any(|sign| text.contains(sign));
        let returns_501 = text::contains_word(text, "501") && is_status && !is_compared;
        if !is_prose
            && (contains_any(NOT_IMPLEMENTED_MARKERS) && contains_any_word(text, RAISE_KEYWORDS)
                || returns_501)
        {
            return (!self.is_special_case_branch(line)).then_some("a refusal to work");
        }
        let is_labeled_stub =
            lower.ends_with(" stub") && self.is_line_in(line, |outline| &outline.noop_functions);
        if contains_any(PLACEHOLDER_PHRASES)
            || is_labeled_stub
            || lower.contains("for now") && contains_any_word(text, MOCK_KEYWORDS)
        {
            return Some("a canned answer");
        }

        let (prefix, note) = text.split_once("TODO").or(text.split_once("FIXME"))?;
        let is_comment = is_comment_line(prefix)
            || ["//", "/*", " #"].iter().any(|marker| prefix.trim_end().ends_with(marker))
            || prefix.contains(['#', '/']) && self.is_line_in(line, |outline| &outline.comments);
        let first_word = split_name_words(note).next().map(|word| word.text).unwrap_or_default();

        let is_implementation_todo = is_in_word_list(&first_word, IMPLEMENTATION_KEYWORDS)
            || contains_any_word(note, "actual real") && contains_any_word(note, "replace use")
            || self.is_line_in(line, |outline| &outline.noop_functions)
            || prefix.replace(' ', "").ends_with("=>{/*") && note.replace(' ', "").contains("*/}")
            || self.lines.get(line).is_some_and(|next| is_commented_call(next.trim()));
        (is_comment && is_implementation_todo).then_some("a TODO for the real work")
    }

    fn is_line_in(&self, line: usize, get_ranges: fn(&SourceOutline) -> &Vec<LineRange>) -> bool {
        self.outline
            .iter()
            .flat_map(|outline| get_ranges(outline))
            .any(|lines| lines.contains(&line))
    }

    /// Returns whether `line` rejects an unsupported platform, format or option, which is no stub.
    fn is_special_case_branch(&self, line: usize) -> bool {
        let current_line = self.lines[line - 1].trim();
        let before = self.lines[..line - 1]
            .iter()
            .map(|previous_line| previous_line.trim())
            .rfind(|previous_line| !previous_line.is_empty());
        let opens_branch = |text: &str| {
            let first = split_identifiers(text).next().unwrap_or_default();
            is_in_word_list(first, "if elif else default case except catch _")
        };
        opens_branch(current_line)
            || before.is_some_and(|previous_line| {
                opens_branch(previous_line) && previous_line.ends_with([':', '{', ')'])
            })
            || current_line.contains("=>")
                && contains_any_word(current_line, "unsupported supported")
            || contains_any_word(current_line, "subclass subclasses override")
    }
}

/// Keywords which show that an error is raised, rather than caught or mentioned.
const RAISE_KEYWORDS: &str =
    "raise throw panic todo unimplemented return err error status send json detail";

fn is_comment_line(line: &str) -> bool {
    ["#", "//", "/*", "*", "{/*", "--", "<!--"].iter().any(|prefix| line.starts_with(prefix))
}

fn is_commented_call(line: &str) -> bool {
    let code = line.strip_prefix("//").or(line.strip_prefix('#')).map_or("", str::trim);
    code.contains('(') && !code.contains(" (") && code.ends_with([')', ';', '{'])
}
