//! Builds the root file system of a namespace session: a copy-on-write view of the host.
//!
//! Directories are shown through overlayfs, not through read-only bind mounts, because a bind mount
//! still connects to the host's Unix sockets and FIFOs. An overlay does not include the mounts
//! below it, so a directory that has any is rebuilt entry by entry.

use std::ffi::CString;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use rustix::fs::{Access, CWD, FileType, Mode, OFlags, StatVfsMountFlags};
use rustix::mount;
use rustix::mount::{MountFlags, MountPropagationFlags, UnmountFlags};

use super::mount_table::{MountTable, list_bound_sockets};
use crate::fs::is_not_found;
use crate::isolation::error::{IsolationError, OperationContext};
use crate::isolation::policy::IsolationPolicy;

/// File system types that cannot contain a live socket, so a read-only bind mount suffices.
const BIND_MOUNTED_TYPES: &[&str] = &["erofs", "iso9660", "squashfs", "sysfs", "vfat"];
/// File system types that are left out. An access to `autofs` would trigger a mount.
const OMITTED_TYPES: &[&str] = &["autofs", "devtmpfs", "nsfs", "proc", "rpc_pipefs"];
const DEVICES: &[&str] = &["full", "null", "random", "tty", "urandom", "zero"];

/// Builds the root file system for `policy` in `layers_directory`, and makes it the root.
pub(super) fn enter_new_root(
    policy: &IsolationPolicy,
    layers_directory: &Path,
) -> Result<(), IsolationError> {
    mount::mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)
        .context("make the mounts private")?;
    let mut builder = RootBuilder::new(policy, layers_directory).context("mount an overlay")?;

    builder.mirror_entries(Path::new("/"))?;
    builder.mount_devices().context("mount /dev")?;
    builder.mount_proc().context("mount /proc")?;
    builder.mirror_user_directories()?;
    builder.mount_checkout()?;
    if policy.allows_network {
        builder.mount_host_sockets().context("mount the host's sockets")?;
    }

    env::set_current_dir(&builder.new_root)
        .and_then(|()| Ok(rustix::process::pivot_root(".", ".")?))
        .and_then(|()| Ok(mount::unmount(".", UnmountFlags::DETACH)?))
        .context("switch to the new root")
}

struct RootBuilder<'a> {
    policy: &'a IsolationPolicy,
    /// The host's mounts, read before this builder added any.
    mount_table: MountTable,
    layers_directory: &'a Path,
    new_root: PathBuf,
    layer_count: usize,
}

impl<'a> RootBuilder<'a> {
    fn new(policy: &'a IsolationPolicy, layers_directory: &'a Path) -> io::Result<Self> {
        let mount_table = MountTable::read()?;
        let new_root = layers_directory.join("root");
        let mut builder = Self { policy, mount_table, layers_directory, new_root, layer_count: 0 };

        // Not every file system can be an upper layer: a container's overlayfs and NFS cannot.
        if builder.mount_trial_overlay().is_err() {
            mount_tmpfs(layers_directory, "mode=700")?;
            builder.mount_trial_overlay()?;
        }
        mount_tmpfs(&builder.new_root, "mode=755")?;
        Ok(builder)
    }

    fn mount_trial_overlay(&mut self) -> io::Result<()> {
        let directory = self.get_empty_directory();
        let target = self.layers_directory.join("trial");
        fs::create_dir_all(&directory)?;
        self.mount_copy_on_write(&directory, &target, &[])
    }

    fn get_empty_directory(&self) -> PathBuf {
        self.layers_directory.join("empty")
    }

    fn get_target_path(&self, host_path: &Path) -> PathBuf {
        self.new_root.join(host_path.strip_prefix("/").unwrap_or(host_path))
    }

