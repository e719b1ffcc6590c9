//! Parses `config.toml` to a [`Config`]. An unknown key is an error, so that a typo cannot silently
//! disable a rule.

pub mod settings;
mod tables;
pub mod values;

use strum::VariantArray;

use self::settings::Config;
use self::tables::RawConfig;
use crate::checks::definition::CheckId;
use crate::error::ParseError;
use crate::fs::decode::decode_bytes;
use crate::util::code_fence::strip_code_fence;
use crate::util::toml_file::parse_toml;

/// Every key as `(name, example, description)`. docs/config.md is generated from this table, and a
/// test parses every example.
pub const CONFIG_KEYS: &[(&str, &str, &str)] = &[
    ("format", "1", "The version of this file's format."),
    ("files.features", "\"docs/feature_list.json\"", "The feature list. Found by name if absent."),
    ("files.progress", "\"progress.md\"", "The progress log. Found beside the list if absent."),
    ("files.decisions", "\"decisions.md\"", "The decision log."),
    (
        "files.exclude",
        "[\"coverage.xml\"]",
        "Patterns, as in `.gitignore`, that the fingerprint leaves out.",
    ),
    ("files.keep", "[\"fixtures/*.log\"]", "Patterns, as in `.gitignore`, that are never litter."),
    (
        "checks.build",
        "\"cargo build\"",
        "A command, a list of layers, or `false` to waive. Detected if absent.",
    ),
    (
        "checks.tests",
        "[\"cargo clippy\", \"cargo test\"]",
        "As `build`. Layers run in order and stop at a failure.",
    ),
    (
        "checks.smoke",
        "\"cargo test --lib\"",
        "The cheapest test. The first layer of `tests` if absent.",
    ),
    (
        "checks.startup",
        "{ run = \"./init.sh\", ready = \"http://localhost:3000\", timeout = \"90s\", then = [\"./e2e.sh\"] }",
        "As `build`. `ready` is a port, a URL or a line of output, and `then` lists commands \
         that must pass while the app is up. Any command can be such a \
         table, with `run`, `cwd` and `timeout`; with `report`, the path or glob of the JUnit XML \
         that it writes; and with `coverage`, its lcov file.",
    ),
    ("checks.progress", "false", "Waives the `progress` condition."),
    ("checks.artifacts", "false", "Waives the `artifacts` condition."),
    (
        "checks.timeout",
        "\"20m\"",
        "The time limit of each command: 10 minutes, and 90 seconds for startup, if absent.",
    ),
    (
        "checks.rerun",
        "true",
        "The cockpit runs accepted build and test commands again when the tree changes.",
    ),
    (
        "verify.default",
        "\"cargo test {id}\"",
        "For features with no command of their own. `{id}` arrives as one quoted word.",
    ),
    (
        "verify.features",
        "{ F7 = \"./e2e.sh login\" }",
        "A feature's command, by id. It wins over the list's.",
    ),
    (
        "rules.wip_limit",
        "1",
        "How many features may be active. The list's own limit, or 1, if absent.",
    ),
    ("rules.wip", "\"enforce\"", "`enforce`, `warn` or `off`, like the next four."),
    (
        "rules.done_needs_verify",
        "\"enforce\"",
        "A feature that has a command turns done only through `verify`.",
    ),
    (
        "rules.criteria_locked",
        "\"enforce\"",
        "Criteria under a plan stamp are not edited or removed.",
    ),
    (
        "rules.clean_exit",
        "\"enforce\"",
        "The stop gate. `always` applies it to every session that wrote.",
    ),
    ("rules.plan_first", "\"off\"", "Nothing starts before its criteria are stamped."),
    (
        "rules.strict_progress",
        "false",
        "The log must name the changed files and the command run, and the list must be updated.",
    ),
    (
        "rules.push_needs_stamp",
        "\"off\"",
        "The hook denies `git push` unless a session stamp approves the tree.",
    ),
    ("limits.attempts", "5", "After this many failed runs of `verify`, a feature is blocked."),
    ("limits.minutes", "90", "The same, after this long as the active feature."),
    ("limits.tokens", "5_000_000", "The same, after this many tokens in and out, cached or not."),
    (
        "review.sensitive",
        "[\"src/pricing/**\"]",
        "Patterns, as in `.gitignore`, whose changes come earlier in a review.",
    ),
    (
        "review.second_person",
        "true",
        "`gate` counts no approval by an author of the work. It is read from the base.",
    ),
    (
        "proof.network",
        "true",
        "`prove` and `bisect` may reach the network and this machine's services. It applies only \
         once you have accepted the config: see [isolation](isolation.md).",
    ),
    (
        "proof.isolation",
        "\"off\"",
        "`prove` and `bisect` run older code with no isolation. It too must be accepted.",
    ),
    (
        "guardrails",
        r#"[{ name = "no-eval", forbid = 'eval\(', paths = ["src/**"], why = "It runs input.", fix = "Parse it." }]"#,
        "Lines or commands that the agent may not add or run, usually written as `[[guardrails]]` \
         tables. Each has one of `forbid`, `command` and `run`: see [guardrails](guardrails.md).",
    ),
    (
        "evaluator.client",
        "\"claude\"",
        "`claude` or `codex`: your own client gives the [second opinion](opinions.md).",
    ),
    (
        "evaluator.command",
        "\"./judge.sh\"",
        "Instead of a client: a command that reads a prompt on stdin and prints the answer.",
    ),
    ("evaluator.may_run", "true", "The client may run commands in its scratch copy."),
    ("evaluator.auto", "true", "The cockpit and `watch` ask about each finished feature."),
    ("evaluator.timeout", "\"5m\"", "The time limit of one opinion: 10 minutes if absent."),
    ("evaluator.instructions", "\"Prices are in cents.\"", "Your own words, added to each prompt."),
    ("list.states", "{ qa = \"active\" }", "State words of your own."),
    (
        "list.keys",
        "{ title = \"headline\" }",
        "Keys of your own, by role: `id`, `title`, `description`, `state`, `flag`, `started`, \
         `steps`, `verify`, `cwd`, `priority`, `depends`, `evidence`, `notes`, `blocker`, \
         `files`, `group`.",
    ),
    (
        "rubric",
        "{ correctness = 4, clarity = 3 }",
        "Dimensions of a session stamp, each with its lowest passing score out of 5.",
    ),
];

