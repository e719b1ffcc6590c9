//! Styled text, and the themes that map style roles to colours.

pub mod markdown;
pub mod text;
pub mod theme;
