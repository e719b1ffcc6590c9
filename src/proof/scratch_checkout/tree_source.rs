//! Finds the content of a tree's files: in the work tree, in git, or in the local store.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use crate::error::{Error, Result};
use crate::fs::{SizeLimit, list_directory, read_bytes, resolve_path};
use crate::git::manifest::TreeManifest;
use crate::git::object_id::{Blob, ObjectId};
use crate::git::subprocess::Git;
use crate::project::workspace::Workspace;
use crate::secrets::credential_files::is_credential_file;
use crate::util::paths;

/// A submodule that is checked out in the work tree.
struct Submodule {
    git: Git,
    /// The id that the work tree's manifest has for it.
    id: ObjectId,
    files: TreeManifest,
}

/// The work tree as it was at one time, and the repositories that have its older versions.
pub(super) struct TreeSource<'a> {
    pub workspace: &'a Workspace,
    /// The real work tree, with no symlink in its path.
    pub project_root: PathBuf,
    /// The work tree's files, including those of its submodules.
    pub work_tree_files: TreeManifest,
    /// By path from the project root. Nested submodules are included.
    submodules: BTreeMap<String, Submodule>,
}

impl<'a> TreeSource<'a> {
    /// Reads the submodules that `work_tree_manifest` lists.
    pub fn new(workspace: &'a Workspace, work_tree_manifest: &TreeManifest) -> Result<Self> {
        let mut source = Self {
            workspace,
            project_root: resolve_path(workspace.root()),
            work_tree_files: TreeManifest::default(),
            submodules: BTreeMap::new(),
        };
        source.load_submodules("", work_tree_manifest)?;
        source.work_tree_files = source.expand_submodules(work_tree_manifest)?;
        Ok(source)
    }

    fn load_submodules(&mut self, prefix: &str, manifest: &TreeManifest) -> Result<()> {
        for (relative_path, id) in list_gitlinks(manifest) {
            let path = paths::join(prefix, relative_path);
            let root = self.project_root.join(&path);
            if root.join(".git").exists() {
                let git = Git::new(&root);
                let files = git.snapshot_work_tree()?.manifest;
                self.load_submodules(&path, &files)?;
                self.submodules.insert(path, Submodule { git, id, files });
            }
        }
        Ok(())
    }

    /// Returns `manifest` with each submodule replaced by its files at the recorded commit.
    ///
    /// A submodule that the work tree has and has not initialized stays as an entry. Returns an
    /// error if the content of any other is not available.
    pub fn expand_submodules(&self, manifest: &TreeManifest) -> Result<TreeManifest> {
        self.expand_below("", manifest)
    }

    fn expand_below(&self, prefix: &str, manifest: &TreeManifest) -> Result<TreeManifest> {
        let mut changes = Vec::new();
        for (relative_path, id) in list_gitlinks(manifest) {
            let path = paths::join(prefix, relative_path);
            let files = match self.submodules.get(&path) {
                Some(submodule) if submodule.id == id => submodule.files.clone(),
                Some(submodule) if submodule.git.find_objects(&[&id])? == [true] => {
                    submodule.git.read_manifest(&id)?
                }
                None if list_directory(&self.project_root.join(&path)).is_empty()
                    && !self.was_submodule_removed(&path) =>
                {
                    continue;
                }
                _ => {
                    return Err(Error::refused(
                        format!("submodule {path} is not available at {}", id.short()),
                        "Fetch that commit in the submodule.",
                    ));
                }
            };

            let files = self.expand_below(&path, &files)?;
            changes.push((relative_path.to_owned(), None));
            changes.extend(
                files.paths().map(|file| (paths::join(relative_path, file), files.get(file))),
            );
        }
        Ok(manifest.clone().with_changes(&changes))
    }

    /// While `work_tree_files` is still empty, the work tree itself is being expanded.
    fn was_submodule_removed(&self, path: &str) -> bool {
        self.work_tree_files.paths().next().is_some() && self.work_tree_files.get(path).is_none()
    }

    /// Returns the path of the innermost submodule that contains `path`, or `""`, and its git.
    pub fn find_repository(&self, path: &str) -> (&str, &Git) {
        let mut submodules = self.submodules.iter().rev();
        match submodules.find(|(prefix, _)| paths::is_within(path, prefix)) {
            Some((prefix, submodule)) => (prefix, &submodule.git),
            None => ("", &self.workspace.git),
        }
    }

    /// Returns whether the work tree's `path` was written or removed after `time`.
    pub fn was_modified_after(&self, path: &str, time: SystemTime) -> bool {
        let elapsed = time.duration_since(UNIX_EPOCH).unwrap_or_default();
        let threshold = (elapsed.as_secs().cast_signed(), i64::from(elapsed.subsec_nanos()));
        // A removal changes the nearest directory that remains.
        let file = self.project_root.join(path);
        let nearest = file.ancestors().find_map(|ancestor| Path::symlink_metadata(ancestor).ok());
        nearest.is_none_or(|metadata| (metadata.ctime(), metadata.ctime_nsec()) > threshold)
    }

    /// Returns the content of an uncommitted `blob` that was recorded for `path`.
    pub fn read_uncommitted(&self, path: &str, blob: &Blob) -> Result<Vec<u8>> {
        if let Some(content) = self.workspace.local_store.load_blob(&blob.id.0, |_| true) {
            return Ok(content);
        }

        // A credential file is recorded by hash only, so every tree gets the work tree's version.
        let content = read_bytes(&self.project_root.join(path), SizeLimit::BLOB).ok().flatten();
        let content = content.unwrap_or_default();
        if is_credential_file(path, &content) {
            return Ok(content);
        }

        Err(if self.work_tree_files.get(path).as_ref() == Some(blob) {
            Error::refused(
                format!("{path} was uncommitted, and changed while its copy was in use"),
                "Try again once the agent has committed, or has stopped.",
            )
        } else {
            Error::refused(
                format!("version {} of {path} is neither in git nor in the store", blob.id.short()),
                "In a partial clone, run `git fetch --refetch --no-filter`.",
            )
        })
    }
}

/// Returns the path and the commit of each submodule entry.
fn list_gitlinks(manifest: &TreeManifest) -> impl Iterator<Item = (&str, ObjectId)> {
    let entries = manifest.entries().filter(|(_, blob)| blob.mode == Blob::SUBMODULE);
    entries.map(|(path, blob)| (path, blob.id))
}
