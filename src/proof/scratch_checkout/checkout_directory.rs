//! Makes a directory contain exactly the files of a manifest, and writes only those that differ.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::fs::{File, Metadata};
use std::io::Write;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

use super::tree_source::TreeSource;
use crate::error::Result;
use crate::fs::temp_dir::force_remove_directory;
use crate::fs::{build_io_error, is_not_found};
use crate::git::manifest::TreeManifest;
use crate::git::object_id::Blob;
use crate::git::objects::init_repository;
use crate::util::parallel::map_in_parallel;
use crate::util::paths;

/// The fewest files for which another thread is started.
const MIN_FILES_PER_THREAD: usize = 100;

/// Changes when a file is written, replaced or given another mode.
#[derive(Clone, Copy, PartialEq)]
struct StatSignature {
    inode: u64,
    change_seconds: i64,
    change_nanoseconds: i64,
}

impl From<&Metadata> for StatSignature {
    fn from(metadata: &Metadata) -> Self {
        Self {
            inode: metadata.ino(),
            change_seconds: metadata.ctime(),
            change_nanoseconds: metadata.ctime_nsec(),
        }
    }
}

#[derive(Clone)]
struct WrittenFile {
    blob: Blob,
    signature: StatSignature,
}

struct PendingFile<'a> {
    path: &'a str,
    blob: Blob,
}

/// The directory of a scratch checkout.
pub(super) struct CheckoutDirectory {
    pub root: PathBuf,
    /// Whether absolute symlinks into the real tree are redirected to `root`.
    redirects_symlinks: bool,
    written_files: HashMap<String, WrittenFile>,
    /// When the work tree was first copied. The agent may have edited it since.
    first_copy_time: Option<SystemTime>,
}

impl CheckoutDirectory {
    /// Creates the state for the empty directory `root`.
    pub fn new(root: PathBuf, redirects_symlinks: bool) -> Self {
        Self { root, redirects_symlinks, written_files: HashMap::new(), first_copy_time: None }
    }

    /// Makes the directory contain `manifest`, whose submodules are expanded, and an empty `.git`.
    ///
    /// Everything that an earlier run wrote is removed. Each new file gets the current time, so
    /// that a build tool never takes the output of another tree for up to date.
    pub fn switch_to(&mut self, manifest: &TreeManifest, source: &TreeSource) -> Result<()> {
        let mut unchanged_files = HashMap::new();
        self.remove_stale_entries("", manifest, &mut unchanged_files)
            .map_err(|error| build_io_error("clean", &self.root, &error))?;
        self.written_files = unchanged_files;
        // A test that asks git for the root must not find another repository.
        init_repository(&self.root)?;

        let pending_files = self.create_directories(manifest)?;
        let previous_copy_time = self.first_copy_time;
        self.first_copy_time.get_or_insert_with(SystemTime::now);
        let (current_files, older_files): (Vec<_>, Vec<_>) =
            pending_files.into_iter().partition(|file| {
                source.work_tree_files.get(file.path).as_ref() == Some(&file.blob)
                    && previous_copy_time
                        .is_none_or(|time| !source.was_modified_after(file.path, time))
            });

        let copy_results = map_in_parallel(&current_files, MIN_FILES_PER_THREAD, |file| {
            self.copy_from_work_tree(file, &source.project_root)
        });
        for (file, result) in current_files.into_iter().zip(copy_results) {
            match result {
                // A sparse checkout lacks the file too.
                Err(error) if is_not_found(&error) => {}
                result => self.record_file(file, result, source)?,
            }
        }

        self.write_older_files(&older_files, manifest, source)?;
        for file in older_files {
            let metadata = self.root.join(file.path).symlink_metadata();
            self.record_file(file, metadata.map(|metadata| (&metadata).into()), source)?;
        }
        Ok(())
    }

    /// Removes all below `directory` that differs from `manifest`, and returns whether any remains.
    fn remove_stale_entries(
        &self,
        directory: &str,
        manifest: &TreeManifest,
        unchanged_files: &mut HashMap<String, WrittenFile>,
    ) -> io::Result<bool> {
        let mut has_entries = false;
        for entry in fs::read_dir(self.root.join(directory))? {
            let entry = entry?;
            let path = paths::join(directory, &entry.file_name().to_string_lossy());
            let metadata = entry.metadata()?;
            let unchanged_file = self.written_files.get(&path).filter(|file| {
                file.signature == (&metadata).into()
                    && manifest.get(&path).as_ref() == Some(&file.blob)
            });

            if let Some(file) = unchanged_file {
                unchanged_files.insert(path, file.clone());
                has_entries = true;
            } else if !metadata.is_dir() {
                fs::remove_file(entry.path())?;
            } else {
                match self.remove_stale_entries(&path, manifest, unchanged_files) {
                    Ok(true) => has_entries = true,
                    Ok(false) => fs::remove_dir(entry.path())?,
                    // A run left the directory unreadable or read-only.
                    Err(_) => {
                        unchanged_files.retain(|file_path, _| !paths::is_within(file_path, &path));
                        force_remove_directory(&entry.path())?;
                    }
                }
            }
        }
        Ok(has_entries)
    }

