//! The versioned JSON documents that make up the reviewer's store and the local store.

use std::marker::PhantomData;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::fs::private::PRIVATE_FILE_MODE;
use crate::fs::{
    DirectoryLock, SizeLimit, build_io_error, lock_directory, read_utf8, write_private,
    write_with_mode,
};
use crate::util::time::UnixMillis;

/// The format version written to each document. Documents with a higher one are rejected.
pub const STORE_FORMAT_VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
struct DocumentEnvelope<T> {
    format: u64,
    /// Set only for documents with a backup, to determine which copy is newer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(rename = "written")]
    written_at: Option<UnixMillis>,
    data: T,
}

#[derive(Deserialize)]
struct DocumentHeader {
    format: u64,
}

enum StorageMode {
    /// In the reviewer's store: synced to disk, private, and an error if corrupt.
    Durable,
    /// Advisory, in this git-ignored directory of the work tree.
    GitIgnored(PathBuf),
    /// Advisory, in the git directory.
    GitDirectory,
}

/// A handle to a JSON file that stores a `T`.
pub struct JsonDocument<T> {
    path: PathBuf,
    storage_mode: StorageMode,
    /// A copy in the git directory, which `git clean -x` and `git stash --all` do not remove.
    backup_path: Option<PathBuf>,
    content: PhantomData<T>,
}

impl<T: Serialize + DeserializeOwned> JsonDocument<T> {
    /// Creates a handle to a document of the reviewer's store.
    pub(super) fn new_durable(path: PathBuf) -> Self {
        Self { path, storage_mode: StorageMode::Durable, backup_path: None, content: PhantomData }
    }

    /// Creates a handle to the advisory document `name` in `store_directory`.
    pub(super) fn new_advisory(store_directory: PathBuf, name: &str) -> Self {
        Self {
            path: store_directory.join(name),
            storage_mode: StorageMode::GitIgnored(store_directory),
            backup_path: None,
            content: PhantomData,
        }
    }

    /// Creates a handle to an advisory document in the git directory.
    pub(super) fn new_in_git_directory(path: PathBuf) -> Self {
        Self { storage_mode: StorageMode::GitDirectory, ..Self::new_durable(path) }
    }

    /// Sets the path of the backup copy.
    pub(super) fn with_backup_path(self, backup_path: Option<PathBuf>) -> Self {
        Self { backup_path, ..self }
    }

    /// Returns the path of the primary copy.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Deletes the primary copy.
    pub fn remove(&self) -> Result<()> {
        std::fs::remove_file(&self.path)
            .map_err(|error| build_io_error("remove", &self.path, &error))
    }

    /// Reads the newer of the primary and backup copies, or returns `None` if there is neither.
    pub fn read(&self) -> Result<Option<T>> {
        let primary = self.read_envelope(&self.path)?;
        let backup = self
            .backup_path
            .as_deref()
            .map_or(Ok(None), |backup_path| self.read_envelope(backup_path))?;

        // A stash or a restored backup can reinstate an older primary copy.
        let latest = match (primary, backup) {
            (Some(primary), Some(backup)) if backup.written_at > primary.written_at => Some(backup),
            (primary, backup) => primary.or(backup),
        };
        Ok(latest.map(|envelope| envelope.data))
    }

    /// Returns an error if the file exists, but neither it nor its backup can be parsed.
    pub fn detect_corruption(&self) -> Option<Error> {
        let is_corrupt = self.path.exists() && matches!(self.read(), Ok(None));
        let fix = "What it held is lost. The next run of a check writes it again.";
        is_corrupt.then(|| Error::input(format!("{} is damaged", self.path.display()), fix))
    }

    /// Reads only the primary copy.
    pub(super) fn read_primary(&self) -> Result<Option<T>> {
        Ok(self.read_envelope(&self.path)?.map(|envelope| envelope.data))
    }

    /// Reads only the backup copy.
    pub(super) fn read_backup(&self) -> Result<Option<T>> {
        let Some(backup_path) = &self.backup_path else { return Ok(None) };
        Ok(self.read_envelope(backup_path)?.map(|envelope| envelope.data))
    }

