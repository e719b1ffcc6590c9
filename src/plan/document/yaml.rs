//! Parses YAML to a value tree and expands its aliases.

use std::collections::HashMap;
use std::ops::Range;

use saphyr_parser::{Event, Parser, ScalarStyle, ScanError};

use super::value::{ArrayNode, DocumentValue, ObjectNode, PropertyNode, ScalarNode};
use crate::error::{ParseError, ParseErrorKind};

const MAX_NESTING_DEPTH: usize = 128;
/// The limit on alias expansion. Each value counts as its text plus [`NODE_OVERHEAD_BYTES`].
const MAX_ALIAS_EXPANSION_BYTES: usize = 32 << 20;
const NODE_OVERHEAD_BYTES: usize = 64;

/// Parses `text` as one YAML document. A second one is an error, since its tasks would be missed.
pub fn parse_yaml_document(text: &str) -> Result<DocumentValue<'_>, ParseError> {
    ParseError::reject_empty_or_conflicted(text)?;

    let char_offsets =
        (!text.is_ascii()).then(|| text.char_indices().map(|(offset, _)| offset).collect());
    let mut builder = YamlTreeBuilder {
        events: Parser::new_from_str(text),
        text,
        char_offsets,
        anchors: HashMap::new(),
        total_bytes: 0,
        expanded_bytes: 0,
        max_depth_seen: 0,
    };
    let root = builder.parse_value(0)?.unwrap_or(DocumentValue::Null(0..0));

    let mut remaining_events = builder.events.map_while(Result::ok);
    match remaining_events
        .find(|(event, _)| matches!(event, Event::MappingStart(..) | Event::SequenceStart(..)))
    {
        Some((_, span)) => Err(ParseError::new(format!(
            "a second YAML document begins at line {}; join them into one",
            span.start.line()
        ))),
        None => Ok(root),
    }
}

struct YamlTreeBuilder<'t, Events> {
    events: Events,
    text: &'t str,
    /// The byte offset of each character, since the parser counts characters. `None` for ASCII.
    char_offsets: Option<Vec<usize>>,
    /// Each anchor's value, size in bytes and nesting height.
    anchors: HashMap<usize, (DocumentValue<'t>, usize, usize)>,
    total_bytes: usize,
    expanded_bytes: usize,
    max_depth_seen: usize,
}

