//! Checks a tool call before it runs: protected paths, the pause, and the workflow rules for the
//! list that an edit would produce.

use std::path::{Path, PathBuf};

use super::classify::{categorize_tool_call, summarize_tool_call};
use super::context::{HookContext, load_relevant_approvals};
use crate::clients::patch::predict_file_content;
use crate::clients::reply::HookDecision;
use crate::clients::tool_call::ToolCall;
use crate::config::settings::RuleMode;
use crate::fs::resolve_path;
use crate::guard::analyze::{ToolCallAnalysis, analyze_tool_call};
use crate::guard::protected_paths::ProtectedPaths;
use crate::monitor::journal::{DenialSource, JournalEventKind, ShortHash};
use crate::plan::discovery::find_discoverable_plan;
use crate::plan::file_source::OverlaySource;
use crate::plan::formats::json::has_json_extension;
use crate::plan::formats::{has_plan_extension, may_belong_to_plan};
use crate::plan::loader::reader::parse_shared_list;
use crate::plan::loader::work_tree_source::WorkTreeSource;
use crate::project::config_loader::{load_settings, read_list_text};
use crate::project::health::RuleViolation;
use crate::project::hook_snapshot::load_workflow_state;
use crate::project::snapshot::WorkflowState;
use crate::project::workspace::Workspace;
use crate::shell::side_effect::{SideEffect, resolve_tool_path};
use crate::store::local::HookCache;
use crate::store::reviewer::RepositorySettings;
use crate::util::paths::LOCAL_DIR;
use crate::util::text;
use crate::workflow::rules::find_edit_violations;

