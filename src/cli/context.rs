//! The input and result types shared by all subcommands.

use crate::project::workspace::Workspace;

/// The workspace and output format of one invocation.
pub struct CommandContext {
    pub workspace: Workspace,
    pub is_json: bool,
}

/// Whether the subcommand's condition holds: `true` exits with 0 and `false` with 1.
pub type ExitStatus = bool;
