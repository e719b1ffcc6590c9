//! Parses a file in bounded time.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use tree_sitter::{ParseOptions, ParseState, Parser, Tree};

use super::language::LanguageSupport;
use super::languages::LANGUAGES;
use super::outline::OutlineError;
use crate::util::paths;

const MAX_SOURCE_BYTES: usize = 1 << 20;
const MAX_TREE_DEPTH: u32 = 250;
/// Recovering from errors can take far longer than a file's size suggests.
const PARSE_TIMEOUT: Duration = Duration::from_secs(2);

/// Returns the language and grammar for the extension of `path`.
pub(super) fn detect_language(
    path: &str,
) -> Result<(&'static dyn LanguageSupport, tree_sitter::Language), OutlineError> {
    let with_grammar = |language: &&'static dyn LanguageSupport| {
        Some((*language, language.grammar(paths::extension(path))?))
    };
    LANGUAGES.iter().find_map(with_grammar).ok_or(OutlineError::UnsupportedLanguage)
}

/// Parses `source` in the language of `path`. The tree may contain error nodes.
pub fn parse_source(
    path: &str,
    source: &str,
) -> Result<(&'static dyn LanguageSupport, Tree), OutlineError> {
    let (language, grammar) = detect_language(path)?;
    if source.len() > MAX_SOURCE_BYTES {
        return Err(OutlineError::LimitExceeded);
    }

    let mut parser = Parser::new();
    parser.set_language(&grammar).map_err(|_| OutlineError::UnsupportedLanguage)?;

    let started = Instant::now();
    let mut check_timeout = |_: &ParseState| match started.elapsed() < PARSE_TIMEOUT {
        true => ControlFlow::Continue(()),
        false => ControlFlow::Break(()),
    };
    let options = ParseOptions::new().progress_callback(&mut check_timeout);
    let mut read_chunk = |offset: usize, _| source.as_bytes().get(offset..).unwrap_or_default();

    let tree = parser.parse_with_options(&mut read_chunk, None, Some(options));
    Ok((language, tree.filter(|tree| !is_too_deep(tree)).ok_or(OutlineError::LimitExceeded)?))
}

fn is_too_deep(tree: &Tree) -> bool {
    let mut cursor = tree.walk();
    let mut depth = 0;
    loop {
        // A node with few descendants cannot be deep.
        let may_exceed_depth = cursor.node().descendant_count() as u32 + depth > MAX_TREE_DEPTH;
        if may_exceed_depth && cursor.goto_first_child() {
            depth += 1;
            if depth > MAX_TREE_DEPTH {
                return true;
            }
            continue;
        }
        while !cursor.goto_next_sibling() {
            if !cursor.goto_parent() {
                return false;
            }
            depth -= 1;
        }
    }
}
