//! The serde representation of the config's tables, and its conversion to [`Config`].

use std::collections::BTreeMap;

use serde::Deserialize;

use super::settings::{
    Config, FieldRole, IsolationMode, ListSchemaOverrides, MAX_RUBRIC_SCORE, ProofSettings,
    RuleMode, RuleSettings, WorkflowRule,
};
use super::values::{
    BoundedInteger, CheckStepList, DurationSeconds, EnumValue, GitignorePatterns, LenientBool,
    NonEmptyString, PositiveNumber,
};
use crate::checks::definition::CheckId;
use crate::evaluator::evaluation::{EvaluatorClient, EvaluatorConfig, EvaluatorProgram};
use crate::guardrails::config::GuardrailList;
use crate::monitor::usage::UsageLimits;
use crate::plan::feature::FeatureState;
use crate::util::toml_file::FormatVersion;

/// The config file as deserialized, before conversion to [`Config`].
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RawConfig {
    #[serde(rename = "format")]
    _format: Option<FormatVersion>,
    files: FilesTable,
    checks: ChecksTable,
    verify: VerifyTable,
    rules: RulesTable,
    limits: LimitsTable,
    review: ReviewTable,
    proof: ProofTable,
    list: ListTable,
    evaluator: EvaluatorSetting,
    guardrails: GuardrailList,
    rubric: BTreeMap<String, BoundedInteger<0, { MAX_RUBRIC_SCORE as u16 }>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
struct FilesTable {
    features: Option<NonEmptyString>,
    progress: Option<NonEmptyString>,
    decisions: Option<NonEmptyString>,
    exclude: GitignorePatterns,
    keep: GitignorePatterns,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
struct ChecksTable {
    build: Option<CheckStepList>,
    tests: Option<CheckStepList>,
    smoke: Option<CheckStepList>,
    startup: Option<CheckStepList>,
    progress: Option<LenientBool>,
    artifacts: Option<LenientBool>,
    timeout: Option<DurationSeconds>,
    rerun: Option<LenientBool>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
struct VerifyTable {
    default: CheckStepList,
    features: BTreeMap<String, CheckStepList>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
struct RulesTable {
    wip_limit: Option<BoundedInteger<1, 10_000>>,
    wip: Option<BasicRuleMode>,
    done_needs_verify: Option<BasicRuleMode>,
    criteria_locked: Option<BasicRuleMode>,
    clean_exit: Option<EnumValue<RuleMode>>,
    plan_first: Option<BasicRuleMode>,
    push_needs_stamp: Option<BasicRuleMode>,
    strict_progress: Option<LenientBool>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
struct LimitsTable {
    attempts: Option<PositiveNumber>,
    minutes: Option<PositiveNumber>,
    tokens: Option<PositiveNumber>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
struct ReviewTable {
    sensitive: GitignorePatterns,
    second_person: Option<LenientBool>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
struct ProofTable {
    network: Option<LenientBool>,
    isolation: Option<EnumValue<IsolationMode>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
struct EvaluatorTable {
    client: Option<EnumValue<EvaluatorClient>>,
    command: Option<NonEmptyString>,
    may_run: Option<LenientBool>,
    auto: Option<LenientBool>,
    timeout: Option<DurationSeconds>,
    instructions: Option<NonEmptyString>,
}

#[derive(Default, Deserialize)]
#[serde(try_from = "EvaluatorTable")]
struct EvaluatorSetting(Option<EvaluatorConfig>);

impl TryFrom<EvaluatorTable> for EvaluatorSetting {
    type Error = &'static str;

    fn try_from(table: EvaluatorTable) -> Result<Self, Self::Error> {
        const DEFAULT_TIMEOUT_SECONDS: u64 = 600;
        let program = match (table.client, table.command) {
            (Some(EnumValue(client)), None) => EvaluatorProgram::Client(client),
            (None, Some(NonEmptyString(command))) => EvaluatorProgram::Command(command),
            (None, None) => return Ok(Self(None)),
            (Some(_), Some(_)) => return Err("has both `client` and `command`; keep one"),
        };

        Ok(Self(Some(EvaluatorConfig {
            program,
            can_run_commands: matches!(table.may_run, Some(LenientBool(true))),
            is_automatic: matches!(table.auto, Some(LenientBool(true))),
            timeout_seconds: table.timeout.map_or(DEFAULT_TIMEOUT_SECONDS, |timeout| timeout.0),
            instructions: table.instructions.map_or_else(String::new, |text| text.0),
        })))
    }
}

/// A rule mode other than `always`, which is valid only for `clean_exit`.
#[derive(Deserialize)]
#[serde(try_from = "NonEmptyString")]
struct BasicRuleMode(RuleMode);

impl TryFrom<NonEmptyString> for BasicRuleMode {
    type Error = String;

    fn try_from(NonEmptyString(word): NonEmptyString) -> Result<Self, String> {
        match word.parse() {
            Ok(RuleMode::Always) | Err(_) => {
                Err(format!("has `{word}`; use one of off, warn, enforce"))
            }
            Ok(mode) => Ok(Self(mode)),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
struct ListTable {
    states: BTreeMap<String, EnumValue<FeatureState>>,
    keys: BTreeMap<EnumValue<FieldRole>, NonEmptyString>,
}

impl From<RawConfig> for Config {
    fn from(file: RawConfig) -> Self {
        let RawConfig { files, checks, verify, rules, limits, review, list, rubric, .. } = file;
        let normalize_path = |path: Option<NonEmptyString>| {
            path.map(|path| path.0.trim_start_matches("./").to_owned())
        };
        let commands = [
            (CheckId::Build, checks.build),
            (CheckId::Tests, checks.tests),
            (CheckId::Smoke, checks.smoke),
            (CheckId::Startup, checks.startup),
        ];

        Self {
            features_path: normalize_path(files.features),
            progress_path: normalize_path(files.progress),
            decisions_path: normalize_path(files.decisions),
            exclude_patterns: files.exclude.0,
            keep_patterns: files.keep.0,
            checks: commands.into_iter().filter_map(|(id, steps)| Some((id, steps?.0))).collect(),
            provisional_waivers: Default::default(),
            is_progress_waived: matches!(checks.progress, Some(LenientBool(false))),
            is_artifacts_waived: matches!(checks.artifacts, Some(LenientBool(false))),
            timeout_seconds: checks.timeout.map(|timeout| timeout.0),
            should_rerun: matches!(checks.rerun, Some(LenientBool(true))),
            verify_default: verify.default.0,
            verify_features: verify.features.into_iter().map(|(id, steps)| (id, steps.0)).collect(),
            rules: rules.into(),
            limits: UsageLimits {
                max_attempts: limits.attempts.map(|limit| limit.0.ceil() as u64),
                max_minutes: limits.minutes.map(|limit| limit.0),
                max_tokens: limits.tokens.map(|limit| limit.0.ceil() as u64),
            },
            guardrails: file.guardrails.0,
            evaluator: file.evaluator.0,
            sensitive_patterns: review.sensitive.0,
            requires_second_person: matches!(review.second_person, Some(LenientBool(true))),
            proof: ProofSettings {
                allows_network: matches!(file.proof.network, Some(LenientBool(true))),
                isolation: file.proof.isolation.map(|mode| mode.0).unwrap_or_default(),
            },
            schema_overrides: ListSchemaOverrides {
                states: list.states.into_iter().map(|(word, state)| (word, state.0)).collect(),
                keys: list.keys.into_iter().map(|(role, key)| (role.0, key.0)).collect(),
                is_plain_json: false,
            },
            rubric: rubric.into_iter().map(|(name, min_score)| (name, min_score.0 as u8)).collect(),
        }
    }
}

impl From<RulesTable> for RuleSettings {
    fn from(table: RulesTable) -> Self {
        let unwrap_mode = |mode: Option<BasicRuleMode>| mode.map(|mode| mode.0);
        let modes = [
            (WorkflowRule::Wip, unwrap_mode(table.wip)),
            (WorkflowRule::DoneNeedsVerify, unwrap_mode(table.done_needs_verify)),
            (WorkflowRule::CriteriaLocked, unwrap_mode(table.criteria_locked)),
            (WorkflowRule::CleanExit, table.clean_exit.map(|mode| mode.0)),
            (WorkflowRule::PlanFirst, unwrap_mode(table.plan_first)),
            (WorkflowRule::PushNeedsStamp, unwrap_mode(table.push_needs_stamp)),
        ];

        Self {
            modes: modes.into_iter().filter_map(|(rule, mode)| Some((rule, mode?))).collect(),
            wip_limit: table.wip_limit.map(|limit| limit.0.into()),
            is_progress_strict: matches!(table.strict_progress, Some(LenientBool(true))),
        }
    }
}
