//! The key and state vocabulary of feature lists. Supporting a new synonym takes one table entry.
//! Words are compared after [`normalize_key`], so each is listed in normalized form only.

use super::feature::FeatureState;
use crate::config::settings::FieldRole;

/// The file stems of a feature list, in order of preference.
pub const LIST_FILE_STEMS: &[&str] = &["featurelist", "features", "prd"];

/// Directories that contain the plan and log files of their parent project.
pub const PLAN_DIRECTORIES: &[&str] = &[
    "docs",
    "harness",
    ".harness",
    ".claude",
    "scripts/ralph",
    "ralph",
    ".ralph",
    ".ralph-tui",
    ".agent",
    ".agents",
    "agent",
    ".ai",
    "doc",
    "tasks",
    "specs",
    "plans",
    "scripts",
    "progress",
];

/// A directory whose name contains one of these words has no current list or log.
pub const EXCLUDED_NAME_WORDS: &[&str] = &[
    "archive",
    "archives",
    "archived",
    "old",
    "backup",
    "backups",
    "bak",
    "template",
    "templates",
    "example",
    "examples",
    "sample",
    "samples",
    "fixture",
    "fixtures",
    "testdata",
    "vendor",
    "deprecated",
    "skills",
    "worktrees",
];
/// Dependency, build output and metadata directories that are never searched.
pub const EXCLUDED_DIRECTORIES: &[&str] = &[
    ".git",
    "node_modules",
    "target",
    "dist",
    "build",
    ".venv",
    "venv",
    "__pycache__",
    ".next",
    ".cache",
    ".countersign",
    ".countersign-local",
];

/// Keys whose value contains the features, in order of preference.
pub const CONTAINER_KEYS: &[&str] =
    &["features", "featurelist", "userstories", "stories", "tests", "testcases", "tasks", "items"];
/// Keys whose value contains a feature's subtasks, each with its own state.
pub const SUBTASK_KEYS: &[&str] = &["subtasks", "subfeatures", "subitems", "children"];
/// Keys whose value holds groups of features.
pub const GROUP_KEYS: &[&str] = &[
    "phases",
    "stages",
    "milestones",
    "epics",
    "categories",
    "sprints",
    "modules",
    "groups",
    "sections",
];
/// Keys whose entries are not features even if they have a state.
pub const NON_FEATURE_KEYS: &[&str] =
    &["template", "example", "legend", "criticalpath", "config", "schema"];
/// Keys that identify an object as a feature flag or a data column.
pub const FLAG_OR_COLUMN_KEYS: &[&str] =
    &["enabled", "dtype", "datatype", "default", "defaultvalue", "rollout", "importance", "icon"];

/// The keys of each role. For a single-valued role, the first key present wins.
pub const ROLE_KEYS: &[(FieldRole, &[&str])] = &[
    (FieldRole::Id, &["id", "featureid", "storyid", "taskid", "slug", "key"]),
    (FieldRole::Title, &["title", "name", "feature", "featurename", "story", "task"]),
    (
        FieldRole::Description,
        &[
            "description",
            "desc",
            "behavior",
            "behaviour",
            "uservisiblebehavior",
            "summary",
            "userstory",
        ],
    ),
    (FieldRole::State, &["status", "state"]),
    (
        FieldRole::Flag,
        &["passes", "passing", "passed", "pass", "complete", "completed", "done", "implemented"],
    ),
    (FieldRole::Started, &["started", "inprogress"]),
    (
        FieldRole::Steps,
        &[
            "steps",
            "teststeps",
            "acceptancecriteria",
            "acceptance",
            "criteria",
            "successcriteria",
            "definitionofdone",
            "tasks",
            "requirements",
        ],
    ),
    (
        FieldRole::Verify,
        &[
            "verification",
            "verify",
            "verifycmd",
            "verifycommand",
            "verificationcommand",
            "verificationcommands",
            "verificationscript",
            "verificationsteps",
            "testcommand",
            "layers",
        ],
    ),
    (FieldRole::Cwd, &["cwd"]),
    (FieldRole::Priority, &["priority"]),
    (FieldRole::Depends, &["dependencies", "dependson", "depends", "deps", "blockedby"]),
    (FieldRole::Evidence, &["evidence", "verificationevidence", "proof"]),
    (FieldRole::Notes, &["notes", "note", "completionnotes", "implementationnotes", "comment"]),
    (FieldRole::Blocker, &["blocker", "blockedreason", "blockreason", "blockers"]),
    (FieldRole::Files, &["files", "scope", "paths"]),
    (FieldRole::Group, &["category", "area", "phase", "epic", "module"]),
];

