//! The startup checklist: whether the project can start, be tested, report its progress and name
//! its next step.

use strum::VariantArray;

use super::condition::{
    Condition, ConditionId, build_condition, evaluate_check_condition, require_loaded,
};
use crate::checks::definition::CheckId;
use crate::clients::hook_config::status::GuardState;
use crate::git::object_id::FileChange;
use crate::monitor::journal::ToolCallCategory;
use crate::monitor::sessions::build_pre_edit_lookup;
use crate::plan::feature::Feature;
use crate::progress_log::log::LogSection;
use crate::project::report::GuardStatus;
use crate::project::snapshot::{ProjectSnapshot, ProjectState};
use crate::util::{paths, text};
use crate::workflow::board::{Board, FeatureStatus, NextFeature};
use crate::workflow::conditions::condition::ConditionState::*;

const MAX_INSTRUCTION_LINES: usize = 200;
const MAX_LISTED_PLANS: usize = 10;

/// Evaluates the startup conditions, in display order.
pub fn evaluate_startup_checklist(
    snapshot: &ProjectSnapshot,
    board: Option<&Board>,
    guard: &GuardStatus,
) -> Vec<Condition> {
    let state = &*snapshot.state;
    let was_done_before_edit = build_pre_edit_lookup(&state.current_worktree.journal);

    let conditions = [
        (check_repository(state), None),
        (check_instructions(state), None),
        (check_progress_log(state), Some(ToolCallCategory::ReadLog)),
        (check_feature_list(state, board), Some(ToolCallCategory::ReadList)),
        (
            check_git_history(snapshot).unwrap_or_else(|condition| *condition),
            Some(ToolCallCategory::ReadHistory),
        ),
        (evaluate_check_condition(snapshot, CheckId::Startup), Some(ToolCallCategory::Startup)),
        (evaluate_check_condition(snapshot, CheckId::Smoke), Some(ToolCallCategory::Smoke)),
        (check_next_feature(board), None),
        (check_guard(guard), None),
    ];

    conditions
        .into_iter()
        .map(|(condition, category)| Condition {
            was_done_by_agent: category
                .filter(|_| condition.state != Waived)
                .and_then(&was_done_before_edit),
            ..condition
        })
        .collect()
}

fn check_repository(state: &ProjectState) -> Condition {
    match &state.repo {
        None => build_condition(ConditionId::Root, Fail, "not a git repository").with_fix(
            "Without git, nothing can be compared or fingerprinted. Run `git init`, or name a \
             project with -C.",
        ),
        Some(Err(error)) => {
            build_condition(ConditionId::Root, Fail, &error.message).with_fix(&error.fix)
        }
        Some(Ok(checkout)) => {
            match (checkout.pending_operation, &checkout.branch, &checkout.head) {
                (Some(operation), ..) => {
                    build_condition(ConditionId::Root, Fail, format!("a {operation} is half done"))
                        .with_fix(format!(
                            "New work would be mixed into it. Finish it with `git {operation} \
                     --continue`, or `git {operation} --abort`."
                        ))
                }
                (None, Some(branch), _) => build_condition(ConditionId::Root, Pass, branch),
                (None, None, head) => build_condition(
                    ConditionId::Root,
                    Pass,
                    format!("detached at {}", head.as_ref().map_or("", |head| head.short())),
                ),
            }
        }
    }
}

fn check_instructions(state: &ProjectState) -> Condition {
    const ID: ConditionId = ConditionId::Instructions;

    match &state.instructions {
        None => build_condition(ID, Fail, "no AGENTS.md or CLAUDE.md").with_fix(
            "Each session starts knowing nothing of the project. Write an AGENTS.md; `countersign \
             init` offers one.",
        ),
        Some(file) if !file.dead_links.is_empty() => build_condition(
            ID,
            Warn,
            format!("links to missing {}", text::join_truncated(&file.dead_links, 3)),
        )
        .with_fix(format!(
            "The agent will look for files that are not there. Mend the links in {}.",
            file.path
        ))
        .with_details(file.dead_links.clone()),
        Some(file) if file.line_count > MAX_INSTRUCTION_LINES => build_condition(
            ID,
            Warn,
            format!("{}, {} lines", file.path, file.line_count),
        )
        .with_fix(format!(
            "Past {MAX_INSTRUCTION_LINES} lines, rules get lost. Keep it a map, and move detail \
                 into linked files."
        )),
        Some(file) => build_condition(
            ID,
            Pass,
            format!("{}, {}", file.path, text::format_count(file.line_count, "line")),
        ),
    }
}

