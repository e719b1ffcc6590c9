//! The project's settings, and the resolution of checks from them.

use std::collections::{BTreeMap, BTreeSet};

use crate::checks::definition::{Check, CheckId, CheckOrigin, CheckOwner, CheckStep};
use crate::error::ParseError;
use crate::evaluator::evaluation::EvaluatorConfig;
use crate::guardrails::rule::Guardrail;
use crate::monitor::usage::UsageLimits;
use crate::plan::feature::{Feature, FeatureState};
use crate::test_runners::test_result::TestSelector;
use crate::util::text;

/// The parsed content of `config.toml`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Config {
    pub features_path: Option<String>,
    pub progress_path: Option<String>,
    pub decisions_path: Option<String>,
    pub exclude_patterns: Vec<String>,
    /// Paths that are never reported as leftover artifacts.
    pub keep_patterns: Vec<String>,
    /// The steps of each check. An empty list waives the check.
    pub checks: BTreeMap<CheckId, Vec<CheckStep>>,
    /// The waivers that apply only while no command is detected.
    pub provisional_waivers: BTreeSet<CheckId>,
    pub is_progress_waived: bool,
    pub is_artifacts_waived: bool,
    pub timeout_seconds: Option<u64>,
    pub should_rerun: bool,
    pub verify_default: Vec<CheckStep>,
    pub verify_features: BTreeMap<String, Vec<CheckStep>>,
    pub rules: RuleSettings,
    pub limits: UsageLimits,
    /// Additional paths whose changes are prioritized in a review.
    pub sensitive_patterns: Vec<String>,
    pub requires_second_person: bool,
    pub proof: ProofSettings,
    pub evaluator: Option<EvaluatorConfig>,
    pub guardrails: Vec<Guardrail>,
    pub schema_overrides: ListSchemaOverrides,
    /// Each dimension's lowest passing score.
    pub rubric: BTreeMap<String, u8>,
}

impl Config {
    /// Returns the patterns excluded from the fingerprint: `files.exclude` and check output files.
    pub fn fingerprint_exclusions(&self) -> Vec<String> {
        let checks = self.checks.values().chain(self.verify_features.values());
        let steps = checks.flatten().chain(&self.verify_default);
        let commands = steps.flat_map(|step| std::iter::once(step).chain(&step.steps_while_up));
        let outputs = commands.flat_map(CheckStep::output_paths).map(|path| format!("/{path}"));

        self.exclude_patterns.iter().cloned().chain(outputs).collect()
    }
}

/// The `[proof]` table: how far the isolation of `prove` and `bisect` is relaxed.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ProofSettings {
    pub allows_network: bool,
    pub isolation: IsolationMode,
}

/// The value of `proof.isolation`.
#[derive(Clone, Copy, Debug, Default, PartialEq, strum::Display, strum::VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum IsolationMode {
    #[default]
    On,
    Off,
}

/// The highest score of a rubric dimension.
pub const MAX_RUBRIC_SCORE: u8 = 5;

/// Words and keys that a project adds to the built-in vocabulary.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ListSchemaOverrides {
    pub states: BTreeMap<String, FeatureState>,
    pub keys: BTreeMap<FieldRole, String>,
    /// The list was stamped as plain JSON and is parsed as such regardless of its name.
    pub is_plain_json: bool,
}

/// The meaning of a key in a feature object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(strum::Display, strum::IntoStaticStr, strum::EnumString, strum::VariantArray)]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum FieldRole {
    Id,
    Title,
    Description,
    State,
    Flag,
    Started,
    Steps,
    Verify,
    Cwd,
    Priority,
    Depends,
    Evidence,
    Notes,
    Blocker,
    Files,
    Group,
}

