//! Loop detection, usage limits, and the `push_needs_stamp` rule.

use super::context::HookContext;
use crate::clients::reply::HookDecision;
use crate::config::settings::{Config, RuleMode, WorkflowRule};
use crate::monitor::agent_state::loops::{LoopKind, LoopTracker, MIN_LOOP_REPEATS};
use crate::monitor::journal::{DenialSource, JournalEventKind, ToolResult};
use crate::monitor::usage::UsageLimits;
use crate::monitor::usage::loader::update_usage;
use crate::project::config_loader::load_settings;
use crate::project::loader::load_state_and_tree;
use crate::shell::side_effect::SideEffect;
use crate::stamps::subjects::session::is_tree_approved;
use crate::store::local::LocalStore;
use crate::util::paths;
use crate::util::time::UnixMillis;
use crate::util::words::is_in_word_list;
use crate::workflow::limit_enforcement::enforce_limits;
use crate::workflow::limits::describe_reached_limit;

impl HookContext<'_> {
    /// Records `results` in the journal. Returns a warning if they start a loop.
    pub(super) fn record_tool_results(&self, results: &[ToolResult]) -> Option<String> {
        let new_loop = self.detect_new_loop(results);
        for result in results {
            self.record_event(JournalEventKind::ToolResult(result.clone()));
        }

        let description = new_loop?.to_string();
        self.record_event(JournalEventKind::Looping { description: description.clone() });
        Some(format!(
            "You are looping: {description}, with no edit between. Repeating it will not help. Read the \
             output and try something else; or run `countersign ask question -m TEXT`, or \
             `countersign block ID -m WHY`."
        ))
    }

    /// Records a denial as the call's result, because no event follows a denied call.
    pub(super) fn record_denial_as_result(&self, decision: HookDecision) -> HookDecision {
        let HookDecision::Deny(reason) = &decision else { return decision };
        let Some(input_hash) = self.event.input_hash() else { return decision };
        let result = ToolResult {
            call_id: self.event.call_id,
            input_hash,
            output_hash: input_hash,
            has_failed: Some(true),
            has_edited: false,
            is_refused: true,
        };

        match self.record_tool_results(&[result]) {
            Some(warning) => HookDecision::Deny(format!("{reason} {warning}")),
            None => decision,
        }
    }

    fn detect_new_loop(&self, results: &[ToolResult]) -> Option<LoopKind> {
        // Most results are new, which a substring count shows without parsing the journal.
        let previous_count =
            self.journal_tail().matches(&results.last()?.output_hash.0.to_string()).count();
        if previous_count + results.len() < MIN_LOOP_REPEATS {
            return None;
        }

        let mut tracker = LoopTracker::default();
        for event in LocalStore::parse_journal_events(self.journal_tail()) {
            if event.session == self.event.session_id && event.subagent_id == self.event.subagent_id
            {
                tracker.record_event(&event.kind);
            }
        }

        let was_looping = tracker.detect_loop().is_some();
        results
            .iter()
            .for_each(|result| tracker.record_event(&JournalEventKind::ToolResult(result.clone())));
        tracker.detect_loop().filter(|_| !was_looping)
    }

    /// Loads the config, unless the accepted text does not contain `key`.
    fn load_config_if_key_present(&self, key: &str) -> Option<Config> {
        let may_contain_key =
            self.repository_settings.accepted_config.as_ref().is_none_or(|text| text.contains(key));
        may_contain_key.then(|| load_settings(&self.workspace, &self.repository_settings).config)
    }

    /// Enforces the usage limits and returns messages for the agent. An I/O error here never blocks
    /// the agent; the TUI reports it as a health issue.
    pub(super) fn apply_limits(&self) -> Vec<String> {
        let limits = self
            .load_config_if_key_present("limits")
            .map(|config| config.limits)
            .unwrap_or_default();
        if limits == UsageLimits::default() || !self.event.can_reach_main_agent {
            return Vec::new();
        }

        let transcripts = Vec::from_iter(self.event.transcript_path.as_deref());
        let usage_log = update_usage(&self.workspace, &transcripts, None).unwrap_or_default();
        let mut active = usage_log.features.values().filter(|usage| usage.active_since.is_some());
        match active
            .any(|usage| describe_reached_limit(&limits, usage, UnixMillis::now()).is_some())
        {
            true => enforce_limits(&self.workspace).unwrap_or_default(),
            false => Vec::new(),
        }
    }

    /// Applies the `push_needs_stamp` rule. A push is the only call that runs git beforehand.
    pub(super) fn check_push_rule(&self, effects: &[SideEffect]) -> Option<HookDecision> {
        let push_index = effects.iter().rposition(is_git_push)?;
        let mode = self
            .load_config_if_key_present("push_needs_stamp")?
            .rules
            .mode(WorkflowRule::PushNeedsStamp);
        if mode == RuleMode::Off {
            return None;
        }

        let may_change_tree = |effect: &SideEffect| match effect {
            SideEffect::Write(path) | SideEffect::Remove(path) => {
                path.starts_with(self.workspace.root())
            }
            SideEffect::Execute(argv) => !preserves_work_tree(argv),
            _ => false,
        };
        let description = match load_state_and_tree(&self.workspace) {
            (_, Err(error)) => format!("a push of a tree that cannot be read ({})", error.message),
            (state, Ok(tree)) if !is_tree_approved(&state.ledger, &tree.fingerprint) => {
                "a push of a tree that no session stamp approves".to_owned()
            }
            _ if effects[..push_index].iter().any(may_change_tree) => {
                "a push in a call that may also change files".to_owned()
            }
            (state, _)
                if !effects
                    .iter()
                    .all(|effect| is_push_limited_to_branch(effect, state.branch())) =>
            {
                "a push of something other than this branch".to_owned()
            }
            _ => return None,
        };

        if mode == RuleMode::Warn {
            self.record_event(JournalEventKind::RuleViolation { description });
            return None;
        }
        let hint = "The `push_needs_stamp` rule is on. Commit, run `countersign ask session -m \
                       TEXT`, and push once the reviewer has approved, with nothing changed since.";
        let source = DenialSource::Rule(WorkflowRule::PushNeedsStamp.to_string());
        Some(self.deny_with_source(Some(source), description, hint))
    }
}

