//! Runs each command in a process group that is killed when the command or this program ends.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use rustix::process::{Pid, Signal, kill_process, kill_process_group, test_kill_process_group};
use tokio::signal::unix::{SignalKind, signal};

use crate::fs::list_directory;
use crate::util::time::UnixMillis;

/// Marks a command's processes, so that those which leave its group are still found.
pub const TAG_VARIABLE: &str = "COUNTERSIGN_RUN";

/// Set when a signal terminates the program. Commands killed for that reason have not failed.
pub static IS_EXITING: std::sync::atomic::AtomicBool = std::sync::atomic::AtomicBool::new(false);

static LIVE_GROUPS: Mutex<Vec<ProcessGroup>> = Mutex::new(Vec::new());

/// A command's process group, and the tag that identifies processes which left it.
#[derive(Clone, PartialEq)]
pub struct ProcessGroup {
    leader: Pid,
    tag: String,
}

/// Returns a unique value for [`TAG_VARIABLE`].
pub fn generate_process_tag() -> String {
    static COUNT: AtomicU64 = AtomicU64::new(0);
    format!(
        "{}-{}-{}",
        std::process::id(),
        UnixMillis::now().0,
        COUNT.fetch_add(1, Ordering::Relaxed)
    )
}

impl ProcessGroup {
    /// Registers the group of the process `leader`, so that [`kill_all_groups`] kills it.
    pub fn register(leader: u32, tag: String) -> Option<Self> {
        let group = Self { leader: Pid::from_raw(leader.try_into().ok()?)?, tag };
        LIVE_GROUPS.lock().ok()?.push(group.clone());
        Some(group)
    }

    /// Returns whether any member is still running.
    pub fn is_alive(&self) -> bool {
        if cfg!(target_os = "linux") {
            !self.list_members().is_empty()
        } else {
            test_kill_process_group(self.leader).is_ok()
        }
    }

    /// Sends SIGTERM to the group.
    pub fn terminate(&self) {
        _ = kill_process_group(self.leader, Signal::TERM);
    }

    /// Kills all members, repeating while they fork, and unregisters the group.
    pub fn kill(&self) {
        for _ in 0..200 {
            _ = kill_process_group(self.leader, Signal::KILL);
            let members = self.list_members();
            if members.is_empty() {
                break;
            }
            for (pid, _) in members {
                _ = kill_process(pid, Signal::KILL);
            }
            std::thread::sleep(std::time::Duration::from_millis(2));
        }

        if let Ok(mut live) = LIVE_GROUPS.lock() {
            live.retain(|group| group != self);
        }
    }

    /// Returns the ids and names of the live processes in the group or with its tag. Needs `/proc`.
    pub fn list_members(&self) -> Vec<(Pid, String)> {
        let tag_entry = format!("{TAG_VARIABLE}={}", self.tag);
        let names = list_directory("/proc".as_ref());
        names.iter().filter_map(|name| self.read_member(name, &tag_entry)).collect()
    }

    /// Returns the id and name of the process `/proc/{name}` if it is a live member.
    fn read_member(&self, name: &str, tag_entry: &str) -> Option<(Pid, String)> {
        let pid = Pid::from_raw(name.parse().ok()?)?;
        let stat = std::fs::read_to_string(format!("/proc/{name}/stat")).ok()?;
        let (command, rest) = stat.split_once('(')?.1.rsplit_once(") ")?;
        let fields: Vec<&str> = rest.split(' ').take(3).collect();
        let in_group = fields.get(2)?.parse() == Ok(self.leader.as_raw_nonzero().get());

        let has_tag = || {
            std::fs::read(format!("/proc/{name}/environ")).is_ok_and(|environment| {
                environment.split(|byte| *byte == 0).any(|entry| entry == tag_entry.as_bytes())
            })
        };
        (fields[0] != "Z" && (in_group || has_tag())).then(|| (pid, command.to_owned()))
    }
}

/// Kills every registered process group.
pub fn kill_all_groups() {
    let live = LIVE_GROUPS.lock().map(|live| live.clone()).unwrap_or_default();
    live.iter().for_each(ProcessGroup::kill);
}

/// Handles SIGHUP, SIGINT, SIGQUIT and SIGTERM by killing every running command and calling
/// `on_signal` with the signal number.
pub fn install_signal_handler(on_signal: impl FnOnce(i32) + Send + 'static) {
    let Ok(runtime) = tokio::runtime::Builder::new_current_thread().enable_all().build() else {
        return;
    };

    let kinds = [
        SignalKind::hangup(),
        SignalKind::interrupt(),
        SignalKind::quit(),
        SignalKind::terminate(),
    ];

    let mut signals: Vec<_> = {
        let _entered = runtime.enter();
        kinds
            .into_iter()
            .filter_map(|kind| Some((kind.as_raw_value(), signal(kind).ok()?)))
            .collect()
    };

    std::thread::spawn(move || {
        let number = runtime.block_on(std::future::poll_fn(|context| {
            let received = signals.iter_mut().find_map(|(number, signal)| {
                signal.poll_recv(context).is_ready().then_some(*number)
            });
            received.map_or(std::task::Poll::Pending, std::task::Poll::Ready)
        }));
        IS_EXITING.store(true, Ordering::SeqCst);
        kill_all_groups();
        on_signal(number);
    });
}
