//! Writes blobs to another directory as `git checkout` would, through a temporary index.

use std::path::Path;

use super::object_id::{Blob, ObjectId};
use super::subprocess::{Git, build_spawn_error};
use crate::error::Result;

/// Keeps git from writing a shared index, running a hook or skipping a path.
const TEMPORARY_INDEX_SETTINGS: &[&str] = &[
    "-c",
    "core.splitIndex=false",
    "-c",
    "core.hooksPath=/dev/null",
    "-c",
    "core.sparseCheckout=false",
];

impl Git {
    /// Returns, for each of `ids`, whether the repository has that object.
    pub fn find_objects(&self, ids: &[&ObjectId]) -> Result<Vec<bool>> {
        // A malformed id could be a revision expression, or contain a line break.
        let names = ids.iter().map(|id| if id.is_well_formed() { id.0.as_str() } else { "" });
        let request: String = names.flat_map(|name| [name, "\n"]).collect();
        let response = self.run_for_bytes(&["cat-file", "--batch-check"], request.as_bytes())?;
        let lines = String::from_utf8_lossy(&response);
        Ok(lines.lines().map(|line| !line.ends_with(" missing")).collect())
    }

    /// Writes `files` below `output_directory`, with git's filters and line-ending conversions.
    ///
    /// `attribute_files` are the tree's `.gitattributes` files. `index_path` is a temporary file
    /// that does not exist yet. Filter programs run in the real work tree, so they are never an
    /// older version.
    pub fn checkout_files(
        &self,
        files: &[(&str, &Blob)],
        attribute_files: &[(&str, &Blob)],
        output_directory: &Path,
        index_path: &Path,
    ) -> Result<()> {
        let entries: String = (files.iter().chain(attribute_files))
            .map(|(path, blob)| format!("{:o} {}\t{path}\0", blob.mode, blob.id.0))
            .collect();
        self.run_with_index(index_path, &["update-index", "-z", "--index-info"], &entries)?;

        let prefix = format!("--prefix={}/", output_directory.display());
        let paths: String = files.iter().flat_map(|(path, _)| [path, "\0"]).collect();
        self.run_with_index(index_path, &["checkout-index", "-f", "-z", &prefix, "--stdin"], &paths)
    }

    fn run_with_index(&self, index_path: &Path, arguments: &[&str], stdin: &str) -> Result<()> {
        let mut command = self.build_command(&[TEMPORARY_INDEX_SETTINGS, arguments].concat());
        let child = command.env("GIT_INDEX_FILE", index_path).spawn();
        let child = child.map_err(build_spawn_error)?;
        self.wait_for_success(child, arguments, stdin.as_bytes()).map(drop)
    }
}
