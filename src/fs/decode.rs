//! Decodes files as UTF-8, or as UTF-16 if they start with its byte order mark (BOM).

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use crate::error::ParseError;

/// The text of a file.
pub struct DecodedText {
    pub text: String,
    /// The position and cause of the first encoding error. A file with one must not be edited.
    pub parse_error: Option<ParseError>,
    encoding: &'static Encoding,
    has_bom: bool,
}

/// Returns the text of `bytes`, ignoring encoding errors.
pub fn decode_text(bytes: &[u8]) -> String {
    decode_bytes(bytes).text
}

/// Returns whether the start of `bytes` decodes to text that contains a NUL character.
pub fn is_binary(bytes: &[u8]) -> bool {
    let head = &bytes[..bytes.len().min(8000)];
    head.contains(&0) && decode_bytes(head).text.contains('\0')
}

/// Decodes `bytes`, and reports the first encoding error in [`DecodedText::parse_error`].
pub fn decode_bytes(bytes: &[u8]) -> DecodedText {
    let (text, encoding, has_errors) = UTF_8.decode(bytes);
    let bom_length = Encoding::for_bom(bytes).map_or(0, |(_, length)| length);
    let mut text = text.into_owned();

    let error = if matches!(bytes, [0, 1..=127, ..] | [1..=127, 0, ..]) {
        Some(("not UTF-8: a NUL byte, as in UTF-16 without a BOM".to_owned(), text.find('\0')))
    } else if has_errors && encoding == UTF_8 {
        let body = &bytes[bom_length..];
        text = decode_preserving_invalid_bytes(body);
        let offset = str::from_utf8(body).err().map(|error| error.valid_up_to());
        Some(("not UTF-8: an invalid byte, as in a legacy encoding".to_owned(), offset))
    } else if has_errors {
        Some((format!("invalid {}", encoding.name()), text.find(char::REPLACEMENT_CHARACTER)))
    } else {
        None
    };

    let parse_error = error.map(|(cause, offset)| {
        ParseError::at_offset(
            format!("{cause}; save the file as UTF-8"),
            &text,
            offset.unwrap_or(0),
        )
    });
    DecodedText { text, parse_error, encoding, has_bom: bom_length > 0 }
}

/// Decodes UTF-8, mapping each invalid byte to the code point of the same value. With U+FFFD,
/// different criteria would have one digest, and a stamp would outlive a change to them.
fn decode_preserving_invalid_bytes(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().copied().map(char::from));
    }
    text
}

impl DecodedText {
    /// Encodes `text` with this file's encoding and BOM. Returns the encoding error, if the file
    /// has one, because its original bytes could not be reproduced.
    pub fn encode(&self, text: &str) -> Result<Vec<u8>, ParseError> {
        if let Some(error) = &self.parse_error {
            return Err(error.clone());
        }

        let text = if self.has_bom { format!("\u{feff}{text}") } else { text.to_owned() };
        Ok(if self.encoding == UTF_16LE {
            text.encode_utf16().flat_map(u16::to_le_bytes).collect()
        } else if self.encoding == UTF_16BE {
            text.encode_utf16().flat_map(u16::to_be_bytes).collect()
        } else {
            text.into_bytes()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reports_the_position_and_cause_of_an_encoding_error() {
        for (bytes, expected) in [
            (&b"\xef\xbf\xbd\ncaf\xe9"[..], "line 2, column 4: not UTF-8: an invalid byte"),
            (b"\xef\xbb\xbfa\xe9", "line 1, column 2: not UTF-8: an invalid byte"),
            (b"a\0b\0", "line 1, column 2: not UTF-8: a NUL byte"),
            (b"\0a\0b", "line 1, column 1: not UTF-8: a NUL byte"),
            (b"\xff\xfea\0\0\xd8", "line 1, column 2: invalid UTF-16LE"),
        ] {
            let decoded = decode_bytes(bytes);
            let message = decoded.encode(&decoded.text).unwrap_err().to_string();
            assert!(message.starts_with(expected), "{message}");
            assert!(message.ends_with("save the file as UTF-8"), "{message}");
        }
    }

    #[test]
    fn different_invalid_bytes_decode_to_different_text() {
        assert_ne!(decode_text(b"\xe4\xe0"), decode_text(b"\xed\xe5"));
    }
}
