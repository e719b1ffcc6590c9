//! Builds the context that the agent receives at session start, within every client's size limit.

use crate::git::tree_snapshot::WorkTreeSnapshot;
use crate::plan::feature::Feature;
use crate::progress_log::log::{LogSection, ProjectLogs};
use crate::project::snapshot::ProjectState;
use crate::util::text;
use crate::workflow::board::{
    ApprovalState, Board, FeatureStatus, NextFeature, StateCounts, build_board,
};

const AGENT_COMMAND_GUIDE: &str = "Work on one feature at a time, with these commands:
- `countersign next` names it; `countersign start ID` takes it.
- Write tests that fail without the feature, and name them: `countersign verify ID --test PATH_OR_NAME`. \
That runs them and its command, and marks it done. If no test can show it: `countersign verify ID \
-m EVIDENCE`, with `--attach FILE` for a screenshot or log. Never mark one done by hand.
- `countersign block ID -m WHY` sets it aside. `countersign ask feature ID -m TEXT` requests a \
                     person's review, and `countersign ask question -m TEXT --wait 600` an answer.
- Before you stop: add an entry to the progress log, run `countersign check exit`, and commit.
Only the reviewer writes .countersign/.";

/// The size limit, including notes. The strictest client passes on 10,000 bytes untruncated.
pub const MAX_STARTUP_CONTEXT_BYTES: usize = 9800;
/// With [`AGENT_COMMAND_GUIDE`] and the persistent notes, this leaves room for other notes.
const MAX_PROJECT_SUMMARY_BYTES: usize = 4000;

/// Builds the project summary, with the first two `problems`, the worktree's base `port` and the
/// command guide.
pub fn build_startup_context(
    state: &ProjectState,
    tree: Option<&WorkTreeSnapshot>,
    problems: &[String],
    port: u16,
) -> String {
    let mut lines = vec!["countersign supervises this project.".to_owned()];
    if let Some(pause) = &state.current_worktree.inbox.pause {
        let reason = text::truncate_chars(&pause.reason, 300);
        lines.push(format!(
            "The reviewer has paused you: only reading is allowed until they resume. {reason}"
        ));
    }

    match (build_board(state, tree, None), &state.list.path) {
        (Some(board), path) => {
            lines.extend(format_board_summary(&board, path.as_deref().unwrap_or_default()))
        }
        (None, None) if state.list.is_between_plans() => {
            lines.push(format!("There is no plan now. {}.", state.list.creation_hint()))
        }
        (None, None) => lines.push("There is no feature list yet: write feature_list.json.".into()),
        // A list that does not parse is reported in `problems`.
        (None, Some(_)) => {}
    }
    let format = state.list.format;
    if !format.is_json() {
        lines.push(format!(
            "The plan is kept by {}: its tasks are the features. {}",
            format.tool_name, format.agent_instructions
        ));
    }
    lines.extend(problems.iter().take(2).map(|problem| text::truncate_chars(problem, 400)));
    lines.extend(format_last_handoff(&state.logs));

    let summary = text::escape_multiline(&lines.join("\n"));
    let port_hint =
        format!("For servers, this worktree has ten ports from COUNTERSIGN_PORT={port}.");
    let command_guide = match state.uses_plan_as_log() {
        true => AGENT_COMMAND_GUIDE
            .replace("add an entry to the progress log", "bring the plan up to date"),
        false => AGENT_COMMAND_GUIDE.to_owned(),
    };
    format!(
        "{}\n{port_hint}\n{command_guide}",
        text::truncate_bytes(&summary, MAX_PROJECT_SUMMARY_BYTES)
    )
}

fn format_board_summary(board: &Board, path: &str) -> Vec<String> {
    let StateCounts { done, active, blocked, todo, .. } = board.counts;
    let mut lines =
        vec![format!("{path}: {done} done, {active} active, {blocked} blocked, {todo} to do.")];

    lines.push(match &board.next {
        NextFeature::Active(index) => {
            format!("Active; finish it first: {}", format_feature_summary(board, *index))
        }
        NextFeature::Ready(index) => format!("Next: {}", format_feature_summary(board, *index)),
        NextFeature::AllDone => "Every feature is claimed done.".to_owned(),
        NextFeature::NoneReady(reason) => {
            format!("Nothing is ready: {}.", text::truncate_chars(reason, 400))
        }
    });

    let to_revise = board.features.iter().filter(|status| status.approval == ApprovalState::Revise);
    let ids = text::join_truncated(to_revise.map(|status| text::truncate_chars(&status.id, 30)), 6);
    if !ids.is_empty() {
        lines.push(format!("The reviewer asked for changes to: {ids}."));
    }
    lines
}

fn format_feature_summary(board: &Board, index: usize) -> String {
    let status = &board.features[index];
    let summary =
        text::truncate_chars(&format_feature_for_agent(&board.list.features[index], status), 1600);
    match status.requested_changes() {
        Some(_) => {
            summary + "\n  the reviewer asked for changes: `countersign next` has their words"
        }
        None => summary,
    }
}

fn format_last_handoff(logs: &ProjectLogs) -> Vec<String> {
    let Some(log) = &logs.main else { return Vec::new() };
    let heading = log.newest_entry().map_or("no entries yet", |entry| &entry.heading);
    let path = text::truncate_chars(&log.path, 100);
    let heading = text::truncate_chars(heading, 160);

    let mut lines = vec![format!("Last handoff, in {path}: {heading}")];
    for section in [LogSection::NextStep, LogSection::Blockers] {
        if let Some(text) = logs.section(section) {
            lines.push(format!(
                "Its {section}: {}",
                text::truncate_chars(&text.replace('\n', "; "), 300)
            ));
        }
    }
    lines
}

/// Formats `feature` with its criteria and its verification command for the agent.
pub fn format_feature_for_agent(feature: &Feature, status: &FeatureStatus) -> String {
    let format_criterion =
        |(role, line)| match feature.subtasks.iter().find(|subtask| subtask.step == line) {
            Some(subtask) => format!("\n  [{}] {line}", if subtask.is_done { 'x' } else { ' ' }),
            None => format!("\n  {role}: {line}"),
        };
    let remarks = feature.remarks.iter().map(|remark| format!("\n  {remark}"));
    let criteria = remarks.chain(feature.criteria.lines().skip(1).map(format_criterion));
    let proof = status.check.as_ref().map_or_else(
        || "\n  no command: name its tests with `--test`, or walk the steps yourself".to_owned(),
        |check| format!("\n  `countersign verify` runs: {}", check.to_display_string()),
    );

    format!("{} {}{}{proof}", feature.id, feature.title(), criteria.collect::<String>())
}
