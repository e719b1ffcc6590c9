//! Parses Markdown to a flat sequence of blocks, each with its source text.

use std::borrow::Cow;
use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

use super::front_matter::FrontMatter;
use super::line::{has_optional_tag, split_off_note, strip_markdown};
use crate::plan::synonyms::{normalize_key, parse_tracker_state};
use crate::util::text;

/// The syntactic type of a [`MarkdownBlock`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BlockKind {
    Heading {
        level: usize,
    },
    /// The first paragraph of a list item. Items of the same list have the same `list_id`.
    ListItem {
        list_id: usize,
    },
    Paragraph,
    TableCell {
        column: usize,
    },
    /// A code block or block quote. Checkboxes in it are examples, not tasks.
    Verbatim,
}

/// One block of a Markdown file. `start` is the byte offset of `text`.
#[derive(Clone, Copy, Debug)]
pub struct MarkdownBlock<'t> {
    pub kind: BlockKind,
    /// The number of enclosing list items, including the block itself.
    pub depth: usize,
    pub text: &'t str,
    pub start: usize,
}

/// The checkbox markers that mean done in every checklist format.
pub const DONE_MARKERS: [&str; 5] = ["x", "X", "✓", "✔", "✅"];

/// The checkbox at the start of a list item.
pub struct Checkbox<'t> {
    /// The trimmed text between the brackets.
    pub marker: &'t str,
    pub span: Range<usize>,
    pub is_optional: bool,
    pub label: &'t str,
}

impl Checkbox<'_> {
    /// Returns whether the marker is one of [`DONE_MARKERS`].
    pub fn is_done(&self) -> bool {
        DONE_MARKERS.contains(&self.marker)
    }

    /// Returns the first line of the label, without appended progress notes.
    pub fn title(&self) -> String {
        split_off_note(&strip_markdown(self.label.lines().next().unwrap_or_default())).0
    }
}

impl<'t> MarkdownBlock<'t> {
    /// Returns whether the block is a heading of any level.
    pub fn is_heading(&self) -> bool {
        matches!(self.kind, BlockKind::Heading { .. })
    }

    /// Returns the checkbox if the block is a list item that starts with one.
    pub fn parse_checkbox(&self) -> Option<Checkbox<'t>> {
        let BlockKind::ListItem { .. } = self.kind else { return None };
        let (marker, label) = self.text.strip_prefix('[')?.split_once(']')?;
        let is_link = label.starts_with('(') && !["", " ", "x", "X"].contains(&marker);
        let is_symbol = marker.len() <= 4 && marker.trim().chars().count() <= 1;
        let is_word = || marker.len() < 16 && parse_tracker_state(&normalize_key(marker)).is_some();
        if is_link || !is_symbol && !is_word() {
            return None;
        }

        let after_asterisk = label.strip_prefix("\\*").or(label.strip_prefix('*'));
        let after_asterisk =
            after_asterisk.filter(|label| label.starts_with(|c: char| c == ' ' || c.is_numeric()));
        let label = after_asterisk.unwrap_or(label).trim();
        Some(Checkbox {
            marker: marker.trim(),
            span: self.start + 1..self.start + 1 + marker.len(),
            is_optional: after_asterisk.is_some() || has_optional_tag(label),
            label,
        })
    }

    /// Returns the text on one line, without any checkbox, so that ticking does not change it.
    pub fn to_plain_text(self) -> String {
        match self.kind {
            BlockKind::Verbatim => text::collapse_whitespace(self.text),
            _ => strip_markdown(self.parse_checkbox().map_or(self.text, |checkbox| checkbox.label)),
        }
    }
}

/// Returns the blocks after the heading at `index`, up to the next of the same or a higher level.
pub fn get_blocks_under_heading<'a, 't>(
    blocks: &'a [MarkdownBlock<'t>],
    index: usize,
) -> &'a [MarkdownBlock<'t>] {
    let BlockKind::Heading { level: heading_level } = blocks[index].kind else { return &[] };
    let rest = &blocks[index + 1..];
    let ends_section = |block: &MarkdownBlock| matches!(block.kind, BlockKind::Heading { level } if level <= heading_level);
    &rest[..rest.iter().position(ends_section).unwrap_or(rest.len())]
}

/// Returns the blocks under the first heading that contains `words`, ignoring level 1 headings.
pub fn find_markdown_section<'a, 't>(
    blocks: &'a [MarkdownBlock<'t>],
    words: &str,
) -> &'a [MarkdownBlock<'t>] {
    let is_match = |block: &MarkdownBlock| {
        matches!(block.kind, BlockKind::Heading { level: 2.. })
            && block.text.to_lowercase().contains(words)
    };
    blocks.iter().position(is_match).map_or(&[], |index| get_blocks_under_heading(blocks, index))
}

/// Parses `text` to blocks in source order.
pub fn parse_markdown_blocks(text: &str) -> Vec<MarkdownBlock<'_>> {
    let masked = mask_non_markdown(text);
    let mut parser = BlockParser { text, ..BlockParser::default() };
    for (event, span) in Parser::new_ext(&masked, Options::ENABLE_TABLES).into_offset_iter() {
        parser.handle_event(&event, span);
    }
    parser.blocks
}

