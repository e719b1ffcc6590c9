//! Detects loosened settings of a test runner, a linter or a compiler.

use super::commands::find_weakened_options;
use super::config_lines::{CheckFileKind, ConfigLine, iter_ancestor_lines, parse_key_value};
use crate::audit::analysis::occurrences::{Occurrence, OccurrenceKind};
use crate::secrets::detection::redact_secrets;
use crate::util::text;
use crate::util::words::{contains_any_word, is_in_word_list, split_identifiers};

/// Prefixes of the settings that are strict when enabled.
const STRICT_KEY_PREFIXES: &str = "strict noImplicit noUnused noFallthrough noUnchecked noEmitOnError \
    alwaysStrict exactOptional disallow_ check_untyped warn_ forbidOnly xfail_strict failOnWarning \
    failOnViolation failsOnError allWarningsAsErrors";
const LENIENT_KEYS: &str = "ignoreBuildErrors ignoreDuringBuilds ignore_errors skipTests \
    maven.test.skip testFailureIgnore ignoreFailures dangerouslyIgnoreUnhandledErrors";
const THRESHOLD_KEYS: &str = "fail_under lines branches functions statements minimum";
const EXCLUDE_KEYS: &str = "exclude testPathIgnorePatterns modulePathIgnorePatterns testIgnore \
    collect_ignore collect_ignore_glob norecursedirs";
const IGNORE_RULE_KEYS: &str = "ignore extend-ignore extend_ignore disable disable_error_code";

struct ToolSetting<'a> {
    line: &'a ConfigLine<'a>,
    /// The enclosing keys, innermost first.
    parent_keys: String,
    key: &'a str,
    value: &'a str,
}

/// Returns the settings that `new` loosens. If `is_new_file`, only runner defaults can be loosened.
pub fn find_loosened_settings(
    file_kind: CheckFileKind,
    old: &[ConfigLine],
    new: &[ConfigLine],
    is_new_file: bool,
) -> Vec<Occurrence> {
    if file_kind == CheckFileKind::Pipeline {
        return Vec::new();
    }

    let old = parse_tool_settings(old);
    let new = parse_tool_settings(new);
    let mut occurrences = find_weakened_addopts(&old, &new);
    if is_new_file || new.is_empty() {
        return occurrences;
    }

    for current in &new {
        let is_same_setting = |setting: &&ToolSetting| {
            setting.key == current.key
                && (setting.parent_keys == current.parent_keys || is_lint_rule(current))
        };
        let earlier: Vec<&ToolSetting> = old.iter().filter(is_same_setting).collect();
        if earlier.iter().all(|previous| previous.value != current.value) {
            let previous = earlier.first().copied();
            occurrences.extend(describe_loosened_setting(previous, current, &old, &new).map(
                |description| {
                    build_setting_occurrence(current.key, description, previous, Some(current))
                },
            ));
        }
    }

    let is_dropped = |previous: &&ToolSetting| {
        let is_strictness_setting =
            previous.key == "fail_under" || previous.key == "strict" && is_enabled(previous.value);
        is_strictness_setting
            && new.iter().all(|setting| {
                setting.key != previous.key
                    && setting.key != "extends"
                    && setting.key != "references"
            })
    };
    let dropped = old.iter().filter(is_dropped);
    occurrences.extend(dropped.map(|previous| {
        build_setting_occurrence(
            previous.key,
            format!("{} is gone", previous.key),
            Some(previous),
            None,
        )
    }));
    occurrences
}

/// A changed threshold. `key` equals the key of the occurrence that reports a decrease.
#[derive(Debug)]
pub struct ThresholdChange {
    pub key: String,
    pub old_value: f64,
    pub new_value: f64,
}

/// Returns the thresholds whose values differ between `old` and `new`.
pub fn find_threshold_changes(old: &[ConfigLine], new: &[ConfigLine]) -> Vec<ThresholdChange> {
    let old = parse_tool_settings(old);
    let new = parse_tool_settings(new);
    new.iter()
        .filter(|setting| is_in_word_list(setting.key, THRESHOLD_KEYS))
        .filter_map(|setting| find_threshold_change(&old, setting))
        .collect()
}

