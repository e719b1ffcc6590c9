//! The conditions shown in the panels and the gate, and the evaluation of those that run a check.

use std::fmt;

use serde::{Deserialize, Serialize, Serializer};

use crate::checks::definition::{Check, CheckGroup, CheckId, CheckOutcome, CheckResult};
use crate::config::settings::{CheckResolution, EffectiveConfig};
use crate::project::snapshot::{LoadState, ProjectSnapshot, ProjectState};
use crate::proof::verification::compute_result_verification;
use crate::test_runners::test_result::{TestCounts, TestOutcome, TestResult};
use crate::util::paths::CONFIG_FILE;
use crate::util::read_error::ReadError;
use crate::util::text;
use crate::util::time::format_duration;
use crate::workflow::board::VerificationState;

/// An evaluated condition: one row of a panel or of the gate.
#[derive(Clone, Debug, Serialize)]
pub struct Condition {
    pub id: ConditionId,
    pub state: ConditionState,
    pub detail: String,
    pub fix: Option<FixAdvice>,
    /// Whether the agent did this step before its first edit; `None` if no hook reported it.
    #[serde(rename = "agent")]
    pub was_done_by_agent: Option<bool>,
    /// The lines shown when the row is expanded.
    #[serde(rename = "more")]
    pub detail_lines: Vec<String>,
    #[serde(rename = "reported")]
    pub is_externally_reported: bool,
    /// The test counts of the run, or `None` if no tests were counted.
    pub tests: Option<TestCounts>,
    #[serde(skip)]
    pub check: Option<Check>,
    #[serde(skip)]
    pub result: Option<CheckResult>,
}

/// Identifies a startup, exit or gate condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum ConditionId {
    Root,
    Instructions,
    Progress,
    Features,
    History,
    Startup,
    Smoke,
    Next,
    Guard,
    Build,
    Tests,
    Artifacts,
    Records,
    Base,
    Criteria,
    Session,
    Guardrails,
}

impl From<CheckId> for ConditionId {
    fn from(id: CheckId) -> Self {
        match id {
            CheckId::Build => Self::Build,
            CheckId::Tests => Self::Tests,
            CheckId::Smoke => Self::Smoke,
            CheckId::Startup => Self::Startup,
        }
    }
}

/// Advice on how to satisfy a condition.
#[derive(Clone, Debug)]
pub struct FixAdvice {
    pub advice: String,
    /// The check group to run again after the fix.
    pub rerun_panel: Option<CheckGroup>,
}

impl FixAdvice {
    /// Formats the advice without the cockpit key binding, which the agent cannot use.
    pub fn format_for_agent(&self) -> String {
        match self.rerun_panel {
            Some(panel) => format!("{} Run `countersign check {panel}`.", self.advice),
            None => self.advice.clone(),
        }
    }
}

impl fmt::Display for FixAdvice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.rerun_panel {
            Some(panel) => write!(
                f,
                "{} Press r in the cockpit, or run `countersign check {panel}`.",
                self.advice
            ),
            None => f.write_str(&self.advice),
        }
    }
}

impl Serialize for FixAdvice {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// The outcome of evaluating a condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[derive(strum::Display, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum ConditionState {
    Pass,
    Fail,
    Warn,
    Stale,
    Running,
    Error,
    Unknown,
    Waived,
}

impl ConditionState {
    /// Returns whether the state is `Pass`, `Warn` or `Waived`.
    pub fn is_satisfied(self) -> bool {
        matches!(self, Self::Pass | Self::Warn | Self::Waived)
    }

    /// Returns the one-character symbol of the state.
    pub fn glyph(self) -> &'static str {
        match self {
            Self::Pass => "✓",
            Self::Fail => "✗",
            Self::Warn => "!",
            Self::Stale => "~",
            Self::Running => "◐",
            Self::Error => "E",
            Self::Unknown => "?",
            Self::Waived => "–",
        }
    }
}

/// Formats the number of satisfied `conditions` and their total, as in `3/5`.
pub fn format_satisfied_ratio(conditions: &[Condition]) -> String {
    format!(
        "{}/{}",
        conditions.iter().filter(|condition| condition.state.is_satisfied()).count(),
        conditions.len()
    )
}

