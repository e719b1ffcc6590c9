//! Finds and reads the project's `.env` files, and redacts file content with them.

use std::collections::VecDeque;
use std::fs;
use std::path::Path;

use super::credential_files::is_dotenv_path;
use super::dotenv::EnvFile;
use super::redaction::Redactor;
use crate::fs::decode::{decode_text, is_binary};
use crate::fs::{SizeLimit, read_text_or_none};
use crate::project::workspace::Workspace;
use crate::util::paths;
use crate::util::paths::LOCAL_DIR;

/// Dependency and tool directories. Git's ignore rules are unusable here: they exclude `.env`.
const SKIPPED_DIRECTORIES: &[&str] =
    &[".git", "node_modules", "__pycache__", "site-packages", ".next", ".gradle", LOCAL_DIR];
/// Files that mark their directory as a build cache or a virtual environment.
const SKIP_MARKERS: &[&str] = &["CACHEDIR.TAG", "pyvenv.cfg"];
/// Bounds the search in a project that holds a data set. It is breadth-first.
const MAX_SEARCHED_ENTRIES: usize = 1_000_000;

impl Workspace {
    /// Returns a redactor for the `.env` files that the work tree has now.
    pub fn load_redactor(&self) -> Redactor {
        Redactor::from_env_files(&read_env_files(self.root()))
    }
}

/// Reads every `.env` file below `root`, ignored or not.
///
/// A file that cannot be read is skipped: the project's commands cannot print its values either.
pub fn read_env_files(root: &Path) -> Vec<EnvFile> {
    let mut files = Vec::new();
    let mut directories = VecDeque::from([root.to_owned()]);
    let mut entry_count = 0;
    while let Some(directory) = directories.pop_front()
        && entry_count < MAX_SEARCHED_ENTRIES
    {
        let entries: Vec<_> = fs::read_dir(&directory).into_iter().flatten().flatten().collect();
        entry_count += entries.len();
        let is_marker =
            |entry: &fs::DirEntry| SKIP_MARKERS.iter().any(|name| entry.file_name() == *name);
        if directory != root && entries.iter().any(is_marker) {
            continue;
        }

        let prefix = directory.strip_prefix(root).unwrap_or(&directory).to_string_lossy();
        for entry in entries {
            let name = entry.file_name().to_string_lossy().into_owned();
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                if !SKIPPED_DIRECTORIES.contains(&name.as_str()) {
                    directories.push_back(entry.path());
                }
            } else if is_dotenv_path(&paths::join(&prefix, &name))
                && let Some(text) = read_text_or_none(&entry.path(), SizeLimit::SOURCE)
            {
                files.push(EnvFile::parse(&name, &text));
            }
        }
    }
    files
}

/// Redacts a file's `content`. Content without a secret is returned byte for byte.
pub fn redact_content(redactor: &Redactor, mut content: Vec<u8>) -> Vec<u8> {
    if is_binary(&content) {
        redactor.redact_binary(&mut content);
        return content;
    }

    let mut text = decode_text(&content);
    if redactor.redact_in_place(&mut text) { text.into_bytes() } else { content }
}
