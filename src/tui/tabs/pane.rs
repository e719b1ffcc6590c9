//! The [`Pane`] trait, and the [`ProjectView`] from which panes build their rows.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use super::item::{ItemTarget, PaneItem, build_placeholder_item};
use crate::audit::review_queue::{FindingGroup, ReviewQueue, RiskRank, build_review_queue};
use crate::checks::definition::CheckGroup;
use crate::evaluator::evaluation::LatestEvaluation;
use crate::evaluator::results::{find_plan_evaluation, find_session_evaluation};
use crate::history::baseline::{Baseline, BaselineSource};
use crate::monitor::messages::SubjectRef;
use crate::project::report::ProjectReport;
use crate::project::report_builder::build_report;
use crate::project::snapshot::ProjectSnapshot;
use crate::test_runners::test_result::{TestOutcome, TestResult};
use crate::tui::settings::action::Action;
use crate::tui::style::text::{StyledLine, styled};
use crate::tui::style::theme::StyleRole;
use crate::workflow::board::FeatureStatus;
use crate::workflow::conditions::condition::ConditionId;

/// A list with a title. The selected row's detail is shown beside it.
pub trait Pane: Sync {
    /// Returns the pane's name. Panes with the same name share their cached rows.
    fn name(&self) -> &'static str;

    /// Builds the pane's rows.
    fn build_items(&self, view: &ProjectView) -> Vec<PaneItem>;

    /// Returns the message that is shown when there are no rows.
    fn empty_message(&self, _view: &ProjectView) -> &'static str {
        "Nothing to show."
    }

    /// Returns the pane's title, in the style of `role`.
    fn title(&self, _view: &ProjectView, role: StyleRole) -> StyledLine {
        styled(role, self.name())
    }

    /// Returns the text that is shown to the right of the title if it fits.
    fn right_title(&self, _view: &ProjectView, _constraints: LayoutConstraints) -> StyledLine {
        StyledLine::default()
    }

    /// Returns the left and right parts of a last row, which is shown if it fits.
    fn footer(&self, _view: &ProjectView, _width: usize) -> Option<(StyledLine, StyledLine)> {
        None
    }

    /// Returns how many of `width` columns the list takes when its detail is beside it.
    fn list_width(&self, width: usize) -> usize {
        (width * 58 / 100).min(130)
    }

    /// Returns the extra columns that the rows need before the icons can align with full labels.
    fn extra_width(&self) -> u16 {
        0
    }

    /// Returns the footer's actions for `target`, or `None` for the defaults.
    fn footer_actions(&self, _target: &ItemTarget) -> Option<&'static [Action]> {
        None
    }

    /// Returns whether opening a row that has a diff shows the diff instead of the detail.
    fn should_open_diffs(&self) -> bool {
        false
    }

    /// Returns the group of checks to run from a row that has no check itself.
    fn check_group(&self) -> CheckGroup {
        CheckGroup::Exit
    }
}

/// Identifies a pane by its tab index and its index within that tab.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PaneId {
    pub tab: usize,
    pub index: usize,
}

/// Describes the space that is available to a pane.
#[derive(Clone, Copy)]
pub struct LayoutConstraints {
    pub is_wide: bool,
    /// Whether the full labels of a feature's three icons fit beside the title.
    pub can_fit_icon_labels: bool,
}

/// Formats `text` for the right side of a pane's title.
pub fn format_right_title(text: &str) -> StyledLine {
    styled(StyleRole::Dim, if text.is_empty() { String::new() } else { format!(" {text} ") })
}

/// The panes on screen, shared with the loader so that it can prebuild their rows for each view.
#[derive(Clone, Default)]
pub struct VisiblePanes(Arc<Mutex<&'static [&'static dyn Pane]>>);

