//! Parses `.env` files for redaction.
//!
//! Loaders disagree on comments, escapes and quotes, and the project's loader is unknown. A loader
//! crate implements one dialect, expands `$NAME` and rejects lines that other loaders accept. This
//! parser accepts every input, and returns each value that a common loader could produce.

use std::sync::LazyLock;

use regex::Regex;

use crate::util::paths;

/// One reading of an assignment. A line that loaders read differently yields several.
#[derive(Clone, Debug, PartialEq)]
pub struct EnvVariable {
    pub name: String,
    pub value: String,
}

/// A parsed `.env` file.
#[derive(Clone, Debug)]
pub struct EnvFile {
    /// Whether it is a template such as `.env.example`, whose values are public.
    pub is_template: bool,
    pub variables: Vec<EnvVariable>,
}

const TEMPLATE_WORDS: &[&str] = &["example", "sample", "template", "tpl", "dist", "defaults"];

/// Matches up to an assignment's value. A commented-out assignment still holds its secret.
static ASSIGNMENT_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    compile_pattern(concat!(
        r"(?m)^[ \t\x{a0}\x{feff}]*(?:#+[ \t]*)?(?:(?:export|set|declare -x)[ \t]+)?",
        r#"["']?([A-Za-z_][A-Za-z0-9_.-]*)["']?(?:[ \t]*=|:[ \t])[ \t]*"#,
    ))
});

/// Compiles a constant `pattern`.
#[expect(clippy::expect_used, reason = "every pattern is a constant that a unit test compiles")]
pub(super) fn compile_pattern(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

impl EnvFile {
    /// Parses `text`, the content of the file at `path`.
    pub fn parse(path: &str, text: &str) -> Self {
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let mut variables = Vec::new();
        let mut offset = 0;
        while let Some(captures) = ASSIGNMENT_PATTERN.captures_at(&text, offset) {
            offset = captures.get_match().end();
            let rest = &text[offset..];
            let quoted = find_quoted_value(rest);
            let mut values =
                quoted.map_or_else(Vec::new, |text| vec![text.into(), unescape_value(text)]);
            // A quote that spans lines may be unterminated, so those lines are also read singly.
            if quoted.is_none_or(|text| text.contains('\n')) {
                values.extend(read_unquoted_values(rest.lines().next().unwrap_or_default()));
            }
            for value in values.into_iter().filter(|value| !value.is_empty()) {
                let variable = EnvVariable { name: captures[1].to_owned(), value };
                if variables.last() != Some(&variable) {
                    variables.push(variable);
                }
            }
        }

        let mut name_parts = paths::file_name(path).split(['.', '-', '_']);
        Self { is_template: name_parts.any(|part| TEMPLATE_WORDS.contains(&part)), variables }
    }
}

/// Returns the text between the quotes, if `text` starts with a complete quoted value.
fn find_quoted_value(text: &str) -> Option<&str> {
    let quote =
        ["\"\"\"", "'''", "\"", "'", "`"].into_iter().find(|mark| text.starts_with(mark))?;
    let body = &text[quote.len()..];
    let ends_value = |index: &usize| {
        let after = body[index + quote.len()..].lines().next().unwrap_or_default().trim_start();
        after.is_empty() || after.starts_with(['#', ';'])
    };
    body.match_indices(quote).map(|(index, _)| index).find(ends_value).map(|end| &body[..end])
}

/// Returns `line` as Docker, python-dotenv, Node.js and a shell read it.
fn read_unquoted_values(line: &str) -> Vec<String> {
    let before_comment = line.split(" #").next().unwrap_or(line);
    let before_comment = before_comment.split("\t#").next().unwrap_or(line).trim();
    let before_hash = line.split('#').next().unwrap_or(line).trim();
    let shell_word = shlex::split(before_comment).filter(|words| words.len() == 1);

    let mut values = vec![before_comment.to_owned(), before_hash.to_owned()];
    values.extend(shell_word.into_iter().flatten());
    values.push(before_comment.trim_matches(['"', '\'', '`', ';']).to_owned());
    values
}

fn unescape_value(quoted: &str) -> String {
    let unescape_part = |part: &str| {
        let escapes = [("\\n", "\n"), ("\\t", "\t"), ("\\\"", "\""), ("\\'", "'"), ("\\$", "$")];
        escapes.iter().fold(part.to_owned(), |text, (escape, plain)| text.replace(escape, plain))
    };
    quoted.split("\\\\").map(unescape_part).collect::<Vec<_>>().join("\\")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parses_the_common_dialects() {
        for (text, expected) in [
            ("KEY=plain\n", "plain"),
            ("\u{feff}export KEY = plain \r\nNEXT=1\r\n", "plain"),
            ("KEY=two words # comment\n", "two words"),
            ("KEY=a#b$c\n", "a#b$c"),
            ("KEY=a#b\n", "a"),
            ("KEY=a\\$b\n", "a$b"),
            ("KEY=it's\nNEXT='x'\n", "it's"),
            ("KEY=\"a # b\" # the \"key\"\n", "a # b"),
            ("KEY=\"a\\\"b\\nc\"\n", "a\"b\nc"),
            ("KEY='a\\nb'\n", "a\\nb"),
            ("KEY=`a'b\"c`\n", "a'b\"c"),
            ("KEY=\"line one\r\nline two\"\r\n", "line one\nline two"),
            ("OPEN=\"unterminated\nKEY=\"closed\"\n", "closed"),
            ("KEY=\"unterminated\n", "unterminated"),
            ("KEY=\"unterminated\nNEXT=\"closed\"\n", "unterminated"),
            ("not an assignment\n# KEY=previous\n", "previous"),
            ("KEY: plain", "plain"),
        ] {
            let variables = EnvFile::parse(".env", text).variables;
            let expected = EnvVariable { name: "KEY".into(), value: expected.into() };
            assert!(variables.contains(&expected), "{text:?}: {variables:?}");
        }
    }

    #[test]
    fn recognizes_templates() {
        let is_template = |path| EnvFile::parse(path, "").is_template;
        assert!(is_template("web/.env.example") && is_template("sample.env"));
        assert!(!is_template("example/.env") && !is_template(".env.local"));
    }
}
