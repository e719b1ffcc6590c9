//! The builder that accumulates the lines of a detail view.

use crate::checks::definition::CheckResult;
use crate::git::object_id::Commit;
use crate::history::revision::Revision;
use crate::tui::state::AppState;
use crate::tui::style::text::{StyledLine, styled, unstyled, with_prefix};
use crate::tui::style::theme::StyleRole;
use crate::util::time::format_duration;

const MAX_SECTION_LINES: usize = 1000;
const MAX_LIVE_OUTPUT_LINES: usize = 200;

/// The lines of a detail view under construction.
#[derive(Default)]
pub struct DetailBuilder(pub Vec<StyledLine>);

impl DetailBuilder {
    /// Appends `line`.
    pub fn push_line(&mut self, line: StyledLine) {
        self.0.push(line);
    }

    /// Appends all of `lines`.
    pub fn push_lines(&mut self, lines: impl IntoIterator<Item = StyledLine>) {
        self.0.extend(lines);
    }

    /// Appends an empty line.
    pub fn push_blank_line(&mut self) {
        self.push_line(StyledLine::default());
    }

    /// Appends `value`, labelled with `name`.
    pub fn push_field(&mut self, name: &str, value: impl AsRef<str>) {
        self.push_line(with_prefix(StyleRole::Dim, format!("{name:<9} "), value));
    }

    /// Appends a section headed by `title`, or nothing if `lines` is empty.
    pub fn push_section(&mut self, title: &str, lines: impl IntoIterator<Item = StyledLine>) {
        let mut lines = lines.into_iter().take(MAX_SECTION_LINES).peekable();
        if lines.peek().is_some() {
            self.push_blank_line();
            self.push_line(styled(StyleRole::Accent, title));
            self.push_lines(lines);
        }
    }

    /// Appends a section with one line for each of `revisions`.
    pub fn push_commits<'a>(&mut self, title: &str, revisions: impl Iterator<Item = &'a Revision>) {
        let format_revision = |revision: &Revision| match &revision.commit {
            Some(commit) => format_commit_line(commit),
            None => styled(StyleRole::Warn, "uncommitted work"),
        };
        self.push_section(title, revisions.map(format_revision));
    }

    /// Appends the running job's output if `is_running`, or else the output of `result`.
    pub fn push_output(
        &mut self,
        state: &AppState,
        is_running: bool,
        result: Option<&CheckResult>,
    ) {
        // A preview cannot scroll, so the newest lines come first while the job runs.
        if let Some(job) = state.job.as_ref().filter(|_| is_running) {
            let newest_first = job.output.lines().rev().take(MAX_LIVE_OUTPUT_LINES);
            return self.push_section("Output so far, newest first", newest_first.map(unstyled));
        }

        let Some(result) = result else { return };
        let caveat = if result.is_observed {
            ""
        } else {
            "; reported by another process, so it could be forged"
        };
        self.push_field(
            "ran by",
            format!("{}, in {}{caveat}", result.initiator, format_duration(result.duration_millis)),
        );
        self.push_section("Output", result.output.lines().map(unstyled));
    }
}

/// Formats `lines` as a bulleted list.
pub fn format_bullets<'a>(
    lines: impl IntoIterator<Item = &'a String>,
) -> impl Iterator<Item = StyledLine> {
    lines.into_iter().map(|line| with_prefix(StyleRole::Dim, "• ", line))
}

/// Formats the short id and subject of `commit`.
pub fn format_commit_line(commit: &Commit) -> StyledLine {
    with_prefix(StyleRole::Code, format!("{} ", commit.id.short()), &commit.subject)
}
