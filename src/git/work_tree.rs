//! Reads the work tree as paths, modes and blob ids, without writing objects or the index.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;

use sha1::Digest as _;

use super::discovery::discover_repository;
use super::manifest::{ManifestBuilder, TreeManifest};
use super::object_id::{Blob, FileChange, ObjectId};
use super::subprocess::Git;
use super::tree_snapshot::WorkTreeSnapshot;
use crate::error::Result;
use crate::fs::{
    SizeLimit, TEMP_FILE_PREFIX, build_io_error, compute_stat_signature, is_not_found, read_bytes,
};
use crate::util::digest::Digest;
use crate::util::paths;
use crate::util::paths::LOCAL_DIR;
use crate::util::read_error::{ReadError, ReadErrorKind};
use crate::util::time::UnixMillis;

/// A larger changed file is identified by its size and time, so a write still invalidates a pass.
const MAX_HASHED_BYTES: u64 = 256 << 20;

const EMPTY_BLOB_IDS: [&[u8]; 2] = [
    b"e69de29bb2d1d6434b8b29ae775ad8c2e48c5391",
    b"473a0f4c3be8a93681a267e3b1e9a7dcda1185436fe141f7749120a303721813",
];

type IndexContents = (TreeManifest, BTreeMap<String, DirtyPath>);

/// Computes git's blob id for `bytes`, in the object format of `format_sample` (default SHA-1).
pub fn compute_blob_id(bytes: &[u8], format_sample: Option<&ObjectId>) -> ObjectId {
    let object = [format!("blob {}\0", bytes.len()).as_bytes(), bytes].concat();
    let is_sha256 = format_sample.is_some_and(|id| id.0.len() == 64);
    ObjectId(if is_sha256 {
        Digest::from_bytes(object).as_str().to_owned()
    } else {
        base16ct::lower::encode_string(&sha1::Sha1::digest(object))
    })
}

/// A path whose index entry may not match the work tree.
#[derive(Default)]
struct DirtyPath {
    raw_path: Vec<u8>,
    /// The entry in `HEAD`, once it is known.
    head_entry: Option<Option<Blob>>,
    /// The mode that git would record, if `git status` reported it.
    mode: Option<u32>,
    is_untracked: bool,
    /// An index flag hides the path from `git status`, which then reports the index's mode.
    is_hidden_from_status: bool,
    /// The file was staged empty and is now huge, so `git status` would read all of it.
    is_oversized: bool,
}

impl Git {
    /// Reads the manifest and the uncommitted changes. The caller computes the fingerprint.
    pub fn snapshot_work_tree(&self) -> Result<WorkTreeSnapshot> {
        let read_at = UnixMillis::now();

        // Retry if the index file changed during the read, because the status and the index
        // listing would then be inconsistent.
        let mut attempts_left = 5;
        let (status, (index_manifest, mut dirty_paths)) = loop {
            let read_index_signature = || {
                discover_repository(&self.root)
                    .git_dirs
                    .map(|dirs| compute_stat_signature(&dirs.git_dir.join("index")))
            };
            let signature_before = read_index_signature();
            let result = self.read_status_and_index();

            attempts_left -= 1;
            if signature_before == read_index_signature() || attempts_left == 0 {
                break result?;
            }
        };
        let head = parse_git_status(&status.stdout, &mut dirty_paths);
        let mut current_blobs =
            self.hash_dirty_paths(&dirty_paths, &index_manifest, head.as_ref())?;
        self.apply_add_conversions(&dirty_paths, &mut current_blobs)?;
        let mut tree = WorkTreeSnapshot {
            head,
            read_at,
            read_errors: parse_unreadable_directories(&status.stderr),
            ..WorkTreeSnapshot::default()
        };

        for ((path, dirty_path), new) in dirty_paths.iter().zip(&current_blobs) {
            let old = dirty_path.head_entry.clone().unwrap_or_else(|| index_manifest.get(path));
            if old != *new {
                tree.uncommitted.push(FileChange {
                    path: path.clone(),
                    old_path: None,
                    old: old.clone(),
                    new: new.clone(),
                });
            }

            if dirty_path.is_untracked && old.is_none() && new.is_some() {
                tree.untracked.push(path.clone());
            }
        }

        tree.manifest = index_manifest
            .with_changes(&dirty_paths.into_keys().zip(current_blobs).collect::<Vec<_>>());
        Ok(tree)
    }