/// A workflow rule that is enforced according to its [`RuleMode`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(strum::Display, strum::IntoStaticStr, strum::EnumString)]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum WorkflowRule {
    Wip,
    DoneNeedsVerify,
    CriteriaLocked,
    CleanExit,
    PlanFirst,
    PushNeedsStamp,
    /// A feature claimed by another worktree cannot be started. This rule and the following ones
    /// have no config key.
    #[strum(serialize = "taken")]
    ClaimedElsewhere,
    /// A feature that the reviewer rejected cannot be worked on.
    Rejected,
    /// A feature cannot be started before its dependencies are finished.
    DependsOn,
}

/// How strictly a [`WorkflowRule`] is applied.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(strum::Display, strum::IntoStaticStr, strum::EnumString, strum::VariantArray)]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum RuleMode {
    Off,
    Warn,
    Enforce,
    /// Only for `clean_exit`: applies the rule to every stop.
    Always,
}

/// The `[rules]` table.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RuleSettings {
    pub modes: BTreeMap<WorkflowRule, RuleMode>,
    pub wip_limit: Option<usize>,
    pub is_progress_strict: bool,
}

impl RuleSettings {
    /// Returns the configured mode of `rule`, or its default.
    pub fn mode(&self, rule: WorkflowRule) -> RuleMode {
        self.modes.get(&rule).copied().unwrap_or(match rule {
            WorkflowRule::PlanFirst | WorkflowRule::PushNeedsStamp => RuleMode::Off,
            _ => RuleMode::Enforce,
        })
    }
}

/// The config in effect, and how the file in the work tree differs from it.
#[derive(Clone, Debug, Default)]
pub struct EffectiveConfig {
    /// The config that the reviewer last accepted or, if there is none, the file's.
    pub config: Config,
    pub accepted_text: Option<String>,
    pub file_text: Option<String>,
    pub parse_error: Option<ParseError>,
    /// The file differs from the accepted config.
    pub has_pending_changes: bool,
    pub detected_checks: BTreeMap<CheckId, Vec<CheckStep>>,
}

/// The result of resolving a check from the config and the detected commands.
#[derive(Clone, Debug, PartialEq)]
pub enum CheckResolution {
    Run(Check),
    Waived,
    /// The check was waived because no command was found, and this one is now detected.
    WaiverExpired(String),
    Missing,
}

impl EffectiveConfig {
    /// Returns the file's parse error if there is no accepted config to fall back on.
    pub fn fatal_error(&self) -> Option<&ParseError> {
        self.parse_error.as_ref().filter(|_| self.accepted_text.is_none())
    }

    /// Returns the `[proof]` table of the accepted config. The agent can write any other.
    pub fn accepted_proof_settings(&self) -> ProofSettings {
        if self.accepted_text.is_some() { self.config.proof } else { ProofSettings::default() }
    }

    /// Resolves the check `id`. Guardrail commands are appended to the tests check.
    pub fn resolve_check(&self, id: CheckId) -> CheckResolution {
        let guardrails = self.config.guardrails.iter().filter(|_| id == CheckId::Tests);
        let guardrail_steps: Vec<CheckStep> =
            guardrails.filter_map(|guardrail| guardrail.check_step().cloned()).collect();

        // Guardrail commands extend the tests, but do not substitute for missing tests.
        match self.resolve_base_check(id) {
            CheckResolution::Run(check) => CheckResolution::Run(Check {
                steps: [check.steps, guardrail_steps].concat(),
                ..check
            }),
            CheckResolution::Waived if !guardrail_steps.is_empty() => {
                let owner = CheckOwner::Project(id);
                let origin = CheckOrigin::Config;
                CheckResolution::Run(Check {
                    owner,
                    steps: guardrail_steps,
                    origin,
                    selection: None,
                })
            }
            other => other,
        }
    }

