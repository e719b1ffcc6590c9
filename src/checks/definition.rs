//! The definition of a check: its steps, their readiness probes, and its result.

use serde::{Deserialize, Serialize};

use crate::git::tree_snapshot::WorkTreeSnapshot;
use crate::plan::feature::Feature;
use crate::plan::identity::{FeatureRef, PlanRef};
use crate::test_runners::test_result::{TestCounts, TestSelector};
use crate::util::digest::Digest;
use crate::util::paths;
use crate::util::time::UnixMillis;

/// The project-level checks, which the panels display.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(strum::Display, strum::IntoStaticStr, strum::EnumString, strum::VariantArray)]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum CheckId {
    Build,
    Tests,
    Smoke,
    Startup,
}

/// Where a check's commands are defined.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[derive(strum::Display, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum CheckOrigin {
    Config,
    Detected,
    List,
    /// `verify.default`, which is weaker evidence because it is not specific to the feature.
    Default,
}

/// Commands that run in order and stop at the first failure.
#[derive(Clone, Debug, PartialEq)]
pub struct Check {
    pub owner: CheckOwner,
    pub steps: Vec<CheckStep>,
    pub origin: CheckOrigin,
    /// If set, the commands run the suite and only these tests determine the outcome.
    pub selection: Option<TestSelector>,
}

/// The project check or the feature that a check verifies.
#[derive(Clone, Debug, PartialEq)]
pub enum CheckOwner {
    Project(CheckId),
    Feature(FeatureRef),
}

impl Check {
    /// Returns the name of the project check, or the feature's id.
    pub fn name(&self) -> &str {
        match &self.owner {
            CheckOwner::Project(id) => id.into_str(),
            CheckOwner::Feature(feature) => &feature.id,
        }
    }

    /// Returns whether this is the project's startup check.
    pub fn is_startup(&self) -> bool {
        self.owner == CheckOwner::Project(CheckId::Startup)
    }

    /// Returns the key under which the result is stored. Project checks with the same commands
    /// share a key; features never do.
    pub fn key(&self) -> Digest {
        let owner = match &self.owner {
            CheckOwner::Project(CheckId::Startup) => "startup".to_owned(),
            CheckOwner::Project(_) => "panel".to_owned(),
            CheckOwner::Feature(feature) => format!("feature {}", feature.title),
        };

        let format_probe = |step: &CheckStep| {
            step.readiness_probe.as_ref().map(ReadinessProbe::to_string).unwrap_or_default()
        };
        let step_parts = self.all_steps().flat_map(|step| {
            let parts = [step.command.clone(), step.cwd.clone(), format_probe(step)];
            parts.into_iter().chain(step.report_path.clone())
        });
        let selected = self.selection.iter().flat_map(TestSelector::key_parts);
        Digest::from_parts(std::iter::once(owner).chain(step_parts).chain(selected))
    }

    /// Returns `checks` without the project checks that repeat an earlier key.
    pub fn deduplicate(checks: &[Self]) -> impl Iterator<Item = &Self> {
        let mut seen = std::collections::HashSet::new();
        let is_feature_check = |check: &Self| matches!(check.owner, CheckOwner::Feature(_));
        checks.iter().filter(move |check| is_feature_check(check) || seen.insert(check.key()))
    }

    /// Returns every step that may run, including each step's `steps_while_up`.
    pub fn all_steps(&self) -> impl Iterator<Item = &CheckStep> {
        self.steps.iter().flat_map(|step| std::iter::once(step).chain(&step.steps_while_up))
    }

    /// Returns all commands as one line.
    pub fn to_display_string(&self) -> String {
        self.all_steps().map(CheckStep::to_display_string).collect::<Vec<_>>().join(", then ")
    }

    /// Creates a check that runs `steps` for `feature`.
    pub fn for_feature(feature: &Feature, steps: Vec<CheckStep>, origin: CheckOrigin) -> Self {
        Self {
            owner: CheckOwner::Feature(FeatureRef::from_feature(feature)),
            steps,
            origin,
            selection: None,
        }
    }

    /// Returns a copy of this check for `feature`, restricted to `selection`.
    pub fn with_selection(&self, feature: &Feature, selection: TestSelector) -> Self {
        let unfiltered = Self::for_feature(feature, self.steps.clone(), self.origin);
        Self { selection: Some(selection), ..unfiltered }
    }
}

/// A script or package script that a command names.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ScriptRef {
    pub path: String,
    /// The package script or make target, where only that part of the file is run.
    pub entry: Option<String>,
}

impl ScriptRef {
    /// Returns whether the script consists of shell commands.
    pub fn is_shell(&self) -> bool {
        self.entry.is_some() || ["sh", "bash", "mk", ""].contains(&paths::extension(&self.path))
    }
}

/// The outcome of running a check.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[derive(strum::Display, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum CheckOutcome {
    Pass,
    Fail,
    /// The check could not run.
    Error,
    /// The check ran and was inconclusive.
    Unknown,
}

