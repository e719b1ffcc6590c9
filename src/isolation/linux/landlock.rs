//! The Landlock backend, for hosts that deny namespaces.
//!
//! Landlock restricts files. It filters connections by port and not by address, so it cannot tell
//! the command's own servers from the host's. A seccomp filter therefore denies network sockets.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{fs, io};

use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr,
    RulesetError, Scope, path_beneath_rules,
};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use super::{build_command, drop_privileges};
use crate::isolation::error::{IsolationError, OperationContext};
use crate::isolation::policy::IsolationPolicy;

/// The first version that restricts `truncate`: Linux 6.2.
const MIN_ABI: ABI = ABI::V3;
const WRITABLE_DEVICES: &[&str] =
    &["/dev/full", "/dev/null", "/dev/ptmx", "/dev/pts", "/dev/tty", "/dev/zero"];

/// Restricts this process to `policy`, and replaces it with `command_line`.
pub fn exec_restricted(
    policy: &IsolationPolicy,
    command_line: &[OsString],
) -> Result<ExitCode, IsolationError> {
    drop_privileges()?;
    // Landlock restricts connections to Unix sockets from Linux 7.1.
    let restricts_unix_sockets = !policy.allows_network
        && create_required_ruleset().handle_access(AccessFs::ResolveUnix).is_ok();

    restrict_files(policy, restricts_unix_sockets)
        .map_err(io::Error::other)
        .context("apply Landlock, which requires Linux 6.2")?;
    if !policy.allows_network {
        deny_sockets(restricts_unix_sockets)
            .map_err(io::Error::other)
            .context("apply the seccomp filter")?;
    }

    let mut command = build_command(command_line)?;
    Err(command.exec()).context(format!("run {}", command.get_program().display()))
}

/// Returns a ruleset that fails for a restriction that the kernel does not support.
fn create_required_ruleset() -> Ruleset {
    Ruleset::default().set_compatibility(CompatLevel::HardRequirement)
}

fn restrict_files(
    policy: &IsolationPolicy,
    restricts_unix_sockets: bool,
) -> Result<(), RulesetError> {
    let mut all_access = AccessFs::from_all(MIN_ABI);
    let mut scopes = Scope::Signal.into();
    if restricts_unix_sockets {
        all_access |= AccessFs::ResolveUnix;
        scopes |= Scope::AbstractUnixSocket;
    }

    create_required_ruleset()
        .handle_access(all_access)?
        .set_compatibility(CompatLevel::BestEffort)
        .scope::<landlock::BitFlags<Scope>>(scopes)?
        .create()?
        .add_rules(path_beneath_rules(["/"], AccessFs::ReadDir))?
        .add_rules(path_beneath_rules(list_readable_paths(policy), AccessFs::from_read(MIN_ABI)))?
        .add_rules(path_beneath_rules(WRITABLE_DEVICES, AccessFs::from_file(MIN_ABI)))?
        .add_rules(path_beneath_rules([&policy.writable_directory], all_access))?
        .restrict_self()
        .map(drop)
}

/// Returns paths that cover the whole file system, except the project's own files.
///
/// A command that would load the real tree's code then fails, instead of giving a wrong result.
fn list_readable_paths(policy: &IsolationPolicy) -> Vec<PathBuf> {
    let project_root = &policy.project_root;
    let siblings = project_root.ancestors().skip(1).flat_map(fs::read_dir).flatten().flatten();
    // A rule on a symlink would apply to its destination, which may contain the project.
    let siblings = siblings
        .filter(|entry| entry.file_type().is_ok_and(|file_type| !file_type.is_symlink()))
        .map(|entry| entry.path())
        .filter(|path| !project_root.starts_with(path));

    let shared_paths = policy.shared_paths.iter().map(|shared| project_root.join(&shared.path));
    siblings.chain(shared_paths).chain([Path::new("/proc/self/exe").to_owned()]).collect()
}

/// Makes `socket` fail with `EACCES`, except for Unix sockets if `allows_unix_sockets`.
fn deny_sockets(allows_unix_sockets: bool) -> Result<(), seccompiler::Error> {
    // A system call with no rule is always denied.
    let mut socket_rules = Vec::new();
    if allows_unix_sockets {
        let unix_domain = libc::AF_UNIX as u64;
        let is_other_domain =
            SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Ne, unix_domain)?;
        socket_rules.push(SeccompRule::new(vec![is_other_domain])?);
    }

    // io_uring can create a socket without the `socket` system call.
    let rules =
        BTreeMap::from([(libc::SYS_socket, socket_rules), (libc::SYS_io_uring_setup, Vec::new())]);
    let filter = SeccompFilter::new(
        rules,
        SeccompAction::Allow,
        SeccompAction::Errno(libc::EACCES as u32),
        std::env::consts::ARCH.try_into()?,
    )?;
    seccompiler::apply_filter(&BpfProgram::try_from(filter)?)
}
