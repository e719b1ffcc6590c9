//! Reads objects with libgit2, or with a git subprocess if libgit2 cannot open the repository.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::io;
use std::io::{BufRead, BufReader, Read as _, Write};
use std::process::{Child, ChildStdout};

use super::object_id::{Blob, ObjectId};
use super::subprocess::Git;
use super::work_tree::parse_ls_tree_line;
use crate::error::Result;
use crate::fs::{SizeLimit, build_io_error};
use crate::util::paths;
use crate::util::read_error::{ReadError, ReadErrorKind, ReadResult};

/// Reads blobs and tree entries from a repository.
pub struct ObjectReader {
    git: Git,
    repository: OnceCell<Option<git2::Repository>>,
    batch_process: RefCell<Option<(Child, BufReader<ChildStdout>)>>,
}

impl ObjectReader {
    /// Creates a reader. The repository is opened on first use.
    pub fn new(git: &Git) -> Self {
        Self { git: git.clone(), repository: OnceCell::new(), batch_process: RefCell::new(None) }
    }

    /// Returns the content of the blob `id`. `path` is used only in errors.
    pub fn read_blob(
        &self,
        path: &str,
        id: &ObjectId,
        limit: SizeLimit,
    ) -> Result<Vec<u8>, ReadError> {
        let result = match self.open_repository() {
            Some(repository) => read_with_libgit2(repository, id, limit),
            None => self
                .read_with_subprocess(id, limit)
                .unwrap_or_else(|error| Err(ReadErrorKind::Unreadable(error.to_string()))),
        };
        result.map_err(|error_kind| ReadError::for_path(path, error_kind))
    }

    /// Returns the id of `HEAD`, or `None` before the first commit or if git fails.
    pub fn resolve_head(&self) -> Option<ObjectId> {
        match self.open_repository() {
            Some(repository) => Some(ObjectId(repository.refname_to_id("HEAD").ok()?.to_string())),
            None => self.git.resolve_commit("HEAD").ok()?,
        }
    }

    /// Returns the entry at `path` in `commit`, or `None` if there is none.
    pub fn find_entry(&self, commit: &ObjectId, path: &str) -> ReadResult<Blob> {
        // If libgit2 finds nothing, fall back to git, which distinguishes absence from failure.
        if let Some(blob) = self.find_entry_with_libgit2(commit, path) {
            return Ok(Some(blob));
        }

        // The user specified a file outside the repository.
        if path.starts_with('/') || path.starts_with("../") {
            return Ok(None);
        }

        let siblings = self.list_with_libgit2(commit, paths::parent(path));
        if siblings.is_some_and(|names| !names.contains_key(paths::file_name(path))) {
            return Ok(None);
        }

        // libgit2 reports "not found" both for an absent path and for a tree that a partial clone
        // lacks. The git subprocess distinguishes them.
        let listing =
            self.git.run_for_bytes(&["ls-tree", "-z", "--full-tree", &commit.0, "--", path], &[]);
        let listing =
            listing.map_err(|error| ReadError::for_path(path, ReadErrorKind::Git(error)))?;
        Ok(parse_ls_tree_line(&listing).map(|(_, blob)| blob))
    }

    fn find_entry_with_libgit2(&self, commit: &ObjectId, path: &str) -> Option<Blob> {
        let tree = self.open_repository()?.revparse_single(&commit.0).ok()?.peel_to_tree().ok()?;
        let entry = tree.get_path(path.as_ref()).ok()?;
        Some(Blob { mode: entry.filemode().try_into().ok()?, id: ObjectId(entry.id().to_string()) })
    }

    /// Returns the entries of `directory` in `commit` by name; empty if the directory is absent.
    pub fn list_directory(
        &self,
        commit: &ObjectId,
        directory: &str,
    ) -> Result<BTreeMap<String, Blob>, ReadError> {
        if directory.starts_with('/') || directory.starts_with("../") {
            return Ok(BTreeMap::new());
        }
        if let Some(listing) = self.list_with_libgit2(commit, directory) {
            return Ok(listing);
        }

        let pathspec = format!("./{directory}/");
        let listing = self
            .git
            .run_for_bytes(&["ls-tree", "-z", "--full-tree", &commit.0, "--", &pathspec], &[]);
        let listing =
            listing.map_err(|error| ReadError::for_path(directory, ReadErrorKind::Git(error)))?;
        let parse_entry = |line: &[u8]| {
            let (path, blob) = parse_ls_tree_line(line)?;
            Some((paths::file_name(str::from_utf8(path).ok()?).to_owned(), blob))
        };
        Ok(listing.split(|byte| *byte == 0).filter_map(parse_entry).collect())
    }