/// The stored result of one run of a check.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckResult {
    pub key: Digest,
    /// The plan and feature, for a feature's check.
    pub feature: Option<(PlanRef, FeatureRef)>,
    /// The last command that ran.
    pub command: String,
    pub outcome: CheckOutcome,
    pub detail: String,
    pub fingerprint: Digest,
    /// Files that changed during the run. If there are any, the result is valid for no tree.
    #[serde(rename = "moved")]
    pub changed_during_run: Vec<String>,
    #[serde(rename = "at")]
    pub timestamp: UnixMillis,
    #[serde(rename = "millis")]
    pub duration_millis: u64,
    #[serde(rename = "by")]
    pub initiator: String,
    pub output: String,
    /// Why a pass is stale even if the fingerprint matches.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(rename = "doubt")]
    pub stale_reason: Option<StaleReason>,
    /// The digest of the scripts that the check ran.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(rename = "scripts")]
    pub scripts_digest: Option<Digest>,
    /// The `scripts_digest` of the last failed run of these commands, if any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(rename = "failed_with")]
    pub failed_scripts_digest: Option<Digest>,
    /// `None` if no test results were parsed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub counts: Option<TestCounts>,
    /// The digest under which the test run is stored.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(rename = "tests")]
    pub test_run_digest: Option<Digest>,
    /// Problems that do not fail the check.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// No test was counted and the command always exits 0, so a pass verifies no feature.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[serde(rename = "is_blind")]
    pub masks_exit_code: bool,
    /// Whether this process ran the check. Other results come from a file the agent can write.
    #[serde(skip)]
    pub is_observed: bool,
}

impl CheckResult {
    /// Returns whether the result is valid for `tree` and not stale.
    pub fn is_current(&self, tree: Option<&WorkTreeSnapshot>) -> bool {
        self.changed_during_run.is_empty()
            && self.stale_reason.is_none()
            && tree.is_some_and(|tree| tree.fingerprint == self.fingerprint)
    }
}

/// Why a result is stale regardless of its fingerprint.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum StaleReason {
    #[strum(serialize = "a later run has not finished")]
    Superseded,
    #[strum(serialize = "known only from a spare copy")]
    Restored,
    #[strum(serialize = "it ran in another worktree")]
    #[serde(rename = "elsewhere")]
    OtherWorktree,
}

/// The two groups of conditions that have commands.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum CheckGroup {
    Startup,
    Exit,
}

/// The environment variable that holds the worktree's base port.
pub const PORT_VARIABLE: &str = "COUNTERSIGN_PORT";

/// One shell command.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CheckStep {
    pub command: String,
    /// Relative to the root; empty for the root.
    pub cwd: String,
    pub timeout_seconds: Option<u64>,
    pub readiness_probe: Option<ReadinessProbe>,
    /// For a startup check: the commands to run while the app is up.
    pub steps_while_up: Vec<CheckStep>,
    /// The path or glob of the JUnit XML that it writes, relative to `cwd`.
    pub report_path: Option<String>,
    /// The lcov file that it writes, relative to `cwd`.
    pub coverage_path: Option<String>,
}

impl CheckStep {
    /// Creates a step that runs `command` in the root with default settings.
    pub fn new(command: impl Into<String>) -> Self {
        Self { command: command.into(), ..Self::default() }
    }

    /// Returns the paths or globs of the report and coverage files, relative to the root.
    pub fn output_paths(&self) -> impl Iterator<Item = String> {
        self.report_path.iter().chain(&self.coverage_path).map(|path| paths::join(&self.cwd, path))
    }

    /// Returns the command, followed by its working directory unless that is the root.
    pub fn to_display_string(&self) -> String {
        if self.cwd.is_empty() {
            self.command.clone()
        } else {
            format!("{} (in {})", self.command, self.cwd)
        }
    }
}

/// The condition that shows that a server is ready.
#[derive(Clone, Debug, PartialEq)]
pub enum ReadinessProbe {
    Port(u16),
    Url(String),
    Line(String),
}

impl ReadinessProbe {
    /// Parses `text` as a port, an HTTP URL, or otherwise a line of output.
    pub fn parse(text: &str) -> Self {
        let port = ["localhost:", "127.0.0.1:", "port:", "port ", ":", ""]
            .iter()
            .find_map(|prefix| text.strip_prefix(prefix)?.parse().ok());

        match port {
            Some(port) => Self::Port(port),
            None if text.starts_with("http://") || text.starts_with("https://") => {
                Self::Url(text.to_owned())
            }
            None => Self::Line(text.to_owned()),
        }
    }

    /// Returns the probe with [`PORT_VARIABLE`] replaced by `port`.
    pub fn with_port(&self, port: u16) -> Self {
        let config_text = self.to_config_string();
        let port = port.to_string();
        let spellings = [
            format!("${{{PORT_VARIABLE}}}"),
            format!("${PORT_VARIABLE}"),
            PORT_VARIABLE.to_owned(),
        ];
        match spellings.iter().find(|spelling| config_text.contains(*spelling)) {
            Some(spelling) => Self::parse(&config_text.replace(spelling, &port)),
            None => self.clone(),
        }
    }

    /// Returns the probe as it is written in the config.
    pub fn to_config_string(&self) -> String {
        match self {
            Self::Port(port) => port.to_string(),
            Self::Url(text) | Self::Line(text) => text.clone(),
        }
    }
}

impl std::fmt::Display for ReadinessProbe {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Port(port) => write!(f, "port {port}"),
            Self::Url(url) => f.write_str(url),
            Self::Line(line) => write!(f, "the line \"{line}\""),
        }
    }
}