    /// Shows each entry of the host's `directory` at the same path in the new root.
    fn mirror_entries(&mut self, directory: &Path) -> Result<(), IsolationError> {
        let target = self.get_target_path(directory);
        fs::create_dir_all(&target).context(format!("create {}", target.display()))?;

        // A directory that this user cannot list is empty.
        for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
            let path = entry.path();
            if path != Path::new("/dev") && path != self.policy.project_root {
                self.mirror_path(&path, &[])?;
            }
        }
        Ok(())
    }

    /// Shows the host's `path` at the same path in the new root, without `hidden_entries`.
    fn mirror_path(
        &mut self,
        path: &Path,
        hidden_entries: &[String],
    ) -> Result<(), IsolationError> {
        let file_system_type = self.mount_table.get_file_system_type(path).unwrap_or_default();
        if OMITTED_TYPES.contains(&file_system_type) {
            return Ok(());
        }
        // An entry can vanish, or be a mount that this user cannot access.
        let Ok(metadata) = path.symlink_metadata() else { return Ok(()) };
        let target = self.get_target_path(path);

        let result = if metadata.is_symlink() {
            path.read_link().and_then(|destination| symlink(destination, &target))
        } else if metadata.is_file() || BIND_MOUNTED_TYPES.contains(&file_system_type) {
            self.bind_read_only(path, &target)
        } else if !metadata.is_dir() {
            Ok(())
        } else if rustix::fs::access(path, Access::EXEC_OK).is_err() {
            fs::create_dir_all(&target)
        } else if self.mount_table.list_submounts(path).next().is_some() {
            return self.mirror_entries(path);
        } else {
            self.mount_overlay(path, &target, hidden_entries)
                // Overlayfs rejects some lower layers, such as a case-insensitive directory.
                .or_else(|_| self.bind_read_only(path, &target))
        };
        match result {
            Err(error) if is_not_found(&error) => Ok(()),
            result => result.context(format!("mount {}", path.display())),
        }
    }

    /// Mounts `source` copy-on-write if this user can write to it, and otherwise read-only.
    fn mount_overlay(&mut self, source: &Path, target: &Path, hidden: &[String]) -> io::Result<()> {
        let is_top_level = source.parent() == Some(Path::new("/"));
        if is_top_level
            || !hidden.is_empty()
            || rustix::fs::access(source, Access::WRITE_OK).is_ok()
        {
            return self.mount_copy_on_write(source, target, hidden);
        }
        let lower = DirectoryHandle::open(source)?;
        let empty = DirectoryHandle::open(&self.get_empty_directory())?;
        mount_overlayfs(target, &format!("lowerdir={lower}:{empty}"))
    }

    fn mount_copy_on_write(
        &mut self,
        source: &Path,
        target: &Path,
        hidden_entries: &[String],
    ) -> io::Result<()> {
        self.layer_count += 1;
        let upper_path = self.layers_directory.join(format!("upper-{}", self.layer_count));
        let work_path = self.layers_directory.join(format!("work-{}", self.layer_count));
        fs::create_dir(&upper_path)?;
        fs::create_dir(&work_path)?;
        // The overlay's root has the mode of its upper layer, such as the sticky bit of `/tmp`.
        rustix::fs::chmod(
            &upper_path,
            Mode::from_raw_mode(source.metadata()?.mode()) | Mode::RWXU,
        )?;
        for name in hidden_entries {
            // A character device with the number 0 is a whiteout: it hides the lower entry.
            let whiteout = upper_path.join(name);
            rustix::fs::mknodat(CWD, whiteout, FileType::CharacterDevice, Mode::empty(), 0)?;
        }

        let lower = DirectoryHandle::open(source)?;
        let upper = DirectoryHandle::open(&upper_path)?;
        let work = DirectoryHandle::open(&work_path)?;
        // Without `volatile`, each unmount would sync the file system of the upper layer.
        mount_overlayfs(
            target,
            &format!("lowerdir={lower},upperdir={upper},workdir={work},volatile"),
        )
    }

    /// Bind-mounts `source` and its submounts at `target`, all read-only.
    fn bind_read_only(&self, source: &Path, target: &Path) -> io::Result<()> {
        bind_writable(source, target)?;
        remount_read_only(target)?;
        for submount in self.mount_table.list_submounts(source) {
            match remount_read_only(&self.get_target_path(submount)) {
                // What this process cannot reach, a command cannot reach.
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {}
                Err(error) if is_not_found(&error) => {}
                result => result?,
            }
        }
        Ok(())
    }

    fn mount_devices(&self) -> io::Result<()> {
        let directory = self.new_root.join("dev");
        for name in DEVICES {
            let device = Path::new("/dev").join(name);
            if device.exists() {
                bind_writable(&device, &directory.join(name))?;
            }
        }
        symlink("/proc/self/fd", directory.join("fd"))?;
        for (descriptor, name) in ["stdin", "stdout", "stderr"].into_iter().enumerate() {
            symlink(format!("/proc/self/fd/{descriptor}"), directory.join(name))?;
        }

        mount_tmpfs(&directory.join("shm"), "mode=1777")?;
        mount_file_system("devpts", &directory.join("pts"), "newinstance,ptmxmode=666")?;
        symlink("pts/ptmx", directory.join("ptmx"))
    }

    fn mount_proc(&self) -> io::Result<()> {
        let directory = self.new_root.join("proc");
        mount_file_system("proc", &directory, "")?;

        // Root needs no capability to change the kernel's settings here.
        let settings_directory = directory.join("sys");
        mount::mount_bind(&settings_directory, &settings_directory)?;
        remount_read_only(&settings_directory)
    }

    /// Gives the directories that tools write to an overlay of their own.
    ///
    /// A write copies its parent directories to the upper layer, which fails in a user namespace
    /// for a parent that another user owns, such as `/var/lib` above a service account's home.
    fn mirror_user_directories(&mut self) -> Result<(), IsolationError> {
        let candidates = [env::home_dir(), Some(env::temp_dir()), Some("/var/tmp".into())];
        let mut directories: Vec<PathBuf> =
            candidates.into_iter().flatten().filter_map(|path| path.canonicalize().ok()).collect();
        directories.sort();
        directories.dedup();

        for directory in directories {
            let is_nested = directory.ancestors().count() > 2;
            if is_nested && self.mount_table.list_submounts(&directory).next().is_none() {
                self.mirror_path(&directory, &[])?;
            }
        }
        Ok(())
    }

    /// Mounts the checkout at the project's path, the shared paths in it, and the scratch directory.
    fn mount_checkout(&mut self) -> Result<(), IsolationError> {
        let policy = self.policy;
        bind_writable(&policy.checkout_root, &self.get_target_path(&policy.project_root))
            .context("mount the checkout")?;

        for shared in &policy.shared_paths {
            let source = policy.project_root.join(&shared.path);
            if source.is_file() {
                self.mount_private_copy(&source).context(format!("mount {}", shared.path))?;
            } else {
                self.mirror_path(&source, &shared.hidden_entries)?;
            }
        }

        bind_writable(&policy.writable_directory, &self.get_target_path(&policy.writable_directory))
            .context("mount the scratch directory")
    }

    /// Mounts a writable copy of the file `source`. It is in memory, since it may hold credentials.
    fn mount_private_copy(&mut self, source: &Path) -> io::Result<()> {
        self.layer_count += 1;
        let copy_path = self.new_root.join(format!(".shared-file-{}", self.layer_count));
        fs::copy(source, &copy_path)?;
        bind_writable(&copy_path, &self.get_target_path(source))
    }

    /// Makes the host's Unix sockets reachable, for `proof.network = true`.
    fn mount_host_sockets(&self) -> io::Result<()> {
        let mut sockets = list_bound_sockets()?;
        // A container's daemon is bound in another network namespace, so it is not listed.
        sockets.extend(fs::canonicalize("/var/run/docker.sock"));
        for socket in sockets {
            // A socket can be closed meanwhile, or lie in a directory that is hidden.
            _ = bind_writable(&socket, &self.get_target_path(&socket));
        }
        Ok(())
    }
}

