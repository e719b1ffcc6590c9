//! Runs the one-time migration that makes existing stores private and removes their secrets.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use super::workspace::Workspace;
use crate::error::Result;
use crate::fs::private::restrict_permissions;
use crate::fs::{build_io_error, list_directory, lock_directory, resolve_path};
use crate::git::object_id::ObjectId;
use crate::git::objects::ObjectReader;
use crate::git::work_tree::compute_blob_id;
use crate::secrets::credential_files::is_credential_file;
use crate::secrets::loader::redact_content;
use crate::store::migration::{DocumentRedactor, mark_migrated, needs_migration};
use crate::store::stamped_content::{ContentReference, StampedContentStore};
use crate::util::digest::Digest;

impl Workspace {
    /// Migrates the stores of this repository's worktrees, and the reviewer's, unless that is done.
    ///
    /// The hook never calls this. A directory that fails, such as a read-only sandbox mount, stays
    /// unmarked, and the next command retries it.
    pub fn migrate_stores(&self) {
        let [_, repository, _] = self.reviewer_store.watched_directories();
        let is_reviewer_pending = needs_migration(&repository);
        if is_reviewer_pending {
            _ = self.migrate_reviewer_store(&repository);
        }
        if self.migrate_local_store() || is_reviewer_pending {
            for worktree in self.list_other_worktrees() {
                worktree.migrate_local_store();
            }
        }
    }

    /// Migrates the local store, and returns whether any of its directories was pending.
    fn migrate_local_store(&self) -> bool {
        let mut pending = self.local_store.list_directories();
        pending.retain(|directory| needs_migration(directory));
        if pending.is_empty() {
            return false;
        }

        let redactor = self.load_redactor();
        for directory in pending {
            let redact = |content| redact_content(&redactor, content);
            _ = self.local_store.migrate_directory(directory, &redactor, redact);
        }
        true
    }

    fn migrate_reviewer_store(&self, repository: &Path) -> Result<()> {
        let restricted = [self.dirs.config_directory(), self.dirs.state_directory()].map(|root| {
            restrict_permissions(&resolve_path(&root), None)
                .map_err(|error| build_io_error("restrict access to", &root, &error))
        });

        // Remove credentials from other projects' stores too, since they may never be opened again.
        let head = ObjectReader::new(&self.git).resolve_head();
        let repositories = repository.parent().unwrap_or(repository);
        for other in list_directory(repositories).iter().map(|name| repositories.join(name)) {
            if other != repository && needs_migration(&other) {
                _ = remove_credential_copies(&StampedContentStore::in_repository(&other), None);
            }
        }
        remove_credential_copies(&self.reviewer_store.stamped_content(), head.as_ref())?;

        let redactor = self.load_redactor();
        let _lock = lock_directory(repository)?;
        for path in
            [self.reviewer_store.test_selections().path(), self.reviewer_store.evaluations().path()]
        {
            DocumentRedactor::new(&redactor).redact_file(path)?;
        }
        restricted.into_iter().collect::<Result<()>>()?;
        mark_migrated(repository)
    }
}

/// Deletes the copies of credential files in `store`, and leaves references in their place.
///
/// With `head`, which determines the repository's object format, every other copy also gets a
/// reference, so that it can be deleted once it is committed.
fn remove_credential_copies(store: &StampedContentStore, head: Option<&ObjectId>) -> Result<()> {
    let mut paths_by_digest: HashMap<Digest, Vec<String>> = HashMap::new();
    for tree in store.list_trees() {
        for (path, digest) in tree.read_or_default().unwrap_or_default() {
            if let Some(digest) = digest {
                paths_by_digest.entry(digest).or_default().push(path);
            }
        }
    }

    let existing_references = store.references().read_or_default()?;
    let mut references = BTreeMap::new();
    for digest in store.list_copies() {
        let Some(content) = store.read_copy(&digest) else { continue };
        // A copy stays if any other file has the same content.
        let is_credential = paths_by_digest
            .get(&digest)
            .is_some_and(|paths| paths.iter().all(|path| is_credential_file(path, &content)));
        if is_credential || head.is_some() && !existing_references.contains_key(&digest) {
            let blob = compute_blob_id(&content, head);
            references.insert(digest, ContentReference { blob, is_credential });
        }
    }
    if references.is_empty() {
        return Ok(());
    }

    store.references().update(|stored| stored.extend(references.clone()))?;
    references.retain(|_, reference| reference.is_credential);
    references.keys().try_for_each(|digest| store.remove_copy(digest))
}