    /// Creates the directories for the missing files of `manifest`, and returns those files.
    fn create_directories<'m>(&self, manifest: &'m TreeManifest) -> Result<Vec<PendingFile<'m>>> {
        let mut pending_files = Vec::new();
        let mut last_directory = "";
        for (path, blob) in manifest.entries() {
            if self.written_files.contains_key(path) || !is_safe_path(path, manifest) {
                continue;
            }

            // As in a checkout, a submodule that is not initialized is an empty directory.
            let is_submodule = blob.mode == Blob::SUBMODULE;
            let directory = if is_submodule { path } else { paths::parent(path) };
            if directory != last_directory {
                last_directory = directory;
                let directory = self.root.join(directory);
                fs::create_dir_all(&directory)
                    .map_err(|error| build_io_error("create", &directory, &error))?;
            }
            if !is_submodule {
                pending_files.push(PendingFile { path, blob });
            }
        }
        Ok(pending_files)
    }

    fn copy_from_work_tree(
        &self,
        file: &PendingFile,
        project_root: &Path,
    ) -> io::Result<StatSignature> {
        let source_path = project_root.join(file.path);
        let target_path = self.root.join(file.path);
        if file.blob.mode == Blob::SYMLINK && source_path.is_symlink() {
            symlink(source_path.read_link()?, &target_path)?;
            return Ok((&target_path.symlink_metadata()?).into());
        }

        // `fs::copy` would keep the source's modification time on macOS.
        let mut source_file = File::open(source_path)?;
        let mut target_file = create_file(&target_path, source_file.metadata()?.mode())?;
        io::copy(&mut source_file, &mut target_file)?;
        Ok((&target_file.metadata()?).into())
    }

    /// Writes `files` from the repository that has each, or else from the local store.
    fn write_older_files(
        &self,
        files: &[PendingFile],
        manifest: &TreeManifest,
        source: &TreeSource,
    ) -> Result<()> {
        let attribute_files: Vec<PendingFile> = (manifest.entries())
            .filter(|(path, _)| paths::file_name(path) == ".gitattributes")
            .map(|(path, blob)| PendingFile { path, blob })
            .collect();
        let mut files_by_repository: BTreeMap<&str, Vec<&PendingFile>> = BTreeMap::new();
        for file in files {
            files_by_repository.entry(source.find_repository(file.path).0).or_default().push(file);
        }

        for (prefix, files) in files_by_repository {
            let (_, git) = source.find_repository(files[0].path);
            let ids: Vec<_> = files.iter().map(|file| &file.blob.id).collect();
            let mut committed_files = Vec::new();
            for (file, is_in_git) in files.into_iter().zip(git.find_objects(&ids)?) {
                if is_in_git {
                    committed_files.push(file.to_relative_entry(prefix));
                } else {
                    self.write_uncommitted_file(file, source)?;
                }
            }

            let attribute_entries: Vec<_> = (attribute_files.iter())
                .filter(|file| source.find_repository(file.path).0 == prefix)
                .map(|file| file.to_relative_entry(prefix))
                .collect();
            let index_path = self.root.join(".git/checkout-index");
            let output_directory = self.root.join(prefix);
            git.checkout_files(
                &committed_files,
                &attribute_entries,
                &output_directory,
                &index_path,
            )?;
            fs::remove_file(&index_path)
                .or_else(ignore_absence)
                .map_err(|error| build_io_error("remove", &index_path, &error))?;
        }
        Ok(())
    }

    fn write_uncommitted_file(&self, file: &PendingFile, source: &TreeSource) -> Result<()> {
        let content = source.read_uncommitted(file.path, &file.blob)?;
        let target_path = self.root.join(file.path);
        let result = match file.blob.mode {
            Blob::SYMLINK => symlink(OsString::from_vec(content), &target_path),
            mode => create_file(&target_path, mode).and_then(|mut file| file.write_all(&content)),
        };
        result.map_err(|error| build_io_error("write", &target_path, &error))
    }

    /// Records that `file` was written with the signature in `result`, or returns its error.
    fn record_file(
        &mut self,
        file: PendingFile,
        mut result: io::Result<StatSignature>,
        source: &TreeSource,
    ) -> Result<()> {
        if self.redirects_symlinks && file.blob.mode == Blob::SYMLINK {
            result = result.and_then(|_| self.redirect_symlink(file.path, &source.project_root));
        }
        let signature =
            result.map_err(|error| build_io_error("copy", file.path.as_ref(), &error))?;
        self.written_files.insert(file.path.to_owned(), WrittenFile { blob: file.blob, signature });
        Ok(())
    }

    fn redirect_symlink(&self, path: &str, project_root: &Path) -> io::Result<StatSignature> {
        let link = self.root.join(path);
        if link.is_symlink()
            && let Ok(relative_path) = link.read_link()?.strip_prefix(project_root)
        {
            fs::remove_file(&link)?;
            symlink(self.root.join(relative_path), &link)?;
        }
        Ok((&link.symlink_metadata()?).into())
    }
}

impl PendingFile<'_> {
    /// Returns the path relative to the repository at `prefix`, and the blob.
    fn to_relative_entry(&self, prefix: &str) -> (&str, &Blob) {
        (self.path[prefix.len()..].trim_start_matches('/'), &self.blob)
    }
}

/// Returns whether a write to `path` stays in the checkout. A stored path can be any text.
fn is_safe_path(path: &str, manifest: &TreeManifest) -> bool {
    // A parent that is itself an entry may be a symlink.
    let mut parents = path.match_indices('/').map(|(end, _)| &path[..end]);
    path.split('/').all(|name| !["", ".", "..", ".git"].contains(&name))
        && parents.all(|parent| manifest.get(parent).is_none())
}

fn create_file(path: &Path, mode: u32) -> io::Result<File> {
    File::options().write(true).create_new(true).mode(mode & 0o777).open(path)
}

fn ignore_absence(error: io::Error) -> io::Result<()> {
    if is_not_found(&error) { Ok(()) } else { Err(error) }
}