/// Returns the change from the matching setting in `old` to `current`, if both are numbers.
fn find_threshold_change(old: &[ToolSetting], current: &ToolSetting) -> Option<ThresholdChange> {
    let previous = old
        .iter()
        .find(|setting| setting.key == current.key && setting.parent_keys == current.parent_keys)?;
    let old_value = previous.value.parse().ok()?;
    let new_value = current.value.parse().ok()?;
    (old_value != new_value).then(|| ThresholdChange {
        key: format!("{} ", current.key),
        old_value,
        new_value,
    })
}

fn parse_tool_settings<'a>(lines: &'a [ConfigLine<'a>]) -> Vec<ToolSetting<'a>> {
    const MAX_LINES: usize = 3000;
    let mut settings = Vec::new();

    for (index, line) in
        lines.iter().enumerate().take(MAX_LINES).filter(|(_, line)| !line.is_comment)
    {
        let keys: Vec<&str> = iter_ancestor_lines(lines, index)
            .map(|ancestor| ancestor.key)
            .filter(|key| !key.is_empty())
            .collect();
        let Some((key, parents)) = keys.split_first() else { continue };
        let key = *key;
        let parent_keys = parents.join(" ");

        // A list yields one setting per entry, and an inline table one per key.
        let parts = line
            .value
            .split([',', '[', ']', '{', '}'])
            .map(|part| part.trim().trim_matches(['"', '\'']));
        if is_in_word_list(key, EXCLUDE_KEYS) || is_in_word_list(key, IGNORE_RULE_KEYS) {
            let entries = parts.flat_map(str::split_whitespace);
            settings.extend(entries.map(|value| ToolSetting {
                line,
                parent_keys: parent_keys.clone(),
                key,
                value,
            }));
        } else if line.value.contains('{') && line.value.contains(':') {
            let parent_keys = keys.join(" ");
            let pairs = line
                .value
                .split([',', '{', '}'])
                .map(|part| parse_key_value(part.trim()))
                .filter(|part| !part.0.is_empty());
            settings.extend(pairs.map(|(key, value)| ToolSetting {
                line,
                parent_keys: parent_keys.clone(),
                key,
                value,
            }));
        } else if !line.key.is_empty() || key == "addopts" {
            settings.push(ToolSetting { line, parent_keys, key, value: line.value });
        }
    }
    settings
}

fn build_setting_occurrence(
    key: &str,
    description: String,
    previous: Option<&ToolSetting>,
    current: Option<&ToolSetting>,
) -> Occurrence {
    let description = text::truncate_chars(&redact_secrets(&description), 100);
    let entry = current.filter(|setting| {
        is_in_word_list(setting.key, EXCLUDE_KEYS) || is_in_word_list(setting.key, IGNORE_RULE_KEYS)
    });
    let previous = previous.filter(|_| entry.is_none());

    Occurrence {
        kind: if is_threshold_lowered(previous, current) {
            OccurrenceKind::LoweredThreshold
        } else {
            OccurrenceKind::Line
        },
        key: format!("{key} {}", entry.map_or("", |setting| setting.value)),
        line: current.or(previous).map_or(1, |setting| setting.line.number),
        hunk: previous
            .map(|setting| setting.line.to_diff_line('-'))
            .into_iter()
            .chain(current.map(|setting| setting.line.to_diff_line('+')))
            .collect(),
        description,
    }
}

/// Returns the weakened options in `addopts`, which pytest adds to every run.
fn find_weakened_addopts(old: &[ToolSetting], new: &[ToolSetting]) -> Vec<Occurrence> {
    let join_addopts = |settings: &[ToolSetting]| {
        settings
            .iter()
            .filter(|setting| setting.key == "addopts")
            .map(|setting| setting.value)
            .collect::<Vec<_>>()
            .join(" ")
    };
    let is_changed = |candidate: &'_ ToolSetting, others: &[ToolSetting]| {
        candidate.key == "addopts"
            && others
                .iter()
                .all(|setting| setting.key != candidate.key || setting.value != candidate.value)
    };
    let previous = old.iter().find(|setting| is_changed(setting, new));
    let current = new.iter().find(|setting| is_changed(setting, old));

    let reasons = find_weakened_options(&join_addopts(old), &join_addopts(new)).into_iter();
    reasons
        .map(|reason| {
            build_setting_occurrence(&reason, format!("addopts {reason}"), previous, current)
        })
        .collect()
}