/// An open directory. It displays as a path with no character that is special in mount options.
struct DirectoryHandle(rustix::fd::OwnedFd);

impl DirectoryHandle {
    fn open(path: &Path) -> io::Result<Self> {
        Ok(Self(rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?))
    }
}

impl std::fmt::Display for DirectoryHandle {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "/proc/self/fd/{}", self.0.as_raw_fd())
    }
}

fn mount_file_system(file_system_type: &str, target: &Path, options: &str) -> io::Result<()> {
    fs::create_dir_all(target)?;
    let options = CString::new(options)?;
    Ok(mount::mount("countersign", target, file_system_type, MountFlags::NOSUID, &*options)?)
}

fn mount_tmpfs(target: &Path, options: &str) -> io::Result<()> {
    mount_file_system("tmpfs", target, options)
}

fn mount_overlayfs(target: &Path, options: &str) -> io::Result<()> {
    mount_file_system("overlay", target, &format!("{options},userxattr"))
}

/// Bind-mounts `source` and its submounts at `target`, which is created if it is missing.
fn bind_writable(source: &Path, target: &Path) -> io::Result<()> {
    if source.is_dir() {
        fs::create_dir_all(target)?;
    } else if !target.exists() {
        fs::create_dir_all(target.parent().unwrap_or(target))?;
        File::create(target)?;
    }
    Ok(mount::mount_bind_recursive(source, target)?)
}

/// Makes the mount at `target` read-only. A user namespace must keep its other flags.
fn remount_read_only(target: &Path) -> io::Result<()> {
    const LOCKED_FLAGS: StatVfsMountFlags =
        StatVfsMountFlags::NOSUID.union(StatVfsMountFlags::NODEV).union(StatVfsMountFlags::NOEXEC);

    // These three flags have the same values in `statvfs` and `mount`.
    let current_flags = rustix::fs::statvfs(target)?.f_flag & LOCKED_FLAGS;
    let flags = MountFlags::from_bits_retain(current_flags.bits() as u32);
    Ok(mount::mount_remount(target, flags | MountFlags::BIND | MountFlags::RDONLY, "")?)
}
