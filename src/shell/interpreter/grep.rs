//! Predicts which lines of a pipe pass `grep`, or `sed` and `awk` used as filters.
//!
//! Each function returns `None` for options or patterns that it does not model. The caller then
//! assumes that every line passes.

use regex::{Regex, RegexBuilder};

use crate::shell::arguments::ParsedArguments;
use crate::shell::side_effect::UNKNOWN_VALUE;

const MAX_REGEX_BYTES: usize = 1 << 20;

/// The `grep` options that take a value.
pub const VALUED_OPTIONS: &[&str] = &["-e", "--regexp", "-m", "--max-count"];
/// The short options that are modelled, or that cannot make another line pass.
const SHORT_OPTIONS: &str = "aEFGhiIoPqsUvwxzZ";
const LONG_OPTIONS: &[&str] = &[
    "--basic-regexp",
    "--color",
    "--colour",
    "--extended-regexp",
    "--fixed-strings",
    "--ignore-case",
    "--invert-match",
    "--line-buffered",
    "--line-regexp",
    "--max-count",
    "--no-messages",
    "--null",
    "--null-data",
    "--only-matching",
    "--perl-regexp",
    "--quiet",
    "--regexp",
    "--text",
    "--word-regexp",
];

/// The syntax of a regular expression.
#[derive(Clone, Copy, PartialEq)]
pub enum RegexDialect {
    Fixed,
    Basic,
    Extended,
    Perl,
}

/// Returns the lines of `input` that `program`, of the `grep` family, prints with `words`.
pub fn filter_with_grep(program: &str, words: &[String], input: &str) -> Option<String> {
    if !has_only_modelled_options(words) {
        return None;
    }
    let arguments = ParsedArguments::new(words, VALUED_OPTIONS);
    let dialect = match program {
        _ if arguments.has_option(&["-F", "--fixed-strings"]) => RegexDialect::Fixed,
        _ if arguments.has_option(&["-P", "--perl-regexp"]) => RegexDialect::Perl,
        "rg" => RegexDialect::Perl,
        _ if arguments.has_option(&["-E", "--extended-regexp"]) => RegexDialect::Extended,
        "egrep" => RegexDialect::Extended,
        "fgrep" => RegexDialect::Fixed,
        "grep" | "ggrep" => RegexDialect::Basic,
        _ => return None,
    };

    let patterns =
        [arguments.option_values(&["-e", "--regexp"]), arguments.operands.clone()].concat();
    let alternatives: Vec<String> = patterns
        .iter()
        .flat_map(|pattern| pattern.split('\n'))
        .map(|pattern| Some(format!("(?:{})", translate_regex(pattern, dialect)?)))
        .collect::<Option<_>>()?;
    let mut source = alternatives.join("|");
    if arguments.has_option(&["-x", "--line-regexp"]) {
        source = format!("^(?:{source})$");
    } else if arguments.has_option(&["-w", "--word-regexp"]) {
        source = format!(r"(?:^|\W)(?:{source})(?:\W|$)");
    }
    if arguments.has_option(&["-i", "--ignore-case"]) {
        source.insert_str(0, "(?i)");
    }

    // With `-o`, whole lines stand in for their matches.
    let is_inverted = arguments.has_option(&["-v", "--invert-match"]);
    Some(select_lines(input, &build_regex(&source)?, is_inverted))
}

fn has_only_modelled_options(words: &[String]) -> bool {
    let mut words = words.iter().take_while(|word| *word != "--");
    while let Some(word) = words.next() {
        let mut takes_next_word = VALUED_OPTIONS.contains(&word.as_str());
        if word.starts_with("--") {
            if !LONG_OPTIONS.contains(&word.split('=').next().unwrap_or_default()) {
                return false;
            }
        } else if let Some(letters) = word.strip_prefix('-') {
            let rest = letters.trim_start_matches(|letter| SHORT_OPTIONS.contains(letter));
            if !rest.is_empty() && !rest.starts_with(['e', 'm']) {
                return false;
            }
            takes_next_word = rest.len() == 1;
        }

        if takes_next_word {
            words.next();
        }
    }
    true
}