    fn read_status_and_index(&self) -> Result<(std::process::Output, IndexContents)> {
        let status = [
            "status",
            "--porcelain=v2",
            "-z",
            "--branch",
            "--no-ahead-behind",
            "--untracked-files=all",
            "--no-renames",
            "--ignore-submodules=none",
        ];

        let mut status_process = self.spawn(&status)?;
        let index = self
            .run_for_bytes(&["ls-files", "--stage", "-v", "-z"], &[])
            .map(|listing| self.parse_index(&listing));
        let oversized = index
            .iter()
            .flat_map(|(_, dirty_paths)| dirty_paths)
            .filter(|(_, dirty_path)| dirty_path.is_oversized);
        let exclusions: Vec<String> =
            oversized.map(|(path, _)| format!(":(exclude,literal){path}")).collect();
        if exclusions.is_empty() {
            return Ok((self.wait_for_success(status_process, &status, &[])?, index?));
        }

        _ = (status_process.kill(), status_process.wait());
        let exclusions: Vec<&str> = exclusions.iter().map(String::as_str).collect();
        let arguments = [&["--no-literal-pathspecs"], &status[..], &["--"], &exclusions].concat();
        Ok((self.wait_for_success(self.spawn(&arguments)?, &status, &[])?, index?))
    }

    fn parse_index(&self, listing: &[u8]) -> IndexContents {
        let mut entries = ManifestBuilder::new(listing.len());
        let mut dirty_paths = BTreeMap::new();
        for line in listing.split(|byte| *byte == 0) {
            let mut fields = line.splitn(5, |byte| *byte == b' ' || *byte == b'\t');
            let [[tag], mode, id, _stage, raw_path] =
                std::array::from_fn(|_| fields.next().unwrap_or_default())
            else {
                continue;
            };
            let Some(mode) = parse_octal_mode(mode) else { continue };

            // `assume-unchanged` and `skip-worktree` hide a path from `git status`.
            // Files that a sparse checkout omits count as unchanged.
            let is_hidden = match tag {
                b'S' | b's' => {
                    self.root.join(OsStr::from_bytes(raw_path)).symlink_metadata().is_ok()
                }
                tag => tag.is_ascii_lowercase(),
            };

            let get_file_size = || {
                self.root
                    .join(OsStr::from_bytes(raw_path))
                    .symlink_metadata()
                    .map_or(0, |metadata| metadata.len())
            };
            let is_oversized = EMPTY_BLOB_IDS.contains(&id) && get_file_size() > MAX_HASHED_BYTES;

            if is_hidden || is_oversized {
                dirty_paths.insert(
                    decode_path(raw_path),
                    DirtyPath {
                        raw_path: raw_path.to_vec(),
                        is_hidden_from_status: true,
                        is_oversized,
                        ..DirtyPath::default()
                    },
                );
            }

            entries.add(&decode_path_bytes(raw_path), mode, &decode_path_bytes(id));
        }

        (entries.finish(), dirty_paths)
    }

    /// Returns the current blob of each of `dirty_paths`. Git hashes the files, so that its filters
    /// and line-ending conversions apply.
    fn hash_dirty_paths(
        &self,
        dirty_paths: &BTreeMap<String, DirtyPath>,
        index_manifest: &TreeManifest,
        head: Option<&ObjectId>,
    ) -> Result<Vec<Option<Blob>>> {
        let mut attempts_left = 3;
        loop {
            let mut request = Vec::new();
            let mut blobs: Vec<Option<Blob>> = Vec::new();
            let mut pending_indices = Vec::new();

            for (path, dirty_path) in dirty_paths {
                let file = self.root.join(OsStr::from_bytes(&dirty_path.raw_path));
                blobs.push(match file.symlink_metadata() {
                    // Too large to read on every change, so hash its size and time instead.
                    Ok(metadata) if metadata.is_file() && metadata.len() > MAX_HASHED_BYTES => {
                        Some(Blob {
                            mode: Blob::FILE,
                            id: compute_blob_id(compute_stat_signature(&file).as_bytes(), head),
                        })
                    }
                    Ok(metadata) if metadata.is_file() => {
                        let file_mode = if metadata.permissions().mode() & 0o100 == 0 {
                            Blob::FILE
                        } else {
                            Blob::EXECUTABLE
                        };

                        request.extend(quote_stdin_path(&dirty_path.raw_path));
                        pending_indices.push(blobs.len());
                        Some(Blob {
                            mode: dirty_path
                                .mode
                                .filter(|_| !dirty_path.is_hidden_from_status)
                                .unwrap_or(file_mode),
                            id: ObjectId(String::new()),
                        })
                    }
                    Ok(metadata) if metadata.is_symlink() => {
                        let format_sample =
                            head.cloned().map_or_else(|| self.empty_blob_id(), Ok)?;
                        // An unreadable symlink was removed after the metadata call.
                        file.read_link().ok().map(|target| Blob {
                            mode: Blob::SYMLINK,
                            id: compute_blob_id(
                                target.as_os_str().as_bytes(),
                                Some(&format_sample),
                            ),
                        })
                    }
                    Ok(_) if file.join(".git").exists() => {
                        Some(Git::new(&file).compute_submodule_blob()?)
                    }
                    Ok(_) => index_manifest.get(path).filter(|blob| blob.mode == Blob::SUBMODULE),
                    Err(error) if is_not_found(&error) => None,
                    Err(error) => return Err(build_io_error("read", &file, &error)),
                });
            }

            if pending_indices.is_empty() {
                return Ok(blobs);
            }

            match self.run_for_bytes(&["hash-object", "--stdin-paths"], &request) {
                Ok(ids) => {
                    for (index, id) in
                        pending_indices.into_iter().zip(String::from_utf8_lossy(&ids).lines())
                    {
                        if let Some(blob) = &mut blobs[index] {
                            blob.id = ObjectId(id.to_owned());
                        }
                    }
                    return Ok(blobs);
                }
                // A file can be removed between the metadata call and hashing.
                Err(_) if attempts_left > 0 => attempts_left -= 1,
                Err(error) => return Err(error),
            }
        }
    }

