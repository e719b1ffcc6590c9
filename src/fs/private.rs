//! Owner-only permissions, for the stores.

use std::fs::{DirBuilder, Permissions};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;
use std::{fs, io};

/// The mode of a file in a store.
pub const PRIVATE_FILE_MODE: u32 = 0o600;
const PRIVATE_DIRECTORY_MODE: u32 = 0o700;

/// Creates `directory` and its missing parents with mode 0700. Existing ones keep their mode.
pub fn create_private_directory(directory: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(PRIVATE_DIRECTORY_MODE).create(directory)
}

/// Removes group and other permissions from `path` and everything below it, following no symlink.
///
/// The files inside `excluded` keep their modes. One failure does not stop the rest.
pub fn restrict_permissions(path: &Path, excluded: Option<&Path>) -> io::Result<()> {
    let metadata = match path.symlink_metadata() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        metadata => metadata?,
    };
    let mode = metadata.permissions().mode();
    let mut result = Ok(());
    if !metadata.is_symlink() && mode & 0o077 != 0 {
        result = fs::set_permissions(path, Permissions::from_mode(mode & 0o700));
    }

    if metadata.is_dir() && Some(path) != excluded {
        for entry in fs::read_dir(path)? {
            result = result.and(restrict_permissions(&entry?.path(), excluded));
        }
    }
    result
}
