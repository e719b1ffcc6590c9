//! The feature board, as a panel of the Cockpit tab and as a separate tab.

use super::item::{ItemTarget, PaneItem, append_item_section, get_condition_icon};
use super::pane::{LayoutConstraints, Pane, ProjectView, format_right_title};
use crate::monitor::messages::SubjectRef;
use crate::plan::feature::FeatureState;
use crate::plan::lookup::split_plan_id;
use crate::project::report::OpenRequest;
use crate::proof::evidence::{FailToPass, Proof};
use crate::tui::settings::action::Action;
use crate::tui::style::text::{StyledLine, pad_to_width, styled, unstyled};
use crate::tui::style::theme::StyleRole;
use crate::util::{paths, text};
use crate::workflow::board::{
    ApprovalState, AttentionReason, Board, FeatureStatus, VerificationState,
};
use crate::workflow::conditions::condition::ConditionState;
use crate::workflow::plan_status::PlanStatus;

/// The board panel of the Cockpit tab.
pub struct BoardPane;

impl Pane for BoardPane {
    fn name(&self) -> &'static str {
        "Board"
    }

    fn build_items(&self, view: &ProjectView) -> Vec<PaneItem> {
        view.report.board.as_ref().map_or_else(Vec::new, |board| build_board_items(view, board))
    }

    fn empty_message(&self, _view: &ProjectView) -> &'static str {
        "No features to show. `countersign init` writes a starter list; --features FILE or L names \
         another."
    }

    fn title(&self, view: &ProjectView, role: StyleRole) -> StyledLine {
        let list = &view.snapshot.state.list;
        let plan = list.plan_id().filter(|_| view.report.plans.len() > 1).map(shorten_plan_id);
        let name = styled(role, "Board");
        let title = match &view.report.board {
            None => name.with_span(StyleRole::Unknown, " · not known"),
            Some(board) if board.is_stale => {
                name.with_span(StyleRole::Fail, " · OLD: the last that read")
            }
            Some(Board { wip, completion, .. }) => {
                let role = if wip.is_within_limit { StyleRole::Text } else { StyleRole::Fail };
                name.with_span(role, format!(" · WIP {}/{}", wip.active, wip.limit))
                    .with_span(StyleRole::Text, completion.format_title_suffix())
            }
        };

        // The plan comes last, so that a narrow screen truncates it rather than the WIP limit.
        title.with_span(StyleRole::Code, plan.map_or_else(String::new, |name| format!(" · {name}")))
    }

    fn right_title(&self, view: &ProjectView, constraints: LayoutConstraints) -> StyledLine {
        if view.report.board.is_some() {
            format_icon_labels(constraints)
        } else {
            StyledLine::default()
        }
    }

    fn footer(&self, view: &ProjectView, width: usize) -> Option<(StyledLine, StyledLine)> {
        let board = view.report.board.as_ref()?;
        let total = board.features.len() - board.counts.dropped;
        let done = board.counts.done;
        let approved = board
            .features
            .iter()
            .filter(|status| status.approval == ApprovalState::Approved)
            .count();
        let summary = format!(" {done}/{total} claimed, {approved} approved ");

        let bar_width = width.saturating_sub(summary.len() + 1);
        let scale_to_bar = |count: usize| (count * bar_width / total.max(1)).min(bar_width);
        let bar = unstyled(" ")
            .with_span(StyleRole::Pass, "█".repeat(scale_to_bar(approved)))
            .with_span(
                StyleRole::Dim,
                "█".repeat(scale_to_bar(done).saturating_sub(scale_to_bar(approved))),
            )
            .with_span(StyleRole::Border, "░".repeat(bar_width - scale_to_bar(done.max(approved))));
        Some((bar, styled(StyleRole::Dim, summary)))
    }
}

/// The Board tab: the same list as [`BoardPane`], with hints for changing a feature's state.
pub struct BoardTabPane;

impl Pane for BoardTabPane {
    fn name(&self) -> &'static str {
        BoardPane.name()
    }

    fn build_items(&self, view: &ProjectView) -> Vec<PaneItem> {
        BoardPane.build_items(view)
    }

    fn empty_message(&self, view: &ProjectView) -> &'static str {
        BoardPane.empty_message(view)
    }

    fn title(&self, view: &ProjectView, role: StyleRole) -> StyledLine {
        BoardPane.title(view, role)
    }

    fn right_title(&self, view: &ProjectView, constraints: LayoutConstraints) -> StyledLine {
        BoardPane.right_title(view, constraints)
    }

    fn footer(&self, view: &ProjectView, width: usize) -> Option<(StyledLine, StyledLine)> {
        BoardPane.footer(view, width)
    }

    fn footer_actions(&self, target: &ItemTarget) -> Option<&'static [Action]> {
        use crate::tui::settings::action::Action::{Block, Diff, Mark, Run, Stamp, Start, Verify};
        matches!(target, ItemTarget::Feature(_))
            .then_some(&[Stamp, Diff, Run, Start, Verify, Block, Mark])
    }
}

