//! The side effects of a tool call, independent of the tool.

use std::path::{Path, PathBuf};

use crate::clients::patch::{list_unified_diff_paths, parse_file_patches};

/// The placeholder for a part of a word that is known only at run time.
pub const UNKNOWN_VALUE: &str = "\u{1}";

/// An effect that a tool call would have.
#[derive(Clone, Debug, PartialEq)]
pub enum SideEffect {
    Write(PathBuf),
    /// Removes the path recursively.
    Remove(PathBuf),
    Read(PathBuf),
    /// Reads a directory recursively.
    ReadRecursive(PathBuf),
    /// Code that cannot be interpreted, and is checked by the paths that it mentions.
    OpaqueScript(String),
    /// `git clean -x` or `git stash --all` in `directory`.
    RemoveIgnored {
        directory: PathBuf,
        keeps_hook_config: bool,
    },
    /// A program and its arguments.
    Execute(Vec<String>),
    /// An unknown effect that may modify anything. It is denied during a pause.
    Unknown,
    /// A command is left running in the background.
    Background,
}

/// Returns the effects of applying the patch `text`, mapping its paths with `resolve`.
pub fn collect_patch_effects(text: &str, resolve: &dyn Fn(&str) -> PathBuf) -> Vec<SideEffect> {
    let files = parse_file_patches(text);
    let unified_diff_paths =
        if files.is_empty() { list_unified_diff_paths(text) } else { Vec::new() };
    let paths = files
        .iter()
        .flat_map(|file| [Some(file.path), file.moved_to])
        .flatten()
        .chain(unified_diff_paths);
    paths.map(|path| SideEffect::Write(resolve(path))).chain([SideEffect::Unknown]).collect()
}

/// Resolves a tool's `path` argument against `cwd` and `home`. `\` is also a separator.
pub fn resolve_tool_path(path: &str, cwd: &Path, home: &Path) -> PathBuf {
    let path = path.strip_prefix("file://").unwrap_or(path).replace('\\', "/");
    path.strip_prefix("~/").map_or_else(|| cwd.join(&path), |rest| home.join(rest))
}