    /// Adjusts `blobs` where `git add` would record a different id or mode.
    fn apply_add_conversions(
        &self,
        dirty_paths: &BTreeMap<String, DirtyPath>,
        blobs: &mut [Option<Blob>],
    ) -> Result<()> {
        const MAX_PATHS_PER_CALL: usize = 500;

        let mut crlf_files = BTreeMap::new();
        let mut new_executables = Vec::new();
        for ((path, dirty_path), blob) in dirty_paths.iter().zip(blobs) {
            let Some(blob) =
                blob.as_mut().filter(|blob| [Blob::FILE, Blob::EXECUTABLE].contains(&blob.mode))
            else {
                continue;
            };
            if dirty_path.is_untracked {
                new_executables.extend((blob.mode == Blob::EXECUTABLE).then_some(blob));
            } else if let Ok(Some(bytes)) = read_bytes(&self.root.join(path), SizeLimit::SOURCE)
                && memchr::memmem::find(&bytes, b"\r\n").is_some()
            {
                let unconverted_id = compute_blob_id(&bytes, Some(&blob.id));
                crlf_files.extend(
                    (unconverted_id != blob.id).then_some((path.as_str(), (blob, unconverted_id))),
                );
            }
        }

        if !new_executables.is_empty()
            && self.run_optional(&["config", "--type=bool", "core.fileMode"])?.as_deref()
                == Some("false")
        {
            new_executables.into_iter().for_each(|blob| blob.mode = Blob::FILE);
        }

        // Automatic conversion skips a file that was committed with CRLF.
        for paths in Vec::from_iter(crlf_files.keys().copied()).chunks(MAX_PATHS_PER_CALL) {
            let listing =
                self.run_for_text(&[&["ls-files", "--eol", "-z", "--"], paths].concat())?;
            for (eol_info, path) in listing.split('\0').filter_map(|line| line.split_once('\t')) {
                let had_crlf = eol_info.starts_with("i/crlf") || eol_info.starts_with("i/mixed");
                let is_automatic =
                    eol_info.trim_end().ends_with("attr/") || eol_info.contains("text=auto");
                if let Some((blob, unconverted_id)) =
                    crlf_files.remove(path).filter(|_| had_crlf && is_automatic)
                {
                    blob.id = unconverted_id;
                }
            }
        }
        Ok(())
    }

    /// Returns a submodule's blob: its commit if it is clean, otherwise a hash of its content.
    fn compute_submodule_blob(&self) -> Result<Blob> {
        let tree = self.snapshot_work_tree()?;
        let hash_content =
            || ObjectId(tree.manifest.compute_fingerprint(|_| true).as_str().to_owned());
        Ok(Blob {
            mode: Blob::SUBMODULE,
            id: tree
                .head
                .clone()
                .filter(|_| tree.uncommitted.is_empty())
                .unwrap_or_else(hash_content),
        })
    }

    /// Returns the manifest of the tree of `commit`.
    pub fn read_manifest(&self, commit: &ObjectId) -> Result<TreeManifest> {
        let listing = self.run_for_bytes(
            &["ls-tree", "-r", "-z", "--full-tree", "--end-of-options", &commit.0],
            &[],
        )?;

        let parse_entry =
            |line: &[u8]| parse_ls_tree_line(line).map(|(path, blob)| (decode_path(path), blob));
        Ok(listing.split(|byte| *byte == 0).filter_map(parse_entry).collect::<Vec<_>>().into())
    }
}

/// Parses the warnings for unreadable directories, which `git status` treats as empty.
fn parse_unreadable_directories(warnings: &[u8]) -> Vec<ReadError> {
    let parse_warning = |line: &str| {
        let (directory, reason) =
            line.strip_prefix("warning: could not open directory '")?.rsplit_once("': ")?;
        // A directory can be removed during git's traversal.
        (!reason.starts_with("No such"))
            .then(|| ReadError::for_path(directory, ReadErrorKind::Unreadable(reason.to_owned())))
    };
    String::from_utf8_lossy(warnings).lines().filter_map(parse_warning).collect()
}

