//! Distinguishes shell commands from prose. Ambiguous text counts as prose and is never run.

use crate::shell::split::split_simple_commands;

/// Programs, grouped by how many plain words (no flag, path or punctuation) may follow them.
const KNOWN_PROGRAMS: &[(usize, &[&str])] = &[
    (
        0,
        &[
            "true",
            "false",
            "pytest",
            "tsc",
            "eslint",
            "mypy",
            "jest",
            "mocha",
            "rspec",
            "phpunit",
            "tox",
            "nox",
            "ctest",
            "node",
            "python",
            "python3",
            "sh",
            "bash",
            "zsh",
            "ruby",
            "php",
            "pwsh",
            "curl",
            "sleep",
            "exit",
            "test",
            "[",
            "shellcheck",
            "bats",
            "ls",
            "cat",
            "diff",
            "cmp",
            "touch",
        ],
    ),
    (
        1,
        &[
            "make",
            "just",
            "task",
            "rake",
            "vitest",
            "ruff",
            "playwright",
            "cypress",
            "cd",
            "grep",
            "rg",
            "cmake",
            "swift",
            "zig",
            "mix",
            "echo",
            "jq",
        ],
    ),
    (
        2,
        &[
            "go", "cargo", "mvn", "gradle", "dotnet", "deno", "flutter", "dart", "git", "composer",
            "bazel", "sbt",
        ],
    ),
    (
        2,
        &[
            "npm", "pnpm", "yarn", "bun", "npx", "bunx", "uv", "uvx", "poetry", "pipenv", "bundle",
            "docker",
        ],
    ),
];

/// Accepted subcommand or target prefixes for programs that are English words or destructive.
const SUBCOMMAND_PREFIXES: &[&str] = &[
    "test",
    "check",
    "build",
    "lint",
    "run",
    "all",
    "ci",
    "verify",
    "vet",
    "fmt",
    "clippy",
    "nextest",
    "smoke",
    "unit",
    "integration",
    "typecheck",
    "exec",
    "compose",
    "diff",
    "grep",
    "bench",
    "doc",
    "cover",
    "validate",
];

/// Words that identify text as a sentence even though it starts with a program name.
const PROSE_WORDS: &[&str] = &[
    "passes",
    "pass",
    "passed",
    "passing",
    "succeeds",
    "succeed",
    "succeeded",
    "success",
    "successful",
    "successfully",
    "works",
    "fails",
    "failed",
    "exits",
    "returns",
    "shows",
    "prints",
    "outputs",
    "reports",
    "runs",
    "builds",
    "compiles",
    "completes",
    "produces",
    "starts",
    "gives",
    "contains",
    "exists",
    "green",
    "ok",
    "should",
    "must",
    "will",
    "is",
    "are",
    "has",
    "have",
    "the",
    "a",
    "an",
    "and",
    "or",
    "to",
    "with",
    "without",
    "in",
    "on",
    "of",
    "for",
    "from",
    "that",
    "then",
    "when",
    "if",
    "it",
    "sure",
    "all",
    "no",
    "not",
    "still",
    "cleanly",
    "manually",
    "back",
    "through",
    "each",
    "every",
    "->",
    "=>",
    "-",
];

/// Returns the command in `text`, or `None` if `text` contains anything else.
/// If `declared` is set, the plan labels `text` as a command, so unknown programs are accepted.
pub fn extract_command(text: &str, declared: bool) -> Option<&str> {
    let text = text.trim();
    let command = text.strip_prefix('`').and_then(|rest| rest.strip_suffix('`')).unwrap_or(text);
    let command = command.strip_prefix("$ ").unwrap_or(command);
    let masked = mask_quoted_text(command)?;
    let has_sentence_end = masked.ends_with(['.', ':'])
        && !masked.ends_with(" .")
        && !masked.ends_with("/...")
        && !masked.ends_with("..");

    let has_prose_punctuation = !masked.is_ascii()
        || masked.contains(['`'])
        || [", ", ": ", ". ", " ("].iter().any(|separator| {
            masked
                .replace("... ", " ")
                .replace(" . ", " ")
                .replace("&& (", "&& ")
                .contains(separator)
        });

    let has_placeholder = masked
        .split_whitespace()
        .any(|word| word.starts_with('<') && word.ends_with('>') || word == "...");
    if has_sentence_end || has_prose_punctuation || has_placeholder || masked.starts_with('(') {
        return None;
    }

    let parts = split_simple_commands(&masked);
    (!parts.is_empty() && parts.iter().all(|part| is_simple_command(&part.words, declared)))
        .then_some(command)
}

/// Replaces each quoted span in `text` with `_`. Returns `None` for an unterminated quote.
fn mask_quoted_text(text: &str) -> Option<String> {
    let mut masked = String::new();
    let mut quote = None;
    let mut escaped = false;
    for c in text.chars() {
        match (quote, c) {
            _ if escaped => escaped = false,
            (None | Some('"'), '\\') => escaped = true,
            (None, '"' | '\'') => {
                quote = Some(c);
                masked.push('_');
            }
            (None, _) => masked.push(c),
            (Some(open), _) if open == c => quote = None,
            (Some(_), _) => {}
        }
    }

    quote.is_none().then_some(masked)
}

