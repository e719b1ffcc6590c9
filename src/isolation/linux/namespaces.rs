//! The namespace backend: creates a session's namespaces, and runs commands in them.

use std::ffi::OsString;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{fs, io};

use nix::sched;
use nix::sched::CloneFlags;
use nix::sys::signal::{SigSet, Signal};
use rustix::net::{AddressFamily, SendFlags, SocketType};
use rustix::process::WaitOptions;
use rustix::{net, process, thread};

use super::root_file_system::enter_new_root;
use super::{build_command, drop_privileges};
use crate::isolation::error::{IsolationError, OperationContext};
use crate::isolation::helper::{HelperRequest, READY_MESSAGE};
use crate::isolation::policy::IsolationPolicy;

/// Creates the namespaces for `policy`, and runs their PID 1 until it exits.
pub fn create_namespaces(
    policy: IsolationPolicy,
    layers_directory: PathBuf,
) -> Result<ExitCode, IsolationError> {
    let mut flags = CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWPID | CloneFlags::CLONE_NEWIPC;
    flags.set(CloneFlags::CLONE_NEWNET, !policy.allows_network);

    // Root needs no user namespace, and in one would lose access to the files of other users.
    if sched::unshare(flags).is_err() {
        create_user_namespace()?;
        sched::unshare(flags).context("create namespaces")?;
    }
    if !policy.allows_network {
        enable_loopback().context("enable the loopback interface")?;
    }
    run_to_completion(HelperRequest::RunInit { policy, layers_directory }.to_command())
}

/// Creates a user namespace in which this user keeps its ids, and its children have capabilities.
fn create_user_namespace() -> Result<(), IsolationError> {
    let user_id = process::geteuid().as_raw();
    let group_id = process::getegid().as_raw();
    sched::unshare(CloneFlags::CLONE_NEWUSER).context("create a user namespace")?;
    fs::write("/proc/self/setgroups", "deny")
        .and_then(|()| fs::write("/proc/self/uid_map", format!("{user_id} {user_id} 1")))
        .and_then(|()| fs::write("/proc/self/gid_map", format!("{group_id} {group_id} 1")))
        .context("map the user id in a user namespace")?;

    // Only ambient capabilities survive the `exec` of PID 1 for a user other than root.
    let mut capabilities = thread::capabilities(None).context("read capabilities")?;
    capabilities.inheritable = capabilities.permitted;
    thread::set_capabilities(None, capabilities).context("set capabilities")?;
    for (_, capability) in capabilities.permitted.iter_names() {
        thread::configure_capability_in_ambient_set(capability, true)
            .context("raise an ambient capability")?;
    }
    Ok(())
}

/// Sets `IFF_UP` on the loopback interface, with the netlink request of `ip link set lo up`.
fn enable_loopback() -> io::Result<()> {
    const MESSAGE_LENGTH: u32 = 32;
    const LOOPBACK_INDEX: u32 = 1;

    let up_flag = libc::IFF_UP.to_ne_bytes();
    let message = [
        // `struct nlmsghdr`: length, type, flags, and a zero sequence number and port id.
        &MESSAGE_LENGTH.to_ne_bytes()[..],
        &libc::RTM_NEWLINK.to_ne_bytes(),
        &(libc::NLM_F_REQUEST as u16).to_ne_bytes(),
        &[0; 8],
        // `struct ifinfomsg`: a zero family and type, index, flags, and the mask of flags to change.
        &[0; 4],
        &LOOPBACK_INDEX.to_ne_bytes(),
        &up_flag,
        &up_flag,
    ];
    let socket = net::socket(AddressFamily::NETLINK, SocketType::RAW, None)?;
    net::send(&socket, &message.concat(), SendFlags::empty())?;

    // The kernel handles the request during `send`, so a connection proves that it succeeded.
    let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
    std::net::TcpStream::connect(listener.local_addr()?).map(drop)
}

/// Runs as PID 1 until stdin is closed. The kernel then kills every process of the session.
pub fn run_init(
    policy: &IsolationPolicy,
    layers_directory: &Path,
) -> Result<ExitCode, IsolationError> {
    enter_new_root(policy, layers_directory)?;

    let child_signal = SigSet::from(Signal::SIGCHLD);
    child_signal.thread_block().context("block SIGCHLD")?;
    std::thread::spawn(move || {
        while child_signal.wait().is_ok() {
            // Reaps orphans, so that a test which polls for a daemon's exit sees it.
            while let Ok(Some(_)) = process::wait(WaitOptions::NOHANG) {}
        }
    });

    writeln!(io::stderr(), "{READY_MESSAGE}").context("report readiness")?;
    io::copy(&mut io::stdin(), &mut io::sink()).context("wait for the end of the session")?;
    Ok(ExitCode::SUCCESS)
}

/// Joins the namespaces of `holder_pid`, and runs `command_line` in `working_directory`.
pub fn run_in_namespaces(
    holder_pid: u32,
    working_directory: &Path,
    command_line: &[OsString],
) -> Result<ExitCode, IsolationError> {
    // The user namespace is first, since it grants the right to join the others. All are opened
    // before any is joined, since the mount namespace has another `/proc`.
    let mut namespaces = Vec::new();
    for name in ["user", "ipc", "net", "pid_for_children", "mnt"] {
        let namespace = File::open(format!("/proc/{holder_pid}/ns/{name}"))
            .context(format!("open the {name} namespace"))?;
        let inode = namespace.metadata().context("identify a namespace")?.ino();
        let current =
            fs::metadata(format!("/proc/self/ns/{name}")).context("identify a namespace")?;
        if inode != current.ino() {
            namespaces.push(namespace);
        }
    }
    for namespace in namespaces {
        sched::setns(namespace, CloneFlags::empty()).context("join a namespace")?;
    }

    drop_privileges()?;
    let mut command = build_command(command_line)?;
    command.current_dir(working_directory).env("PWD", working_directory);
    run_to_completion(command)
}

/// Runs `command` as a child, since only children enter a PID namespace, and returns its exit code.
fn run_to_completion(mut command: Command) -> Result<ExitCode, IsolationError> {
    let status = command.status().context(format!("run {}", command.get_program().display()))?;
    let code = status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or_default());
    Ok(ExitCode::from(code as u8))
}
