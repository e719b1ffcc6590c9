//! Splits chunked process output into lines without escape sequences.

/// The middle of a longer line is dropped. The tail is retained, since it can hold a result.
const MAX_HEAD_BYTES: usize = 4 << 10;
const MAX_TAIL_BYTES: usize = 1 << 10;

/// Buffers the incomplete last line of a byte stream.
#[derive(Default)]
pub struct LineBuffer {
    partial_line: Vec<u8>,
}

impl LineBuffer {
    /// Calls `on_line` for each line that `bytes` completes.
    pub fn push(&mut self, bytes: &[u8], mut on_line: impl FnMut(&str)) {
        for chunk in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.partial_line.extend_from_slice(chunk);
            if self.partial_line.len() > MAX_HEAD_BYTES + MAX_TAIL_BYTES {
                self.partial_line.drain(MAX_HEAD_BYTES..self.partial_line.len() - MAX_TAIL_BYTES);
            }
            if !chunk.ends_with(b"\n") {
                continue;
            }

            let line = String::from_utf8_lossy(&self.partial_line);
            // A progress line overwrites itself with `\r`, so only its final state is used.
            let line = line.trim_end().rsplit('\r').next().unwrap_or_default();
            if line.contains('\x1b') {
                on_line(anstream::adapter::strip_str(line).to_string().trim_end());
            } else {
                on_line(line);
            }
            self.partial_line.clear();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_independent_of_color_line_endings_and_chunk_size() {
        let output = "\x1b[32m3 passed\x1b[0m\r\n10%\r100%\nünd\n".as_bytes();
        for size in [1, 5, output.len()] {
            let mut buffer = LineBuffer::default();
            let mut actual_lines = Vec::new();
            for chunk in output.chunks(size) {
                buffer.push(chunk, |line| actual_lines.push(line.to_owned()));
            }
            assert_eq!(actual_lines, ["3 passed", "100%", "ünd"]);
        }
    }

    #[test]
    fn long_line_keeps_its_end() {
        let mut last_line = String::new();
        let output = format!("{}--- FAIL: TestAdds\n", "x".repeat(100_000));

        LineBuffer::default().push(output.as_bytes(), |line| last_line = line.to_owned());

        assert!(last_line.len() < 6000 && last_line.ends_with("x--- FAIL: TestAdds"));
    }
}