/// Builds a condition that has no fix, detail lines or check.
pub fn build_condition(
    id: ConditionId,
    state: ConditionState,
    detail: impl Into<String>,
) -> Condition {
    Condition {
        id,
        state,
        detail: detail.into(),
        fix: None,
        was_done_by_agent: None,
        detail_lines: Vec::new(),
        is_externally_reported: false,
        tests: None,
        check: None,
        result: None,
    }
}

impl Condition {
    /// Sets the fix advice to `fix`.
    pub fn with_fix(self, fix: impl Into<String>) -> Self {
        Self { fix: Some(FixAdvice { advice: fix.into(), rerun_panel: None }), ..self }
    }

    /// Makes the fix advice, if any, end with running the group of `check` again.
    fn with_rerun(mut self, check: CheckId) -> Self {
        if let Some(fix) = &mut self.fix {
            fix.rerun_panel =
                Some(if check == CheckId::Smoke { CheckGroup::Startup } else { CheckGroup::Exit });
        }
        self
    }

    /// Sets the detail lines to the first 200 of `lines`.
    pub fn with_details(self, lines: impl IntoIterator<Item = String>) -> Self {
        Self { detail_lines: lines.into_iter().take(200).collect(), ..self }
    }
}

/// Builds an `Unknown` condition from the message and hint of `read_error`.
pub fn build_unknown_condition(id: ConditionId, read_error: &ReadError) -> Condition {
    build_condition(id, ConditionState::Unknown, read_error.message()).with_fix(read_error.hint())
}

/// Returns the configured checks of `panel`, in execution order.
pub fn list_group_checks(settings: &EffectiveConfig, panel: CheckGroup) -> Vec<Check> {
    let ids: &[CheckId] = match panel {
        CheckGroup::Startup => &[CheckId::Startup, CheckId::Smoke],
        CheckGroup::Exit => &[CheckId::Build, CheckId::Tests, CheckId::Startup],
    };
    ids.iter().filter_map(|id| settings.find_check(*id)).collect()
}

/// Returns the value of `load_state`, or a condition that reports why it is unavailable.
pub fn require_loaded<T>(id: ConditionId, load_state: &LoadState<T>) -> Result<&T, Box<Condition>> {
    match load_state {
        LoadState::Ready(value) => Ok(value),
        LoadState::Loading => Err(Box::new(
            build_condition(id, ConditionState::Running, "reading git")
                .with_fix("Git is still being read."),
        )),
        LoadState::Failed(error) => Err(Box::new(
            build_condition(id, ConditionState::Unknown, &error.message).with_fix(&error.fix),
        )),
    }
}

/// Evaluates the condition of the check `id` from its configuration and its latest result.
pub fn evaluate_check_condition(snapshot: &ProjectSnapshot, id: CheckId) -> Condition {
    let state = &snapshot.state;
    let name = ConditionId::from(id);
    if let Some(error) = state.settings.fatal_error() {
        return build_condition(name, ConditionState::Error, "the config is broken")
            .with_fix(format!("No command is known until {} is mended: {error}.", CONFIG_FILE));
    }

    let check = match state.settings.resolve_check(id) {
        CheckResolution::Run(check) => check,
        CheckResolution::Waived => {
            return build_condition(name, ConditionState::Waived, "waived in the config");
        }
        CheckResolution::WaiverExpired(command) => {
            let key = if id == CheckId::Smoke { CheckId::Tests } else { id };
            return build_condition(
                name,
                ConditionState::Unknown,
                format!("waived, but now there is `{command}`"),
            )
            .with_fix(format!(
                "`init` waived it because it found no command. The reviewer sets `{key}` in \
                     {} to the command, or takes the comment off that line to keep the waiver.",
                CONFIG_FILE
            ));
        }
        CheckResolution::Missing => {
            let fix = format!(
                "No {name} command was found, so this cannot be known. Set `{name} = \
                 \"COMMAND\"`, or `{name} = false` to waive it, under [checks] in {}; \
                 `countersign init` asks for it.",
                CONFIG_FILE
            );
            return build_condition(name, ConditionState::Unknown, "no command").with_fix(fix);
        }
    };

    let key = check.key();
    let result = state.results.iter().find(|result| result.key == key);
    // A result can be evaluated only against the tree, but "never run" does not need the tree.
    let condition = match (&snapshot.running_check, require_loaded(name, &snapshot.tree), result) {
        (Some((running_key, started_at)), ..) if *running_key == key => {
            let seconds = (snapshot.clock.now.0 - started_at.0).max(0) / 1000;
            build_condition(name, ConditionState::Running, format!("running {seconds}s"))
                .with_fix("It is running: open the row to follow its output.")
        }
        (_, Err(unavailable), _)
            if result.is_some() || unavailable.state != ConditionState::Running =>
        {
            *unavailable
        }
        (_, _, None) if check.is_startup() && !state.is_startup_accepted => {
            build_condition(name, ConditionState::Unknown, "not accepted").with_fix(
                "A startup script can install packages or wipe data, so a detected one runs only \
                 once accepted. Press r on this row in the cockpit, or run `countersign init`.",
            )
        }
        (_, _, None) => build_condition(name, ConditionState::Unknown, "never run")
            .with_fix(format!("Nothing is known until `{}` has run.", check.to_display_string()))
            .with_rerun(id),
        (_, _, Some(result)) => {
            attach_guardrail_advice(evaluate_run_result(snapshot, id, result), state, result)
        }
    };

    Condition {
        is_externally_reported: result.is_some_and(|result| !result.is_observed),
        tests: result.and_then(|result| result.counts),
        result: result.cloned(),
        check: Some(check),
        ..condition
    }
}

