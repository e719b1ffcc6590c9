//! Parses the YAML front matter of a Markdown file.
//!
//! Front matter often contains invalid YAML such as `assignee: @name`. Each key is therefore parsed
//! separately, and a value that fails to parse is used verbatim.

use std::ops::Range;

use crate::plan::document::value::{DocumentValue, get_scalar_text};
use crate::plan::document::yaml::parse_yaml_document;

/// The unparsed front matter of a file. Values are parsed on demand.
pub struct FrontMatter<'t> {
    /// The text from the start of the file to the end of the front matter.
    text: &'t str,
}

impl<'t> FrontMatter<'t> {
    /// Returns the front matter between the leading `---` lines of `text`, if there is any.
    pub fn parse(text: &'t str) -> Option<Self> {
        let mut end = 0;
        let mut is_open = false;
        for line in text.split_inclusive('\n') {
            end += line.len();
            match line.trim_end() {
                "---" if is_open => return Some(Self { text: &text[..end] }),
                "---" => is_open = true,
                // Only blank lines may precede the opening delimiter.
                other if !is_open && !other.is_empty() => return None,
                _ => {}
            }
        }
        None
    }

    /// Treats all of `text` as front matter, for a YAML file without delimiters.
    pub fn from_yaml(text: &'t str) -> Self {
        Self { text }
    }

    /// Returns the byte offset at which the front matter ends.
    pub fn end_offset(&self) -> usize {
        self.text.len()
    }

    /// Returns the byte range of the value of `key`, including continuation lines.
    fn find_value_span(&self, key: &str) -> Option<Range<usize>> {
        let is_key = |&(offset, _): &(usize, &str)| {
            let starts_line = offset == 0 || self.text[..offset].ends_with('\n');
            starts_line && self.text[offset + key.len()..].starts_with(':')
        };
        let start = self.text.match_indices(key).find(is_key)?.0 + key.len() + 1;

        let is_continuation =
            |line: &&str| line.starts_with([' ', '\t', '\r', '\n']) || line.starts_with("- ");
        let mut lines = self.text[start..].split_inclusive('\n');
        let first_length = lines.next().map_or(0, str::len);
        Some(
            start
                ..start
                    + first_length
                    + lines.take_while(is_continuation).map(str::len).sum::<usize>(),
        )
    }

    /// Returns the non-empty values of `key`: one for a scalar, or each element of a list.
    pub fn get_values(&self, key: &str) -> Vec<String> {
        let Some(raw_value) = self.find_value_span(key).map(|span| &self.text[span]) else {
            return Vec::new();
        };
        let values: Vec<String> = match parse_yaml_document(raw_value) {
            Ok(DocumentValue::Array(array)) => {
                array.elements.iter().filter_map(get_scalar_text).map(str::to_owned).collect()
            }
            Ok(DocumentValue::Text(scalar) | DocumentValue::Literal(scalar)) => {
                vec![scalar.value.trim().to_owned()]
            }
            Ok(DocumentValue::Null(_)) => Vec::new(),
            Ok(DocumentValue::Object(_)) | Err(_) => vec![raw_value.trim().to_owned()],
        };
        values.into_iter().filter(|value| !value.is_empty()).collect()
    }

    /// Returns the first value of `key` and its byte range.
    pub fn get_value_with_span(&self, key: &str) -> Option<(String, Range<usize>)> {
        let span = self.find_value_span(key)?;
        let value = self.get_values(key).into_iter().next()?;
        let start = span.start + self.text[span].find(&value)?;
        Some((value.clone(), start..start + value.len()))
    }
}
