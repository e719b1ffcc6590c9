//! The Log tab: the entries of the progress and decision logs.

use super::item::{ItemTarget, PaneItem};
use super::pane::{Pane, ProjectView};
use crate::progress_log::log::{LogEntry, ParsedLog};
use crate::tui::style::text::{styled, unstyled};
use crate::tui::style::theme::StyleRole;
use crate::util::text;

/// Lists each log's entries, newest first.
pub struct LogPane;

impl Pane for LogPane {
    fn name(&self) -> &'static str {
        "Log"
    }

    fn build_items(&self, view: &ProjectView) -> Vec<PaneItem> {
        let mut items = Vec::new();
        for log in iter_logs(view) {
            let build_item = |(index, entry): (usize, &LogEntry)| PaneItem {
                key: format!("{} {index}", log.path),
                ..PaneItem::new(
                    ItemTarget::LogEntry(log.path.clone(), Some(index)),
                    unstyled(entry.heading.replace("**", "")),
                )
            };

            items.push(PaneItem::new(
                ItemTarget::Heading,
                styled(StyleRole::Strong, &log.path).with_span(
                    StyleRole::Dim,
                    format!(" {}", text::format_count(log.entries.len(), "entry")),
                ),
            ));
            items.extend(log.entries.iter().enumerate().rev().take(5000).map(build_item));
            items.push(PaneItem::new(
                ItemTarget::LogEntry(log.path.clone(), None),
                styled(StyleRole::Dim, "the whole file"),
            ));
        }

        items
    }

    fn empty_message(&self, view: &ProjectView) -> &'static str {
        if view.snapshot.state.uses_plan_as_log() {
            "This plan needs no progress log: its updates are the record. --progress FILE names \
             one."
        } else {
            "No progress log. `countersign init` writes one; --progress FILE names yours."
        }
    }

    /// Leaves most of the width to the detail, which shows the entry's text.
    fn list_width(&self, width: usize) -> usize {
        width * 2 / 5
    }
}

/// Iterates over the progress logs, followed by the decision log.
pub fn iter_logs(view: &ProjectView) -> impl Iterator<Item = &ParsedLog> {
    view.snapshot.state.logs.progress_logs().chain(view.snapshot.state.logs.decisions.as_deref())
}
