//! Shell command analysis, shared by the hook's guard, check discovery and the check runner.

pub mod arguments;
pub mod capture;
pub mod inline_script;
pub mod interpreter;
pub mod masked_exit_code;
pub mod programs;
pub mod roles;
pub mod side_effect;
pub mod split;
#[cfg(test)]
mod tests;
