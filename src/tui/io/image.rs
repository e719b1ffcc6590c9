//! Shows an image inline if the terminal supports that, and in the desktop's viewer otherwise.

use std::io;
use std::path::Path;
use std::process::{Command, Stdio};

use base64::Engine;

use crate::tui::environment::ImageProtocol;

/// Returns the escape sequence that draws `file`, or `None` if it is unsupported or unreadable.
pub fn encode_inline_image(protocol: ImageProtocol, file: &Path) -> Option<String> {
    let is_png = file.extension()? == "png";
    let read_base64 =
        || Some(base64::engine::general_purpose::STANDARD.encode(std::fs::read(file).ok()?));

    match protocol {
        ImageProtocol::Kitty if is_png => Some(encode_kitty_image(&read_base64()?)),
        ImageProtocol::Iterm => Some(format!("\x1b]1337;File=inline=1:{}\x07", read_base64()?)),
        ImageProtocol::Kitty | ImageProtocol::None => None,
    }
}

/// Splits `encoded` into chunks of at most 4,096 bytes. All but the last set the `m=1` flag.
fn encode_kitty_image(encoded: &str) -> String {
    const CHUNK_BYTES: usize = 4096;
    let encode_chunk = |start: usize| {
        let keys = if start == 0 { "a=T,f=100,q=2," } else { "" };
        let end = encoded.len().min(start + CHUNK_BYTES);
        let has_more = start + CHUNK_BYTES < encoded.len();
        format!("\x1b_G{keys}m={};{}\x1b\\", u8::from(has_more), &encoded[start..end])
    };
    (0..encoded.len()).step_by(CHUNK_BYTES).map(encode_chunk).collect()
}

/// Opens `file` in the desktop's default viewer without waiting for it.
pub fn open_external_viewer(file: &Path) -> io::Result<()> {
    let mut viewer = Command::new(if cfg!(target_os = "macos") { "open" } else { "xdg-open" });
    viewer.arg(file).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());

    // Some viewers block until they are closed, so a thread reaps the child.
    let mut child = viewer.spawn()?;
    std::thread::spawn(move || child.wait());
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_kitty_image_is_split_into_chunks() {
        let sequence = encode_kitty_image(&"A".repeat(4100));
        assert!(sequence.starts_with("\x1b_Ga=T,f=100,q=2,m=1;AAAA"));
        assert!(sequence.ends_with("A\x1b\\\x1b_Gm=0;AAAA\x1b\\"));
    }
}
