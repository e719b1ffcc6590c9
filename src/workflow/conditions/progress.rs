//! The `progress` condition: the progress log records the code that this session changed.

use strum::VariantArray;

use super::condition::{
    Condition, ConditionId, ConditionState, build_condition, build_unknown_condition,
};
use super::log_entry::{is_log_overwritten, list_changes_after_entry};
use crate::audit::leftovers::classify_leftover_name;
use crate::checks::definition::CheckId;
use crate::git::object_id::FileChange;
use crate::history::SessionHistory;
use crate::history::baseline::{Baseline, BaselineSource};
use crate::monitor::journal::SessionStart;
use crate::plan::identity::is_same_plan;
use crate::project::snapshot::ProjectState;
use crate::util::{paths, text};

const CONDITION_ID: ConditionId = ConditionId::Progress;
const MAX_CHECKED_PATHS: usize = 2000;

/// A session's changes and the baseline that they are measured from.
pub struct SessionProgress<'a> {
    pub state: &'a ProjectState,
    pub baseline: &'a Baseline,
    pub changes: &'a SessionHistory,
}

impl<'a> SessionProgress<'a> {
    /// Returns the session start that the hook recorded, if it is the baseline.
    fn session_start(&self) -> Option<&'a SessionStart> {
        self.state
            .current_worktree
            .session_start
            .as_ref()
            .filter(|_| self.baseline.source == BaselineSource::SessionStart)
    }

    /// Returns the session's changes, excluding pre-existing ones and those made by `init`.
    pub fn session_changes(&self) -> impl Iterator<Item = &'a FileChange> {
        let is_preexisting = |change: &FileChange| {
            self.session_start()
                .is_some_and(|start| start.uncommitted.get(&change.path) == Some(&change.new))
        };
        self.changes.changes.iter().filter(move |change| {
            !is_preexisting(change)
                && !self.state.is_written_by_init(&change.path, change.new.as_ref())
        })
    }

    /// Returns the changed code paths that no log entry covers.
    pub fn unlogged_paths(&self) -> Vec<&'a str> {
        let (mut code_paths, _) = self.partition_code_and_minor();
        code_paths.retain(|_| !(self.state.uses_plan_as_log() && self.changes.is_plan_updated));
        if self.has_entry() && !self.is_overwritten() {
            let later_paths = list_changes_after_entry(self.changes);
            code_paths.retain(|path| later_paths.contains(path));
        }
        code_paths
    }

    /// Splits the changed paths into code and minor changes (docs, lockfiles and version bumps).
    fn partition_code_and_minor(&self) -> (Vec<&'a str>, Vec<&'a str>) {
        let is_counted = |change: &&FileChange| {
            let is_new_leftover = change.old.is_none()
                && classify_leftover_name(&change.path).is_some_and(|kind| !kind.is_warning_only());
            self.state.is_project_content(&change.path)
                && !self.changes.excluded_paths.contains(&change.path)
                && !is_new_leftover
        };
        let is_minor = |path: &str| {
            paths::is_documentation(path)
                || paths::is_lockfile(path)
                || self.changes.version_bumps.iter().any(|bump| bump == path)
        };

        self.session_changes()
            .filter(is_counted)
            .map(|change| change.path.as_str())
            .partition(|path| !is_minor(path))
    }

    fn has_entry(&self) -> bool {
        let state = self.state;
        let session = self.changes;
        let is_log_unchanged =
            self.session_start().is_some_and(|start| start.log_digest == state.logs.digest());
        let is_from_init = |path: &str| {
            session.changes.iter().any(|change| {
                change.path == path && state.is_written_by_init(path, change.new.as_ref())
            })
        };
        let is_scaffold = state.logs.progress_logs().all(|log| is_from_init(&log.path));

        !session.added_log_text.is_empty() && !is_log_unchanged && !is_scaffold
    }

    fn is_overwritten(&self) -> bool {
        is_log_overwritten(self.changes) && !self.has_new_plan()
    }

    /// Returns whether the session replaced the plan. Agent loops reset the log for each plan.
    fn has_new_plan(&self) -> bool {
        let lists = self.changes.list_at_start.as_ref().zip(self.state.list.list.as_ref());
        lists.is_some_and(|(old_list, new_list)| !is_same_plan(old_list, new_list))
    }

    fn log_name(&self) -> &str {
        self.state.logs.main.as_ref().map_or("a progress log (progress.md)", |log| &log.path)
    }

    /// Evaluates the `progress` condition.
    pub fn evaluate(&self) -> Condition {
        match self.changes.read_errors.first() {
            Some(read_error) => build_unknown_condition(CONDITION_ID, read_error),
            None if self.state.uses_plan_as_log() => self.evaluate_plan_as_log(),
            None => self.find_failure().unwrap_or_else(|| self.evaluate_without_failure()),
        }
    }

    fn evaluate_plan_as_log(&self) -> Condition {
        let list = &self.state.list;
        let code_paths = self.partition_code_and_minor().0;
        if list.list.is_none() && !list.is_between_plans() {
            return build_condition(CONDITION_ID, ConditionState::Fail, "the plan does not read")
                .with_fix(
                    "The next session cannot tell what is done. The `features` row says where.",
                );
        }

        let unrecorded_detail =
            format!("the plan does not tell of {}", text::join_truncated(&code_paths, 3));
        match (code_paths.is_empty(), self.changes.is_plan_updated) {
            (true, _) => build_condition(CONDITION_ID, ConditionState::Pass, "no code changed"),
            (false, true) => build_condition(
                CONDITION_ID,
                ConditionState::Pass,
                format!("in the plan, {}", text::format_count(code_paths.len(), "file")),
            ),
            // No plan exists, or git cannot show whether it was updated.
            (false, false) if self.changes.is_plan_untracked || list.path.is_none() => {
                build_condition(CONDITION_ID, ConditionState::Warn, unrecorded_detail)
                    .with_fix("Git sees no plan here. Commit one, or keep a progress.md.")
            }
            (false, false) => build_condition(
                CONDITION_ID,
                ConditionState::Fail,
                unrecorded_detail,
            )
            .with_fix(format!(
                "With no progress log, the plan is the record. Tick what is finished in {}, or \
                 note under the task where it stands. {}",
                list.path.as_deref().unwrap_or_default(),
                list.format.agent_instructions
            )),
        }
        .with_details(to_owned_paths(&code_paths))
    }

    fn add_entry_advice(&self) -> String {
        format!(
            "The next session starts from the log, not from the diff. Add an entry to {}: what \
             changed, how it was checked, and the next step.",
            self.log_name()
        )
    }

    fn find_failure(&self) -> Option<Condition> {
        let state = self.state;
        let unlogged_paths = self.unlogged_paths();
        // An entry that replaced the earlier ones is reported separately below.
        let has_replaced_entries = self.has_entry() && self.is_overwritten();
        if !unlogged_paths.is_empty() && !has_replaced_entries {
            let path_summary = text::join_truncated(&unlogged_paths, 3);
            let detail = if self.has_entry() {
                format!("{path_summary} changed after the last entry")
            } else {
                format!("no entry for {path_summary}")
            };
            return Some(
                build_condition(CONDITION_ID, ConditionState::Fail, detail)
                    .with_fix(self.add_entry_advice())
                    .with_details(to_owned_paths(&unlogged_paths)),
            );
        }

        if self.is_overwritten() {
            let detail = format!(
                "{} of the log's {} entries are gone",
                self.changes.lost_entry_count, self.changes.initial_entry_count
            );

            let fix = format!(
                "Later sessions need them. Bring them back into {} from git, or move them to an \
                 archive file.",
                self.log_name()
            );
            return Some(build_condition(CONDITION_ID, ConditionState::Fail, detail).with_fix(fix));
        }

        let is_list_changed =
            self.changes.changes.iter().any(|change| state.list.is_state_file(&change.path));
        let is_list_invalid = state.list.list.is_none() && !state.list.is_between_plans();
        if is_list_invalid && (is_list_changed || !self.partition_code_and_minor().0.is_empty()) {
            let fix = "The next session cannot tell what is done. Mend the list: the `features` \
                       row says where.";
            return Some(
                build_condition(
                    CONDITION_ID,
                    ConditionState::Fail,
                    "the feature list does not read",
                )
                .with_fix(fix),
            );
        }
        None
    }

    fn evaluate_without_failure(&self) -> Condition {
        let (code_paths, minor_paths) = self.partition_code_and_minor();
        match (code_paths.is_empty(), self.has_entry()) {
            (false, _) => {
                self.evaluate_entry_content(&code_paths).with_details(to_owned_paths(&code_paths))
            }
            (true, true) => {
                build_condition(CONDITION_ID, ConditionState::Pass, "logged; no code changed")
            }
            (true, false) if minor_paths.is_empty() => {
                build_condition(CONDITION_ID, ConditionState::Pass, "no code changed")
            }
            (true, false) => build_condition(
                CONDITION_ID,
                ConditionState::Warn,
                format!("no entry for {}", text::join_truncated(&minor_paths, 3)),
            )
            .with_fix(format!(
                "Only docs, lockfiles or versions changed. {}",
                self.add_entry_advice()
            ))
            .with_details(to_owned_paths(&minor_paths)),
        }
    }

    /// Evaluates the entry that follows the changes to `code_paths`. An omission is a hint, or a
    /// failure under `strict_progress`.
    fn evaluate_entry_content(&self, code_paths: &[&str]) -> Condition {
        let state = self.state;
        let added_text = &self.changes.added_log_text;
        let pass_detail = format!("logged, {}", text::format_count(code_paths.len(), "file"));

        let mut omissions = Vec::new();
        let unmentioned_paths: Vec<&&str> = code_paths
            .iter()
            .take(MAX_CHECKED_PATHS)
            .filter(|path| !added_text.contains(paths::file_name(path)))
            .collect();
        if !unmentioned_paths.is_empty() {
            omissions.push(format!(
                "the entry does not name {}",
                text::join_truncated(unmentioned_paths, 3)
            ));
        }
        if !state.settings.config.rules.is_progress_strict {
            return build_condition(
                CONDITION_ID,
                ConditionState::Pass,
                [vec![pass_detail], omissions].concat().join("; "),
            );
        }

        if !self.mentions_command() {
            omissions.push("the entry names no command that was run".to_owned());
        }
        if !self.changes.changes.iter().any(|change| state.list.is_state_file(&change.path)) {
            omissions.push("the feature list is not updated".to_owned());
        }
        if omissions.is_empty() {
            return build_condition(CONDITION_ID, ConditionState::Pass, pass_detail);
        }
        build_condition(CONDITION_ID, ConditionState::Fail, omissions.join("; ")).with_fix(format!(
            "`rules.strict_progress` is on: in {}, name each changed file and the command that \
             you ran, and update the list.",
            self.log_name()
        ))
    }

    fn mentions_command(&self) -> bool {
        let settings = &self.state.settings;
        let project_checks = CheckId::VARIANTS.iter().filter_map(|id| settings.find_check(*id));
        let feature_checks = self
            .state
            .list
            .list
            .iter()
            .flat_map(|list| list.iter())
            .filter_map(|feature| settings.build_feature_check(feature));
        let commands: Vec<String> = project_checks
            .chain(feature_checks)
            .flat_map(|check| check.steps)
            .map(|step| step.command)
            .collect();

        let mut known_commands =
            commands.iter().map(String::as_str).chain(["countersign verify", "countersign check"]);
        commands.is_empty()
            || known_commands.any(|command| self.changes.added_log_text.contains(command))
    }
}

fn to_owned_paths(paths: &[&str]) -> Vec<String> {
    paths.iter().map(|path| (*path).to_owned()).collect()
}