fn check_progress_log(state: &ProjectState) -> Condition {
    const ID: ConditionId = ConditionId::Progress;

    let log = match (&state.logs.main, &state.logs.read_failure) {
        (Some(log), _) => log,
        (None, Some((path, error))) => {
            return build_condition(ID, Fail, format!("{path}: {error}")).with_fix(
                "Mend or shorten that file, or name another with `files.progress` or --progress.",
            );
        }
        (None, None) if state.uses_plan_as_log() => {
            return build_condition(ID, Pass, "no log; the plan is the record");
        }
        (None, None) => {
            return build_condition(ID, Fail, "no progress log").with_fix(
                "Without one, each session must rediscover where the last stopped. Create \
                 progress.md; `countersign init` offers one.",
            );
        }
    };

    let sections = LogSection::VARIANTS
        .iter()
        .filter_map(|&section| Some(format!("{section}: {}", state.logs.section(section)?)));
    let detail_lines = std::iter::once(format!(
        "{}, {}",
        log.path,
        text::format_count(log.entries.len(), "entry")
    ))
    .chain(sections);
    let newest_heading = log
        .newest_entry()
        .map_or_else(|| format!("{}, no entries", log.path), |entry| entry.heading.clone());

    let next_step = state
        .logs
        .section(LogSection::NextStep)
        .and_then(|section| section.lines().next())
        .map(|line| format!(" · next: {}", text::truncate_chars(line, 120)))
        .unwrap_or_default();

    match &log.parse_error {
        Some(error) => build_condition(ID, Warn, format!("{}: {error}", log.path))
            .with_fix("It was read all the same. Mend it, and save it as UTF-8."),
        None => build_condition(ID, Pass, text::truncate_chars(&newest_heading, 120) + &next_step),
    }
    .with_details(detail_lines)
}

fn check_feature_list(state: &ProjectState, board: Option<&Board>) -> Condition {
    const ID: ConditionId = ConditionId::Features;

    let list = &state.list;
    let parse_error = list.parse_error.as_ref().map(|parse_error| {
        list.path
            .as_ref()
            .map_or_else(|| parse_error.to_string(), |path| format!("{path}: {parse_error}"))
    });
    let Some((board, path)) = board.zip(list.path.as_ref()) else {
        let fix = match list.path {
            Some(_) => "No feature's state is known until it reads. Mend the file, or bring back \
                        the last good one with `git restore`."
                .to_owned(),
            None => format!(
                "Without a list there is no board. {}, or name yours with --features FILE.",
                list.creation_hint()
            ),
        };
        return build_condition(ID, Fail, parse_error.unwrap_or_default()).with_fix(fix);
    };

    let mut warnings: Vec<String> =
        parse_error.into_iter().chain(board.list.warnings.iter().cloned()).collect();
    // Neither a command nor the reviewer could verify such a feature.
    let is_unverifiable = |(feature, status): &(&Feature, &FeatureStatus)| {
        !feature.state.is_closed()
            && status.check.is_none()
            && feature.criteria.steps.is_empty()
            && feature.criteria.verification.is_empty()
    };

    let unverifiable_ids: Vec<&str> = board
        .list
        .iter()
        .zip(board.features.iter())
        // In other formats a task is often a single line, and is verified by its tests.
        .filter(|pair| list.format.is_json() && is_unverifiable(pair))
        .map(|(feature, _)| feature.id.as_str())
        .collect();

    warnings.extend(
        (!unverifiable_ids.is_empty()).then(|| {
            format!("nothing to verify by: {}", text::join_truncated(unverifiable_ids, 5))
        }),
    );
    warnings.extend(board.features.is_empty().then(|| "no features yet".to_owned()));

    let invalid_plans =
        list.other_plans().filter(|plan| plan.list.is_err() && !plan.format.is_json());
    let invalid_plans = text::join_truncated(invalid_plans.map(|plan| &plan.plan_id), 3);
    warnings.extend(
        (!invalid_plans.is_empty()).then(|| format!("other plans do not read: {invalid_plans}")),
    );

    let other_plans = list.other_plans().take(MAX_LISTED_PLANS);
    let other_plans = other_plans
        .map(|plan| format!("also found: {} (press L in the cockpit to pick)", plan.plan_id));

    let detail_lines: Vec<String> = list
        .selection_reason
        .map(|reason| format!("{path}: {reason}"))
        .into_iter()
        .chain(other_plans)
        .chain(warnings.iter().cloned())
        .collect();

    let summary = format!("{} in {path}", board.features.len());
    match warnings.first() {
        Some(first_warning) => build_condition(ID, Warn, format!("{summary}; {first_warning}"))
            .with_fix(if list.format.is_json() {
                "The board can only be as right as the list. Give each feature one id, a known \
                 state, and steps or a command, in valid JSON."
            } else {
                "The board can only be as right as the plan. Give each task an id of its own and a \
                 known state."
            }),
        None => build_condition(ID, Pass, summary),
    }
    .with_details(detail_lines)
}