/// Parses the content of a config file. Fails on conflict markers, invalid TOML or unknown keys.
pub fn parse_config(bytes: &[u8]) -> Result<Config, ParseError> {
    // Normalize the line endings and no-break spaces of text pasted from a web page or chat.
    let normalized = decode_bytes(bytes)
        .text
        .replace("\r\n", "\n")
        .replace('\r', "\n")
        .replace("\u{a0}=", " =")
        .replace("=\u{a0}", "= ");
    let text = strip_code_fence(&normalized);
    if let Some(offset) = text.find("<<<<<<< ") {
        return Err(ParseError::at_offset(
            "conflict markers from an unfinished merge",
            &text,
            offset,
        ));
    }

    let keys: Vec<&str> = CONFIG_KEYS.iter().map(|(key, ..)| *key).collect();
    let config = Config::from(parse_toml::<RawConfig>(&text, &keys)?);

    let is_provisional =
        |id: &CheckId| text.lines().any(|line| line.trim() == format_provisional_waiver(*id));
    Ok(Config {
        provisional_waivers: CheckId::VARIANTS.iter().copied().filter(is_provisional).collect(),
        ..config
    })
}

/// Returns the waiver line that `init` writes if it detects no command for `id`. Without the
/// trailing comment, the line is a permanent waiver by the user.
pub fn format_provisional_waiver(id: CheckId) -> String {
    format!("{id} = false  # until a command is found")
}

/// Builds a predicate for gitignore-style `patterns`, as in `files.exclude` or `files.keep`.
pub fn build_path_matcher(patterns: &[String]) -> impl Fn(&str) -> bool + use<> {
    let mut builder = ignore::gitignore::GitignoreBuilder::new("");
    for pattern in patterns {
        _ = builder.add_line(None, pattern);
    }

    let matcher = builder.build().ok().filter(|matcher| !matcher.is_empty());
    move |path| {
        matcher
            .as_ref()
            .is_some_and(|matcher| matcher.matched_path_or_any_parents(path, false).is_ignore())
    }
}
