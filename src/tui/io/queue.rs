//! Runs tasks on a background thread in submission order.

use std::sync::mpsc;
use std::sync::mpsc::Sender;
use std::thread;

type QueuedTask = Box<dyn FnOnce() + Send>;

/// A FIFO queue of tasks with one worker thread.
pub struct TaskQueue(Sender<QueuedTask>);

impl TaskQueue {
    /// Starts the worker thread, which exits when the queue is dropped.
    pub fn start() -> Self {
        let (sender, tasks) = mpsc::channel::<QueuedTask>();
        thread::spawn(move || {
            for task in tasks {
                task();
            }
        });
        Self(sender)
    }

    /// Queues `task`, which should be a short write, since it blocks all later tasks.
    pub fn enqueue(&self, task: impl FnOnce() + Send + 'static) {
        // The send cannot fail: the worker thread lives as long as the queue.
        _ = self.0.send(Box::new(task));
    }

    /// Runs `task` on a new thread after the earlier tasks, for a read that must see their writes.
    pub fn enqueue_detached(&self, task: impl FnOnce() + Send + 'static) {
        self.enqueue(|| _ = thread::spawn(task));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns a task that sends `name` to `completed` once the returned sender is dropped.
    fn create_blocked_task(
        name: &'static str,
        completed: &Sender<&'static str>,
    ) -> (QueuedTask, Sender<()>) {
        let completed = completed.clone();
        let (release_sender, release_receiver) = mpsc::channel::<()>();
        let task = move || {
            _ = release_receiver.recv();
            completed.send(name).unwrap();
        };
        (Box::new(task), release_sender)
    }
    #[test]
    fn slow_write_blocks_later_tasks_but_slow_read_does_not() {
        let queue = TaskQueue::start();
        let (completed, completion_order) = mpsc::channel();

        let (slow_write, write_release) = create_blocked_task("slow write", &completed);
        let (slow_read, read_release) = create_blocked_task("slow read", &completed);
        queue.enqueue(slow_write);
        queue.enqueue_detached(slow_read);
        queue.enqueue(create_blocked_task("write", &completed).0);

        drop(write_release);
        assert_eq!(completion_order.iter().take(2).collect::<Vec<_>>(), ["slow write", "write"]);
        drop(read_release);
        assert_eq!(completion_order.recv(), Ok("slow read"));
    }
}