    /// Lists `directory` in `commit`, or returns `None` if libgit2 cannot read it.
    fn list_with_libgit2(
        &self,
        commit: &ObjectId,
        directory: &str,
    ) -> Option<BTreeMap<String, Blob>> {
        let repository = self.open_repository()?;
        let mut tree = repository.revparse_single(&commit.0).ok()?.peel_to_tree().ok()?;
        for component in directory.split('/').filter(|component| !component.is_empty()) {
            let subtree = tree
                .get_name(component)
                .filter(|entry| entry.kind() == Some(git2::ObjectType::Tree));
            let Some(id) = subtree.map(|entry| entry.id()) else { return Some(BTreeMap::new()) };
            tree = repository.find_tree(id).ok()?;
        }

        let convert_entry = |entry: git2::TreeEntry| {
            let mode = entry.filemode().try_into().ok()?;
            let id = ObjectId(entry.id().to_string());
            Some((str::from_utf8(entry.name_bytes()).ok()?.to_owned(), Blob { mode, id }))
        };
        Some(tree.iter().filter_map(convert_entry).collect())
    }

    /// Returns the content of `path` in `commit`, or `None` if it is absent.
    pub fn read_file(
        &self,
        commit: &ObjectId,
        path: &str,
        limit: SizeLimit,
    ) -> ReadResult<Vec<u8>> {
        self.find_entry(commit, path)?.map(|blob| self.read_blob(path, &blob.id, limit)).transpose()
    }

    /// Returns the repository, or `None` if libgit2 does not support its format.
    fn open_repository(&self) -> Option<&git2::Repository> {
        self.repository.get_or_init(|| git2::Repository::open(&self.git.root).ok()).as_ref()
    }

    /// Reads a blob with `git cat-file`. The outer error is an I/O failure of the subprocess.
    fn read_with_subprocess(
        &self,
        id: &ObjectId,
        limit: SizeLimit,
    ) -> io::Result<Result<Vec<u8>, ReadErrorKind>> {
        let mut batch = self.batch_process.borrow_mut();
        if batch.as_mut().is_none_or(|(child, _)| !matches!(child.try_wait(), Ok(None))) {
            let mut child = self
                .git
                .build_command(&["cat-file", "--batch"])
                .stderr(std::process::Stdio::null())
                .spawn()?;
            *batch = child.stdout.take().map(|stdout| (child, BufReader::new(stdout)));
        }
        let Some((Child { stdin: Some(stdin), .. }, stdout)) = batch.as_mut() else {
            return Err(io::Error::other("git cat-file did not start"));
        };

        writeln!(stdin, "{}", id.0)?;
        let mut header = String::new();
        stdout.read_line(&mut header)?;
        let Some(Ok(size)) = header.split_whitespace().nth(2).map(str::parse::<u64>) else {
            return Ok(Err(ReadErrorKind::MissingFromClone));
        };

        // Git appends a newline to the content.
        let mut content = stdout.take(size + 1);
        if size > limit.bytes() {
            io::copy(&mut content, &mut io::sink())?;
            return Ok(Err(limit.to_read_error_kind()));
        }
        let mut bytes = Vec::new();
        content.read_to_end(&mut bytes)?;
        Ok(if bytes.pop().is_some() && bytes.len() as u64 == size {
            Ok(bytes)
        } else {
            Err(ReadErrorKind::MissingFromClone)
        })
    }
}

fn read_with_libgit2(
    repository: &git2::Repository,
    id: &ObjectId,
    limit: SizeLimit,
) -> Result<Vec<u8>, ReadErrorKind> {
    let convert_error = |error: git2::Error| match error.code() {
        git2::ErrorCode::NotFound => ReadErrorKind::MissingFromClone,
        _ => ReadErrorKind::Unreadable(error.message().to_owned()),
    };

    let id = git2::Oid::from_str(&id.0).map_err(convert_error)?;
    let database = repository.odb().map_err(convert_error)?;
    if database.read_header(id).map_err(convert_error)?.0 as u64 > limit.bytes() {
        return Err(limit.to_read_error_kind());
    }
    Ok(database.read(id).map_err(convert_error)?.data().to_vec())
}

/// Creates an empty repository in `directory`, without the user's templates or hooks.
pub fn init_repository(directory: &std::path::Path) -> Result<()> {
    let result = git2::Repository::init_opts(
        directory,
        git2::RepositoryInitOptions::new().external_template(false),
    );
    result
        .map(drop)
        .map_err(|error| build_io_error("write in", directory, &io::Error::other(error)))
}

/// Merges `first` and `second` twice, resolving conflicts in favor of each in turn.
pub fn merge_favoring_each_side(
    base: &[u8],
    first: &[u8],
    second: &[u8],
) -> Result<[Vec<u8>; 2], ReadErrorKind> {
    let [base, first, second] = [base, first, second].map(|bytes| {
        let mut input = git2::MergeFileInput::new();
        input.content(bytes);
        input
    });

    let merge_favoring = |side| {
        git2::merge_file(&base, &first, &second, Some(git2::MergeFileOptions::new().favor(side)))
            .map(|result| result.content().to_vec())
            .map_err(|error| ReadErrorKind::Unreadable(error.message().to_owned()))
    };
    Ok([merge_favoring(git2::FileFavor::Ours)?, merge_favoring(git2::FileFavor::Theirs)?])
}

impl Drop for ObjectReader {
    fn drop(&mut self) {
        if let Some((mut child, _)) = self.batch_process.take() {
            _ = child.wait();
        }
    }
}