    fn resolve_base_check(&self, id: CheckId) -> CheckResolution {
        let build_check = |steps: &[CheckStep], origin| {
            let owner = CheckOwner::Project(id);
            let steps = steps.to_vec();
            CheckResolution::Run(Check { owner, steps, origin, selection: None })
        };

        match (self.config.checks.get(&id), self.detected_checks.get(&id)) {
            _ if self.fatal_error().is_some() => CheckResolution::Missing,
            (Some(steps), Some(detected))
                if steps.is_empty() && self.config.provisional_waivers.contains(&id) =>
            {
                CheckResolution::WaiverExpired(text::join_truncated(
                    detected.iter().map(CheckStep::to_display_string),
                    2,
                ))
            }
            (Some(steps), _) if steps.is_empty() => CheckResolution::Waived,
            (Some(steps), _) => build_check(steps, CheckOrigin::Config),
            (None, Some(steps)) => build_check(steps, CheckOrigin::Detected),
            (None, None) if id == CheckId::Smoke => match self.resolve_base_check(CheckId::Tests) {
                CheckResolution::Run(tests) => build_check(&tests.steps[..1], tests.origin),
                other => other,
            },
            (None, None) => CheckResolution::Missing,
        }
    }

    /// Returns the check `id` if it resolves to runnable commands.
    pub fn find_check(&self, id: CheckId) -> Option<Check> {
        match self.resolve_check(id) {
            CheckResolution::Run(check) => Some(check),
            CheckResolution::Waived
            | CheckResolution::WaiverExpired(_)
            | CheckResolution::Missing => None,
        }
    }

    /// Builds a check for the tests matching `patterns`, from the suite or else from `feature`.
    pub fn build_tests_check(&self, feature: &Feature, patterns: &[String]) -> Option<Check> {
        let full_check =
            self.find_check(CheckId::Tests).or_else(|| self.build_feature_check(feature))?;
        Some(full_check.with_selection(feature, TestSelector::Patterns(patterns.to_vec())))
    }

    /// Builds the check of `feature` from `verify.features`, else the plan, else `verify.default`.
    pub fn build_feature_check(&self, feature: &Feature) -> Option<Check> {
        let substitute_id = |step: &CheckStep| CheckStep {
            command: substitute_feature_id(&step.command, &feature.id),
            ..step.clone()
        };
        let expand_steps = |steps: &[CheckStep]| steps.iter().map(substitute_id).collect();

        let (steps, origin): (Vec<CheckStep>, _) =
            match self.config.verify_features.get(&feature.id) {
                Some(steps) => (expand_steps(steps), CheckOrigin::Config),
                None if !feature.commands.is_empty() => {
                    (feature.commands.clone(), CheckOrigin::List)
                }
                None => (expand_steps(&self.config.verify_default), CheckOrigin::Default),
            };
        (!steps.is_empty()).then(|| Check::for_feature(feature, steps, origin))
    }
}

/// Replaces `{id}` in `template` with the shell-quoted `id`, also inside a quoted string.
fn substitute_feature_id(template: &str, id: &str) -> String {
    let word = text::quote_shell_word(id);
    let mut command = String::new();
    let mut quote = None;
    let mut escaped = false;

    for (index, part) in template.split("{id}").enumerate() {
        if index > 0 {
            if std::mem::take(&mut escaped) {
                command.push('\\');
            }
            let enclosing_quote =
                quote.filter(|_| word != id).map(String::from).unwrap_or_default();
            command.extend([enclosing_quote.as_str(), &word, &enclosing_quote]);
        }

        for c in part.chars() {
            match c {
                _ if escaped => escaped = false,
                '\\' if quote != Some('\'') => escaped = true,
                '\'' | '"' if quote.is_none() => quote = Some(c),
                _ if quote == Some(c) => quote = None,
                _ => {}
            }
        }
        command.push_str(part);
    }

    command
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn substituted_id_is_one_shell_word_in_any_quoting() {
        let id = "a b'$(touch x)\"`y`";
        for template in ["t {id}", "t \"{id}\"", "t '{id}'"] {
            assert_eq!(shlex::split(&substitute_feature_id(template, id)).unwrap(), ["t", id]);
        }
    }
}