/// Returns the subcommand of the git command `argv`, and the arguments after it.
fn parse_git_subcommand(argv: &[String]) -> Option<(&str, &[String])> {
    const OPTIONS_WITH_VALUE: &[&str] = &["-C", "-c", "--git-dir", "--work-tree", "--namespace"];
    argv.first().filter(|program| paths::file_name(program) == "git")?;

    let is_subcommand =
        |pair: &[String]| !pair[1].starts_with('-') && !OPTIONS_WITH_VALUE.contains(&&*pair[0]);
    let index = argv.windows(2).position(is_subcommand)? + 1;
    Some((&argv[index], &argv[index + 1..]))
}

/// Returns the arguments after `push`, or `None` unless `effect` is a real push.
fn extract_push_arguments(effect: &SideEffect) -> Option<&[String]> {
    let SideEffect::Execute(argv) = effect else { return None };
    let arguments = match parse_git_subcommand(argv)? {
        ("push", arguments) => arguments,
        ("subtree", arguments) if arguments.iter().any(|word| word == "push") => &[],
        _ => return None,
    };
    (!arguments.iter().any(|word| is_in_word_list(word, "--dry-run -n --help -h")))
        .then_some(arguments)
}

fn is_git_push(effect: &SideEffect) -> bool {
    extract_push_arguments(effect).is_some()
}

fn is_push_limited_to_branch(effect: &SideEffect, branch: Option<&str>) -> bool {
    let arguments = extract_push_arguments(effect).unwrap_or_default();
    let is_current_branch = |refspec: &String| {
        let source = refspec.trim_start_matches('+').split(':').next().unwrap_or_default();
        source == "HEAD" || Some(source.trim_start_matches("refs/heads/")) == branch
    };

    // The first operand is the remote.
    let mut refspecs = arguments.iter().filter(|word| !word.starts_with('-')).skip(1);
    !arguments.iter().any(|word| is_in_word_list(word, "--all --branches --mirror --tags"))
        && refspecs.all(is_current_branch)
}

fn preserves_work_tree(argv: &[String]) -> bool {
    match parse_git_subcommand(argv) {
        Some((subcommand, _)) => is_in_word_list(
            subcommand,
            "add commit status log diff show fetch push remote rev-parse",
        ),
        None => argv
            .first()
            .is_none_or(|program| is_in_word_list(program, "cd echo pwd ls cat true set")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn git_push_is_detected_after_options_but_not_as_an_argument() {
        let cases = [
            ("git push", true),
            ("/usr/bin/git -C shop -c a=b --no-pager push -u origin main", true),
            ("git push --dry-run", false),
            ("git stash push", false),
            ("git -C push status", false),
            ("echo push", false),
        ];
        for (line, expected) in cases {
            assert_eq!(
                is_git_push(&SideEffect::Execute(line.split(' ').map(str::to_owned).collect())),
                expected,
                "{line}"
            );
        }
    }
}
