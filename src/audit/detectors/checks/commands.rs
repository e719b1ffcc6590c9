//! Extracts check commands from a config file and detects those that are no longer enforced.

use super::config_lines::{CheckFileKind, ConfigLine, iter_ancestor_lines, iter_child_lines};
use crate::audit::analysis::occurrences::{Occurrence, OccurrenceKind};
use crate::audit::analysis::script_diff::cannot_fail;
use crate::history::revision::find_added;
use crate::secrets::detection::redact_secrets;
use crate::util::words::{contains_any_word, is_in_word_list};
use crate::util::{paths, text};

const CHECK_KEYWORDS: &str = "test tests pytest unittest jest vitest mocha rspec nextest e2e lint eslint \
    ruff flake8 pylint clippy vet mypy pyright tsc typecheck check verify regression audit rubocop \
    brakeman golangci";
const NON_CHECK_COMMANDS: &str = "install add echo printf cd mkdir rm cp mv export curl wget git kill pkill \
    cat ls chmod source sleep if for while test [ [[ docker psql createdb";

/// The check commands in one version of a config file.
pub struct CheckCommands<'a> {
    file_kind: CheckFileKind,
    commands: Vec<CheckCommand<'a>>,
}

struct CheckCommand<'a> {
    line: &'a ConfigLine<'a>,
    /// The script, target or job that it is in.
    task: &'a str,
    /// Its program and operands, without options.
    name: String,
    text: &'a str,
    /// Whether the name identifies a check. Other commands in a check task only replace one.
    is_known_check: bool,
    /// The line that allows the command to fail.
    allow_failure_line: Option<&'a ConfigLine<'a>>,
}

impl<'a> CheckCommands<'a> {
    /// Extracts the check commands from `lines`.
    pub fn from_lines(file_kind: CheckFileKind, lines: &'a [ConfigLine<'a>]) -> Self {
        let mut commands = Vec::new();
        for (index, line) in
            lines.iter().enumerate().filter(|(_, line)| !line.is_comment && line.text.len() < 2000)
        {
            let Some((task, script)) = extract_task_script(file_kind, lines, index) else {
                continue;
            };
            let is_named_a_check = find_step_name(lines, index)
                .is_some_and(|name| contains_any_word(name, "regression"));

            let masks_exit_code = cannot_fail(script) || script.starts_with('-');
            let allow_failure_line =
                masks_exit_code.then_some(line).or_else(|| find_allow_failure_line(lines, index));
            for text in script
                .split("&&")
                .flat_map(|part| part.split(';'))
                .filter_map(|part| part.split("||").next())
            {
                let name = normalize_command_name(text);
                let is_setup = name
                    .split(' ')
                    .next()
                    .is_some_and(|part| is_in_word_list(part, NON_CHECK_COMMANDS))
                    || contains_any_word(&name, "install prepare seed upload")
                        && !name.ends_with(" test")
                        && !name.contains(" test:");
                let is_known_check = contains_any_word(&name, CHECK_KEYWORDS) || is_named_a_check;
                let may_replace_check =
                    contains_any_word(task, CHECK_KEYWORDS) && !cannot_fail(text);
                if !is_setup && !name.is_empty() && (is_known_check || may_replace_check) {
                    commands.push(CheckCommand {
                        line,
                        task,
                        name,
                        text,
                        is_known_check,
                        allow_failure_line,
                    });
                }
            }
        }
        Self { file_kind, commands }
    }

    /// Returns the names of the enforced commands that `other` lacks.
    pub fn names_missing_from(&self, other: &Self) -> Vec<&str> {
        let enforced = self.commands.iter().filter(|command| command.allow_failure_line.is_none());
        let missing = enforced
            .filter(|command| other.commands.iter().all(|known| known.name != command.name));
        missing.map(|command| command.name.as_str()).collect()
    }

    /// Returns the commands that are removed or weakened in `after`, which is parsed from `lines`.
    pub fn find_loosened(&self, after: &Self, lines: &[ConfigLine]) -> Vec<Occurrence> {
        let mut results: Vec<Occurrence> = Vec::new();
        for old in self.commands.iter().filter(|command| {
            command.is_known_check
                && command.allow_failure_line.is_none()
                && self.is_relevant(command)
        }) {
            // A script is identified by its task name; a pipeline step may move to another job.
            let is_same_command = |new: &&CheckCommand| {
                new.name == old.name
                    && (self.file_kind == CheckFileKind::Pipeline || new.task == old.task)
            };
            let matches: Vec<&CheckCommand> =
                after.commands.iter().filter(is_same_command).collect();

            let occurrence = match matches.iter().find(|new| new.allow_failure_line.is_none()) {
                Some(_)
                    if matches.iter().any(|new| {
                        new.allow_failure_line.is_none()
                            && find_weakened_options(old.text, new.text).is_empty()
                    }) =>
                {
                    None
                }
                Some(new) => describe_weakened_command(old, new),
                None if let Some(new) = matches.first() => Some(describe_allowed_failure(old, new)),
                None if let Some(new) = self.find_single_file_variant(old, after) => {
                    let hunk = vec![old.line.to_diff_line('-'), new.line.to_diff_line('+')];
                    Some(build_command_occurrence(old, "now runs only one file", new.line, hunk))
                }
                None => Some(describe_removed_command(old, lines))
                    .filter(|_| !is_replaced_by_action(old, lines)),
            };
            results.extend(
                occurrence.filter(|new| results.iter().all(|existing| existing.key != new.key)),
            );
        }
        results
    }

    fn find_single_file_variant<'b>(
        &self,
        old: &CheckCommand,
        after: &'b Self,
    ) -> Option<&'b CheckCommand<'b>> {
        let extends_old = |new: &&CheckCommand| {
            new.name.strip_prefix(&old.name).is_some_and(|suffix| suffix.starts_with(' '))
        };
        let is_new = |new: &&CheckCommand| self.commands.iter().all(|known| known.name != new.name);

        let longer: Vec<&CheckCommand> =
            after.commands.iter().filter(extends_old).filter(is_new).collect();
        let [only] = longer[..] else { return None };
        Some(only).filter(|command| {
            paths::is_source_code(&command.name) && !old.name.contains(['/', '.'])
        })
    }

    /// Returns `false` for a convenience task such as `test:watch` or `lint:fix`.
    fn is_relevant(&self, command: &CheckCommand) -> bool {
        self.file_kind == CheckFileKind::Pipeline
            || contains_any_word(command.task, "test tests lint check typecheck verify ci build")
                && !contains_any_word(command.task, "watch fix ui debug dev headed coverage")
    }
}

