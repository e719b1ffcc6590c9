//! Lines of styled text. Every string passes through [`StyledLine::with_span`], which escapes
//! control characters so that the terminal cannot interpret a repository's text.

use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use super::theme::StyleRole;
use crate::util::text;

/// One line of text, as spans that each have a style role.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StyledLine {
    pub spans: Vec<(StyleRole, String)>,
    /// The indentation of the continuation lines when the line wraps.
    pub hanging_indent: usize,
}

/// Creates a line of `content` in the style of `role`.
pub fn styled(role: StyleRole, content: impl AsRef<str>) -> StyledLine {
    StyledLine::default().with_span(role, content)
}

/// Creates a line of `content` in the default text style.
pub fn unstyled(content: impl AsRef<str>) -> StyledLine {
    styled(StyleRole::Text, content)
}

/// Creates a line of `prefix` followed by `content`, which wraps with a hanging indent.
pub fn with_prefix(
    role: StyleRole,
    prefix: impl AsRef<str>,
    content: impl AsRef<str>,
) -> StyledLine {
    let prefix = styled(role, prefix);
    StyledLine { hanging_indent: prefix.width(), ..prefix.with_span(StyleRole::Text, content) }
}

/// Truncates or pads `content` to exactly `width` columns.
pub fn pad_to_width(content: &str, width: usize) -> String {
    let truncated = unstyled(content).truncate_end(width).to_string();
    let padding = width.saturating_sub(truncated.width());
    truncated + &" ".repeat(padding)
}

impl StyledLine {
    /// Appends up to 8,192 bytes of `content`, with control characters escaped.
    pub fn with_span(mut self, role: StyleRole, content: impl AsRef<str>) -> Self {
        let content = content.as_ref();
        self.spans.push((
            role,
            text::escape_control_chars(&content[..content.floor_char_boundary(8192)]).into_owned(),
        ));
        self
    }

    /// Appends the spans of `other`.
    pub fn concat(mut self, other: Self) -> Self {
        self.spans.extend(other.spans);
        self
    }

    /// Returns the display width in columns.
    pub fn width(&self) -> usize {
        self.spans.iter().map(|(_, span)| span.width()).sum()
    }

    fn graphemes(&self) -> impl Iterator<Item = (StyleRole, &str)> {
        self.spans
            .iter()
            .flat_map(|(role, span)| span.graphemes(true).map(|grapheme| (*role, grapheme)))
    }

    fn push_grapheme(&mut self, (role, grapheme): (StyleRole, &str)) {
        match self.spans.last_mut().filter(|(last_role, _)| *last_role == role) {
            Some((_, span)) => *span += grapheme,
            None => self.spans.push((role, grapheme.to_owned())),
        }
    }

    /// Truncates the line to `width` columns, ending with an ellipsis if text was removed.
    pub fn truncate_end(&self, width: usize) -> Self {
        if self.width() <= width {
            return self.clone();
        }

        let mut truncated = Self::default();
        let mut used_width = 0;
        for grapheme in self.graphemes() {
            used_width += grapheme.1.width();
            if used_width >= width {
                truncated.push_grapheme((grapheme.0, if width > 0 { "…" } else { "" }));
                break;
            }
            truncated.push_grapheme(grapheme);
        }
        truncated
    }

    /// Keeps the last `width` columns, starting with an ellipsis if text was removed.
    pub fn truncate_start(&self, width: usize) -> Self {
        let excess = self.width().saturating_sub(width);
        if excess == 0 {
            return self.clone();
        }

        let mut removed_width = 0;
        let mut removed_count = 0;
        for (_, grapheme) in self.graphemes() {
            if removed_width > excess {
                break;
            }
            (removed_width, removed_count) = (removed_width + grapheme.width(), removed_count + 1);
        }
        styled(StyleRole::Dim, "…").concat(self.skip_graphemes(removed_count))
    }

    /// Removes the middle to fit `width`. This suits a path, whose start and end matter most.
    pub fn truncate_middle(&self, width: usize) -> Self {
        if self.width() <= width {
            return self.clone();
        }

        let mut start = Self::default();
        for grapheme in self.graphemes() {
            if start.width() + grapheme.1.width() > width / 3 {
                break;
            }
            start.push_grapheme(grapheme);
        }
        let end = self.truncate_start(width - start.width());
        start.concat(end)
    }

    /// Returns the line without its first `count` graphemes.
    pub fn skip_graphemes(&self, count: usize) -> Self {
        let mut rest = Self::default();
        for grapheme in self.graphemes().skip(count) {
            rest.push_grapheme(grapheme);
        }
        rest
    }

    /// Wraps the line to `width` columns, breaking at spaces where possible.
    pub fn wrap_to_width(&self, width: usize) -> Vec<Self> {
        if self.width() <= width || width < 4 {
            return vec![self.clone()];
        }

        let graphemes: Vec<(StyleRole, &str)> = self.graphemes().collect();
        let mut lines = Vec::new();
        let mut start = 0;

        while start < graphemes.len() {
            let indent = if lines.is_empty() { 0 } else { self.hanging_indent.min(width / 3) };
            let mut used_width = indent;
            let fitting = graphemes[start..].iter().take_while(|(_, grapheme)| {
                used_width += grapheme.width();
                used_width <= width
            });
            let mut end = start + fitting.count().max(1);

            if end < graphemes.len()
                && let Some(space_index) =
                    (start + (end - start) / 2..=end).rev().find(|&index| graphemes[index].1 == " ")
            {
                end = space_index + 1;
            }

            let mut line = unstyled(" ".repeat(indent));
            for grapheme in &graphemes[start..end - usize::from(graphemes[end - 1].1 == " ")] {
                line.push_grapheme(*grapheme);
            }
            lines.push(line);
            start = end;
        }

        lines
    }
}

impl std::fmt::Display for StyledLine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.spans.iter().try_for_each(|(_, span)| f.write_str(span))
    }
}