impl VisiblePanes {
    /// Records `panes` as the panes on screen.
    pub fn set(&self, panes: &'static [&'static dyn Pane]) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = panes;
    }

    fn get(&self) -> &'static [&'static dyn Pane] {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A project snapshot with its report, and a cache of the rows built from them.
pub struct ProjectView {
    pub snapshot: ProjectSnapshot,
    pub report: ProjectReport,
    pub visible_panes: VisiblePanes,
    item_cache: Mutex<HashMap<&'static str, Arc<[PaneItem]>>>,
    review_queue: OnceLock<ReviewQueue>,
}

impl ProjectView {
    /// Builds the report and the visible rows. This is too slow to call on the drawing thread.
    pub fn new(snapshot: ProjectSnapshot, visible_panes: VisiblePanes) -> Self {
        let view = Self {
            report: build_report(&snapshot),
            snapshot,
            visible_panes,
            item_cache: Mutex::default(),
            review_queue: OnceLock::new(),
        };
        for &pane in view.visible_panes.get() {
            view.pane_items(pane);
        }
        view
    }

    /// Returns the rows of `pane`, building and caching them on first use.
    pub fn pane_items(&self, pane: &dyn Pane) -> Arc<[PaneItem]> {
        let build_rows = || match pane.build_items(self) {
            rows if rows.is_empty() => [build_placeholder_item(pane.empty_message(self))].into(),
            rows => rows.into(),
        };

        self.item_cache
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .entry(pane.name())
            .or_insert_with(build_rows)
            .clone()
    }

    /// Returns the review queue, building it on first use.
    pub fn review_queue(&self) -> &ReviewQueue {
        self.review_queue.get_or_init(|| build_review_queue(&self.snapshot, &self.report))
    }

    /// Returns the group that contains the finding `id`.
    pub fn find_finding_group(&self, id: &str) -> Option<&FindingGroup> {
        let queue = self.review_queue();
        queue
            .alerts
            .iter()
            .chain(&queue.notices)
            .find(|group| group.findings().any(|finding| finding.id == id))
    }

    /// Returns the subjects that a stamp on `target` covers.
    pub fn list_stamp_subjects(&self, target: &ItemTarget) -> Vec<SubjectRef> {
        match target {
            ItemTarget::Finding(id) => {
                let findings =
                    self.find_finding_group(id).into_iter().flat_map(FindingGroup::findings);
                findings
                    .map(|finding| SubjectRef::with_id(SubjectRef::FINDING, &finding.id))
                    .collect()
            }
            ItemTarget::WellProved => {
                let well_proved = self
                    .review_queue()
                    .features
                    .iter()
                    .filter(|risk| risk.rank == RiskRank::WellProved);
                let statuses = well_proved
                    .filter_map(|risk| self.report.board.as_ref()?.features.get(risk.index));
                statuses.map(|status| SubjectRef::for_feature(&status.id)).collect()
            }
            other => Vec::from_iter(other.subject()),
        }
    }

    /// Returns the status of the feature that `target` refers to, if any.
    pub fn feature_status(&self, target: &ItemTarget) -> Option<&FeatureStatus> {
        let ItemTarget::Feature(id) = target else { return None };
        let board = self.report.board.as_ref()?;
        board.features.get(board.find_index(id)?)
    }

    /// Returns the latest evaluation of `target`. A feature falls back to that of its criteria.
    pub fn find_evaluation(&self, target: &ItemTarget) -> Option<LatestEvaluation> {
        let state = &self.snapshot.state;
        let list = self.report.board.as_ref().map(|board| &board.list);
        let subject = match target {
            ItemTarget::Evaluation(subject) => subject.clone(),
            _ => target.subject()?,
        };
        if subject.has_kind(SubjectRef::SESSION) {
            return find_session_evaluation(state, self.snapshot.tree.as_ready()?);
        }

        let feature_evaluation = subject.feature_id().and_then(|id| {
            self.feature_status(&ItemTarget::Feature(id.into()))?.evaluation.clone()
        });
        feature_evaluation.or_else(|| find_plan_evaluation(state, list?, subject.id.as_deref()))
    }

    /// Returns the first failing test of `target`, or else a feature's first test.
    pub fn find_primary_test(&self, target: &ItemTarget) -> Option<&TestResult> {
        let is_failing = |test: &&TestResult| test.outcome == TestOutcome::Fail;
        if *target == ItemTarget::Exit(ConditionId::Tests) {
            return self.snapshot.state.latest_suite_run()?.1.tests.iter().find(is_failing);
        }
        let tests = &self.feature_status(target)?.proof.as_ref()?.tests;
        tests.iter().find(is_failing).or(tests.first())
    }

    /// Formats a short description of `baseline` for a title.
    pub fn format_baseline(&self, baseline: &Baseline) -> String {
        let time_suffix = baseline.timestamp.map_or_else(String::new, |timestamp| {
            format!(", {}", self.snapshot.clock.format_short(timestamp))
        });
        match (&baseline.commit, &baseline.source) {
            (None, source) => source.to_string(),
            (_, BaselineSource::Explicit(name)) => format!("since {name}{time_suffix}"),
            (_, source) => format!("since {source}{time_suffix}"),
        }
    }
}
