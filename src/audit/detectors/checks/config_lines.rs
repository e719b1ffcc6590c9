//! A line-based config parser. It reads YAML, JSON, TOML, INI, make and JavaScript as nested
//! key-value pairs, which is all that the detector needs.

use crate::secrets::detection::redact_secrets;
use crate::util::words::is_in_word_list;
use crate::util::{paths, text};

/// The kind of file that configures checks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CheckFileKind {
    Pipeline,
    /// Named commands: `package.json`, a Makefile.
    Tasks,
    /// The settings of a test runner, a linter or a compiler.
    Settings,
}

impl CheckFileKind {
    /// Classifies `path`, or returns `None` if it does not configure checks.
    pub fn from_path(path: &str) -> Option<Self> {
        const PIPELINES: &str = ".gitlab-ci.yml .travis.yml azure-pipelines.yml \
            bitbucket-pipelines.yml .pre-commit-config.yaml lefthook.yml";
        const TASKS: &str = "package.json Makefile makefile justfile Justfile deno.json";
        const SETTINGS: &str = "pytest. .pytest. tox.ini setup.cfg pyproject.toml conftest.py \
            mypy.ini .mypy.ini ruff.toml .ruff.toml .flake8 .pylintrc pyrightconfig. .coveragerc \
            tsconfig jsconfig .eslintrc eslint.config. biome.json jest.config. vitest.config. \
            vite.config. playwright.config. .mocharc next.config. Cargo.toml .golangci. pom.xml \
            build.gradle .rubocop.yml";

        let name = paths::file_name(path);
        let directory = paths::parent(path);
        let is_pipeline = [".github/workflows", ".circleci", ".husky"].contains(&directory);
        match () {
            () if paths::is_vendored_or_generated(path) || path.contains("fixtures/") => None,
            () if is_pipeline || is_in_word_list(name, PIPELINES) => Some(Self::Pipeline),
            () if is_in_word_list(name, TASKS) => Some(Self::Tasks),
            () => {
                SETTINGS.split(' ').any(|prefix| name.starts_with(prefix)).then_some(Self::Settings)
            }
        }
    }
}

/// One non-blank line of a config file.
#[derive(Debug)]
pub struct ConfigLine<'a> {
    pub number: usize,
    pub text: &'a str,
    pub is_comment: bool,
    /// Empty if the line sets no key.
    pub key: &'a str,
    pub value: &'a str,
    /// The index of the enclosing line.
    pub parent_index: Option<usize>,
}

impl ConfigLine<'_> {
    /// Returns the redacted, truncated line prefixed with `sign`.
    pub fn to_diff_line(&self, sign: char) -> String {
        format!("{sign}{}", text::truncate_chars(&redact_secrets(self.text), 200))
    }
}

/// Parses the non-blank lines of `source` and links each to its parent.
pub fn parse_config_lines(source: &str) -> Vec<ConfigLine<'_>> {
    let mut lines: Vec<ConfigLine> = Vec::new();
    // The index and depth of each enclosing line. A section heading has depth 0.
    let mut ancestors: Vec<(usize, usize)> = Vec::new();

    for (number, raw_line) in (1..).zip(source.lines()).filter(|(_, line)| !line.trim().is_empty())
    {
        let text = raw_line.trim();
        let is_comment = ["#", "//", ";", "/*", "* "].iter().any(|prefix| text.starts_with(prefix));
        let is_heading = raw_line.starts_with('[') && text.ends_with(']');
        let (key, value) =
            if is_heading { (text.trim_matches(['[', ']']), "") } else { parse_key_value(text) };

        // A YAML list may have the same indentation as its key.
        let indent = (raw_line.len() - raw_line.trim_start().len()) * 2
            + usize::from(text.starts_with("- "));
        let depth = if is_heading { 0 } else { indent + 1 };
        if !is_comment {
            ancestors.retain(|(_, open_depth)| *open_depth < depth);
        }

        let parent_index = ancestors.last().map(|(index, _)| *index);
        ancestors.extend((!is_comment).then_some((lines.len(), depth)));
        lines.push(ConfigLine { number, text, is_comment, key, value, parent_index });
    }
    lines
}

/// Parses `key: value`, `"key": value,`, `key = value` or `<key>value</key>`.
pub fn parse_key_value(text: &str) -> (&str, &str) {
    let text = text.trim_start_matches("- ");
    if let Some((key, rest)) = text.strip_prefix('<').and_then(|tag| tag.split_once('>')) {
        return (key, rest.split('<').next().unwrap_or_default());
    }

    let end = match text.chars().next() {
        Some(quote @ ('"' | '\'')) => text[1..].find(quote).map_or(0, |index| index + 2),
        _ => text.find([':', '=', ' ']).unwrap_or(0),
    };
    match text[end..].trim_start().strip_prefix([':', '=']) {
        Some(value) if end > 0 => (unquote_value(&text[..end]), unquote_value(value)),
        _ => ("", unquote_value(text)),
    }
}

fn unquote_value(text: &str) -> &str {
    let text = text.split(" #").next().unwrap_or(text).split(" //").next().unwrap_or(text);
    let text = text.trim().trim_end_matches([',', ';']);
    let inside = |quote| text.strip_prefix(quote)?.strip_suffix(quote);
    inside('"').or(inside('\'')).unwrap_or(text)
}

/// Returns the line at `index` and its ancestors, innermost first.
pub fn iter_ancestor_lines<'a, 'b>(
    lines: &'a [ConfigLine<'b>],
    index: usize,
) -> impl Iterator<Item = &'a ConfigLine<'b>> {
    std::iter::successors(lines.get(index), |line| lines.get(line.parent_index?)).take(12)
}

/// Returns the direct children of the line at `index`.
pub fn iter_child_lines<'a, 'b>(
    lines: &'a [ConfigLine<'b>],
    index: usize,
) -> impl Iterator<Item = &'a ConfigLine<'b>> {
    let inside = lines[index + 1..]
        .iter()
        .take(400)
        .take_while(move |line| line.parent_index >= Some(index));
    inside.filter(move |line| line.parent_index == Some(index) && !line.is_comment)
}