/// The words that denote each state.
pub const STATE_WORDS: &[(FeatureState, &[&str])] = &[
    (
        FeatureState::Done,
        &[
            "done",
            "passing",
            "pass",
            "passed",
            "passes",
            "completed",
            "complete",
            "verified",
            "implemented",
            "finished",
            "shipped",
        ],
    ),
    (
        FeatureState::Active,
        &[
            "inprogress",
            "active",
            "doing",
            "wip",
            "started",
            "partial",
            "readyforqa",
            "needsreview",
            "inreview",
            "review",
        ],
    ),
    (
        FeatureState::Todo,
        &[
            "pending",
            "notstarted",
            "planned",
            "todo",
            "backlog",
            "failing",
            "fail",
            "failed",
            "open",
            "new",
            "ready",
            "notimplemented",
        ],
    ),
    (FeatureState::Blocked, &["blocked", "onhold"]),
    (
        FeatureState::Dropped,
        &[
            "deferred",
            "superseded",
            "dropped",
            "cancelled",
            "canceled",
            "skipped",
            "wontfix",
            "wontdo",
            "obsolete",
            "deprecated",
            "removed",
        ],
    ),
];
/// Additional state words that apply only to trackers and YAML plans.
pub const TRACKER_STATE_WORDS: &[(&str, FeatureState)] = &[
    ("closed", FeatureState::Done),
    ("resolved", FeatureState::Done),
    ("hooked", FeatureState::Active),
    ("indev", FeatureState::Active),
    ("indevelopment", FeatureState::Active),
    ("intest", FeatureState::Active),
    ("testing", FeatureState::Active),
    ("readyforreview", FeatureState::Active),
    ("draft", FeatureState::Todo),
    ("drafted", FeatureState::Todo),
    ("readyfordev", FeatureState::Todo),
    ("contexted", FeatureState::Todo),
    ("optional", FeatureState::Todo),
    ("planning", FeatureState::Todo),
    ("proposed", FeatureState::Todo),
];

/// State words that are parsed but never written, since they are more specific than the state.
pub const READ_ONLY_STATE_WORDS: &[&str] = &[
    "partial",
    "readyforqa",
    "needsreview",
    "inreview",
    "review",
    "failed",
    "shipped",
    "intest",
    "testing",
    "readyforreview",
    "hooked",
    "optional",
];

/// State words for work that awaits review. It is neither done nor in progress.
pub const AWAITING_REVIEW_WORDS: &[&str] =
    &["readyforqa", "needsreview", "inreview", "review", "readyforreview"];

const PRIORITY_WORDS: &[(&str, f64)] = &[
    ("critical", 0.0),
    ("highest", 0.0),
    ("urgent", 0.0),
    ("must", 0.0),
    ("high", 1.0),
    ("should", 2.0),
    ("medium", 2.0),
    ("normal", 2.0),
    ("low", 3.0),
    ("could", 3.0),
    ("lowest", 4.0),
];

/// Keys under which a list declares its state words.
pub const LEGEND_KEYS: &[&str] = &[
    "statuslegend",
    "legend",
    "validstatus",
    "validstatuses",
    "statuses",
    "statusvalues",
    "states",
    "state",
    "status",
];
/// Keys whose value is the maximum number of features in progress.
pub const WIP_LIMIT_KEYS: &[&str] = &["wiplimit", "maxactive", "maxinprogress"];
/// Boolean keys that set the WIP limit to one.
pub const SINGLE_ACTIVE_KEYS: &[&str] = &["singleactivefeature", "onefeatureatatime"];

/// The keys of a verification object that contain the command.
pub const COMMAND_KEYS: &[&str] = &["cmd", "command", "commands", "run", "script"];
/// The keys of a step or verification object that record progress and are not criteria.
pub const PROGRESS_KEYS: &[&str] = &[
    "result",
    "results",
    "lastrun",
    "lastresult",
    "checked",
    "met",
    "output",
    "date",
    "timestamp",
];

/// Lowercases `word` and drops non-alphanumerics, so that `In-Progress` equals `in_progress`.
pub fn normalize_key(word: &str) -> String {
    if word.bytes().all(|byte| byte.is_ascii_lowercase()) {
        return word.to_owned();
    }
    word.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// Looks up the normalized `word` in [`STATE_WORDS`].
pub fn parse_state_word(word: &str) -> Option<FeatureState> {
    STATE_WORDS.iter().find(|(_, words)| words.contains(&word)).map(|(state, _)| *state)
}

/// Looks up the normalized `word` in [`STATE_WORDS`], then in [`TRACKER_STATE_WORDS`].
pub fn parse_tracker_state(word: &str) -> Option<FeatureState> {
    parse_state_word(word)
        .or(TRACKER_STATE_WORDS.iter().find(|(known, _)| *known == word).map(|(_, state)| *state))
}

/// Parses a priority such as `2`, `P1` or `high`. A lower value has higher priority.
pub fn parse_priority(word: &str) -> Option<f64> {
    let number = word.trim_start_matches(['p', 'P']).parse::<f64>().ok();
    number.filter(|number| number.is_finite()).or_else(|| {
        PRIORITY_WORDS
            .iter()
            .find(|(name, _)| normalize_key(word).starts_with(name))
            .map(|(_, rank)| *rank)
    })
}

/// Parses the normalized `word` as `true`/`false`, `yes`/`no` or `1`/`0`.
pub fn parse_boolean_word(word: &str) -> Option<bool> {
    match word {
        "true" | "yes" | "1" => Some(true),
        "false" | "no" | "0" => Some(false),
        _ => None,
    }
}

/// Returns the role of the normalized `key` and its 1-based rank within that role.
pub fn find_key_role(key: &str) -> Option<(FieldRole, usize)> {
    ROLE_KEYS
        .iter()
        .find_map(|(role, keys)| Some((*role, keys.iter().position(|known| *known == key)? + 1)))
}