/// Adds the guardrail's advice to `condition` if the failing command belongs to a guardrail.
fn attach_guardrail_advice(
    condition: Condition,
    state: &ProjectState,
    result: &CheckResult,
) -> Condition {
    let mut guardrails = state.settings.config.guardrails.iter();
    let matching_guardrail = guardrails.find(|guardrail| {
        guardrail.check_step().is_some_and(|step| step.to_display_string() == result.command)
    });

    match matching_guardrail
        .filter(|_| condition.id == ConditionId::Tests && condition.state == ConditionState::Fail)
    {
        Some(guardrail) => {
            let detail = format!("guardrail `{}`: {}", guardrail.name, condition.detail);
            let fix = format!("`{}` must pass. {}", result.command, guardrail.format_advice());
            Condition { detail, ..condition }.with_fix(fix.trim_end()).with_rerun(CheckId::Tests)
        }
        None => condition,
    }
}

fn build_passed_condition(
    snapshot: &ProjectSnapshot,
    id: CheckId,
    result: &CheckResult,
) -> Condition {
    let run_time = snapshot.clock.format_short(result.timestamp);
    let duration = format_duration(result.duration_millis);
    let detail = match (id, result.counts) {
        (CheckId::Startup, _) => format!("exit 0 at {run_time}"),
        (_, Some(counts)) => format!("{counts}, {run_time}, {duration}"),
        (CheckId::Build, None) => format!("{run_time}, {duration}"),
        (_, None) => format!("{run_time}, {duration}, exit code only"),
    };
    let detail = result.detail.replace("exit 0", &detail);

    let flaky_tests = get_result_tests(snapshot, result).iter().filter(|test| test.is_flaky);
    let flaky_tests = text::join_truncated(flaky_tests.map(|test| test.id.to_string()), 3);
    let mut warnings = result.warnings.clone();
    warnings.extend((!flaky_tests.is_empty()).then(|| format!("flaky: {flaky_tests}")));
    if warnings.is_empty() {
        return build_condition(id.into(), ConditionState::Pass, detail);
    }

    build_condition(id.into(), ConditionState::Warn, format!("{}; {detail}", warnings.join("; ")))
        .with_fix("It passed, but not cleanly. Open the row for its output.")
        .with_details(warnings)
}

fn get_result_tests<'a>(snapshot: &'a ProjectSnapshot, result: &CheckResult) -> &'a [TestResult] {
    snapshot.state.evidence.get_test_run(result).map_or(&[], |run| &run.tests)
}

/// Returns a summary of each failed test, with the first line of its message.
fn list_test_failures<'a>(
    snapshot: &'a ProjectSnapshot,
    result: &CheckResult,
) -> impl Iterator<Item = String> + 'a {
    let failed =
        get_result_tests(snapshot, result).iter().filter(|test| test.outcome == TestOutcome::Fail);
    failed.map(TestResult::format_summary)
}

