//! Runs the agent in an operating-system sandbox in which the reviewer's store and this program are
//! read-only and the signing keys are hidden.

mod seccomp;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::Write;
use std::os::fd::{IntoRawFd, RawFd};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use self::seccomp::build_seccomp_filter;
use crate::clients::adapters::CLIENT_ADAPTERS;
use crate::error::{Error, Result};
use crate::fs::private::create_private_directory;
use crate::fs::{SizeLimit, build_io_error, read_text_or_none, resolve_path};
use crate::project::workspace::Workspace;

/// Replaces this process with the sandboxed `agent` command. Returns only on failure.
pub fn exec_in_sandbox(workspace: &Workspace, agent: &[OsString]) -> Error {
    let stores = [workspace.dirs.config_directory(), workspace.dirs.state_directory()];
    // Create the stores first; otherwise the agent could create and populate them.
    if let Some(error) = stores.iter().find_map(|store| {
        create_private_directory(store).err().map(|error| build_io_error("make", store, &error))
    }) {
        return error;
    }

    let read_only: Vec<PathBuf> =
        stores.iter().chain([&workspace.dirs.binary_path]).map(|path| resolve_path(path)).collect();
    let mut hidden: Vec<PathBuf> = workspace
        .list_key_files()
        .iter()
        .filter(|key| key.exists())
        .map(|key| resolve_path(key))
        .collect();

    // A daemon outside the sandbox would run the agent's commands unsandboxed.
    let mut agent = agent.to_vec();
    for adapter in CLIENT_ADAPTERS {
        let Some((socket_directory, flag)) = adapter.daemon_info(&workspace.dirs) else { continue };
        let is_this_client =
            agent.first().is_some_and(|program| Path::new(program).ends_with(adapter.program()));
        if is_this_client && !agent.iter().any(|word| word == flag) {
            agent.insert(1, flag.into());
        }

        // Create the directory now, in case the daemon starts later.
        _ = std::fs::create_dir(&socket_directory);
        hidden.extend(socket_directory.is_dir().then(|| resolve_path(&socket_directory)));
    }

    match build_sandbox_command(&read_only, &hidden, &agent) {
        Ok(mut command) => build_io_error(
            "run",
            "bwrap".as_ref(),
            &command.current_dir(workspace.join_path(&workspace.location.start_directory)).exec(),
        ),
        Err(error) => error,
    }
}

/// The environment variable that tells the hook that it runs in the sandbox.
pub const SANDBOX_ENV_VAR: &str = "COUNTERSIGN_SANDBOX";

const APPARMOR_USERNS_SYSCTL: &str = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns";

/// Builds the command that runs `agent` in the sandbox, after verifying that it can be created.
pub fn build_sandbox_command(
    read_only: &[PathBuf],
    hidden: &[PathBuf],
    agent: &[OsString],
) -> Result<Command> {
    let alternative = "the agent in a container, or in its own sandbox with countersign's folders \
        read-only. It was not started.";
    let alternative_hint = format!("Or run {alternative}");
    if !cfg!(target_os = "linux") {
        return Err(Error::refused("the sandbox needs Linux", format!("Run {alternative}")));
    }

    let bwrap = which::which("bwrap").map_err(|_| {
        Error::refused(
            "bubblewrap (bwrap) is not installed",
            format!("Install the bubblewrap package. {alternative_hint}"),
        )
    })?;

    let build = || build_bwrap_command(&bwrap, read_only, hidden);
    let to_run_error = |error: std::io::Error| build_io_error("run", &bwrap, &error);
    // Probe first, or a sandbox setup failure would look like the agent's exit code.
    let probe_output = build()
        .and_then(|mut command| command.arg("true").stdin(Stdio::null()).output())
        .map_err(to_run_error)?;

    if !probe_output.status.success() {
        let stderr = String::from_utf8_lossy(&probe_output.stderr);
        return Err(Error::refused(
            format!("bubblewrap cannot build the sandbox here: {}", stderr.trim()),
            format!(
                "{} {alternative_hint}",
                get_user_namespace_hint(read_text_or_none(
                    APPARMOR_USERNS_SYSCTL.as_ref(),
                    SizeLimit::CONFIG
                ))
            ),
        ));
    }

    let mut command = build().map_err(to_run_error)?;
    command.args(agent);
    Ok(command)
}

/// Builds a bubblewrap command up to and including the `--` separator.
fn build_bwrap_command(
    bwrap: &Path,
    read_only: &[PathBuf],
    hidden: &[PathBuf],
) -> std::io::Result<Command> {
    let mut command = Command::new(bwrap);
    command.arg("--seccomp").arg(create_seccomp_fd()?.to_string());

    // Without capabilities, not even root can unmount. A separate PID namespace prevents access to
    // the unprotected file system through another process's /proc entry.
    command.args([
        "--dev-bind",
        "/",
        "/",
        "--cap-drop",
        "ALL",
        "--unshare-pid",
        "--proc",
        "/proc",
        "--die-with-parent",
    ]);

    // A mount point cannot be renamed, so make each ancestor one.
    let parents: BTreeSet<&Path> = read_only
        .iter()
        .chain(hidden)
        .flat_map(|path| path.ancestors().skip(1))
        .filter(|path| path.parent().is_some())
        .collect();

    for parent in parents {
        command.arg("--dev-bind").args([parent, parent]);
    }
    for path in read_only {
        command.arg("--ro-bind").args([path, path]);
    }
    for path in hidden {
        let mount_args: &[&str] =
            if path.is_dir() { &["--tmpfs"] } else { &["--ro-bind", "/dev/null"] };
        command.args(mount_args).arg(path);
    }

    command.env(SANDBOX_ENV_VAR, "1").env_remove("SSH_AUTH_SOCK").arg("--");
    Ok(command)
}

/// Returns a descriptor from which bubblewrap reads the filter. It stays open across `exec`.
fn create_seccomp_fd() -> std::io::Result<RawFd> {
    let (reader, mut writer) = std::io::pipe()?;
    writer.write_all(&build_seccomp_filter())?;
    rustix::io::fcntl_setfd(&reader, rustix::io::FdFlags::empty())?;
    Ok(reader.into_raw_fd())
}

fn get_user_namespace_hint(apparmor_sysctl: Option<String>) -> &'static str {
    match apparmor_sysctl.as_deref().map(str::trim) {
        Some("1") => {
            "AppArmor restricts user namespaces here: load the `bwrap-userns-restrict` profile \
             from the apparmor-profiles package."
        }
        _ => "Allow user namespaces.",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hint_names_apparmor_profile_only_if_apparmor_restricts_namespaces() {
        assert!(get_user_namespace_hint(Some("1\n".into())).contains("bwrap-userns-restrict"));
        assert_eq!(
            [get_user_namespace_hint(Some("0\n".into())), get_user_namespace_hint(None)],
            ["Allow user namespaces."; 2]
        );
    }
}