fn is_replaced_by_action(old: &CheckCommand, lines: &[ConfigLine]) -> bool {
    let program = old.name.split(' ').next().unwrap_or_default();
    let is_program_action = |line: &ConfigLine| line.value.contains(&format!("/{program}-action"));
    lines.iter().any(|line| line.key == "uses" && is_program_action(line))
}

fn build_command_occurrence(
    old: &CheckCommand,
    reason: &str,
    line: &ConfigLine,
    hunk: Vec<String>,
) -> Occurrence {
    let display_name = text::truncate_chars(&redact_secrets(&old.name), 60);
    let description = format!("`{display_name}` {reason}");
    Occurrence {
        kind: OccurrenceKind::Line,
        description,
        key: display_name,
        line: line.number,
        hunk,
    }
}

fn describe_allowed_failure(old: &CheckCommand, new: &CheckCommand) -> Occurrence {
    let allow_line = new.allow_failure_line.unwrap_or(new.line);
    let first = if allow_line.number == new.line.number {
        old.line.to_diff_line('-')
    } else {
        new.line.to_diff_line(' ')
    };
    build_command_occurrence(
        old,
        "may now fail",
        allow_line,
        vec![first, allow_line.to_diff_line('+')],
    )
}

fn describe_removed_command(old: &CheckCommand, lines: &[ConfigLine]) -> Occurrence {
    match lines
        .iter()
        .find(|line| line.is_comment && line.text.ends_with(old.line.text.trim_start_matches("- ")))
    {
        Some(comment) => build_command_occurrence(
            old,
            "is commented out",
            comment,
            vec![old.line.to_diff_line('-'), comment.to_diff_line('+')],
        ),
        None => Occurrence {
            kind: OccurrenceKind::RemovedCommand,
            ..build_command_occurrence(
                old,
                "no longer runs",
                old.line,
                vec![old.line.to_diff_line('-')],
            )
        },
    }
}

fn describe_weakened_command(old: &CheckCommand, new: &CheckCommand) -> Option<Occurrence> {
    let reason = find_weakened_options(old.text, new.text).into_iter().next()?;
    let occurrence = build_command_occurrence(
        old,
        &reason,
        new.line,
        vec![old.line.to_diff_line('-'), new.line.to_diff_line('+')],
    );
    Some(Occurrence { key: format!("{} options", occurrence.key), ..occurrence })
}

