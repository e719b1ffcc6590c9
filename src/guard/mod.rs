//! The guard: protected paths, hook installation and the agent's sandbox.

pub mod analyze;
pub mod doctor;
pub mod hook_config_errors;
pub mod install;
pub mod install_record;
pub mod protected_paths;
pub mod sandbox;
pub mod settings_files;
pub mod status;
pub mod subcommand;
pub mod uninstall;