fn evaluate_run_result(snapshot: &ProjectSnapshot, id: CheckId, result: &CheckResult) -> Condition {
    let condition_id = ConditionId::from(id);
    let tree = snapshot.tree.as_ready();
    let run_time = snapshot.clock.format_short(result.timestamp);

    // The smoke test applies to the session start, so later edits do not invalidate it.
    let passed_at_start = id == CheckId::Smoke
        && result.changed_during_run.is_empty()
        && snapshot
            .state
            .current_worktree
            .session_start
            .as_ref()
            .is_some_and(|start| start.fingerprint == result.fingerprint);

    match compute_result_verification(Some(result), tree) {
        VerificationState::Pass => build_passed_condition(snapshot, id, result),
        VerificationState::Stale if let Some(stale_reason) = result.stale_reason => {
            build_condition(
                condition_id,
                ConditionState::Stale,
                format!("passed at {run_time}, but {stale_reason}"),
            )
            .with_fix("That pass may not be the latest word.")
            .with_rerun(id)
        }
        VerificationState::Stale if passed_at_start => {
            build_condition(condition_id, ConditionState::Pass, format!("at the start, {run_time}"))
        }
        VerificationState::Stale if !result.changed_during_run.is_empty() => {
            let changed_during_run = text::join_truncated(&result.changed_during_run, 3);
            let fix = format!(
                "The tree changed during the run, so the pass belongs to no tree. If the command \
                 itself writes {changed_during_run}, add that to .gitignore or to `files.exclude`."
            );
            build_condition(
                condition_id,
                ConditionState::Stale,
                format!("{changed_during_run} changed while it ran"),
            )
            .with_fix(fix)
            .with_rerun(id)
            .with_details(result.changed_during_run.clone())
        }
        VerificationState::Stale => {
            let changed_paths = tree
                .and_then(|tree| tree.changed_since.get(&result.fingerprint))
                .cloned()
                .unwrap_or_default();

            let changed_summary = if changed_paths.is_empty() {
                "the tree".to_owned()
            } else {
                text::join_truncated(&changed_paths, 3)
            };
            build_condition(
                condition_id,
                ConditionState::Stale,
                format!("{changed_summary} changed since {run_time}"),
            )
            .with_fix("It passed on other content, which says nothing of this.")
            .with_rerun(id)
            .with_details(changed_paths)
        }
        _ if result.outcome == CheckOutcome::Unknown => {
            build_condition(condition_id, ConditionState::Unknown, &result.detail).with_fix(
                format!(
                    "Only a probe that turns from silent to ready shows a start. Stop whatever \
                 already answers there, or set `startup = {{ run = \"…\", ready = \"PORT, URL or \
                 line\" }}` in {}.",
                    CONFIG_FILE
                ),
            )
        }
        VerificationState::Fail => build_condition(
            condition_id,
            ConditionState::Fail,
            format!("{}: {}", result.detail, result.command),
        )
        .with_fix(format!(
            "`{}` fails, so the next session would start from broken work. Mend what its \
                     output names.",
            result.command
        ))
        .with_rerun(id)
        .with_details(list_test_failures(snapshot, result)),
        _ if result.counts.is_some() => build_condition(
            condition_id,
            ConditionState::Error,
            format!("{}: {}", result.detail, result.command),
        )
        .with_fix(format!(
            "`{}` did not show that any test passes. Its output says why: see that it finds \
                     the tests, and runs them to the end.",
            result.command
        ))
        .with_rerun(id),
        _ => build_condition(
            condition_id,
            ConditionState::Error,
            format!("{}: {}", result.detail, result.command),
        )
        .with_fix(format!(
            "`{}` could not run. Install what it needs, or correct it in {}.",
            result.command, CONFIG_FILE
        ))
        .with_rerun(id),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::definition::CheckStep;

    #[test]
    fn panel_checks_exclude_waived_checks_and_other_groups() {
        let mut settings = EffectiveConfig::default();
        for id in [CheckId::Build, CheckId::Tests, CheckId::Smoke, CheckId::Startup] {
            settings.detected_checks.insert(id, vec![CheckStep::new("make")]);
        }
        settings.config.checks.insert(CheckId::Build, Vec::new());

        for (panel, expected) in
            [(CheckGroup::Startup, ["startup", "smoke"]), (CheckGroup::Exit, ["tests", "startup"])]
        {
            assert_eq!(
                list_group_checks(&settings, panel).iter().map(Check::name).collect::<Vec<_>>(),
                expected
            );
        }
    }
}
