//! Kills a command's processes if this process dies without cleaning up.

use std::io;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use super::process_group::TAG_VARIABLE;

/// Only this process holds the script's stdin, so EOF signals its death. `$0` is the tag, which
/// finds processes that left the group, and the group itself if its leader was never sent. The
/// search repeats, since processes may fork meanwhile.
const WATCHDOG_SCRIPT: &str = r#"
    read -r leader
    read -r _
    test -z "$leader" || kill -s KILL -- "-$leader"

    for round in 1 2 3 4 5 6 7 8 9; do
        files=$(grep -lsxzF -- "$0" /proc/[0-9]*/environ)
        test -n "$files" || break
        for file in $files; do
            folder=${file%/environ}
            kill -s KILL -- "-${folder#/proc/}" "${folder#/proc/}"
        done
    done
"#;

/// A shell process that runs `WATCHDOG_SCRIPT`. Dropping it cancels the watch.
pub struct Watchdog(Child);

impl Watchdog {
    /// Starts a watchdog for `tag`. Call it before spawning the command, to leave no gap.
    pub fn start(tag: &str) -> io::Result<Self> {
        let mut shell = Command::new("sh");
        shell.args(["-c", WATCHDOG_SCRIPT, &format!("{TAG_VARIABLE}={tag}")]);
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());

        // A separate process group, so that a signal to this process's group does not kill it.
        shell.process_group(0).spawn().map(Self)
    }

    /// Sends the `leader` of the group to kill, which also works without `/proc`.
    pub fn watch_group(&mut self, leader: u32) -> io::Result<()> {
        let input = self.0.stdin.as_mut().ok_or(io::ErrorKind::BrokenPipe)?;
        input.write_all(format!("{leader}\n").as_bytes())
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

#[cfg(test)]
#[cfg(target_os = "linux")]
mod tests {
    use std::os::unix::process::ExitStatusExt;

    use super::*;
    use crate::process::process_group::generate_process_tag;

    /// Spawns a process with `tag` that exits when its stdin is closed, as `wait` does.
    fn spawn_tagged_process(tag: &str) -> Child {
        let mut command = Command::new("sh");
        command.args(["-c", "echo; read -r _"]).env(TAG_VARIABLE, tag).process_group(0);

        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        io::Read::read_exact(child.stdout.as_mut().unwrap(), &mut [0]).unwrap();
        child
    }

    #[test]
    fn kills_only_by_leader_or_tag() {
        let tag = generate_process_tag();
        let other_tag = generate_process_tag();
        let cases =
            [(&tag, false, Some(9)), (&other_tag, true, Some(9)), (&other_tag, false, None)];

        for (child_tag, is_watched, signal) in cases {
            let mut watchdog = Watchdog::start(&tag).unwrap();
            let mut child = spawn_tagged_process(child_tag);
            if is_watched {
                watchdog.watch_group(child.id()).unwrap();
            }

            // `wait` closes the watchdog's stdin, as the death of this process would.
            watchdog.0.wait().unwrap();
            assert_eq!(child.wait().unwrap().signal(), signal, "{is_watched}");
        }
    }
}
