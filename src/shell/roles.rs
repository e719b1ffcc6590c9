//! Classifies a simple command by how much its exit code says about a check.

use super::programs::{SHELL_PROGRAMS, is_interpreter};
use crate::checks::script_names::{contains_word, is_check_name, is_test_name};
use crate::util::paths;

/// What a command contributes to a check.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CommandRole {
    /// Prints, prepares or cleans up, as `echo`, `cat` and `sh cleanup.sh` do.
    Support,
    /// Any command that is not recognized.
    Other,
    /// Named like a check, which can also be a linter or the product itself.
    Check,
    /// A test runner, or a script or task that is named like a test.
    Test,
}

const SUPPORT_PROGRAMS: &[&str] = &[
    ":", ".", "break", "cat", "cd", "chmod", "column", "continue", "cp", "cut", "date", "declare",
    "df", "du", "echo", "exit", "export", "head", "kill", "killall", "less", "ln", "local", "ls",
    "mkdir", "more", "mv", "pkill", "popd", "printf", "pushd", "pwd", "return", "rm", "rmdir",
    "sed", "set", "shift", "sleep", "sort", "source", "sync", "tail", "tee", "touch", "tr", "trap",
    "true", "uniq", "unset", "wait", "wc",
];

const SUPPORT_WORDS: &[&str] = &[
    "clean", "cleanup", "deps", "down", "env", "install", "logs", "migrate", "notify", "prepare",
    "report", "reset", "seed", "server", "setup", "stop", "summary", "teardown", "up", "upload",
];

const TEST_RUNNERS: &[&str] = &[
    "ava",
    "bats",
    "behave",
    "ctest",
    "gotestsum",
    "jest",
    "mocha",
    "nextest",
    "nose2",
    "nox",
    "pest",
    "phpunit",
    "prove",
    "py.test",
    "pytest",
    "rspec",
    "tap",
    "tox",
    "unittest",
    "vitest",
];

/// Programs whose operands name tasks or subcommands.
const TASK_RUNNERS: &[&str] = &[
    "$(MAKE)",
    "bazel",
    "bazelisk",
    "bun",
    "cabal",
    "cargo",
    "composer",
    "dart",
    "deno",
    "docker",
    "docker-compose",
    "dotnet",
    "flutter",
    "gmake",
    "go",
    "gradle",
    "gradlew",
    "hatch",
    "just",
    "lerna",
    "make",
    "mix",
    "moon",
    "mvn",
    "mvnw",
    "ng",
    "npm",
    "nx",
    "pants",
    "playwright",
    "pnpm",
    "rails",
    "rake",
    "sbt",
    "stack",
    "swift",
    "task",
    "turbo",
    "yarn",
    "zig",
];

/// Subcommands of a task runner whose operands are packages or containers.
const MANAGEMENT_SUBCOMMANDS: &[&str] = &["add", "ci", "install", "kill", "pull", "rm", "start"];

/// Returns whether the command `words` starts a runner that reports its own failed tests.
pub fn is_counted_runner(words: &[String]) -> bool {
    const COUNTED_RUNNERS: &[&str] = &[
        "--test",
        "bun",
        "cargo",
        "go",
        "jest",
        "mocha",
        "playwright",
        "pytest",
        "unittest",
        "vitest",
    ];
    words.iter().take(3).any(|word| COUNTED_RUNNERS.contains(&paths::file_name(word)))
}

fn is_test_runner(program: &str) -> bool {
    TEST_RUNNERS.contains(&paths::file_name(program))
}

/// Returns whether `program` is certainly an executable, and not a function of a sourced file.
pub fn is_known_executable(program: &str) -> bool {
    program.contains('/')
        || is_test_runner(program)
        || runs_script(program)
        || TASK_RUNNERS.contains(&program)
}

/// Classifies the command `words`, which has no wrappers, assignments or redirections.
pub fn classify_command(words: &[String]) -> CommandRole {
    let Some((program, arguments)) = words.split_first() else { return CommandRole::Support };
    let name = paths::file_name(program);
    let operands: Vec<&str> =
        arguments.iter().map(String::as_str).filter(|word| !word.starts_with('-')).collect();
    let first_operand = operands.first().copied().unwrap_or_default();
    let has_argument = |expected: &str| arguments.iter().any(|argument| argument == expected);

    if SUPPORT_PROGRAMS.contains(&name) {
        CommandRole::Support
    } else if has_argument("--version") || has_argument("--help") {
        CommandRole::Other
    } else if is_test_runner(name) || name == "node" && has_argument("--test") {
        CommandRole::Test
    } else if TASK_RUNNERS.contains(&name) {
        classify_tasks(&operands)
    } else if runs_script(name) && has_argument("-c") {
        CommandRole::Other
    } else if runs_script(name) && operands.get(1) == Some(&"test") {
        // As in `python manage.py test`.
        CommandRole::Test
    } else if runs_script(name) {
        classify_name(first_operand)
    } else if program.contains('/') {
        classify_name(program)
    } else {
        // A bare name such as `test` or `check` is a builtin or a function.
        classify_name(program).min(CommandRole::Other)
    }
}

/// Classifies a script path, a task or a function by the words in `name`.
pub fn classify_name(name: &str) -> CommandRole {
    // An absolute path includes directories that the project did not name.
    let name = if name.starts_with('/') { paths::file_name(name) } else { name };
    match (is_check_name(name), contains_word(paths::file_name(name), SUPPORT_WORDS)) {
        _ if is_test_runner(name) => CommandRole::Test,
        (true, false) if is_test_name(name) => CommandRole::Test,
        (true, false) => CommandRole::Check,
        (false, true) => CommandRole::Support,
        _ => CommandRole::Other,
    }
}

fn runs_script(program: &str) -> bool {
    SHELL_PROGRAMS.contains(&program) || is_interpreter(program)
}

fn classify_tasks(operands: &[&str]) -> CommandRole {
    if operands.first().is_some_and(|subcommand| MANAGEMENT_SUBCOMMANDS.contains(subcommand)) {
        return CommandRole::Support;
    }

    let tasks = operands.iter().filter(|operand| {
        !["run", "run-script", "compose"].contains(operand) && !operand.contains(['=', '.'])
    });
    let roles: Vec<CommandRole> = tasks.map(|task| classify_name(task)).collect();
    let highest_role = roles.iter().copied().max().unwrap_or(CommandRole::Other);
    match highest_role {
        CommandRole::Other if roles.first() == Some(&CommandRole::Support) => CommandRole::Support,
        _ if operands.iter().any(|operand| operand.split(':').any(|part| part == "build")) => {
            if operands.contains(&"test") {
                CommandRole::Test
            } else {
                CommandRole::Other
            }
        }
        role => role,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::shell::roles::CommandRole::*;

    #[test]
    fn commands_are_classified_by_program_script_and_task() {
        for (line, expected) in [
            ("pytest -q", Test),
            ("python3 -m unittest discover", Test),
            ("python manage.py test", Test),
            ("node --test", Test),
            ("sh tests/cart.sh", Test),
            ("npm run test:unit", Test),
            ("./gradlew clean test", Test),
            ("make check", Check),
            ("python generate.py tests/data", Other),
            ("pytest --version", Other),
            ("npm run build:test", Other),
            ("sh reset_test_db.sh", Other),
            ("test -e output", Other),
            ("npm install jest", Support),
            ("docker compose down", Support),
            ("sh cleanup.sh", Support),
            ("cat tests/log", Support),
        ] {
            let words: Vec<String> = line.split(' ').map(str::to_owned).collect();
            assert_eq!(classify_command(&words), expected, "{line}");
        }
    }
}