/// Adds every path in the `status` output to `dirty_paths`, and returns the id of `HEAD`.
fn parse_git_status(
    status: &[u8],
    dirty_paths: &mut BTreeMap<String, DirtyPath>,
) -> Option<ObjectId> {
    let mut head = None;
    for line in status.split(|byte| *byte == 0) {
        // The path is last and may contain spaces, so split by the line type's field count.
        let field_count = match line.first() {
            Some(b'1') => 9,
            Some(b'u') => 11,
            Some(b'#') => 3,
            _ => 2,
        };
        let fields: Vec<&[u8]> = line.splitn(field_count, |byte| *byte == b' ').collect();

        let (raw_path, head_entry, mode) = match (line.first(), &fields[..]) {
            (Some(b'#'), [_, b"branch.oid", id]) => {
                head = Some(ObjectId(decode_path(id))).filter(ObjectId::is_well_formed);
                continue;
            }
            (Some(b'1'), [_, _, _, head_mode, _, mode, head_id, _, path]) => {
                (*path, Some(parse_blob(head_mode, head_id)), parse_octal_mode(mode))
            }
            (Some(b'u'), [_, _, _, _, ours_mode, _, mode, _, ours_id, _, path]) => {
                (*path, Some(parse_blob(ours_mode, ours_id)), parse_octal_mode(mode))
            }
            (Some(b'?'), [_, path]) => (path.strip_suffix(b"/").unwrap_or(path), None, None),
            _ => continue,
        };
        let path = decode_path(raw_path);
        let is_countersign_file = path.split('/').next() == Some(LOCAL_DIR)
            || paths::file_name(&path).starts_with(TEMP_FILE_PREFIX);
        if is_countersign_file && head_entry.is_none() {
            continue;
        }

        let dirty_path = dirty_paths.entry(path).or_default();
        dirty_path.raw_path = raw_path.to_vec();
        dirty_path.is_untracked |= head_entry.is_none();
        dirty_path.mode =
            dirty_path.mode.or(mode.filter(|mode| [Blob::FILE, Blob::EXECUTABLE].contains(mode)));
        dirty_path.head_entry = dirty_path.head_entry.take().or(head_entry);
    }

    head
}

fn parse_octal_mode(mode: &[u8]) -> Option<u32> {
    u32::from_str_radix(std::str::from_utf8(mode).ok()?, 8).ok().filter(|mode| *mode != 0)
}

/// Parses a `git ls-tree` line (mode, type, id and path) into the path and its blob.
pub(super) fn parse_ls_tree_line(line: &[u8]) -> Option<(&[u8], Blob)> {
    let fields: Vec<&[u8]> = line.splitn(4, |byte| *byte == b' ' || *byte == b'\t').collect();
    let [mode, _, id, path] = fields[..] else { return None };
    Some((path, parse_blob(mode, id)?))
}

/// Parses an octal `mode` and a hex `id`. Returns `None` for mode 0, which denotes absence.
pub(super) fn parse_blob(mode: &[u8], id: &[u8]) -> Option<Blob> {
    Some(Blob { mode: parse_octal_mode(mode)?, id: ObjectId(decode_path(id)) })
}

/// Decodes a path, escaping invalid UTF-8 so that distinct paths remain distinct.
fn decode_path_bytes(raw_path: &[u8]) -> Cow<'_, str> {
    std::str::from_utf8(raw_path)
        .map_or_else(|_| raw_path.escape_ascii().to_string().into(), Cow::Borrowed)
}

/// Returns [`decode_path_bytes`] as an owned string.
pub(super) fn decode_path(raw_path: &[u8]) -> String {
    decode_path_bytes(raw_path).into_owned()
}

/// Quotes a path as a line for `--stdin-paths`, escaping control characters and quotes.
fn quote_stdin_path(raw_path: &[u8]) -> Vec<u8> {
    let escaped = raw_path.iter().flat_map(|&byte| {
        if byte < b' ' || byte == b'"' || byte == b'\\' {
            format!("\\{byte:03o}").into_bytes()
        } else {
            vec![byte]
        }
    });
    std::iter::once(b'"').chain(escaped).chain(*b"\"\n").collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unreadable_directory_is_reported_as_read_error() {
        let stderr = b"warning: could not open directory 'src/x/': Permission denied\n\
            warning: could not open directory 'tmp/': No such file or directory\n";
        assert_eq!(
            parse_unreadable_directories(stderr),
            [ReadError::for_path("src/x/", ReadErrorKind::Unreadable("Permission denied".into()))]
        );
    }
}
