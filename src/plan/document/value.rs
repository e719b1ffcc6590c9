//! A format-independent value tree. Each node has its byte span, so that it can be edited in place.

use std::borrow::Cow;
use std::ops::Range;

/// A parsed JSON or YAML value.
#[derive(Clone)]
pub enum DocumentValue<'t> {
    Null(Range<usize>),
    Text(ScalarNode<'t>),
    /// A number or a boolean.
    Literal(ScalarNode<'t>),
    Array(ArrayNode<'t>),
    Object(ObjectNode<'t>),
}

/// A scalar's text and byte span.
#[derive(Clone)]
pub struct ScalarNode<'t> {
    pub value: Cow<'t, str>,
    pub span: Range<usize>,
}

/// An array's elements and byte span.
#[derive(Clone)]
pub struct ArrayNode<'t> {
    pub elements: Vec<DocumentValue<'t>>,
    pub span: Range<usize>,
}

/// An object's properties and byte span.
#[derive(Clone)]
pub struct ObjectNode<'t> {
    pub properties: Vec<PropertyNode<'t>>,
    pub span: Range<usize>,
}

/// One key-value pair of an object.
#[derive(Clone)]
pub struct PropertyNode<'t> {
    pub key: ScalarNode<'t>,
    pub value: DocumentValue<'t>,
}

impl<'t> DocumentValue<'t> {
    /// Returns the value's byte range in the source text.
    pub fn span(&self) -> Range<usize> {
        match self {
            Self::Null(span)
            | Self::Text(ScalarNode { span, .. })
            | Self::Literal(ScalarNode { span, .. })
            | Self::Array(ArrayNode { span, .. })
            | Self::Object(ObjectNode { span, .. }) => span.clone(),
        }
    }

    /// Returns whether the value is a string.
    pub fn is_text(&self) -> bool {
        matches!(self, Self::Text(_))
    }

    /// Returns the array node if the value is an array.
    pub fn as_array(&self) -> Option<&ArrayNode<'t>> {
        if let Self::Array(array) = self { Some(array) } else { None }
    }

    /// Returns the object node if the value is an object.
    pub fn as_object(&self) -> Option<&ObjectNode<'t>> {
        if let Self::Object(object) = self { Some(object) } else { None }
    }
}

impl PropertyNode<'_> {
    /// Returns the text of the key.
    pub fn name(&self) -> &str {
        &self.key.value
    }

    /// Returns the byte range from the start of the key to the end of the value.
    pub fn span(&self) -> Range<usize> {
        self.key.span.start..self.value.span().end
    }
}

/// Returns the trimmed text of a string, number or boolean.
pub fn get_scalar_text<'a>(value: &'a DocumentValue) -> Option<&'a str> {
    match value {
        DocumentValue::Text(scalar) | DocumentValue::Literal(scalar) => Some(scalar.value.trim()),
        _ => None,
    }
}

/// Returns the byte range of the scalar `value` in `text`, excluding any quotes.
pub fn find_unquoted_span(value: &DocumentValue, text: &str) -> Option<Range<usize>> {
    let span = value.span();
    let source_text = text.get(span.clone())?;
    if source_text.starts_with('*') {
        return Some(span);
    }

    let word = get_scalar_text(value)?;
    source_text.find(word).map(|offset| span.start + offset..span.start + offset + word.len())
}