/// Returns the output of a `sed` script of `/RE/p`, `/RE/d`, `/RE/!d` and literal `s` commands.
pub fn filter_with_sed(arguments: &ParsedArguments, script: &str, input: &str) -> Option<String> {
    let is_extended = arguments.has_option(&["-E", "-r", "--regexp-extended"]);
    let dialect = if is_extended { RegexDialect::Extended } else { RegexDialect::Basic };
    let is_quiet = arguments.has_option(&["-n", "--quiet", "--silent"]);

    let mut pending = input.to_owned();
    let mut printed = Vec::new();
    for command in script.split([';', '\n']).map(str::trim).filter(|command| !command.is_empty()) {
        if let Some(substitution) = command.strip_prefix('s') {
            pending = substitute_lines(substitution, dialect, &pending)?;
            continue;
        }

        let (regex, action) =
            parse_delimited(command.strip_prefix('\\').unwrap_or(command), dialect)?;
        match action.replace(' ', "").as_str() {
            "d" => pending = select_lines(&pending, &regex, true),
            "!d" => pending = select_lines(&pending, &regex, false),
            "p" => printed.push(select_lines(&pending, &regex, false)),
            "!p" => printed.push(select_lines(&pending, &regex, true)),
            _ => return None,
        }
    }

    printed.extend((!is_quiet).then_some(pending));
    Some(printed.join("\n"))
}

/// Applies `/RE/TEXT/` or `/RE/TEXT/g` to each line of `input`.
fn substitute_lines(substitution: &str, dialect: RegexDialect, input: &str) -> Option<String> {
    let (regex, rest) = parse_delimited(substitution, dialect)?;
    let (replacement, flags) = rest.split_once(substitution.chars().next()?)?;
    if replacement.contains(['&', '\\']) || !["", "g"].contains(&flags) {
        return None;
    }

    let limit = usize::from(flags.is_empty());
    let lines = input.lines().map(|line| match line.contains(UNKNOWN_VALUE) {
        true => line.into(),
        false => regex.replacen(line, limit, regex::NoExpand(replacement)),
    });
    Some(lines.collect::<Vec<_>>().join("\n"))
}

/// Returns the output of an `awk` program that prints the lines selected by `/RE/` or `!/RE/`.
pub fn filter_with_awk(program: &str, input: &str) -> Option<String> {
    let (condition, _) = program.split_once('/')?;
    let is_inverted = match condition.replace(' ', "").as_str() {
        "" | "$0~" => false,
        "!" | "$0!~" => true,
        _ => return None,
    };

    let (regex, action) = parse_delimited(&program[condition.len()..], RegexDialect::Extended)?;
    let prints_line =
        ["", "{print}", "{print$0}"].contains(&action.replace([' ', ';'], "").as_str());
    prints_line.then(|| select_lines(input, &regex, is_inverted))
}

/// Parses the regex that the first character of `text` delimits, and returns it with the remainder.
fn parse_delimited(text: &str, dialect: RegexDialect) -> Option<(Regex, &str)> {
    let delimiter = text.chars().next().filter(char::is_ascii_punctuation)?;
    let mut is_escaped = false;
    let (pattern, rest) = text[1..].split_once(|c| {
        let is_end = c == delimiter && !is_escaped;
        is_escaped = c == '\\' && !is_escaped;
        is_end
    })?;
    Some((compile_regex(pattern, dialect)?, rest))
}

/// Returns the lines of `input` that `regex` selects. A line with an unknown part always passes.
fn select_lines(input: &str, regex: &Regex, is_inverted: bool) -> String {
    let passes = |line: &&str| line.contains(UNKNOWN_VALUE) || regex.is_match(line) != is_inverted;
    input.split(['\n', '\0']).filter(passes).collect::<Vec<_>>().join("\n")
}

/// Compiles `pattern`, written in `dialect`.
pub fn compile_regex(pattern: &str, dialect: RegexDialect) -> Option<Regex> {
    build_regex(&translate_regex(pattern, dialect)?)
}

fn build_regex(source: &str) -> Option<Regex> {
    RegexBuilder::new(source).size_limit(MAX_REGEX_BYTES).build().ok()
}