/// Returns whether `words` form one command. `declared` also accepts unknown programs.
fn is_simple_command(words: &[String], declared: bool) -> bool {
    let words: Vec<&str> =
        words.iter().map(String::as_str).skip_while(|word| is_command_prefix(word)).collect();
    let Some((program, arguments)) = words.split_first() else { return false };
    let Some(base_limit) = get_plain_word_limit(program, declared) else { return false };
    if is_english_verb(program, arguments, declared) {
        return false;
    }

    // A script, module or flag may take a plain argument.
    let first = arguments.first().copied().unwrap_or_default();
    let has_operand = first.starts_with('-') || first.contains(['/', '.']) || *program == "pytest";
    let takes_target_name = ["run", "exec", "compose", "playwright"].contains(&first);
    let word_limit = if declared {
        4
    } else {
        base_limit.max(usize::from(has_operand)) + usize::from(takes_target_name)
    };

    count_plain_words(arguments, base_limit > 0, declared)
        .is_some_and(|plain_count| plain_count <= word_limit)
}

/// Returns whether `word` may precede a program, like each word of `CI=1 timeout 60s`.
fn is_command_prefix(word: &str) -> bool {
    let is_name_part = |c: char| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_';
    let is_assignment = word
        .split_once('=')
        .is_some_and(|(name, _)| !name.is_empty() && name.chars().all(is_name_part));
    is_assignment
        || ["!", "env", "timeout"].contains(&word)
        || word.trim_end_matches('s').parse::<u32>().is_ok()
}

/// Returns how many plain words may follow `program`, or `None` if it is not a program.
fn get_plain_word_limit(program: &str, declared: bool) -> Option<usize> {
    const NON_PROGRAM_WORDS: &[&str] =
        &["manual", "manually", "none", "n/a", "tbd", "todo", "run", "see", "open", "check"];

    let known_entry = KNOWN_PROGRAMS.iter().find(|(_, programs)| programs.contains(&program));
    let is_script = program.starts_with("./")
        || program.starts_with("../")
        || program.ends_with(".sh")
        || program.contains("bin/");
    let is_named = declared
        && program.starts_with(|c: char| c.is_ascii_lowercase())
        && !NON_PROGRAM_WORDS.contains(&program);
    known_entry.map(|(word_limit, _)| *word_limit).or((is_script || is_named).then_some(1))
}

/// Returns whether `program` is used as an English verb, as in "make sure" or "test login".
fn is_english_verb(program: &str, arguments: &[&str], declared: bool) -> bool {
    let is_subcommand = |word: &&str| {
        !is_plain_word(word) || SUBCOMMAND_PREFIXES.iter().any(|prefix| word.starts_with(prefix))
    };
    match program {
        "make" | "just" | "go" | "git" | "docker" | "npm" | "cargo" => {
            !declared && !arguments.first().is_none_or(is_subcommand)
        }
        "test" => !arguments.iter().any(|word| word.starts_with('-') || ["=", "!="].contains(word)),
        _ => false,
    }
}

fn is_plain_word(word: &str) -> bool {
    word.chars().all(|c| c.is_ascii_alphabetic())
}

/// Counts the `arguments` that are not options, option values or paths.
/// Returns `None` if one is in [`PROSE_WORDS`].
fn count_plain_words(arguments: &[&str], takes_targets: bool, declared: bool) -> Option<usize> {
    let mut plain_count = 0;
    let mut is_value = false;
    for (index, word) in arguments.iter().enumerate() {
        let is_target = index == 0 && *word == "all" && takes_targets;
        let is_letter = is_value && word.len() == 1;
        if PROSE_WORDS.contains(&word.to_lowercase().as_str()) && !is_target && !is_letter {
            return None;
        }

        plain_count += usize::from(is_plain_word(word) && !is_value);
        let is_before_last = index + 2 == arguments.len();
        is_value =
            word.starts_with(['-', '>', '<']) && (word.len() <= 2 || declared || is_before_last);
    }
    Some(plain_count)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shell_commands_are_recognized() {
        for text in [
            "false",
            "exit 1",
            "cargo test cart",
            "make test",
            "make all",
            "go test ./...",
            "./e2e.sh login",
            "`npm test`",
            "cd web && npm run test -- --grep 'the cart'",
            "CI=1 uv run pytest tests/a.py -k login",
            "test -f out.txt",
            "python -m pytest tests",
            "grep -q hello a.txt",
            "sh check.sh F1",
            "ruff check .",
            "scripts/check.sh",
            "curl -sf http://localhost:3000/health | grep ok_",
            "echo ran > marker",
            "touch ran.txt",
            "timeout 5 false",
            "npx playwright test login",
        ] {
            assert!(extract_command(text, false).is_some(), "{text}");
        }
    }

    #[test]
    fn prose_is_rejected() {
        for text in [
            "make test passes",
            "make sure it works",
            "go to the home page",
            "Run npm test",
            "npm test exits 0",
            "cargo test (all green)",
            "pytest tests/ 通过",
            "test login",
            "npm run build succeeds.",
            "make coffee quickly",
            "`npm test` is green",
            "curl <url>",
            "Typecheck passes",
            "",
            "node version matches",
            "npm test, npm run lint",
            "./init.sh starts the server",
            "cargo test -> 12 ok",
            "it's done",
            "git reset --hard keeps data",
            "./deploy.sh rejects prod",
            "npm install finishes",
            "make payment",
            "npx tsc --noEmit zero errors",
        ] {
            assert_eq!(extract_command(text, false), None, "{text}");
        }
    }
}
