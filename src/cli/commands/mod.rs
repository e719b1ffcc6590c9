//! The subcommands. Each calls a feature module and prints the result.

pub mod ask;
pub mod audit;
pub mod compare;
pub mod doctor;
pub mod evaluate;
pub mod export;
pub mod guardrails;
pub mod init;
pub mod next;
pub mod prove;
pub mod reviewer;
pub mod stamp;
pub mod status;
pub mod sweep;
pub mod transitions;
pub mod watch;