    /// Writes the latest data to the backup copy.
    pub(super) fn sync_backup(&self) -> Result<()> {
        self.read()?.map_or(Ok(()), |data| self.write_backup(&data))
    }

    /// Writes `data` to the backup copy, if the document has one.
    pub(super) fn write_backup(&self, data: &T) -> Result<()> {
        self.backup_path
            .as_ref()
            .map_or(Ok(()), |backup_path| write_private(backup_path, self.encode(data)?))
    }

    fn encode(&self, data: &T) -> Result<String> {
        let envelope = DocumentEnvelope {
            format: STORE_FORMAT_VERSION,
            written_at: self.backup_path.as_ref().map(|_| UnixMillis::now()),
            data,
        };
        let text = serde_json::to_string(&envelope);
        Ok(text.map_err(|error| build_io_error("write", &self.path, &error.into()))? + "\n")
    }

    fn prepare_directory(&self) -> Result<()> {
        match &self.storage_mode {
            StorageMode::GitIgnored(store_directory) => create_ignored_directory(store_directory),
            StorageMode::Durable | StorageMode::GitDirectory => Ok(()),
        }
    }

    fn read_envelope(&self, path: &Path) -> Result<Option<DocumentEnvelope<T>>> {
        let Some(text) = read_utf8(path, SizeLimit::STORE)? else { return Ok(None) };

        let display_path = path.display();
        match serde_json::from_str::<DocumentEnvelope<T>>(&text) {
            Ok(envelope) if envelope.format <= STORE_FORMAT_VERSION => Ok(Some(envelope)),
            _ if serde_json::from_str::<DocumentHeader>(&text)
                .is_ok_and(|header| header.format > STORE_FORMAT_VERSION) =>
            {
                Err(Error::input(
                    format!("{display_path} was written by a newer countersign"),
                    "Upgrade countersign.",
                ))
            }
            // Advisory data can be regenerated, and its corruption must never block the agent.
            _ if !matches!(self.storage_mode, StorageMode::Durable) => Ok(None),
            _ => Err(Error::input(
                format!("{display_path} is damaged"),
                "Restore it from a backup, or move it away and run `countersign init`.",
            )),
        }
    }

    /// Writes `data` to the primary copy and, if possible, to the backup copy.
    pub fn write(&self, data: &T) -> Result<()> {
        let text = self.encode(data)?;
        if matches!(self.storage_mode, StorageMode::Durable) {
            return write_with_mode(&self.path, text, PRIVATE_FILE_MODE);
        }

        self.prepare_directory()?;
        write_private(&self.path, &text)?;
        // A client's sandbox may make the git directory read-only. The hook runs outside the
        // sandbox, and syncs the backup before the work tree is cleaned.
        if let Some(backup_path) = &self.backup_path {
            _ = write_private(backup_path, text);
        }
        Ok(())
    }
}

impl<T: Serialize + DeserializeOwned + Default> JsonDocument<T> {
    /// Reads the document, or returns the default value if it does not exist.
    pub fn read_or_default(&self) -> Result<T> {
        Ok(self.read()?.unwrap_or_default())
    }

    /// Locks the document's directory.
    pub(super) fn lock(&self) -> Result<DirectoryLock> {
        self.prepare_directory()?;
        lock_directory(self.path.parent().unwrap_or(&self.path))
    }

    /// Applies `modify` to the document under the directory lock, and returns its result.
    pub fn update<R>(&self, modify: impl FnOnce(&mut T) -> R) -> Result<R> {
        let _lock = self.lock()?;
        let mut data = self.read_or_default()?;
        let result = modify(&mut data);
        self.write(&data)?;
        Ok(result)
    }
}

/// Creates `directory` with a `.gitignore` that ignores all of its content.
pub(super) fn create_ignored_directory(directory: &Path) -> Result<()> {
    if directory.is_symlink() {
        return Err(Error::input(
            format!("{} is a symlink", directory.display()),
            "Remove it: countersign writes there.",
        ));
    }
    let gitignore_path = directory.join(".gitignore");
    if gitignore_path.exists() { Ok(()) } else { write_private(&gitignore_path, "*\n") }
}
