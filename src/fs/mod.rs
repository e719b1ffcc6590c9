//! Size-limited reads, atomic writes and directory locks. Other modules access file content only
//! through this one.

pub mod decode;
pub mod private;
pub mod temp_dir;

use std::fs::{File, OpenOptions};
use std::io::{Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use rustix::fs::OFlags;

use self::decode::{decode_text, is_binary};
use self::private::{PRIVATE_FILE_MODE, create_private_directory};
use crate::error::{Error, Result};
use crate::util::read_error::ReadErrorKind;
use crate::util::time::UnixMillis;

/// The maximum size that is read for one kind of file.
#[derive(Clone, Copy, Debug)]
pub struct SizeLimit {
    pub megabytes: u64,
    pub description: &'static str,
}

impl SizeLimit {
    /// The limit for a feature list.
    pub const LIST: Self = Self { megabytes: 32, description: "a feature list" };
    /// The limit for a log.
    pub const LOG: Self = Self { megabytes: 64, description: "a log" };
    /// The limit for the ledger.
    pub const LEDGER: Self = Self { megabytes: 128, description: "a ledger" };
    /// The limit for a config or settings file.
    pub const CONFIG: Self = Self { megabytes: 1, description: "a config or settings file" };
    /// The limit for a file in a store.
    pub const STORE: Self = Self { megabytes: 64, description: "a stored file" };
    /// The limit for a source file.
    pub const SOURCE: Self = Self { megabytes: 8, description: "a source file" };
    /// The limit for a test report.
    pub const REPORT: Self = Self { megabytes: 64, description: "a test report" };
    /// The limit for a stored copy of a file.
    pub const BLOB: Self = Self { megabytes: 32, description: "a file that is kept" };

    /// Returns the limit in bytes.
    pub const fn bytes(self) -> u64 {
        self.megabytes << 20
    }

    /// Returns the [`ReadErrorKind`] for a file that exceeds this limit.
    pub fn to_read_error_kind(self) -> ReadErrorKind {
        ReadErrorKind::TooLarge { megabytes: self.megabytes }
    }

    /// Returns the error message for a file that exceeds this limit.
    pub fn exceeded_message(self) -> String {
        format!("larger than the limit of {} MB for {}", self.megabytes, self.description)
    }
}

/// Reads `path`, or returns `None` if it does not exist. Fails without blocking for a pipe, a
/// device or a file larger than `limit`.
pub fn read_bytes(path: &Path, limit: SizeLimit) -> io::Result<Option<Vec<u8>>> {
    let file = match open_nonblocking(path) {
        Err(error) if is_not_found(&error) => return Ok(None),
        opened => opened?,
    };

    let metadata = file.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::other(
            "not a regular file: a folder, pipe or device is in its place",
        ));
    }

    if metadata.len() <= limit.bytes() {
        let mut bytes = Vec::with_capacity(metadata.len() as usize + 1);
        file.take(limit.bytes() + 1).read_to_end(&mut bytes)?;
        if bytes.len() as u64 <= limit.bytes() {
            return Ok(Some(bytes));
        }
    }
    Err(io::Error::new(io::ErrorKind::FileTooLarge, limit.exceeded_message()))
}

/// Reads `path` to its end, from the offset that `get_start` computes from the file's length.
pub fn read_from_offset(path: &Path, get_start: impl FnOnce(u64) -> u64) -> io::Result<Vec<u8>> {
    use std::os::unix::fs::FileExt;

    let file = open_nonblocking(path)?;
    let length = file.metadata()?.len();
    let start = get_start(length);

    let byte_count =
        length.checked_sub(start).filter(|byte_count| *byte_count <= SizeLimit::STORE.bytes());
    let mut bytes = vec![0; byte_count.ok_or(io::ErrorKind::UnexpectedEof)? as usize];
    file.read_exact_at(&mut bytes, start)?;
    Ok(bytes)
}

/// Opens `path` with `O_NONBLOCK`, since opening a pipe would otherwise wait for a writer.
fn open_nonblocking(path: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).custom_flags(OFlags::NONBLOCK.bits() as i32).open(path)
}

/// Returns whether `error` means that the path or one of its parent directories does not exist.
pub fn is_not_found(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

/// Returns whether the start of the file is binary. Returns `false` if it cannot be read.
pub fn is_binary_file(path: &Path) -> bool {
    let mut head = Vec::new();
    let file = open_nonblocking(path);
    file.and_then(|file| file.take(8000).read_to_end(&mut head)).is_ok() && is_binary(&head)
}

/// Like [`read_text`], but treats an unreadable file as absent. Use it only for advisory files.
pub fn read_text_or_none(path: &Path, limit: SizeLimit) -> Option<String> {
    read_text(path, limit).ok().flatten()
}

/// Reads a machine-written file, which is always UTF-8. Invalid bytes are replaced.
pub fn read_utf8(path: &Path, limit: SizeLimit) -> Result<Option<String>> {
    let bytes = read_bytes(path, limit).map_err(|error| build_io_error("read", path, &error))?;
    Ok(bytes.map(decode_utf8_lossy))
}

/// Decodes `bytes`, copying only if they are invalid UTF-8, since a ledger can be megabytes long.
pub fn decode_utf8_lossy(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes)
        .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into())
}

