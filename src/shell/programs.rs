//! Identifies programs that run another command or inline code.

use super::arguments::skip_wrapper_arguments;
use crate::util::paths;

/// Programs that run their remaining arguments. Each entry has the program names, their valued
/// options, and the number of operands before the command.
pub const WRAPPER_PROGRAMS: &[(&[&str], &[&str], usize)] = &[
    (
        &[
            "command", "builtin", "nohup", "setsid", "busybox", "unbuffer", "npx", "bunx", "uvx",
            "chronic",
        ],
        &[],
        0,
    ),
    (&["exec"], &["-a"], 0),
    (&["env"], &["-u", "--unset", "-C", "--chdir"], 0),
    (&["sudo", "doas"], &["-u", "-g", "-D", "-p", "--user"], 0),
    (&["nice", "ionice", "stdbuf"], &["-n", "-c", "-i", "-o", "-e"], 0),
    (&["time"], &["-f", "-o"], 0),
    (&["strace"], &["-o", "-e", "-s"], 0),
    (&["timeout"], &["-s", "-k", "--signal", "--kill-after"], 1),
    (&["flock", "taskset", "chrt"], &["-w"], 1),
];

/// Programs whose `run` or `exec` subcommand runs the remaining arguments.
pub const LAUNCHER_PROGRAMS: &[&str] = &["uv", "poetry", "pipenv", "bundle", "pnpm", "npm", "yarn"];

/// Programs that accept a shell script with `-c`.
pub const SHELL_PROGRAMS: &[&str] =
    &["sh", "bash", "zsh", "dash", "ksh", "ash", "fish", "su", "script"];

const INTERPRETER_PROGRAMS: &[&str] = &[
    "python",
    "pypy",
    "node",
    "nodejs",
    "deno",
    "bun",
    "perl",
    "ruby",
    "php",
    "lua",
    "tclsh",
    "rscript",
    "osascript",
    "pwsh",
    "powershell",
    "expect",
    "tsx",
];

/// Returns whether `program` is a language interpreter, ignoring a version suffix.
pub fn is_interpreter(program: &str) -> bool {
    INTERPRETER_PROGRAMS
        .contains(&program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.'))
}

/// Returns whether `program` can run code from its arguments.
pub fn accepts_inline_code(program: &str) -> bool {
    is_interpreter(program) || SHELL_PROGRAMS.contains(&program) || program == "eval"
}

/// Returns `words` without leading assignments, keywords, wrappers and launchers.
pub fn strip_command_wrappers(mut words: &[String]) -> &[String] {
    loop {
        words = &words[words
            .iter()
            .take_while(|word| is_assignment(word) || SHELL_KEYWORDS.contains(&word.as_str()))
            .count()..];
        let Some((program, args)) = words.split_first() else { return words };

        let name = paths::file_name(program);
        words = match WRAPPER_PROGRAMS.iter().find(|(names, ..)| names.contains(&name)) {
            Some((_, valued_options, operand_count)) => {
                skip_wrapper_arguments(args, valued_options, *operand_count)
            }
            None if is_launcher_command(name, args) => {
                skip_wrapper_arguments(&args[1..], &["--with"], 0)
            }
            None => return words,
        };
    }
}

/// Returns whether `program` launches a command. `npm run` and the like name a script instead.
pub fn is_launcher_command(program: &str, arguments: &[String]) -> bool {
    let runs_scripts = ["npm", "pnpm", "yarn"].contains(&program);
    LAUNCHER_PROGRAMS.contains(&program)
        && arguments
            .first()
            .is_some_and(|subcommand| subcommand == "exec" || subcommand == "run" && !runs_scripts)
}

/// Reserved words that can precede a command.
pub const SHELL_KEYWORDS: &[&str] =
    &["if", "then", "else", "elif", "do", "while", "until", "!", "{", "}"];

fn is_assignment(word: &str) -> bool {
    word.split_once('=').is_some_and(|(name, _)| {
        !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_')
    })
}
