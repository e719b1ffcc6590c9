//! The environment variables of a command in a scratch checkout.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::checks::definition::CheckStep;
use crate::isolation::policy::SharedPath;

/// Names and values to set in addition to this process's own.
pub type EnvironmentVariables = Vec<(OsString, OsString)>;

/// Returns Cargo's target directory for a checkout in `scratch_directory`.
pub fn get_target_directory(scratch_directory: &Path) -> PathBuf {
    scratch_directory.join("target")
}

/// Returns the variables that keep the build output of a checkout in `scratch_directory`.
pub fn get_build_variables(scratch_directory: &Path) -> EnvironmentVariables {
    let variables: [(&str, OsString); 5] = [
        // Cargo compares file times, so in a shared directory one tree can run another's binary.
        ("CARGO_TARGET_DIR", get_target_directory(scratch_directory).into()),
        ("CARGO_BUILD_BUILD_DIR", get_target_directory(scratch_directory).into()),
        // So does Python's bytecode cache, to the second.
        ("PYTHONDONTWRITEBYTECODE", "1".into()),
        // These would install packages to match an older lock file.
        ("UV_NO_SYNC", "1".into()),
        ("npm_config_verify_deps_before_run", "false".into()),
    ];
    variables.map(|(name, value)| (name.into(), value)).into()
}

/// Returns the variables for tools that cannot run if their cache in `HOME` is read-only.
pub fn get_cache_variables(scratch_directory: &Path) -> EnvironmentVariables {
    let names = ["GOCACHE", "UV_CACHE_DIR"];
    names.map(|name| (name.into(), scratch_directory.join(name.to_lowercase()).into())).into()
}

/// Redirects paths from the real tree to a checkout that is not mounted in its place.
pub struct PathRewriter<'a> {
    pub project_root: &'a Path,
    pub checkout_root: &'a Path,
}

impl PathRewriter<'_> {
    /// Returns the inherited variables that name the real tree, redirected to the checkout.
    ///
    /// `PATH` entries in one of `dependencies` are kept, since a virtual environment cannot move.
    pub fn rewrite_variables(&self, dependencies: &[SharedPath]) -> EnvironmentVariables {
        let mut variables = vec![("COUNTERSIGN_COPY".into(), self.checkout_root.into())];
        for (name, value) in env::vars_os().filter(|(name, _)| name != "HOME") {
            let Ok(value) = value.into_string() else { continue };
            let rewritten = match name == "PATH" {
                true => self.rewrite_search_path(&value, dependencies),
                false => self.rewrite_text(&value),
            };
            if rewritten != value {
                variables.push((name, rewritten.into()));
            }
        }
        variables
    }

    fn rewrite_search_path(&self, search_path: &str, dependencies: &[SharedPath]) -> String {
        let entries = search_path.split(':').map(|entry| {
            let is_installed = dependencies.iter().any(|dependency| {
                Path::new(entry).starts_with(self.project_root.join(&dependency.path))
            });
            if is_installed { entry.to_owned() } else { self.rewrite_text(entry) }
        });
        entries.collect::<Vec<_>>().join(":")
    }

    /// Returns `step` with its command and working directory redirected to the checkout.
    pub fn rewrite_step(&self, step: &CheckStep) -> CheckStep {
        // The Python plugin redirects an editable install, so a command must not drop its path.
        let command =
            self.rewrite_text(&step.command).replace("PYTHONPATH=", "PYTHONPATH=${PYTHONPATH}:");
        CheckStep { command, cwd: self.rewrite_text(&step.cwd), ..step.clone() }
    }

    /// Replaces the project root wherever it is a complete path, or the start of one.
    fn rewrite_text(&self, text: &str) -> String {
        let project_root = self.project_root.to_string_lossy();
        let mut rewritten = String::new();
        let mut copied_length = 0;
        for (start, _) in text.match_indices(&*project_root) {
            let end = start + project_root.len();
            if !text[..start].ends_with(is_name_character)
                && !text[end..].starts_with(is_name_character)
            {
                rewritten += &text[copied_length..start];
                rewritten += &self.checkout_root.to_string_lossy();
                copied_length = end;
            }
        }
        rewritten + &text[copied_length..]
    }
}

fn is_name_character(character: char) -> bool {
    character.is_alphanumeric() || "_-.".contains(character)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_rewriter() -> PathRewriter<'static> {
        PathRewriter { project_root: Path::new("/w/app"), checkout_root: Path::new("/copy") }
    }

    #[test]
    fn only_the_project_root_is_rewritten() {
        let rewritten = create_rewriter().rewrite_text("cd /w/app && /w/app/x /w/apples /v/w/app");
        assert_eq!(rewritten, "cd /copy && /copy/x /w/apples /v/w/app");
    }

    #[test]
    fn search_path_keeps_installed_directories() {
        let dependencies = [SharedPath { path: ".venv".into(), hidden_entries: vec![] }];
        let rewritten = create_rewriter()
            .rewrite_search_path("/w/app/.venv/bin:/w/app/bin:/bin", &dependencies);
        assert_eq!(rewritten, "/w/app/.venv/bin:/copy/bin:/bin");
    }
}