/// Reads a user-written file in any encoding that [`decode_text`] supports.
pub fn read_text(path: &Path, limit: SizeLimit) -> Result<Option<String>> {
    let bytes = read_bytes(path, limit).map_err(|error| build_io_error("read", path, &error))?;
    Ok(bytes.as_deref().map(decode_text))
}

/// Replaces `path` by rename, so that it has the old or the new content even after a crash.
/// Preserves the file's mode, and writes through a symlink instead of replacing it.
pub fn write_atomic(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    write_via_temp_file(path, bytes.as_ref(), None, SyncMode::Fsync, None)
}

/// Like [`write_atomic`], but creates the temporary file in `staging`, so that a killed process
/// leaves no untracked file in the work tree.
pub fn write_staged(path: &Path, bytes: &[u8], staging: &Path) -> Result<()> {
    // A rename cannot cross file systems.
    let get_device = |path: &Path| fs::metadata(path).map(|metadata| metadata.dev()).ok();
    let staging = Some(staging).filter(|staging| get_device(staging) == get_device(path));
    write_via_temp_file(path, bytes, None, SyncMode::Fsync, staging)
}

/// Removes the temporary files in `directory` that are too old to belong to a running writer.
pub fn remove_stale_temp_files(directory: &Path) {
    const MAX_AGE_MILLIS: i64 = 60_000;

    for name in list_directory(directory).iter().filter(|name| name.starts_with(TEMP_FILE_PREFIX)) {
        if get_modified_time(&directory.join(name))
            .is_some_and(|modified| modified.add_millis(MAX_AGE_MILLIS) < UnixMillis::now())
        {
            _ = fs::remove_file(directory.join(name));
        }
    }
}

/// Writes the file `relative` below `root`. Fails if a symlink, which may come from the
/// repository, would redirect the write.
pub fn write_within_root(root: &Path, relative: &str, bytes: impl AsRef<[u8]>) -> Result<()> {
    let path = root.join(relative);
    if resolve_path(&path) != resolve_path(root).join(relative) {
        return Err(Error::input(
            format!("{relative} leads through a symlink"),
            "Replace the link with a real file or folder.",
        ));
    }
    write_atomic(&path, bytes)
}

/// Like [`write_atomic`], with `mode`. For [`PRIVATE_FILE_MODE`], new directories are private too.
pub fn write_with_mode(path: &Path, bytes: impl AsRef<[u8]>, mode: u32) -> Result<()> {
    write_via_temp_file(path, bytes.as_ref(), Some(mode), SyncMode::Fsync, None)
}

/// Like [`write_atomic`], but without `fsync`. Use it only for advisory data.
pub fn write_without_fsync(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    write_via_temp_file(path, bytes.as_ref(), None, SyncMode::NoFsync, None)
}

/// Like [`write_without_fsync`], but only the owner can access the file and new directories.
pub fn write_private(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    write_via_temp_file(path, bytes.as_ref(), Some(PRIVATE_FILE_MODE), SyncMode::NoFsync, None)
}

#[derive(Clone, Copy, PartialEq)]
enum SyncMode {
    Fsync,
    NoFsync,
}

/// The name prefix of a file that is still being written.
pub const TEMP_FILE_PREFIX: &str = ".countersign-new-";

fn write_via_temp_file(
    path: &Path,
    bytes: &[u8],
    mode: Option<u32>,
    sync: SyncMode,
    staging: Option<&Path>,
) -> Result<()> {
    // The agent could create a symlink among advisory files, so it is replaced, not followed.
    let target = if sync == SyncMode::Fsync { resolve_path(path) } else { path.to_owned() };
    replace_file(&target, bytes, mode, sync, staging)
        .map_err(|error| build_io_error("write", path, &error))
}

fn replace_file(
    target: &Path,
    bytes: &[u8],
    mode: Option<u32>,
    sync: SyncMode,
    staging: Option<&Path>,
) -> io::Result<()> {
    let directory = target.parent().unwrap_or(Path::new("."));
    match mode {
        Some(PRIVATE_FILE_MODE) => create_private_directory(directory)?,
        _ => fs::create_dir_all(directory)?,
    }

    let get_existing_mode = || fs::metadata(target).ok().map(|metadata| metadata.mode() & 0o7777);
    let mut temp_file = tempfile::Builder::new()
        .prefix(TEMP_FILE_PREFIX)
        .tempfile_in(staging.unwrap_or(directory))?;
    let permissions = fs::Permissions::from_mode(mode.or_else(get_existing_mode).unwrap_or(0o644));
    temp_file.as_file().set_permissions(permissions)?;
    temp_file.as_file_mut().write_all(bytes)?;
    if sync == SyncMode::Fsync {
        temp_file.as_file().sync_all()?;
    }

    temp_file.persist(target)?;
    if sync == SyncMode::Fsync { File::open(directory)?.sync_all() } else { Ok(()) }
}

