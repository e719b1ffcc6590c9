//! Collects the evaluator's input for each subject. docs/opinions.md documents the limits.

use std::collections::BTreeMap;

use super::checkout::EvaluatorCheckout;
use super::response::Criterion;
use super::results::select_features_to_evaluate;
use super::trajectory::read_trajectory;
use crate::checks::definition::{CheckId, CheckResult};
use crate::error::{Error, Result};
use crate::fs::decode::{decode_text, is_binary};
use crate::history::diff::loader::load_diff;
use crate::history::diff::{DiffLineKind, DiffSource, FileDiff};
use crate::plan::feature::{Feature, FeatureList};
use crate::project::snapshot::ProjectSnapshot;
use crate::project::workspace::Workspace;
use crate::secrets::credential_files::is_credential_file;
use crate::secrets::loader::redact_content;
use crate::secrets::redaction::Redactor;
use crate::util::digest::Digest;
use crate::util::{paths, text};
use crate::workflow::board::FeatureStatus;

const MAX_DIFF_BYTES: usize = 200_000;
const MAX_SECTION_BYTES: usize = 40_000;
const MAX_CRITERIA_BYTES: usize = 100_000;
const MAX_CRITERIA: usize = 300;
const DIFF_CONTEXT_LINES: usize = 5;
/// The checkout directory for evidence files that are not part of the project.
const EVIDENCE_DIRECTORY: &str = ".countersign-evidence";

/// The redacted, size-limited input for one evaluation.
#[derive(Default)]
pub struct PromptContext {
    pub task: &'static str,
    pub criteria: Vec<Criterion>,
    /// The number of criteria that exceeded the limits and were not sent.
    pub omitted_criteria_count: usize,
    /// The title and text of each prompt section.
    pub sections: Vec<(String, String)>,
    /// The files to add to the checkout besides the project's, by path.
    pub extra_files: BTreeMap<String, Vec<u8>>,
    pub omitted_inputs: Vec<String>,
    /// Applied to every section and extra file as it is added.
    pub redactor: Redactor,
}

impl PromptContext {
    /// Builds the context for the criteria of `list`, or only of the feature `id`.
    pub fn for_plan(list: &FeatureList, id: Option<&str>, redactor: Redactor) -> Self {
        let mut context =
            Self { task: include_str!("prompts/plan.md"), redactor, ..Self::default() };
        let features = select_features_to_evaluate(list, id);
        let summaries: Vec<String> =
            features.iter().map(|feature| format_feature_summary(feature)).collect();

        context.add_section("features", &summaries.join("\n"), MAX_CRITERIA_BYTES);
        context.add_criteria(features.iter().flat_map(|feature| {
            feature
                .evaluation_criteria()
                .into_iter()
                .map(|text| Criterion { feature_id: feature.id.clone(), text })
        }));
        context
    }

    /// Builds the context for a feature: its criteria, diff, check results and attachments.
    pub fn for_feature(
        workspace: &Workspace,
        snapshot: &ProjectSnapshot,
        (feature, status): (&Feature, &FeatureStatus),
        redactor: Redactor,
    ) -> Result<Self> {
        let mut context =
            Self { task: include_str!("prompts/feature.md"), redactor, ..Self::default() };
        context.add_section("feature", &format_feature_summary(feature), MAX_SECTION_BYTES);
        context.add_criteria(
            feature
                .evaluation_criteria()
                .into_iter()
                .map(|text| Criterion { feature_id: String::new(), text }),
        );

        context.add_diff(workspace, snapshot, status)?;
        context.add_file("results.txt", format_check_results(snapshot, status).into_bytes());
        for attachment in &status.attachments {
            let hash = &attachment.sha256;
            match workspace
                .local_store
                .load_blob(hash.as_str(), |bytes| Digest::from_bytes(bytes) == *hash)
            {
                Some(bytes) => context
                    .add_file(&format!("attached-{}", attachment.name.replace('/', "-")), bytes),
                None => context.omitted_inputs.push(format!(
                    "the attachment {}, which is gone or holds credentials",
                    attachment.name
                )),
            }
        }
        Ok(context)
    }

