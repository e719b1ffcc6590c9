//! Detects a disk that fills up during a run, also if the run deletes its files afterwards.

use std::path::Path;
use std::sync::mpsc;
use std::sync::mpsc::RecvTimeoutError;
use std::thread;
use std::time::Duration;

/// With less free space than this, a write may have failed between two samples.
const MIN_FREE_BYTES: u64 = 8 << 20;
const SAMPLE_INTERVAL: Duration = Duration::from_millis(10);

/// Calls `operation`, and returns its result and whether the disk of `directory` became full.
pub(super) fn monitor_disk_space<T>(directory: &Path, operation: impl FnOnce() -> T) -> (T, bool) {
    let (stop_sender, stop_receiver) = mpsc::channel::<()>();
    thread::scope(|scope| {
        let monitor = scope.spawn(move || {
            while !is_disk_full(directory) {
                if stop_receiver.recv_timeout(SAMPLE_INTERVAL) != Err(RecvTimeoutError::Timeout) {
                    return is_disk_full(directory);
                }
            }
            true
        });
        let result = operation();
        drop(stop_sender);
        (result, monitor.join().unwrap_or(true))
    })
}

fn is_disk_full(directory: &Path) -> bool {
    rustix::fs::statvfs(directory).is_ok_and(|usage| {
        let is_out_of_blocks =
            usage.f_blocks > 0 && usage.f_bavail * usage.f_frsize < MIN_FREE_BYTES;
        let is_out_of_inodes = usage.f_files > 0 && usage.f_favail == 0;
        is_out_of_blocks || is_out_of_inodes
    })
}