/// Rewrites `pattern` in the syntax of the `regex` crate.
fn translate_regex(pattern: &str, dialect: RegexDialect) -> Option<String> {
    /// Operators in an extended expression, and in a basic one only after a backslash.
    const EXTENDED_OPERATORS: &str = "(){}|+?";

    match dialect {
        _ if pattern.contains(UNKNOWN_VALUE) => return None,
        RegexDialect::Fixed => return Some(regex::escape(pattern)),
        RegexDialect::Perl => return Some(pattern.to_owned()),
        RegexDialect::Basic | RegexDialect::Extended => {}
    }

    let is_basic = dialect == RegexDialect::Basic;
    let mut source = String::new();
    let mut characters = pattern.chars();
    while let Some(character) = characters.next() {
        let rest = characters.as_str();
        let is_branch_start = source.is_empty()
            || source.ends_with(['(', '|']) && !source[..source.len() - 1].ends_with('\\');
        let is_branch_end = rest.is_empty() || rest.starts_with(r"\)") || rest.starts_with(r"\|");

        match character {
            '[' => source += &translate_bracket(&mut characters)?,
            '\\' => match characters.next()? {
                operator if is_basic && EXTENDED_OPERATORS.contains(operator) => {
                    source.push(operator)
                }
                class if "bBsSwW<>".contains(class) => source.extend(['\\', class]),
                other if other.is_alphanumeric() || "`'".contains(other) => return None,
                literal => source += &regex::escape(&literal.to_string()),
            },
            // GNU grep ignores a leading `*` in an extended expression.
            '*' if is_branch_start && !is_basic => {}
            '*' if is_basic && (is_branch_start || source == "^") => source += r"\*",
            '^' if is_basic && !is_branch_start => source += r"\^",
            '$' if is_basic && !is_branch_end => source += r"\$",
            literal if is_basic && EXTENDED_OPERATORS.contains(literal) => {
                source.extend(['\\', literal])
            }
            other => source.push(other),
        }
    }
    Some(source)
}

/// Translates the POSIX bracket expression whose `[` was just consumed from `characters`.
fn translate_bracket(characters: &mut std::str::Chars) -> Option<String> {
    let mut class = String::from("[");
    loop {
        let rest = characters.as_str();
        match characters.next()? {
            '^' if class == "[" => class.push('^'),
            ']' if class != "[" && class != "[^" => return Some(class + "]"),
            '[' if rest.starts_with("[:") => {
                let length = rest.find(":]")? + 2;
                class += &rest[..length];
                *characters = rest[length..].chars();
            }
            '[' if rest.starts_with("[.") || rest.starts_with("[=") => return None,
            '-' => class.push('-'),
            literal => class += &regex::escape(&literal.to_string()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn grep_passes_the_lines_that_the_real_program_prints() {
        let input = "./a.tmp\n./B.TMP\n./c+d.log\n./e/f1.bak\naxtmp";
        for (words, expected) in [
            (r"'\.tmp$'", Some("./a.tmp")),
            (r"-i '\.tmp$'", Some("./a.tmp ./B.TMP")),
            (r"-E '\.(log|bak)$'", Some("./c+d.log ./e/f1.bak")),
            (r"'\.\(log\|bak\)$'", Some("./c+d.log ./e/f1.bak")),
            ("c+d", Some("./c+d.log")),
            ("-E c+d", Some("")),
            ("-F .tmp", Some("./a.tmp")),
            ("-vF -e . -e q", Some("axtmp")),
            ("-w tmp", Some("./a.tmp")),
            ("-x 'a.*'", Some("axtmp")),
            ("'[[:digit:]]\\.[^.]*$'", Some("./e/f1.bak")),
            (r"-P '\d\.bak$' --color=never", Some("./e/f1.bak")),
            ("-m 1 log", Some("./c+d.log")),
            ("'*.tmp'", Some("")),
            ("-A1 tmp", None),
            ("-n tmp", None),
            ("-f patterns", None),
            (r"'\(a\)\1'", None),
        ] {
            let output = filter_with_grep("grep", &shlex::split(words).unwrap(), input);
            assert_eq!(
                output.map(|lines| lines.replace('\n', " ")).as_deref(),
                expected,
                "{words}"
            );
        }
    }
}