/// Appends `bytes` in one write, so that lines from concurrent processes do not interleave.
/// Returns the new file length.
pub fn append_to_file(path: &Path, bytes: &[u8]) -> io::Result<u64> {
    let flags = (OFlags::NONBLOCK | OFlags::NOFOLLOW).bits() as i32;
    let mut file = OpenOptions::new()
        .append(true)
        .create(true)
        .mode(PRIVATE_FILE_MODE)
        .custom_flags(flags)
        .open(path)?;
    file.write_all(bytes)?;
    Ok(file.metadata()?.len())
}

/// An exclusive lock on a directory, released on drop or when the process exits.
pub struct DirectoryLock(
    #[expect(dead_code, reason = "closing it is what releases the lock")] File,
);

/// Locks `directory` itself, so that no lock file is left behind. Fails after ten seconds if
/// another process holds the lock.
pub fn lock_directory(directory: &Path) -> Result<DirectoryLock> {
    wait_for_directory_lock(directory).map_err(|error| build_io_error("lock", directory, &error))
}

fn wait_for_directory_lock(directory: &Path) -> io::Result<DirectoryLock> {
    create_private_directory(directory)?;
    let handle = File::open(directory)?;

    for _ in 0..5000 {
        match handle.try_lock() {
            Ok(()) => return Ok(DirectoryLock(handle)),
            Err(fs::TryLockError::WouldBlock) => {
                std::thread::sleep(std::time::Duration::from_millis(2))
            }
            Err(fs::TryLockError::Error(error)) => return Err(error),
        }
    }

    Err(io::Error::other("another process has held it for ten seconds"))
}

/// Locks `directory` if it exists and no other holder has it.
pub fn try_lock_directory(directory: &Path) -> Option<DirectoryLock> {
    File::open(directory).ok().filter(|handle| handle.try_lock().is_ok()).map(DirectoryLock)
}

/// Builds an input error for a failed `operation`, such as `"read"`, on `path`.
pub fn build_io_error(operation: &str, path: &Path, error: &io::Error) -> Error {
    Error::input(
        format!("cannot {operation} {}: {error}", path.display()),
        "Check that the path is what it should be, its permissions and the free space, then try \
         again.",
    )
}

/// Returns the modification time of `path`, without following a symlink.
pub fn get_modified_time(path: &Path) -> Option<UnixMillis> {
    let metadata = fs::symlink_metadata(path).ok()?;
    Some(UnixMillis::from_seconds(metadata.mtime()).add_millis(metadata.mtime_nsec() / 1_000_000))
}

/// Returns a string that changes when `path` is written or replaced, or `""` if it is missing.
pub fn compute_stat_signature(path: &Path) -> String {
    fs::metadata(path).map_or_else(
        |_| String::new(),
        |metadata| {
            format!(
                "{}:{}:{}.{}",
                metadata.ino(),
                metadata.len(),
                metadata.ctime(),
                metadata.ctime_nsec()
            )
        },
    )
}

/// Returns the absolute path that a write to `path` would affect. Follows symlinks, including
/// dangling ones, and preserves components that do not exist.
pub fn resolve_path(path: &Path) -> PathBuf {
    resolve_components(
        PathBuf::new(),
        &std::path::absolute(path).unwrap_or_else(|_| path.to_owned()),
        &mut 40,
    )
}

/// Like [`resolve_path`], but skips the components of `resolved_base`, which is already resolved.
pub fn resolve_path_below(resolved_base: &Path, path: &Path) -> PathBuf {
    path.strip_prefix(resolved_base).map_or_else(
        |_| resolve_path(path),
        |rest| resolve_components(resolved_base.to_owned(), rest, &mut 40),
    )
}

fn resolve_components(mut resolved: PathBuf, path: &Path, remaining_links: &mut u8) -> PathBuf {
    for part in path.components() {
        match part {
            Component::ParentDir => _ = resolved.pop(),
            Component::CurDir => {}
            Component::RootDir | Component::Prefix(_) => resolved.push(part),
            Component::Normal(name) => {
                resolved.push(name);
                if let Some(target) = fs::read_link(&resolved).ok().filter(|_| *remaining_links > 0)
                {
                    *remaining_links -= 1;
                    resolved.pop();
                    resolved = resolve_components(resolved, &target, remaining_links);
                }
            }
        }
    }

    resolved
}

/// Returns the sorted entry names of `directory`, or none if it cannot be read.
pub fn list_directory(directory: &Path) -> Vec<String> {
    try_list_directory(directory).unwrap_or_default()
}

/// Returns the sorted entry names of `directory`, or none if it does not exist.
pub fn try_list_directory(directory: &Path) -> io::Result<Vec<String>> {
    let entries = match fs::read_dir(directory) {
        Err(error) if is_not_found(&error) => return Ok(Vec::new()),
        entries => entries?.collect::<io::Result<Vec<_>>>()?,
    };
    let mut names: Vec<String> =
        entries.iter().filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort();
    Ok(names)
}

/// Returns whether `path` is a regular file with any execute permission bit set.
pub fn is_executable(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|metadata| metadata.is_file() && metadata.mode() & 0o111 != 0)
}
