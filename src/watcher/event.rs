//! The events that the watcher emits.

/// How much of the project to reload, ordered from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ReloadScope {
    /// Only the stores changed.
    Stores,
    Everything,
}

/// How changes are currently detected.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum WatcherHealth {
    #[default]
    Watching,
    /// Watching again after the described problem.
    Recovered(&'static str),
    /// Events are unreliable for this reason, so everything is reloaded every two seconds.
    Polling(String),
}

/// A file change, or a change in the watcher's health.
pub enum WatcherEvent {
    Changed(ReloadScope),
    HealthChanged(WatcherHealth),
}