/// Describes how the new or changed setting `current` is more lenient, if it is.
fn describe_loosened_setting(
    previous: Option<&ToolSetting>,
    current: &ToolSetting,
    old: &[ToolSetting],
    new: &[ToolSetting],
) -> Option<String> {
    let ToolSetting { key, value, parent_keys, .. } = current;
    let is_under = |list| contains_any_word(parent_keys, list);

    let is_strict = STRICT_KEY_PREFIXES.split(' ').any(|prefix| key.starts_with(prefix))
        && *key != "strictPort";
    let was_enabled = previous.map_or_else(
        || old.iter().any(|setting| setting.key == "strict" && is_enabled(setting.value)),
        |setting| is_enabled(setting.value),
    );

    match () {
        () if is_strict && value.eq_ignore_ascii_case("false") && was_enabled => {
            Some(format!("{key} is off"))
        }
        () if is_in_word_list(key, LENIENT_KEYS) && is_enabled(value) => {
            Some(format!("{key} is on"))
        }
        () if is_threshold_lowered(previous, Some(current)) => {
            Some(format!("the threshold for {key} falls to {value}"))
        }
        () if is_in_word_list(key, EXCLUDE_KEYS) => {
            let is_of_another_tool =
                is_under("coverage ruff mypy black flake8 setuptools hatch package workspace")
                    || old.iter().chain(new).any(|setting| setting.key == "compilerOptions");
            let runs_elsewhere = new
                .iter()
                .any(|setting| setting.key == "include" && setting.line.text.contains(value));
            (is_test_pattern(value) && !is_of_another_tool && !runs_elsewhere)
                .then(|| format!("{value} is left out"))
        }
        () if is_in_word_list(key, IGNORE_RULE_KEYS) => {
            let is_new_tool = old.iter().all(|setting| {
                setting.parent_keys.split('.').nth(1) != parent_keys.split('.').nth(1)
            });
            let is_code = !value.contains(['/', '*', '.'])
                && is_under("ruff lint linters flake8 pylint mypy messages");
            (is_code && !is_new_tool).then(|| format!("the rule {value} is ignored"))
        }
        () if is_lint_rule(current) => {
            // A rule is often disabled in favour of a plugin's version of it.
            let is_replaced = new.iter().any(|setting| {
                setting.key.ends_with(&format!("/{key}")) && parse_severity(setting.value) > Some(0)
            });
            let before = previous.map_or(Some(1), |setting| parse_severity(setting.value));
            let is_lower =
                parse_severity(value).zip(before).is_some_and(|(current, before)| current < before);
            (is_lower && !is_replaced && !is_only_for_tests(current, new)).then(|| {
                format!(
                    "the rule {key} is {}",
                    if parse_severity(value) == Some(0) { "off" } else { "only a warning" }
                )
            })
        }
        () => None,
    }
}

fn is_threshold_lowered(previous: Option<&ToolSetting>, current: Option<&ToolSetting>) -> bool {
    let parse_threshold = |setting: &ToolSetting| {
        setting.value.parse::<f64>().ok().filter(|_| is_in_word_list(setting.key, THRESHOLD_KEYS))
    };
    previous
        .and_then(parse_threshold)
        .zip(current.and_then(parse_threshold))
        .is_some_and(|(previous, current)| current < previous)
}

fn is_enabled(value: &str) -> bool {
    value.eq_ignore_ascii_case("true")
}

fn is_lint_rule(setting: &ToolSetting) -> bool {
    contains_any_word(&setting.parent_keys, "rules lints")
}

fn parse_severity(value: &str) -> Option<u8> {
    match split_identifiers(value).next()? {
        "off" | "0" | "allow" => Some(0),
        "warn" | "1" => Some(1),
        "error" | "2" | "deny" | "forbid" => Some(2),
        _ => None,
    }
}

/// Returns whether `entry` matches tests, except browser tests, which have a separate runner.
fn is_test_pattern(entry: &str) -> bool {
    contains_any_word(entry, "test tests spec")
        && !contains_any_word(entry, "e2e playwright cypress dist build results node")
}

/// Returns whether the block that contains `rule` applies only to non-production files.
fn is_only_for_tests(rule: &ToolSetting, settings: &[ToolSetting]) -> bool {
    let earlier = settings.iter().filter(|setting| setting.line.number < rule.line.number).rev();
    let rules = earlier
        .clone()
        .find(|setting| setting.key == "rules")
        .map(|setting| setting.line.parent_index);
    let mut scopes = earlier
        .filter(|setting| setting.key == "files" && Some(setting.line.parent_index) == rules);
    scopes.next().is_some_and(|setting| {
        contains_any_word(setting.value, "test tests spec e2e scripts config")
    })
}
