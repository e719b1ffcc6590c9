//! The capabilities of the terminal.

/// The range of colours that the terminal can display.
#[derive(Clone, Copy, PartialEq)]
pub enum ColorSupport {
    None,
    Ansi16,
    Ansi256,
    TrueColor,
}

/// The protocol that the terminal supports for inline images.
#[derive(Clone, Copy)]
pub enum ImageProtocol {
    None,
    Kitty,
    Iterm,
}

/// The terminal's capabilities and the user's editor command.
pub struct TerminalEnvironment {
    pub image_protocol: ImageProtocol,
    pub color_support: ColorSupport,
    pub is_ascii_only: bool,
    pub is_in_tmux: bool,
    /// Selects OSC 777 instead of OSC 9 for notifications. Sending both would duplicate some.
    pub should_use_osc_777: bool,
    pub editor: String,
}