impl HookContext<'_> {
    /// Denies `call` if it violates the guard, a pause, a rule or a guardrail. Otherwise records it
    /// in the journal and allows it.
    pub(super) fn on_pre_tool_use(&self, call: &ToolCall) -> HookDecision {
        let workspace = &self.workspace;
        let protected = self.build_protected_paths();
        let ToolCallAnalysis { mut effects, violation } =
            match analyze_tool_call(call, &self.cwd, &protected) {
                Ok(analysis) => analysis,
                Err(limit) => {
                    let hint = "Split it up, or write long content with the file tool.";
                    return self.deny_call(format!("a call that is {limit}"), hint);
                }
            };

        let cache = workspace.local_store.hook_cache().read_or_default().unwrap_or_default();
        let guessed_write = self.guess_edit_target(call, &protected, &cache).map(SideEffect::Write);
        if let Some(violation) =
            violation.or_else(|| protected.find_violation(guessed_write.as_ref()?))
        {
            return self.deny_call(violation.description, violation.hint);
        }
        effects.extend(guessed_write);
        effects.extend(self.event.runs_in_background().then_some(SideEffect::Background));

        if let Some(denial) =
            self.check_pause(&effects).or_else(|| self.check_store_removal(&effects))
        {
            return denial;
        }
        if let Some(RuleViolation { rule, detail, fix, .. }) =
            self.find_rule_violation(call, &effects, &cache)
        {
            let description = format!("an edit that breaks the `{rule}` rule: {detail}");
            return self.deny_with_source(
                Some(DenialSource::Rule(rule.to_string())),
                description,
                &fix,
            );
        }

        if let Some(denial) =
            self.check_guardrails(call, &effects).or_else(|| self.check_push_rule(&effects))
        {
            return denial;
        }

        let categories = categorize_tool_call(&effects, &cache, workspace.root());
        let summary = summarize_tool_call(
            &self.event.tool_name,
            call,
            &effects,
            &categories,
            workspace.root(),
        );
        let call_id = self.event.call_id;
        let input_hash = self.event.input_hash();
        self.record_event(JournalEventKind::ToolCall {
            categories,
            call_id,
            input_hash,
            summary: Some(summary),
        });
        HookDecision::Allow
    }

    /// Returns the side effects of `call`, for an event that makes no decision about it.
    pub(super) fn compute_side_effects(&self, call: &ToolCall) -> Vec<SideEffect> {
        analyze_tool_call(call, &self.cwd, &self.build_protected_paths())
            .map_or_else(|_| Vec::new(), |analysis| analysis.effects)
    }

    /// Returns the program or path, and the input hash, of the call that a dialog refers to.
    pub(super) fn describe_pending_call(&self) -> Option<(String, ShortHash)> {
        let call = self.event.parse_tool_call()?;
        let effects = self.compute_side_effects(&call);
        let summary =
            summarize_tool_call(&self.event.tool_name, &call, &effects, &[], self.workspace.root());
        Some((summary.name, self.event.input_hash()?))
    }

    /// Builds the protected paths. The key's path is read from two stores, so that one corrupt
    /// store does not expose the key.
    fn build_protected_paths(&self) -> ProtectedPaths {
        let workspace = &self.workspace;
        let mut key_paths = workspace.list_key_files();
        key_paths.extend(
            self.repository_settings.key_path.clone().filter(|key| !key_paths.contains(key)),
        );
        ProtectedPaths {
            root: workspace.root().to_owned(),
            dirs: workspace.dirs.clone(),
            key_paths,
        }
    }

    fn check_pause(&self, effects: &[SideEffect]) -> Option<HookDecision> {
        if self.is_self_test() || effects.iter().all(is_read_only_effect) {
            return None;
        }

        // A corrupt store must not lift a pause, so fall back to its mirror.
        let read_mirror = |_| self.workspace.local_store.inbox_mirror().read_or_default();
        let pause = self.workspace.load_inbox().or_else(read_mirror).ok()?.pause?;

        let mut hint = String::new();
        if !pause.reason.is_empty() {
            hint = format!("The reviewer says: {}. ", pause.reason.trim_end_matches('.'));
        }
        hint += "The reviewer has paused you: only reading is allowed. Stop, and wait for them \
                    to resume.";
        Some(self.deny_call("work during a pause".into(), &hint))
    }

    /// Denies the removal of the local store unless its backup can be brought up to date.
    fn check_store_removal(&self, effects: &[SideEffect]) -> Option<HookDecision> {
        let removes_store = |effect: &SideEffect| match effect {
            SideEffect::RemoveIgnored { directory, .. } => {
                self.workspace.join_path(LOCAL_DIR).starts_with(resolve_path(directory))
            }
            _ => false,
        };
        if !effects.iter().any(removes_store) || self.workspace.local_store.sync_backups().is_ok() {
            return None;
        }

        let description = format!("removal of {}, of which no spare copy can be made", LOCAL_DIR);
        let hint = "It holds blocks, failures and requests. Spare it with `-e .countersign-local`.";
        Some(self.deny_call(description, hint))
    }

    /// Guesses the target of an edit whose relative path does not exist. One client then edits any
    /// file whose path has that suffix.
    fn guess_edit_target(
        &self,
        call: &ToolCall,
        protected: &ProtectedPaths,
        cache: &HookCache,
    ) -> Option<PathBuf> {
        let ToolCall::Edit { path, .. } = call else { return None };

        let is_suffix_match = self.event.adapter.resolves_paths_by_suffix()
            && Path::new(path).is_relative()
            && !self.cwd.join(path).exists();
        let candidates = || {
            protected
                .list_existing_paths()
                .into_iter()
                .chain(cache.list_path.iter().map(|list| self.workspace.join_path(list)))
        };

        is_suffix_match
            .then(|| {
                candidates().find(|file| {
                    file.starts_with(&protected.root)
                        && file.to_string_lossy().ends_with(path.as_str())
                })
            })
            .flatten()
    }

    /// Returns the first workflow rule that `call` would violate. A list is read only if the call
    /// writes a file that may be one.
    fn find_rule_violation(
        &self,
        call: &ToolCall,
        effects: &[SideEffect],
        cache: &HookCache,
    ) -> Option<RuleViolation> {
        if matches!(
            call,
            ToolCall::Shell { .. } | ToolCall::Unknown(_) | ToolCall::UnknownWithShell(..)
        ) {
            return None;
        }

        let workspace = &self.workspace;
        let find_list_path = || {
            cache.list_path.clone().or_else(|| {
                load_settings(workspace, &self.repository_settings).config.features_path
            })
        };

        let may_be_list = |path: &PathBuf| {
            let name = path.to_string_lossy();
            may_belong_to_plan(&name)
                || has_plan_extension(&name)
                    && find_list_path()
                        .is_some_and(|list| resolve_path(&workspace.join_path(&list)) == *path)
        };
        let written_paths = effects.iter().filter_map(|effect| {
            if let SideEffect::Write(path) = effect { Some(resolve_path(path)) } else { None }
        });

        written_paths.filter(may_be_list).find_map(|file| {
            // The file may belong to another worktree, where the rules also apply.
            let owner = Workspace::find_guarded(&workspace.dirs, file.parent()?)
                .filter(|(owner, _)| owner.root() != workspace.root());
            let other_worktree_violation = owner.and_then(|(owner, repository)| {
                self.find_violation_in_file(call, &file, &owner, &repository.unwrap_or_default())
            });
            other_worktree_violation.or_else(|| {
                self.find_violation_in_file(call, &file, workspace, &self.repository_settings)
            })
        })
    }

    /// Predicts the content of `file` after `call` and checks it against the rules. An edit that
    /// cannot be predicted is checked after the call instead.
    fn find_violation_in_file(
        &self,
        call: &ToolCall,
        file: &Path,
        owner: &Workspace,
        repository: &RepositorySettings,
    ) -> Option<RuleViolation> {
        let is_target_file = |tool_path: &str| {
            resolve_path(&resolve_tool_path(tool_path, &self.cwd, &owner.dirs.home)) == file
        };

        // The rules apply to an external tool's plan even if it is not the current plan.
        let relative_path = file.strip_prefix(owner.root()).ok().and_then(Path::to_str);
        let tool_plan_id = relative_path
            .and_then(find_discoverable_plan)
            .filter(|plan_id| !has_json_extension(plan_id));
        let mut workflow = load_workflow_state(owner, repository, tool_plan_id.as_deref());
        let (path, before) = &workflow.list.path.clone().zip(workflow.list.list.clone())?;
        let path = match relative_path {
            Some(relative_path) if tool_plan_id.as_ref() == Some(path) => relative_path,
            _ if resolve_path(&owner.join_path(path)) == file => path,
            _ => return None,
        };

        let new_content = predict_file_content(
            call,
            read_list_text(file).ok()?.unwrap_or_default(),
            is_target_file,
        )?;

        // A list that does not parse is allowed, since it may be an intermediate state.
        let work_tree_source = WorkTreeSource::new(owner.root());
        let overlay = OverlaySource {
            base: Some(&work_tree_source),
            path,
            bytes: new_content.into_bytes().into(),
        };
        let (mut after, _) = parse_shared_list(
            owner,
            &before.plan_id,
            &workflow.settings.config.schema_overrides,
            &overlay,
        )
        .ok()?;
        std::sync::Arc::make_mut(&mut after).other_plan_ids.clone_from(&before.other_plan_ids);
        let after = owner.apply_claims(after);
        let find_first_violation = |workflow: &WorkflowState| {
            find_edit_violations(workflow, before, &after)
                .into_iter()
                .find(|violation| violation.mode >= RuleMode::Enforce)
        };
        let mut violation = find_first_violation(&workflow)?;
        if load_relevant_approvals((owner, repository), &mut workflow, &after) {
            violation = find_first_violation(&workflow)?;
        }

        // Without the flag, subcommands would act on the current plan's task with the same id.
        if tool_plan_id.is_some()
            && load_workflow_state(owner, repository, None).list.plan_id() != Some(&before.plan_id)
        {
            let flag = format!("--features {}", text::quote_shell_word(&before.plan_id));
            violation.fix = format!(
                "This is not the current plan, so add `{flag}` to any command on it. {}",
                violation.fix
            );
        }
        Some(violation)
    }
}

fn is_read_only_effect(effect: &SideEffect) -> bool {
    matches!(
        effect,
        SideEffect::Read(_)
            | SideEffect::ReadRecursive(_)
            | SideEffect::Execute(_)
            | SideEffect::Background
    )
}