    /// Builds the context for the latest session from its transcript.
    pub fn for_session(snapshot: &ProjectSnapshot, redactor: Redactor) -> Result<Self> {
        let journal = snapshot
            .state
            .current_worktree
            .journal
            .iter()
            .filter(|event| event.subagent_id.is_none());
        let latest_session =
            journal.clone().rfind(|event| !event.session.is_empty()).map(|event| &event.session);
        let path = journal
            .filter(|event| Some(&event.session) == latest_session)
            .filter_map(|event| event.transcript.as_ref())
            .next_back();

        let build_error = |reason: String| {
            let fix = "It needs a session of Claude Code or Codex that the hook has seen.";
            Error::input(format!("no opinion: {reason}"), fix)
        };
        let path = path.ok_or_else(|| build_error("no session has named its transcript".into()))?;
        let trajectory = read_trajectory(path.as_ref(), &redactor).map_err(|error| {
            build_error(format!("the transcript {path} cannot be read ({error})"))
        })?;
        if trajectory.text.is_empty() {
            return Err(build_error(format!(
                "the transcript {path} has no tool call that is understood"
            )));
        }

        let omissions = [
            (trajectory.omitted_count, "calls and results in the middle"),
            (trajectory.truncated_count, "calls and results past their first 2,000 bytes"),
        ];
        let omissions = omissions.iter().filter(|(count, _)| *count > 0);
        Ok(Self {
            task: include_str!("prompts/session.md"),
            omitted_inputs: omissions
                .map(|(count, description)| format!("{count} {description}"))
                .collect(),
            sections: vec![("trajectory".into(), trajectory.text)],
            redactor,
            ..Self::default()
        })
    }

    fn add_section(&mut self, title: &str, content: &str, max_bytes: usize) {
        let content = self.redactor.redact(content);
        if content.len() > max_bytes {
            self.omitted_inputs.push(format!("{title} past its first {} KB", max_bytes / 1000));
        }
        self.sections.push((title.to_owned(), text::truncate_bytes(&content, max_bytes)));
    }

    fn add_criteria(&mut self, criteria: impl Iterator<Item = Criterion>) {
        let mut lines = String::new();
        for criterion in criteria {
            let line = format!(
                "- {}\n",
                text::collapse_whitespace(&self.redactor.redact(&criterion.to_line()))
            );
            if self.criteria.len() < MAX_CRITERIA && lines.len() + line.len() <= MAX_CRITERIA_BYTES
            {
                lines += &line;
                self.criteria.push(criterion);
            } else {
                self.omitted_criteria_count += 1;
            }
        }

        self.omitted_inputs.extend(
            (self.omitted_criteria_count > 0)
                .then(|| format!("{} more criteria", self.omitted_criteria_count)),
        );
        self.sections.push(("criteria".into(), lines));
    }

    /// Adds an evidence file. Its text also goes into the prompt, for commands that read no files.
    fn add_file(&mut self, name: &str, bytes: Vec<u8>) {
        let path = format!("{EVIDENCE_DIRECTORY}/{name}");
        let bytes = redact_content(&self.redactor, bytes);
        if is_binary(&bytes) {
            self.sections.push((path.clone(), "This is no text. It is in your folder.".into()));
        } else {
            self.add_section(&path, &decode_text(&bytes), MAX_SECTION_BYTES);
        }
        self.extra_files.insert(path, bytes);
    }