fn check_git_history(snapshot: &ProjectSnapshot) -> Result<Condition, Box<Condition>> {
    const ID: ConditionId = ConditionId::History;

    let tree = require_loaded(ID, &snapshot.tree)?;
    let history = require_loaded(ID, &snapshot.history)?;
    let state = &snapshot.state;
    let Some(latest_commit) = history.recent_commits.first() else {
        return Ok(build_condition(ID, Warn, "no commits yet")
            .with_fix("There is no known good state to go back to. Make a first commit."));
    };

    let leftover_paths: Vec<&str> = tree
        .uncommitted
        .iter()
        .filter(|change| is_leftover_change(state, change))
        .map(|change| change.path.as_str())
        .collect();
    let commits = history.recent_commits.iter().take(10).map(|commit| {
        format!(
            "{} {} {}",
            commit.id.short(),
            snapshot.clock.format_short(commit.timestamp),
            commit.subject
        )
    });

    Ok(match leftover_paths.is_empty() {
        true => build_condition(
            ID,
            Pass,
            format!("{} {}", latest_commit.id.short(), latest_commit.subject),
        ),
        false => build_condition(
            ID,
            Warn,
            format!("uncommitted: {}", text::join_truncated(leftover_paths, 3)),
        )
        .with_fix(
            "Work left over from before mixes with the new session's. Commit it, or stash it.",
        ),
    }
    .with_details(commits))
}

/// Returns whether the uncommitted `change` predates the session and is not countersign's.
fn is_leftover_change(state: &ProjectState, change: &FileChange) -> bool {
    !paths::is_countersign_path(&change.path)
        && !state.is_written_by_init(&change.path, change.new.as_ref())
        && state
            .current_worktree
            .session_start
            .as_ref()
            .is_none_or(|start| start.uncommitted.contains_key(&change.path))
}
fn check_next_feature(board: Option<&Board>) -> Condition {
    const ID: ConditionId = ConditionId::Next;

    let Some(board) = board else {
        return build_condition(ID, Unknown, "no list to choose from")
            .with_fix("See the `features` row.");
    };

    let format_feature = |index: usize| {
        board
            .features
            .get(index)
            .map(|status| format!("{} {}", status.id, text::truncate_chars(&status.title, 80)))
            .unwrap_or_default()
    };

    match &board.next {
        _ if !board.wip.is_within_limit => {
            let active_ids = board
                .list
                .iter()
                .filter(|feature| feature.is_in_progress())
                .map(|feature| &feature.id);
            build_condition(
                ID,
                Fail,
                format!("{} are active at once", text::join_truncated(active_ids, 6)),
            )
            .with_fix(
                "Work that is spread does not get finished. Keep one; set the others aside with \
                 `countersign block ID -m WHY`.",
            )
        }
        NextFeature::Active(index) => {
            build_condition(ID, Pass, format!("{} (active)", format_feature(*index)))
        }
        NextFeature::Ready(index) => build_condition(ID, Pass, format_feature(*index)),
        NextFeature::AllDone => build_condition(ID, Pass, "all claimed done"),
        NextFeature::NoneReady(reason) => {
            build_condition(ID, Fail, format!("nothing is ready: {reason}")).with_fix(
                "The agent has no next step. Add a feature, clear a blocker, or run `countersign \
             start ID` on one.",
            )
        }
    }
}

fn check_guard(guard: &GuardStatus) -> Condition {
    const ID: ConditionId = ConditionId::Guard;

    let clients =
        text::join_truncated(guard.clients.iter().map(|integration| &integration.client.0), 6);
    let format_layer = |is_active: bool, name: &str, enable_command: &str| {
        if is_active {
            format!("{name}: stands")
        } else {
            format!("{name}: down ({enable_command})")
        }
    };
    let layer_lines = [
        format_layer(guard.protection_layers.hook, "wall 1, the hook", "countersign init"),
        format_layer(
            guard.protection_layers.signature,
            "wall 2, the signature",
            "countersign init",
        ),
        format_layer(
            guard.protection_layers.sandbox,
            "wall 3, the sandbox",
            "countersign sandbox -- AGENT",
        ),
    ];

    let trust_step =
        guard.clients.iter().find_map(|integration| integration.pending_trust_step.as_ref());
    match (guard.state, guard.errors.first(), trust_step) {
        (GuardState::Off, ..) => build_condition(ID, Warn, "no hook installed").with_fix(
            "Nothing stops the agent's tools from writing the ledger or breaking a rule. Run \
             `countersign init`.",
        ),
        (_, Some(error), _) => build_condition(ID, Fail, &error.cause).with_fix(&error.fix),
        (_, _, Some(step)) => build_condition(ID, Warn, &step.cause).with_fix(&step.fix),
        _ if !guard.has_passed_self_test => {
            build_condition(ID, Warn, format!("{clients}, not proved"))
                .with_fix("Installed is not the same as blocking. Run `countersign doctor`.")
        }
        (state, ..) => build_condition(ID, Pass, format!("{clients}, {state}")),
    }
    .with_details(
        layer_lines
            .into_iter()
            .chain(
                guard
                    .clients
                    .iter()
                    .map(|integration| format!("{}: {}", integration.client, integration.file)),
            )
            .chain(guard.errors.iter().skip(1).map(|error| error.cause.clone())),
    )
}
