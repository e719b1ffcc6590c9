//! Reads the host's mount points and bound Unix sockets from `/proc`.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::ops::Bound;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

/// The file system type of each mount point. Of stacked mounts, the topmost is recorded.
pub(super) struct MountTable(BTreeMap<PathBuf, String>);

impl MountTable {
    /// Reads the mounts of this process's namespace.
    pub fn read() -> io::Result<Self> {
        Ok(Self::parse(&fs::read("/proc/self/mounts")?))
    }

    fn parse(content: &[u8]) -> Self {
        let mounts = content.split(|&byte| byte == b'\n').filter_map(|line| {
            let mut fields = line.split(|&byte| byte == b' ').skip(1);
            let path = unescape_path(fields.next()?);
            Some((path, String::from_utf8_lossy(fields.next()?).into_owned()))
        });
        Self(mounts.collect())
    }

    /// Returns the file system type if `path` is a mount point.
    pub fn get_file_system_type(&self, path: &Path) -> Option<&str> {
        self.0.get(path).map(String::as_str)
    }

    /// Returns the mount points below `directory`, without `directory` itself.
    pub fn list_submounts(&self, directory: &Path) -> impl Iterator<Item = &Path> {
        let following = self.0.range::<Path, _>((Bound::Excluded(directory), Bound::Unbounded));
        following
            .map(|(path, _)| path.as_path())
            .take_while(move |path| path.starts_with(directory))
    }
}

/// Decodes the octal escapes that the kernel writes for whitespace and backslashes.
fn unescape_path(field: &[u8]) -> PathBuf {
    let mut parts = field.split(|&byte| byte == b'\\');
    let mut bytes = parts.next().unwrap_or_default().to_vec();
    for part in parts {
        let (digits, rest) = part.split_at(part.len().min(3));
        bytes.extend(u8::from_str_radix(&String::from_utf8_lossy(digits), 8));
        bytes.extend(rest);
    }
    OsStr::from_bytes(&bytes).into()
}

/// Returns the resolved paths of the Unix sockets that are bound in this network namespace.
pub(super) fn list_bound_sockets() -> io::Result<Vec<PathBuf>> {
    let content = fs::read("/proc/self/net/unix")?;
    let paths = content.split(|&byte| byte == b'\n').filter_map(|line| {
        let path_start = memchr::memmem::find(line, b" /")? + 1;
        fs::canonicalize(OsStr::from_bytes(&line[path_start..])).ok()
    });

    let mut paths: Vec<PathBuf> = paths.collect();
    paths.sort();
    paths.dedup();
    Ok(paths)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn submounts_exclude_siblings_with_the_same_prefix() {
        let table = MountTable::parse(
            b"a /mnt ext4 rw 0 0\nb /mnt/my\\040disk\\134 vfat rw 0 0\nc /mnt-2 tmpfs rw 0 0\n",
        );
        let submounts: Vec<&Path> = table.list_submounts(Path::new("/mnt")).collect();

        assert_eq!(submounts, [Path::new("/mnt/my disk\\")]);
        assert_eq!(table.get_file_system_type(submounts[0]), Some("vfat"));
    }
}