    /// Adds the feature's diff or, if it has no commits, all changes since the review baseline.
    fn add_diff(
        &mut self,
        workspace: &Workspace,
        snapshot: &ProjectSnapshot,
        status: &FeatureStatus,
    ) -> Result<()> {
        let source = match status.feature_commits.as_deref().map(|commits| commits.revision_ids()) {
            Some(revision_ids) if !revision_ids.is_empty() => DiffSource::Revisions(revision_ids),
            _ => {
                DiffSource::Since(snapshot.history.require_ready()?.baselines.review.commit.clone())
            }
        };

        let mut files = load_diff(workspace, snapshot, &source)?.files;
        files.retain(|file| {
            let [old, new] = file.sides.each_ref().map(|side| side.as_bytes());
            !EvaluatorCheckout::is_withheld(&snapshot.state, &file.path, new)
                && !is_credential_file(file.old_path.as_ref().unwrap_or(&file.path), old)
        });
        let mut diff_text = String::new();
        for file in &files {
            let patch = self.redactor.redact(&format_patch(file)).into_owned();
            match &file.fold_reason {
                Some(reason) if file.lines.is_empty() || is_generated_file(file) => {
                    self.omitted_inputs.push(format!("the diff of {} ({reason})", file.path))
                }
                _ if diff_text.len() + patch.len().min(MAX_SECTION_BYTES) > MAX_DIFF_BYTES => {
                    self.omitted_inputs.push(format!("the diff of {}", file.path))
                }
                _ => {
                    let is_truncated = patch.len() > MAX_SECTION_BYTES;
                    self.omitted_inputs.extend(
                        is_truncated.then(|| format!("the end of the diff of {}", file.path)),
                    );
                    diff_text += &(text::truncate_bytes(&patch, MAX_SECTION_BYTES) + "\n");
                }
            }
        }

        self.sections.push(("diff".into(), diff_text));
        Ok(())
    }
}

fn format_feature_summary(feature: &Feature) -> String {
    format!("{} {}\n{}", feature.id, feature.title(), feature.criteria.description.join("\n"))
}

fn is_generated_file(file: &FileDiff) -> bool {
    paths::is_lockfile(&file.path)
        || paths::is_vendored_or_generated(&file.path)
        || text::is_generated(&file.sides[1])
}

fn format_patch(file: &FileDiff) -> String {
    let mut patch = format!("=== {}\n", file.path);
    let mut was_shown = false;

    for line in &file.lines {
        let is_shown = line.distance_to_change <= DIFF_CONTEXT_LINES;
        if is_shown && !was_shown {
            patch += &format!("@@ line {}\n", line.new_number);
        }
        let sign = match line.kind {
            DiffLineKind::Added => '+',
            DiffLineKind::Removed => '-',
            DiffLineKind::Context => ' ',
        };
        patch.extend(is_shown.then(|| format!("{sign}{}\n", line.text)));
        was_shown = is_shown;
    }
    patch
}

/// Formats the feature's tests and the latest runs of its command, the suite and the app.
fn format_check_results(snapshot: &ProjectSnapshot, status: &FeatureStatus) -> String {
    let state = &snapshot.state;
    let mut text = String::new();
    for test in status.proof.iter().flat_map(|proof| &proof.tests).take(200) {
        let message = test.message.as_deref().unwrap_or_default();
        text += &format!("{}: {} {}\n", test.outcome, test.id, text::truncate_chars(message, 300));
    }

    let find_check_result = |id| {
        let key = state.settings.find_check(id)?.key();
        state.results.iter().find(|result| result.key == key)
    };
    let runs = [
        status.result.as_deref(),
        find_check_result(CheckId::Tests),
        find_check_result(CheckId::Startup),
    ];
    for CheckResult { command, outcome, detail, fingerprint, output, .. } in
        runs.into_iter().flatten()
    {
        let is_current =
            snapshot.tree.as_ready().is_some_and(|tree| tree.fingerprint == *fingerprint);
        let staleness_note = if is_current { "" } else { ", on an earlier tree" };
        let tail = &output
            [output.ceil_char_boundary(output.len().saturating_sub(MAX_SECTION_BYTES / 5))..];
        text += &format!(
            "\n$ {command}\n{outcome} ({detail}){staleness_note}. Its output ends:\n{tail}\n"
        );
    }

    if text.is_empty() { "Nothing has been run.".into() } else { text }
}
