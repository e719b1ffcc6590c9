//! The tail of a command's output, as the text that a terminal would show.

use std::num::NonZeroU16;

use crate::secrets::redaction::Redactor;

const MAX_TAIL_BYTES: usize = 32 << 10;
const TERMINAL_ROWS: NonZeroU16 = NonZeroU16::MIN.saturating_add(399);
const TERMINAL_COLUMNS: NonZeroU16 = NonZeroU16::MIN.saturating_add(199);
/// Marks a line that starts or ends in the middle.
const ELLIPSIS: char = '…';
/// How much of a truncated line may hold the rest of a secret whose name or prefix was cut off.
const TRUNCATION_MARGIN_BYTES: usize = 512;

/// A bounded buffer of a command's most recent output.
#[derive(Default)]
pub struct OutputTail {
    tail: Vec<u8>,
}

impl OutputTail {
    /// Appends `bytes`, discarding old output if the buffer is too large.
    pub fn push(&mut self, bytes: &[u8]) {
        if self.tail.len() > 16 * MAX_TAIL_BYTES {
            self.tail.drain(..self.tail.len() - 2 * MAX_TAIL_BYTES);
        }
        self.tail.extend_from_slice(bytes);
    }

    /// Returns whether `text` occurs in or just before the last `new_byte_count` bytes.
    pub fn recently_contains(&self, text: &str, new_byte_count: usize) -> bool {
        let recent =
            &self.tail[self.tail.len().saturating_sub(new_byte_count + text.len() + 256)..];
        // The expected line often contains color codes.
        contains_affirmed_phrase(
            &anstream::adapter::strip_str(&String::from_utf8_lossy(recent)).to_string(),
            text,
        )
    }

    /// Renders the tail without colors, and with only the final state of a rewritten progress line.
    /// A truncated first line starts with an ellipsis.
    pub fn render_text(&self) -> String {
        let start = self.tail.len().saturating_sub(MAX_TAIL_BYTES);
        let mut all_lines = self.tail[start..].rsplit(|byte| *byte == b'\n');
        let mut lines: Vec<&[u8]> = all_lines.by_ref().take(TERMINAL_ROWS.get().into()).collect();
        lines.reverse();
        let is_truncated = all_lines.next().is_none() && start > 0 && self.tail[start - 1] != b'\n';

        // A wrapped line that scrolled off the screen would be truncated unmarked.
        let bytes = lines.join(&b"\r\n"[..]);
        let width = bytes.len() + 7 * memchr::memchr_iter(b'\t', &bytes).count();
        let wrapped_rows =
            u16::try_from(width / usize::from(TERMINAL_COLUMNS.get())).unwrap_or(u16::MAX);
        let mut terminal =
            vt100::Parser::new(TERMINAL_ROWS.saturating_add(wrapped_rows), TERMINAL_COLUMNS, 0);
        terminal.process(&bytes);

        let contents = terminal.screen().contents();
        is_truncated.then_some(ELLIPSIS).into_iter().chain(contents.trim_end().chars()).collect()
    }
}

/// Redacts `tail`, a command's output so far, including a secret that either end cuts in two.
pub fn redact_tail(redactor: &Redactor, tail: &str) -> String {
    let mut text = format!("{tail}{ELLIPSIS}");
    redactor.redact_in_place(&mut text);
    let text = text.strip_suffix(ELLIPSIS).unwrap_or(&text);
    let Some(truncated) = text.strip_prefix(ELLIPSIS) else { return text.to_owned() };

    // Cutting again is safe, because every complete secret is redacted by now.
    let line_end = truncated.find('\n').unwrap_or(truncated.len());
    let margin = truncated.ceil_char_boundary(TRUNCATION_MARGIN_BYTES).min(line_end);
    let is_separator =
        |character: char| !character.is_alphanumeric() && !"+/_-.".contains(character);
    let token_length = truncated[margin..line_end].find(is_separator).unwrap_or(0);
    format!("{ELLIPSIS}{}", &truncated[margin + token_length..])
}

/// Returns whether `text` occurs as complete words and not negated, unlike "not ready".
fn contains_affirmed_phrase(output: &str, text: &str) -> bool {
    let are_both_letters = |a: Option<char>, b: Option<char>| {
        [a, b].iter().all(|c| c.is_some_and(|c| c.is_ascii_alphabetic()))
    };

    output.match_indices(text).any(|(start, _)| {
        let before = &output[..start];
        let after = &output[start + text.len()..];
        let is_negated = ["not ", "not yet ", "n't "]
            .iter()
            .any(|negation| before.to_lowercase().ends_with(negation));
        !is_negated
            && !are_both_letters(before.chars().next_back(), text.chars().next())
            && !are_both_letters(text.chars().next_back(), after.chars().next())
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::secrets::dotenv::EnvFile;

    #[test]
    fn secret_truncated_by_the_limit_is_redacted() {
        let redactor =
            Redactor::from_env_files(&[EnvFile::parse(".env", "DB_PASS=Blue Moon 4711")]);
        let token = ["k7Qz2LmX9v", "Rt4BnW8cYd"].concat();
        for (line, fragment) in
            [("Blue Moon 4711".into(), "4711"), (format!("API_KEY={token}"), "W8cYd")]
        {
            for separator in ["\n", " "] {
                for cut in 0..line.len() {
                    let mut output = OutputTail::default();
                    let filler =
                        &"word ".repeat(MAX_TAIL_BYTES)[..MAX_TAIL_BYTES - (line.len() - cut) - 5];
                    output.push(format!("start\n{line}{separator}{filler} end").as_bytes());

                    let text = redact_tail(&redactor, &output.render_text());
                    assert!(!text.contains(fragment), "{line} at {cut}");
                    assert!(text.ends_with(" end") && text.len() > MAX_TAIL_BYTES - 1024);
                }
            }
        }
        assert_eq!(redact_tail(&redactor, "got Blue Moon 47"), "got ••••••");
    }

    #[test]
    fn ready_line_matches_only_complete_words() {
        for (output, expected) in [
            ("[web] ready, on 3000", true),
            ("ready", true),
            ("already in use", false),
            ("readying", false),
            ("db is NOT ready", false),
        ] {
            assert_eq!(contains_affirmed_phrase(output, "ready"), expected, "{output}");
        }
    }
}