/// Replaces front matter, HTML lines and no-break spaces around bullets with spaces, preserving
/// byte offsets. An HTML line would absorb a list directly after it, and a no-break space would
/// prevent a bullet from being recognized.
fn mask_non_markdown(text: &str) -> Cow<'_, str> {
    let front_matter_end =
        FrontMatter::parse(text).map_or(0, |front_matter| front_matter.end_offset());
    if front_matter_end == 0 && !text.contains(['<', '\u{a0}']) {
        return Cow::Borrowed(text);
    }

    let mut masked = build_blank_line(front_matter_end);
    for line in text[front_matter_end..].split_inclusive('\n') {
        let tags = ["<details", "</details", "<summary", "<br", "<hr", "<div", "</div"];
        let content_start = line.find(|c: char| !c.is_whitespace() && !"-*+".contains(c));
        let (bullet, rest) = line.split_at(content_start.unwrap_or(0));

        match tags.iter().any(|tag| line.trim_start().starts_with(tag)) {
            true => masked += &build_blank_line(line.len()),
            false => masked.extend([&*bullet.replace('\u{a0}', "  "), rest]),
        }
    }
    Cow::Owned(masked)
}

/// Returns a blank line of `length` bytes. One long line parses much faster than many empty ones.
fn build_blank_line(length: usize) -> String {
    if length == 0 { String::new() } else { " ".repeat(length - 1) + "\n" }
}

#[derive(Default)]
struct BlockParser<'t> {
    text: &'t str,
    blocks: Vec<MarkdownBlock<'t>>,
    /// The start offset of each open list.
    open_lists: Vec<usize>,
    quote_depth: usize,
    column: usize,
    is_indented_code: bool,
    /// The kind and current extent of the block being accumulated.
    pending_kind: Option<BlockKind>,
    pending_span: Option<Range<usize>>,
}

impl BlockParser<'_> {
    fn handle_event(&mut self, event: &Event, span: Range<usize>) {
        use Tag::{Emphasis, Image, Link, Strong};
        match event {
            Event::Text(_) if self.is_indented_code => self.parse_indented_code(span),
            Event::Start(Emphasis | Strong | Link { .. } | Image { .. })
            | Event::Text(_)
            | Event::Code(_)
            | Event::InlineHtml(_) => {
                let pending = self.pending_span.take().unwrap_or(span.clone());
                self.pending_span = Some(pending.start..pending.end.max(span.end));
            }
            Event::End(TagEnd::Emphasis | TagEnd::Strong | TagEnd::Link | TagEnd::Image) => {}
            Event::Start(tag) => self.open_tag(tag, span.start),
            Event::End(tag) => self.close_tag(*tag),
            _ => {}
        }
    }

    fn open_tag(&mut self, tag: &Tag, offset: usize) {
        self.finish_block();
        match tag {
            Tag::List(_) => self.open_lists.push(offset),
            Tag::Item => {
                self.pending_kind =
                    self.open_lists.last().map(|&list_id| BlockKind::ListItem { list_id })
            }
            Tag::Heading { level, .. } if self.open_lists.is_empty() => {
                self.pending_kind = Some(BlockKind::Heading { level: *level as usize })
            }
            Tag::BlockQuote(_) => self.quote_depth += 1,
            Tag::CodeBlock(CodeBlockKind::Indented) => self.is_indented_code = true,
            Tag::CodeBlock(_) => self.pending_kind = Some(BlockKind::Verbatim),
            Tag::TableHead | Tag::TableRow => self.column = 0,
            Tag::TableCell => {
                self.pending_kind = Some(BlockKind::TableCell { column: self.column });
                self.pending_span = Some(offset..offset);
                self.column += 1;
            }
            _ => {}
        }
    }

    fn close_tag(&mut self, tag: TagEnd) {
        self.finish_block();
        self.pending_kind = None;
        self.is_indented_code = false;
        match tag {
            TagEnd::List(_) => _ = self.open_lists.pop(),
            TagEnd::BlockQuote(_) => self.quote_depth -= 1,
            _ => {}
        }
    }

    fn finish_block(&mut self) {
        if let Some(span) = self.pending_span.take() {
            let kind = self.pending_kind.take().unwrap_or(BlockKind::Paragraph);
            self.push_block(kind, self.open_lists.len(), span);
        }
    }

    /// Recovers list items from an over-indented list, which Markdown parses as code.
    fn parse_indented_code(&mut self, span: Range<usize>) {
        let mut start = span.start;
        for line in self.text.get(span).unwrap_or_default().split_inclusive('\n') {
            let body = line.trim_start();
            let end = start + line.len();
            if body.starts_with("- ") || body.starts_with("* ") {
                let depth = self.open_lists.len() + 1 + (line.len() - body.len()).div_ceil(2);
                self.push_block(
                    BlockKind::ListItem { list_id: 0 },
                    depth,
                    end - body.len() + 2..end,
                );
            } else {
                self.push_block(BlockKind::Verbatim, self.open_lists.len(), start..end);
            }
            start = end;
        }
    }

    fn push_block(&mut self, kind: BlockKind, depth: usize, span: Range<usize>) {
        let kind = if self.quote_depth > 0 { BlockKind::Verbatim } else { kind };
        let block_text = self.text.get(span.clone()).unwrap_or_default();
        let start = span.start + block_text.len() - block_text.trim_start().len();
        if !block_text.trim().is_empty() || matches!(kind, BlockKind::TableCell { .. }) {
            self.blocks.push(MarkdownBlock { kind, depth, text: block_text.trim(), start });
        }
    }
}