impl<'t, Events> YamlTreeBuilder<'t, Events>
where
    Events: Iterator<Item = Result<(Event<'t>, saphyr_parser::Span), ScanError>>,
{
    fn to_byte_offset(&self, char_index: usize) -> usize {
        let byte = self
            .char_offsets
            .as_ref()
            .map_or(Some(char_index), |offsets| offsets.get(char_index).copied());
        byte.unwrap_or(usize::MAX).min(self.text.len())
    }

    fn next_event(&mut self) -> Result<(Event<'t>, Range<usize>), ParseError> {
        loop {
            match self.events.next() {
                Some(Ok((Event::StreamStart | Event::DocumentStart(_), _))) => {}
                Some(Ok((event, span))) => {
                    return Ok((
                        event,
                        self.to_byte_offset(span.start.index())
                            ..self.to_byte_offset(span.end.index()),
                    ));
                }
                Some(Err(error)) => {
                    let message = format!("not valid YAML: {}", error.info());
                    return Err(ParseError::at_offset(
                        message,
                        self.text,
                        self.to_byte_offset(error.marker().index()),
                    ));
                }
                None => return Ok((Event::StreamEnd, 0..0)),
            }
        }
    }

    /// Parses the next value. Returns `None` at the end of the enclosing collection.
    fn parse_value(&mut self, depth: usize) -> Result<Option<DocumentValue<'t>>, ParseError> {
        let (event, span) = self.next_event()?;
        let previous_total = self.total_bytes;
        let offset = span.start;
        let previous_max_depth = std::mem::take(&mut self.max_depth_seen);
        self.record_depth(depth, offset)?;
        self.total_bytes += NODE_OVERHEAD_BYTES;

        let (value, anchor) = match event {
            Event::Scalar(value, style, anchor, _) => {
                self.total_bytes += value.len();
                (convert_yaml_scalar(ScalarNode { value, span }, style), anchor)
            }
            Event::SequenceStart(anchor, _) => (self.parse_array(span, depth)?, anchor),
            Event::MappingStart(anchor, _) => (self.parse_object(span, depth)?, anchor),
            Event::Alias(anchor) => (self.resolve_alias(anchor, span, depth)?, 0),
            _ => {
                self.max_depth_seen = previous_max_depth;
                return Ok(None);
            }
        };

        if anchor > 0 {
            let size_bytes = self.total_bytes - previous_total;
            self.record_expansion(size_bytes, offset)?;
            self.anchors.insert(anchor, (value.clone(), size_bytes, self.max_depth_seen - depth));
        }
        self.max_depth_seen = self.max_depth_seen.max(previous_max_depth);
        Ok(Some(value))
    }

    fn parse_array(
        &mut self,
        span: Range<usize>,
        depth: usize,
    ) -> Result<DocumentValue<'t>, ParseError> {
        let mut elements = Vec::new();
        while let Some(element) = self.parse_value(depth + 1)? {
            elements.push(element);
        }
        Ok(DocumentValue::Array(ArrayNode { elements, span }))
    }

    fn parse_object(
        &mut self,
        span: Range<usize>,
        depth: usize,
    ) -> Result<DocumentValue<'t>, ParseError> {
        let mut merged = Vec::new();
        let mut explicit = Vec::new();
        while let Some(key) = self.parse_value(depth + 1)? {
            let Some(value) = self.parse_value(depth + 1)? else { break };
            let (DocumentValue::Text(key) | DocumentValue::Literal(key)) = key else { continue };
            match (&*key.value, value) {
                ("<<", DocumentValue::Object(object)) => merged.extend(object.properties),
                ("<<", DocumentValue::Array(array)) => {
                    let objects = array.elements.iter().rev().filter_map(DocumentValue::as_object);
                    merged.extend(objects.flat_map(|object| object.properties.clone()));
                }
                (_, value) => explicit.push(PropertyNode { key, value }),
            }
        }

        // The last duplicate key wins, so explicit properties follow the merged ones.
        merged.append(&mut explicit);
        Ok(DocumentValue::Object(ObjectNode { properties: merged, span }))
    }

    /// Expands the anchor `id`. A scalar takes the `span` of the alias, which an edit replaces.
    fn resolve_alias(
        &mut self,
        id: usize,
        span: Range<usize>,
        depth: usize,
    ) -> Result<DocumentValue<'t>, ParseError> {
        let Some(&(_, size_bytes, height)) = self.anchors.get(&id) else {
            return Err(ParseError::at_offset(
                "not valid YAML: an alias of itself",
                self.text,
                span.start,
            ));
        };
        self.record_expansion(size_bytes, span.start)?;
        self.record_depth(depth + height, span.start)?;
        self.total_bytes += size_bytes;

        Ok(match self.anchors[&id].0.clone() {
            DocumentValue::Text(scalar) => DocumentValue::Text(ScalarNode { span, ..scalar }),
            DocumentValue::Literal(scalar) => DocumentValue::Literal(ScalarNode { span, ..scalar }),
            other => other,
        })
    }

    fn record_expansion(&mut self, size_bytes: usize, offset: usize) -> Result<(), ParseError> {
        self.expanded_bytes += size_bytes;
        if self.expanded_bytes <= MAX_ALIAS_EXPANSION_BYTES {
            return Ok(());
        }
        let message =
            format!("its aliases expand past the limit of {} MB", MAX_ALIAS_EXPANSION_BYTES >> 20);
        Err(self.build_limit_error(message, offset))
    }

    fn record_depth(&mut self, depth: usize, offset: usize) -> Result<(), ParseError> {
        self.max_depth_seen = self.max_depth_seen.max(depth);
        if depth <= MAX_NESTING_DEPTH {
            return Ok(());
        }
        let message = format!("nested deeper than the limit of {MAX_NESTING_DEPTH} levels");
        Err(self.build_limit_error(message, offset))
    }

    fn build_limit_error(&self, message: String, offset: usize) -> ParseError {
        ParseError {
            kind: ParseErrorKind::LimitExceeded,
            ..ParseError::at_offset(message, self.text, offset)
        }
    }
}

fn convert_yaml_scalar(scalar: ScalarNode<'_>, style: ScalarStyle) -> DocumentValue<'_> {
    match &*scalar.value {
        _ if style != ScalarStyle::Plain => DocumentValue::Text(scalar),
        "" | "~" | "null" => DocumentValue::Null(scalar.span),
        "true" | "false" => DocumentValue::Literal(scalar),
        _ => DocumentValue::Text(scalar),
    }
}
