//! Denies an edit or a command that an accepted guardrail forbids.

use std::path::Path;

use super::context::HookContext;
use crate::clients::patch::{FilePatch, parse_file_patches, predict_file_content};
use crate::clients::reply::HookDecision;
use crate::clients::tool_call::ToolCall;
use crate::fs::resolve_path;
use crate::guardrails::rule::{Guardrail, GuardrailRule};
use crate::monitor::journal::DenialSource;
use crate::project::config_loader::read_list_text;
use crate::project::workspace::Workspace;
use crate::shell::side_effect::SideEffect;
use crate::util::paths;

impl HookContext<'_> {
    /// Returns a denial if `call` violates an accepted guardrail.
    pub fn check_guardrails(
        &self,
        call: &ToolCall,
        effects: &[SideEffect],
    ) -> Option<HookDecision> {
        if self.repository_settings.guardrails.is_empty() || self.is_self_test() {
            return None;
        }

        match call {
            ToolCall::Shell { command, .. } => self.check_command_guardrails(command, effects),
            ToolCall::UnknownWithShell(shell, _) => self.check_guardrails(shell, effects),
            _ => self.check_edit_guardrails(&self.predict_written_files(call)),
        }
    }

    /// Returns each path that `call` writes, with its new text as far as that is predictable.
    fn predict_written_files<'c>(&self, call: &'c ToolCall) -> Vec<(&'c str, String)> {
        let old = |path: &str| {
            Some(read_list_text(&self.resolve_tool_path(path)).ok()?.unwrap_or_default())
        };
        let new = |path: &'c str| {
            Some((path, predict_file_content(call, old(path)?, |candidate| candidate == path)?))
        };

        match call {
            ToolCall::Write { path, content } => {
                Vec::from_iter(content.clone().map(|text| (&**path, text)))
            }
            // Some clients accept a replacement that does not match exactly.
            ToolCall::Edit { path, replacements } => {
                let guess = || {
                    (
                        &**path,
                        replacements
                            .iter()
                            .flat_map(|replacement| [&replacement.new, "\n"])
                            .collect(),
                    )
                };
                vec![new(path).unwrap_or_else(guess)]
            }
            ToolCall::Patch(text) => {
                let predict_patch = |part: &FilePatch<'c>| match part.is_deleted {
                    true => Some((part.path, String::new())),
                    false => new(part.path),
                };
                parse_file_patches(text).iter().filter_map(predict_patch).collect()
            }
            _ => Vec::new(),
        }
    }

    /// Checks `command` and each program in it, so that `^` matches after `cd x &&` or `sudo`.
    fn check_command_guardrails(
        &self,
        command: &str,
        effects: &[SideEffect],
    ) -> Option<HookDecision> {
        let programs = effects.iter().filter_map(|effect| {
            let SideEffect::Execute(words) = effect else { return None };
            let (program, arguments) = words.split_first()?;
            Some(format!("{} {}", paths::file_name(program), arguments.join(" ")))
        });
        // Each is one line, so that `^` does not match inside a message or a here-document.
        let lines = std::iter::once(command.to_owned()).chain(programs);
        let text: String = lines.map(|line| line.trim().replace('\n', " ") + "\n").collect();

        let forbids = |guardrail: &&Guardrail| match &guardrail.rule {
            GuardrailRule::Command(pattern) => !pattern.find_matching_lines(&text).is_empty(),
            _ => false,
        };
        let guardrail = self.repository_settings.guardrails.iter().find(forbids)?;
        Some(self.deny_by_guardrail(guardrail, "a command".into(), ""))
    }

    fn check_edit_guardrails(&self, writes: &[(&str, String)]) -> Option<HookDecision> {
        let may_match = |guardrail: &&Guardrail| {
            guardrail
                .forbidden_pattern()
                .is_some_and(|pattern| writes.iter().any(|(_, new)| pattern.may_match(new)))
        };
        let mut candidates =
            self.repository_settings.guardrails.iter().filter(may_match).peekable();
        candidates.peek()?;

        let with_old = |(path, new): &(&str, String)| {
            let file = resolve_path(&self.resolve_tool_path(path));
            Some((
                self.to_worktree_relative_path(&file)?,
                read_list_text(&file).ok()?.unwrap_or_default(),
                new.clone(),
            ))
        };
        let files: Vec<(String, String, String)> = writes.iter().filter_map(with_old).collect();

        candidates.find_map(|guardrail| {
            let sides = files.iter().map(|(path, old, new)| (&**path, &**old, &**new));
            let violation = guardrail.find_added_matches(sides).into_iter().next()?;
            let line = format!(" The line is: {}", violation.text);
            Some(self.deny_by_guardrail(guardrail, format!("an edit of {}", violation.path), &line))
        })
    }

    /// Returns `file` relative to its worktree. Guardrails apply in all the repository's worktrees.
    fn to_worktree_relative_path(&self, file: &Path) -> Option<String> {
        let directory = file.ancestors().skip(1).find(|directory| directory.is_dir())?;
        let (owner, repository) = Workspace::find_guarded(&self.workspace.dirs, directory)?;
        let is_same_project = repository
            .is_some_and(|settings| settings.project_id == self.repository_settings.project_id);

        Some(file.strip_prefix(owner.root()).ok()?.to_str().filter(|_| is_same_project)?.to_owned())
    }

    /// Denies `action`. Only the agent sees `excerpt`: the journal stores no file or command text.
    fn deny_by_guardrail(
        &self,
        guardrail: &Guardrail,
        action: String,
        excerpt: &str,
    ) -> HookDecision {
        let reason = format!("{action} that the reviewer's guardrail `{}` forbids", guardrail.name);
        let advice = format!(
            "{} If there is no other way, run `countersign ask question -m TEXT`.{excerpt}",
            guardrail.format_advice()
        );

        self.deny_with_source(
            Some(DenialSource::Guardrail(guardrail.name.clone())),
            reason,
            advice.trim_start(),
        )
    }
}