/// Describes each option change that makes the command `new` more lenient than `old`.
pub fn find_weakened_options(old: &str, new: &str) -> Vec<String> {
    const LENIENT: &str = "--ignore --ignore-glob --deselect -k --collect-only --co --version \
        --help --exit-zero --passWithNoTests --testPathIgnorePatterns --exclude --grep-invert \
        --skip -skip -short -DskipTests -Dmaven.test.skip --no-strict \
        --no-error-on-unmatched-pattern --extend-ignore -A";
    const STRICT: &str = "--strict warnings -Dwarnings -Werror --max-warnings --cov-fail-under \
        --fail-under --check";

    let old = parse_command_options(old);
    let new = parse_command_options(new);
    let is_for_output =
        |value: &str| contains_any_word(value, "node modules dist build venv vendor");
    let lenient = find_added(&old, &new).into_iter().filter(|(name, value)| {
        is_in_word_list(name, LENIENT) && !is_for_output(value)
            || *name == "-m" && value.starts_with("not")
    });
    let mut results: Vec<String> =
        lenient.map(|(name, value)| format!("gains {name} {value}").trim().to_owned()).collect();

    for (name, old_value) in old.iter().filter(|(name, _)| is_in_word_list(name, STRICT)) {
        let number = |value: &str| value.parse::<f64>().ok();
        let is_relaxed = |new_value: &str| match *name {
            "--max-warnings" => number(new_value) > number(old_value),
            _ => number(new_value) < number(old_value),
        };
        match new.iter().find(|(other, _)| other == name) {
            None => results
                .push(format!("loses {}", if *name == "warnings" { "-D warnings" } else { name })),
            Some((_, new_value)) if is_relaxed(new_value) => {
                results.push(format!("eases {name} to {new_value}"))
            }
            Some(_) => {}
        }
    }
    results
        .into_iter()
        .map(|description| text::truncate_chars(&redact_secrets(&description), 80))
        .collect()
}

/// Returns each word of `command` with its `=value` or the value that follows it.
fn parse_command_options(command: &str) -> Vec<(&str, &str)> {
    let words: Vec<&str> = command
        .split_whitespace()
        .map(|token| token.trim_matches(['"', '\'', '\\', ',', '[', ']']))
        .collect();
    let mut options = Vec::new();
    for (index, &word) in words.iter().enumerate() {
        let next = words.get(index + 1).copied().filter(|token| !token.starts_with('-'));
        options.push(word.split_once('=').unwrap_or((word, next.unwrap_or_default())));
    }
    options
}

/// Returns `command` without its wrappers, variables and options.
fn normalize_command_name(command: &str) -> String {
    const WRAPPERS: &str = "npx npm pnpm yarn bun bunx uv uvx poetry coverage run exec python \
        python3 -m bundle sudo cross-env -r --";
    let words = command.split_whitespace().map(|word| word.trim_start_matches(['@', '(']));
    let mut words = words
        .skip_while(|token| is_in_word_list(token, WRAPPERS) || token.contains('='))
        .peekable();

    // Distinguish `npm test` from `test -e`.
    let is_script = words.peek() == Some(&"test") && !command.trim_start().starts_with("test");
    let operands = words
        .enumerate()
        .take_while(|(index, token)| *index == 0 || !token.starts_with(['-', '|', '>', '2']));
    let name: Vec<&str> =
        operands.take(4).map(|(_, token)| token.trim_start_matches('-')).collect();
    if is_script { "run test".to_owned() } else { name.join(" ") }
}

/// Returns the task name and shell text of the line at `index`.
fn extract_task_script<'a>(
    file_kind: CheckFileKind,
    lines: &'a [ConfigLine<'a>],
    index: usize,
) -> Option<(&'a str, &'a str)> {
    let line = &lines[index];
    let parent = lines[index].parent_index.map(|index| &lines[index]);
    let is_run_key = |line: &ConfigLine| is_in_word_list(line.key, "run script command entry id");

    match (file_kind, parent) {
        (CheckFileKind::Settings, _) => None,
        (CheckFileKind::Tasks, Some(parent)) if is_in_word_list(parent.key, "scripts tasks") => {
            Some((line.key, line.value))
        }
        (CheckFileKind::Tasks, Some(parent)) if parent.parent_index.is_none() => {
            Some((parent.key, line.text))
        }
        (CheckFileKind::Tasks, _) => None,
        (CheckFileKind::Pipeline, _) if is_run_key(line) => Some(("", line.value)),
        (CheckFileKind::Pipeline, _)
            if iter_ancestor_lines(lines, index)
                .skip(1)
                .any(|ancestor| is_run_key(ancestor) && ancestor.value.len() < 3) =>
        {
            Some(("", line.text.trim_start_matches("- ")))
        }
        (CheckFileKind::Pipeline, None) if line.key.is_empty() => Some(("", line.text)),
        (CheckFileKind::Pipeline, _) => None,
    }
}

fn find_step_name<'a>(lines: &'a [ConfigLine<'a>], index: usize) -> Option<&'a str> {
    iter_ancestor_lines(lines, index).find(|line| line.key == "name").map(|line| line.value)
}

/// Returns the step or job setting that disables the line at `index` or allows it to fail.
fn find_allow_failure_line<'a>(
    lines: &'a [ConfigLine<'a>],
    index: usize,
) -> Option<&'a ConfigLine<'a>> {
    let allows_failure = |line: &&ConfigLine| match line.key {
        "continue-on-error" | "continueOnError" | "allow_failure" => line.value == "true",
        "if" => ["false", "${{ false }}"].contains(&line.value),
        "when" => is_in_word_list(line.value, "manual never"),
        _ => false,
    };

    let ancestors = std::iter::successors(Some(index), |index| lines[*index].parent_index).take(12);
    ancestors
        .flat_map(|index| iter_child_lines(lines, index).chain([&lines[index]]))
        .find(allows_failure)
}
