//! Errors of the isolation backends.

use std::io;

/// Why a command cannot be isolated.
#[derive(Debug, thiserror::Error)]
pub enum IsolationError {
    /// No backend passed the self-test. `failures` has one reason for each backend.
    #[error("isolation is not available ({})", failures.join("; "))]
    Unavailable { failures: Vec<String> },
    /// A system call failed.
    #[error("cannot {operation}: {source}")]
    System { operation: String, source: io::Error },
    /// A helper process failed, and printed this message.
    #[error("{0}")]
    Helper(String),
    /// The self-test observed an effect that the policy forbids.
    #[error("the self-test could {effect}")]
    NotEnforced { effect: &'static str },
}

/// Names the operation that produced an error.
pub(super) trait OperationContext<T> {
    /// Converts the error to [`IsolationError::System`]. `operation` completes "cannot …".
    fn context(self, operation: impl Into<String>) -> Result<T, IsolationError>;
}

impl<T, E: Into<io::Error>> OperationContext<T> for Result<T, E> {
    fn context(self, operation: impl Into<String>) -> Result<T, IsolationError> {
        self.map_err(|error| IsolationError::System {
            operation: operation.into(),
            source: error.into(),
        })
    }
}
