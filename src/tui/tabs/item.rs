//! The rows of a pane's list, and what they refer to.

use std::sync::Arc;

use crate::git::object_id::ObjectId;
use crate::monitor::messages::SubjectRef;
use crate::test_runners::test_result::TestOutcome;
use crate::tui::style::text::{StyledLine, styled};
use crate::tui::style::theme::StyleRole;
use crate::util::digest::Digest;
use crate::workflow::conditions::condition::{ConditionId, ConditionState};

/// The entity that a row refers to.
#[derive(Clone, Debug, PartialEq)]
pub enum ItemTarget {
    Heading,
    /// Explanatory text that cannot be selected, such as the message of an empty list.
    Placeholder,
    Startup(ConditionId),
    Exit(ConditionId),
    Feature(String),
    Request(SubjectRef),
    Question(SubjectRef),
    /// A request in the worktree with this root.
    WorktreeRequest(String, SubjectRef),
    /// Another plan, identified by its plan id.
    Plan(String),
    /// A group of findings with one cause, identified by the first finding's id.
    Finding(String),
    WellProved,
    /// The changes that belong to no feature.
    Unattributed,
    HealthIssues,
    Agents,
    Session(usize),
    /// A commit, or the uncommitted changes if `None`.
    Commit(Option<ObjectId>),
    /// The changes since the review baseline to one file, or to all files if `None`.
    File(Option<String>),
    /// A log's path and an entry index, or the entire log if `None`.
    LogEntry(String, Option<usize>),
    Record(Digest),
    Message(String),
    /// The latest evaluation of this subject.
    Evaluation(SubjectRef),
    /// A note from the user, identified by its id.
    Note(String),
}

impl ItemTarget {
    /// Returns the stampable subject that this target refers to, if any.
    pub fn subject(&self) -> Option<SubjectRef> {
        match self {
            Self::Feature(id) => Some(SubjectRef::for_feature(id)),
            Self::Finding(id) => Some(SubjectRef::with_id(SubjectRef::FINDING, id)),
            Self::Request(subject) => Some(subject.clone()),
            Self::Exit(_) => Some(SubjectRef::without_id(SubjectRef::SESSION)),
            _ => None,
        }
    }
}

/// One row of a pane's list.
#[derive(Clone)]
pub struct PaneItem {
    pub key: String,
    pub target: ItemTarget,
    pub text: StyledLine,
    /// Right-aligned: a feature's three state icons, or one for whether the agent did a step.
    pub icons: Vec<(StyleRole, &'static str)>,
    /// The feature's test count, shown beside the middle icon if it fits.
    pub test_count_label: String,
    /// Whether the row stays visible when its panel is collapsed.
    pub is_urgent: bool,
}

impl PaneItem {
    /// Creates a row without icons, keyed by `target`.
    pub fn new(target: ItemTarget, text: StyledLine) -> Self {
        Self {
            key: format!("{target:?}"),
            target,
            text,
            icons: Vec::new(),
            test_count_label: String::new(),
            is_urgent: false,
        }
    }

    /// Returns whether the cursor can rest on this row.
    pub fn is_selectable(&self) -> bool {
        !matches!(self.target, ItemTarget::Heading | ItemTarget::Placeholder)
    }
}

/// Returns the items that contain `filter`, ignoring case, or a placeholder if none does.
pub fn filter_items(items: &Arc<[PaneItem]>, filter: &str) -> Arc<[PaneItem]> {
    if filter.is_empty() {
        return items.clone();
    }
    let filter = filter.to_lowercase();
    let is_match = |item: &&PaneItem| {
        item.is_selectable() && item.text.to_string().to_lowercase().contains(&filter)
    };
    let matching_items: Arc<[PaneItem]> = items.iter().filter(is_match).cloned().collect();
    if matching_items.is_empty() {
        [build_placeholder_item("Nothing matches. Esc clears the filter.")].into()
    } else {
        matching_items
    }
}

/// Builds an unselectable row that shows `message`.
pub fn build_placeholder_item(message: &str) -> PaneItem {
    PaneItem {
        is_urgent: true,
        ..PaneItem::new(ItemTarget::Placeholder, styled(StyleRole::Dim, message))
    }
}

/// Appends a heading with `title` and the row count, then `rows`. Does nothing if there are none.
pub fn append_item_section(
    items: &mut Vec<PaneItem>,
    role: StyleRole,
    title: &str,
    rows: impl Iterator<Item = PaneItem>,
) {
    let rows: Vec<PaneItem> = rows.collect();
    if !rows.is_empty() {
        items.push(PaneItem::new(
            ItemTarget::Heading,
            styled(role, title).with_span(StyleRole::Dim, format!(" {}", rows.len())),
        ));
        items.extend(rows);
    }
}

/// Returns the style role and glyph of `state`.
pub fn get_condition_icon(state: ConditionState) -> (StyleRole, &'static str) {
    (state.into(), state.glyph())
}

/// Returns the style role and glyph of `outcome`.
pub fn get_test_icon(outcome: TestOutcome) -> (StyleRole, &'static str) {
    match outcome {
        TestOutcome::Pass => get_condition_icon(ConditionState::Pass),
        TestOutcome::Fail => get_condition_icon(ConditionState::Fail),
        TestOutcome::Skip => (StyleRole::Warn, "–"),
        TestOutcome::NotRun => (StyleRole::Dim, "·"),
    }
}