/// Returns the distinguishing part of `plan_id`: its tag, or the directory of a `tasks.md`, or else
/// its file name.
fn shorten_plan_id(plan_id: &str) -> String {
    let (path, tag) = split_plan_id(plan_id);
    let distinct_path = paths::strip_suffix_pattern(path, "tasks.md").unwrap_or(path);
    text::truncate_chars(tag.unwrap_or(paths::file_name(distinct_path)), 24)
}

/// Formats the labels of the three icon columns, abbreviated if they do not fit.
pub fn format_icon_labels(constraints: LayoutConstraints) -> StyledLine {
    format_right_title(if constraints.can_fit_icon_labels {
        "claimed verified approved"
    } else {
        "c v a"
    })
}

/// Returns the claimed, verified and approval icons. A claim never uses the pass colour.
pub fn get_feature_icons(status: &FeatureStatus) -> [(StyleRole, &'static str); 3] {
    let empty_icon = (StyleRole::Dim, "·");
    let claimed = match status.state {
        FeatureState::Todo => empty_icon,
        FeatureState::Active => (StyleRole::Accent, "●"),
        FeatureState::Blocked => (StyleRole::Warn, "■"),
        FeatureState::Done => (StyleRole::Text, "✓"),
        FeatureState::Dropped => (StyleRole::Dim, "–"),
        FeatureState::Unknown => get_condition_icon(ConditionState::Unknown),
    };

    let proof = status.proof.as_deref();
    let fail_to_pass = proof.and_then(|proof| proof.fail_to_pass);
    let verified = match status.verification {
        _ if status.is_running => get_condition_icon(ConditionState::Running),
        VerificationState::Pass if fail_to_pass == Some(FailToPass::Yes) => (StyleRole::Pass, "★"),
        VerificationState::Pass | VerificationState::Stale | VerificationState::None
            if fail_to_pass == Some(FailToPass::No) =>
        {
            (StyleRole::Warn, "☆")
        }
        VerificationState::Pass => get_condition_icon(ConditionState::Pass),
        VerificationState::None if proof.is_some_and(Proof::is_guess) => (StyleRole::Dim, "?"),
        VerificationState::Fail => get_condition_icon(ConditionState::Fail),
        VerificationState::Stale => get_condition_icon(ConditionState::Stale),
        VerificationState::Error => get_condition_icon(ConditionState::Error),
        VerificationState::None => empty_icon,
    };

    let approval = match status.approval {
        ApprovalState::Approved => get_condition_icon(ConditionState::Pass),
        ApprovalState::Revise => (StyleRole::Warn, "←"),
        ApprovalState::Rejected => get_condition_icon(ConditionState::Fail),
        ApprovalState::Void => get_condition_icon(ConditionState::Stale),
        ApprovalState::None if status.attention_reason.is_some() => {
            get_condition_icon(ConditionState::Unknown)
        }
        ApprovalState::None => empty_icon,
    };
    [claimed, verified, approval]
}

/// Returns a function that builds the row of the feature at an index of `board`.
pub fn create_feature_item_builder(board: &Board) -> impl Fn(usize) -> PaneItem {
    let id_width = board.features.iter().map(|status| status.id.len()).max().unwrap_or(0).min(14);
    move |index| {
        let feature = &board.list.features[index];
        let status = &board.features[index];
        let annotation = match (&feature.blocker, &status.attention_reason) {
            _ if board.inferred_active_index == Some(index) => "  a guess".to_owned(),
            (_, Some(reason @ AttentionReason::OpenRequest(_))) => format!("  {reason}"),
            _ if let Some(regression) = &status.regression => format!("  {regression}"),
            _ if let Some(claim) = &status.worktree_claim => format!("  {claim}"),
            (Some(reason), _) if status.state == FeatureState::Blocked => format!("  {reason}"),
            _ if feature.is_done_but_unmarked() => "  ready to verify".to_owned(),
            _ if !status.open_dependencies.is_empty() && !status.state.is_closed() => {
                format!("  after {}", text::join_truncated(&status.open_dependencies, 2))
            }
            _ => String::new(),
        };

        // Long ids often differ only at the end, so they are not truncated to the column.
        let id = pad_to_width(&status.id, id_width.max(unstyled(&status.id).width()));
        let progress_label = status
            .subtask_progress
            .map_or_else(String::new, |progress| format!(" {}/{}", progress.done, progress.total));
        let text = styled(StyleRole::Code, id)
            .with_span(StyleRole::Dim, progress_label)
            .with_span(
                if board.is_stale { StyleRole::Dim } else { StyleRole::Text },
                format!(" {}", text::truncate_chars(&status.title, 240)),
            )
            .with_span(StyleRole::Dim, annotation);

        // Positional and duplicate ids are not stable, so they are not part of the key.
        let key = format!(
            "{} {}",
            if board.list.has_ids && !feature.has_generated_id { &status.id } else { "" },
            text::truncate_chars(&status.title, 200)
        );

        PaneItem {
            key,
            target: ItemTarget::Feature(status.id.clone()),
            text,
            icons: get_feature_icons(status).to_vec(),
            test_count_label: status.proof.as_deref().map(Proof::format_count).unwrap_or_default(),
            is_urgent: status.state == FeatureState::Active || status.attention_reason.is_some(),
        }
    }
}

/// Builds the row of `request`. Returns `None` for a request about a feature of the current plan
/// and worktree, which is shown on that feature's row.
fn build_request_item(request: &OpenRequest) -> Option<PaneItem> {
    let subject = request.subject.clone();
    let origin = request.format_origin_suffix();
    let (prefix, target) = match &request.worktree {
        _ if subject.has_kind(SubjectRef::QUESTION) => {
            (format!("question{origin}:"), ItemTarget::Question(subject))
        }
        None if let Some(plan) = &request.plan_id => {
            (format!("{subject}{origin} asks:"), ItemTarget::Plan(plan.clone()))
        }
        Some(root) => {
            (format!("{subject}{origin} asks:"), ItemTarget::WorktreeRequest(root.clone(), subject))
        }
        None if subject.has_kind(SubjectRef::FEATURE) => return None,
        None => (format!("{subject} asks:"), ItemTarget::Request(subject)),
    };

    let text = styled(StyleRole::Code, prefix)
        .with_span(StyleRole::Text, format!(" {}", text::collapse_whitespace(&request.text)));
    Some(PaneItem { is_urgent: true, ..PaneItem::new(target, text) })
}

/// Builds the rows of the open requests of all worktrees, and of plans with unstamped features.
pub fn build_request_items(view: &ProjectView) -> impl Iterator<Item = PaneItem> {
    let build_plan_item = |plan: &PlanStatus| {
        let text = styled(StyleRole::Warn, format!("{} to stamp in ", plan.unstamped_count))
            .with_span(StyleRole::Code, &plan.plan_id);
        PaneItem { is_urgent: true, ..PaneItem::new(ItemTarget::Plan(plan.plan_id.clone()), text) }
    };
    let plans = view.report.plans.iter().filter(|plan| plan.unstamped_count > 0);
    view.report.requests.iter().filter_map(build_request_item).chain(plans.map(build_plan_item))
}

fn build_board_items(view: &ProjectView, board: &Board) -> Vec<PaneItem> {
    let build_item = create_feature_item_builder(board);
    let iter_indices = || 0..board.features.len();
    let is_active = |index: usize| {
        board.features[index].state == FeatureState::Active
            || board.inferred_active_index == Some(index)
    };
    let is_idle =
        |index: usize| !is_active(index) && board.features[index].attention_reason.is_none();

    // Features with an open request from the agent come first.
    let mut attention_indices: Vec<usize> =
        iter_indices().filter(|&index| !is_active(index) && !is_idle(index)).collect();
    attention_indices.sort_by_key(|&index| {
        !matches!(board.features[index].attention_reason, Some(AttentionReason::OpenRequest(_)))
    });

    let mut items = Vec::new();
    let role = if board.wip.is_within_limit { StyleRole::Accent } else { StyleRole::Alarm };
    append_item_section(
        &mut items,
        role,
        "ACTIVE",
        iter_indices().filter(|&index| is_active(index)).map(&build_item),
    );
    append_item_section(
        &mut items,
        StyleRole::Warn,
        "NEEDS YOU",
        build_request_items(view).chain(attention_indices.into_iter().map(&build_item)),
    );

    let queue = board.queue.iter().copied().filter(|&index| is_idle(index));
    let (unclaimed, claimed_elsewhere): (Vec<_>, Vec<_>) =
        queue.partition(|&index| board.features[index].worktree_claim.is_none());
    append_item_section(
        &mut items,
        StyleRole::Strong,
        "NEXT",
        unclaimed.into_iter().map(&build_item),
    );
    append_item_section(
        &mut items,
        StyleRole::Strong,
        "IN OTHER WORKTREES",
        claimed_elsewhere.into_iter().map(&build_item),
    );

    let state_sections = [
        ("BLOCKED", FeatureState::Blocked),
        ("STATE UNKNOWN", FeatureState::Unknown),
        ("DONE", FeatureState::Done),
        ("DROPPED", FeatureState::Dropped),
    ];
    for (title, state) in state_sections {
        let indices =
            iter_indices().filter(|&index| is_idle(index) && board.features[index].state == state);
        append_item_section(&mut items, StyleRole::Strong, title, indices.map(&build_item));
    }
    items
}
