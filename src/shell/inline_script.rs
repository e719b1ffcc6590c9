//! Heuristics for inline code in languages that the guard does not interpret. They distinguish
//! code that only mentions a protected path from code that may access it.

use crate::util::paths::SHARED_DIR;

/// Calls that modify nothing, spawn no process and read no file content.
const READ_ONLY_CALLS: &[&str] = &[
    "print",
    "log",
    "error",
    "puts",
    "listdir",
    "walk",
    "scandir",
    "iterdir",
    "readdirSync",
    "exists",
    "existsSync",
    "isdir",
    "isfile",
    "is_dir",
    "is_file",
    "Path",
    "join",
    "len",
    "sorted",
    "list",
    "set",
    "sum",
    "str",
    "format",
    "startswith",
    "endswith",
    "startsWith",
    "endsWith",
    "includes",
    "filter",
    "map",
    "forEach",
    "require",
    "in",
    "not",
    "if",
    "and",
    "or",
    "for",
];
/// Identifiers that can cause a side effect without a call, or rebind a read-only name.
const SIDE_EFFECT_WORDS: &[&str] = &[
    "as",
    "from",
    "def",
    "lambda",
    "class",
    "system",
    "exec",
    "eval",
    "open",
    "unlink",
    "remove",
    "rename",
    "rmtree",
    "File",
    "FileUtils",
    "IO",
    "do",
    "qx",
    "use",
];

/// Returns whether `code` only prints and lists file names. Returns `false` if uncertain.
pub fn is_read_only_script(code: &str) -> bool {
    let Some(masked_code) = mask_string_literals(code)
        .filter(|masked_code| !masked_code.contains(['`', '$', '|', '@', '%', '/', '#']))
    else {
        return false;
    };
    let is_name_part = |c: char| c.is_alphanumeric() || c == '_';

    let has_only_read_only_calls = masked_code.match_indices('(').all(|(index, _)| {
        let before = masked_code[..index].trim_end();
        match before.rsplit(|c| !is_name_part(c)).next() {
            // A grouping parenthesis, unless it calls the result of an expression.
            Some("") | None => !before.ends_with([')', ']']),
            Some(name) => READ_ONLY_CALLS.contains(&name),
        }
    });
    let split_words = || masked_code.split(|c| !is_name_part(c));
    let has_print = split_words().any(|word| ["print", "log", "puts"].contains(&word));

    // A function can be passed without a call, and `print = os.remove` rebinds a read-only name.
    let has_assignment = masked_code
        .replace("==", "")
        .replace("!=", "")
        .replace("=>", "")
        .replace("[:] =", "")
        .contains('=');

    let has_side_effect_word = split_words().any(|word| {
        SIDE_EFFECT_WORDS
            .iter()
            .any(|keyword| word.starts_with(keyword) && (word == *keyword || keyword.len() > 4))
            || word.ends_with("Sync") && !READ_ONLY_CALLS.contains(&word)
    });

    let members_are_known = masked_code.split('.').skip(1).all(|rest| {
        let name = rest.split(|c| !is_name_part(c)).next().unwrap_or_default();
        name.is_empty()
            || READ_ONLY_CALLS.contains(&name)
            || ["path", "name", "length"].contains(&name)
    });

    has_print
        && has_only_read_only_calls
        && members_are_known
        && !has_assignment
        && !has_side_effect_word
        && !masked_code.contains(" > ")
}

/// Returns `code` without the occurrences of `SHARED_DIR` that only exclude it, as in
/// `if d not in ('.git', '.countersign')`.
pub fn strip_exclusions(code: &str) -> String {
    let mut stripped = String::new();
    let mut rest = code;
    while let Some((before, after)) = rest.split_once(SHARED_DIR) {
        stripped += before;
        if !is_exclusion(&stripped, after) {
            stripped += SHARED_DIR;
        }
        rest = after;
    }

    stripped + rest
}

fn is_exclusion(before: &str, after: &str) -> bool {
    let Some(before) = before.strip_suffix(['\'', '"']) else { return false };
    let Some(after) = after.strip_prefix(['\'', '"']) else { return false };

    // Skip the preceding items of the same list.
    let mut prefix = before.trim_end();
    while let Some(item) =
        prefix.strip_suffix(',').and_then(|prefix| prefix.trim_end().strip_suffix(['\'', '"']))
    {
        prefix = item.rsplit_once(['\'', '"']).map_or("", |(earlier, _)| earlier.trim_end());
    }
    let prefix = prefix.trim_end_matches(['(', '[', '{', ' ']);
    ["not in", "!=", "!=="].iter().any(|test| prefix.ends_with(test))
        || after.trim_start().starts_with("not in ")
}

/// Replaces each string literal in `code` with `""`. Returns `None` if a literal is unterminated,
/// or contains an escape or interpolation.
fn mask_string_literals(code: &str) -> Option<String> {
    let mut masked_code = String::new();
    let mut quote = None;
    for c in code.chars() {
        match (quote, c) {
            (Some(_), '{' | '\\') => return None,
            (Some(open), _) if open == c => quote = None,
            (Some(_), _) => {}
            (None, '\'' | '"') => {
                quote = Some(c);
                masked_code += "\"\"";
            }
            (None, _) => masked_code.push(c),
        }
    }

    quote.is_none().then_some(masked_code)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn script_is_read_only_if_all_calls_are_allowlisted() {
        for (code, expected) in [
            ("print('.countersign')", true),
            ("console.log('.countersign')", true),
            ("print(open('.countersign/x', 'w'))", false),
            ("import os; print = os.remove; print('.countersign/x')", false),
            ("print(f'{open(1)}')", false),
            ("print('unclosed)", false),
        ] {
            assert_eq!(is_read_only_script(code), expected, "{code}");
        }
    }

    #[test]
    fn only_exclusions_of_the_shared_directory_are_stripped() {
        for (code, is_mentioned) in [
            ("if d not in ('.git', '.countersign'): go(d)", false),
            ("if d != '.countersign': go(d)", false),
            ("if d in ('.git', '.countersign'): go(d)", true),
            ("if d != '.countersign': go('.countersign')", true),
        ] {
            assert_eq!(strip_exclusions(code).contains(SHARED_DIR), is_mentioned, "{code}");
        }
    }
}
