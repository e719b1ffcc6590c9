//! Removes the Markdown code fence that a model sometimes leaves around a file's content.

use std::borrow::Cow;

/// Returns `text` with any enclosing code fence blanked out, preserving byte offsets.
pub fn strip_code_fence(text: &str) -> Cow<'_, str> {
    let trimmed = text.trim();
    let body = trimmed
        .strip_prefix("```")
        .and_then(|rest| rest.split_once('\n'))
        .and_then(|(_, rest)| rest.strip_suffix("```"));
    let Some(body) = body else { return Cow::Borrowed(text) };

    let end = text.trim_end().len() - 3;
    let padding: String = text[..end - body.len()]
        .bytes()
        .map(|byte| if byte == b'\n' { '\n' } else { ' ' })
        .collect();
    Cow::Owned(padding + body)
}
