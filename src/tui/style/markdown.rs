//! Renders Markdown as styled lines.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use super::text::{StyledLine, styled, with_prefix};
use super::theme::StyleRole;

/// Renders `source`, preserving line breaks: many logs are plain text that resembles Markdown.
pub fn render_markdown(source: &str) -> Vec<StyledLine> {
    const MAX_RENDERED_BYTES: usize = 100 << 10;

    let mut lines = vec![StyledLine::default()];
    let mut role_stack = vec![StyleRole::Text];
    let mut list_depth = 0usize;

    for event in Parser::new_ext(
        &source[..source.floor_char_boundary(MAX_RENDERED_BYTES)],
        Options::ENABLE_TASKLISTS,
    ) {
        let mut line = lines.pop().unwrap_or_default();
        let mut finish_line = |line: &mut StyledLine| {
            lines.push(std::mem::replace(
                line,
                with_prefix(StyleRole::Dim, "  ".repeat(list_depth.min(20)), ""),
            ))
        };
        let is_blank = line.to_string().trim().is_empty();

        match event {
            Event::Start(Tag::Heading { .. }) => role_stack.push(StyleRole::Accent),
            Event::Start(Tag::Strong) => role_stack.push(StyleRole::Strong),
            Event::Start(Tag::CodeBlock(_)) => role_stack.push(StyleRole::Code),
            Event::End(TagEnd::Strong) => _ = role_stack.pop(),
            Event::End(TagEnd::Heading(_) | TagEnd::CodeBlock) => {
                role_stack.pop();
                finish_line(&mut line);
            }
            Event::Start(Tag::Item) => {
                if !is_blank {
                    finish_line(&mut line);
                }
                line = with_prefix(
                    StyleRole::Dim,
                    format!("{}• ", "  ".repeat(list_depth.clamp(1, 20) - 1)),
                    "",
                );
            }
            Event::Start(Tag::List(_)) => list_depth += 1,
            Event::End(TagEnd::List(_) | TagEnd::Paragraph) => {
                if !is_blank {
                    finish_line(&mut line);
                }

                // Only a block outside any list is followed by an empty line.
                let is_list = matches!(event, Event::End(TagEnd::List(_)));
                if list_depth == usize::from(is_list) {
                    finish_line(&mut line);
                }
                list_depth -= usize::from(is_list);
                line = StyledLine::default();
            }
            Event::SoftBreak | Event::HardBreak => finish_line(&mut line),
            Event::Code(code) => line = line.with_span(StyleRole::Code, &code),
            Event::TaskListMarker(is_checked) => {
                line = line.with_span(StyleRole::Dim, if is_checked { "[x] " } else { "[ ] " })
            }
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                for (index, part) in text.split('\n').enumerate() {
                    if index > 0 {
                        finish_line(&mut line);
                    }
                    line =
                        line.with_span(role_stack.last().copied().unwrap_or(StyleRole::Text), part);
                }
            }
            _ => {}
        }

        lines.push(line);
    }

    lines.extend(
        (source.len() > MAX_RENDERED_BYTES)
            .then(|| styled(StyleRole::Dim, "Only the first 100 KB are shown; e opens the file.")),
    );
    lines
}
