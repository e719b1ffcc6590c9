//! Parses and applies `*** Begin Patch` patches and text replacements, and lists a diff's paths.

use super::tool_call::{TextReplacement, ToolCall};

/// The part of a `*** Begin Patch` patch that affects one file.
#[derive(Debug, Default)]
pub struct FilePatch<'a> {
    pub path: &'a str,
    pub moved_to: Option<&'a str>,
    pub is_deleted: bool,
    is_added: bool,
    lines: Vec<&'a str>,
}

/// Splits `patch` into its file patches.
pub fn parse_file_patches(patch: &str) -> Vec<FilePatch<'_>> {
    let mut files: Vec<FilePatch> = Vec::new();
    for line in patch.lines() {
        let header = line
            .trim()
            .strip_prefix("*** ")
            .and_then(|header| header.split_once(':'))
            .map(|(operation, path)| (operation, path.trim()));

        match (header, files.last_mut()) {
            (Some((operation @ ("Add File" | "Update File" | "Delete File"), path)), _) => {
                files.push(FilePatch {
                    path,
                    is_added: operation == "Add File",
                    is_deleted: operation == "Delete File",
                    ..FilePatch::default()
                });
            }
            (Some(("Move to", path)), Some(file)) => file.moved_to = Some(path),
            (_, Some(file)) if !line.starts_with("***") => file.lines.push(line),
            _ => {}
        }
    }

    files
}

/// Returns every path in a unified `diff`, without any `a/` or `b/` prefix.
pub fn list_unified_diff_paths(diff: &str) -> Vec<&str> {
    let prefixes = ["--- ", "+++ ", "rename from ", "rename to ", "copy to "];
    let prefixed_paths = diff.lines().filter_map(|line| {
        prefixes.iter().find_map(|prefix| line.strip_prefix(prefix))?.split('\t').next()
    });
    let headers = diff
        .lines()
        .filter_map(|line| line.strip_prefix("diff --git "))
        .flat_map(str::split_whitespace);

    let paths = prefixed_paths
        .chain(headers)
        .map(|path| path.trim().trim_matches('"'))
        .filter(|path| *path != "/dev/null");
    paths.map(|path| path.strip_prefix("a/").or(path.strip_prefix("b/")).unwrap_or(path)).collect()
}

impl FilePatch<'_> {
    /// Returns the result of applying the patch to `before`, or `None` if it does not apply.
    pub fn apply(&self, before: &str) -> Option<String> {
        if self.is_added {
            return Some(
                self.lines
                    .iter()
                    .flat_map(|line| [line.strip_prefix('+').unwrap_or(line), "\n"])
                    .collect(),
            );
        }

        let mut text: Vec<&str> = before.lines().collect();
        let mut line_index = 0;

        for hunk in self.lines.chunk_by(|_, next| !next.starts_with("@@")) {
            let anchor = hunk[0].strip_prefix("@@").map(str::trim);
            // `@@ text` identifies a line that precedes the hunk. The format has no line numbers.
            if let Some(anchor) = anchor.filter(|anchor| !anchor.is_empty()) {
                line_index += text[line_index..]
                    .iter()
                    .position(|line| line.trim() == anchor)
                    .map_or(0, |offset| offset + 1);
            }

            let collect_side = |excluded_prefix: char| {
                hunk[usize::from(anchor.is_some())..]
                    .iter()
                    .filter(|line| !line.starts_with(excluded_prefix))
                    .map(|line| line.get(1..).unwrap_or_default())
                    .collect::<Vec<_>>()
            };

            let old = collect_side('+');
            let new = collect_side('-');
            // Clients ignore leading and trailing whitespace when matching, so do the same.
            let matches_old = |window: &[&str]| {
                window.iter().zip(&old).all(|(actual, expected)| actual.trim() == expected.trim())
            };
            let start = if old.is_empty() {
                text.len()
            } else {
                line_index + text[line_index..].windows(old.len()).position(matches_old)?
            };

            line_index = start + new.len();
            text.splice(start..start + old.len(), new);
        }

        Some(text.join("\n") + "\n")
    }
}

/// Returns the content of a file after `call`, given its `old` content, or `None` if it cannot be
/// predicted. `is_target_path` selects the file's parts of a patch.
pub fn predict_file_content(
    call: &ToolCall,
    old: String,
    is_target_path: impl Fn(&str) -> bool,
) -> Option<String> {
    match call {
        ToolCall::Write { content, .. } => content.clone(),
        ToolCall::Edit { replacements, .. } => apply_replacements(&old, replacements),
        ToolCall::Patch(text) => parse_file_patches(text)
            .iter()
            .filter(|file_patch| is_target_path(file_patch.path) && !file_patch.is_deleted)
            .try_fold(old, |text, file_patch| file_patch.apply(&text)),
        _ => None,
    }
}

/// Applies an edit tool's `replacements` to `before`. Returns `None` if one has no match.
pub fn apply_replacements(before: &str, replacements: &[TextReplacement]) -> Option<String> {
    replacements.iter().try_fold(
        before.replace("\r\n", "\n"),
        |text, TextReplacement { old, new, should_replace_all }| {
            let old = old.replace("\r\n", "\n");
            match () {
                () if old.is_empty() => Some(new.clone()),
                () if !text.contains(&old) => None,
                () => {
                    Some(text.replacen(&old, new, if *should_replace_all { usize::MAX } else { 1 }))
                }
            }
        },
    )
}
