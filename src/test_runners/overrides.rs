//! Overrides the runner options that keep tests from being named or reached: quiet and fail-fast.

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::runner::{RunContext, TestFilter};
use crate::error::Result;
use crate::fs::build_io_error;
use crate::fs::temp_dir::LockedTempDir;
use crate::util::paths;

const WRAPPER_SCRIPT: &str = include_str!("plugins/wrapper.sh");

/// The environment of one command. It must outlive the command, since it owns the wrappers.
pub struct RunnerOverrides {
    pub variables: Vec<(OsString, OsString)>,
    _wrapper_directory: Option<LockedTempDir>,
}

impl RunnerOverrides {
    /// With `run_to_end`, runners continue after a failure. `search_path` is the command's `PATH`.
    pub fn new(
        context: &RunContext,
        run_to_end: bool,
        search_path: Option<OsString>,
    ) -> Result<Self> {
        let filters = context.test_filter.and_then(build_cargo_filters).unwrap_or_default();
        let mut variables = vec![
            ("COUNTERSIGN_RUN_TO_END".into(), if run_to_end { "1" } else { "" }.into()),
            ("COUNTERSIGN_CARGO_FILTERS".into(), filters.into()),
        ];

        let has_file =
            |name: &str| context.manifest.paths().any(|path| paths::file_name(path) == name);
        let is_needed = |program: &&str| match *program {
            "cargo" => has_file("Cargo.toml"),
            "go" => run_to_end && has_file("go.mod"),
            _ => run_to_end && (context.step.command.contains("bun") || has_file("package.json")),
        };
        let is_installed =
            |program: &&str| which::which_in(program, search_path.as_ref(), context.root).is_ok();
        let programs: Vec<&str> =
            ["cargo", "go", "bun"].into_iter().filter(is_needed).filter(is_installed).collect();
        if programs.is_empty() {
            return Ok(Self { variables, _wrapper_directory: None });
        }

        let parent = context.get_scratch_parent();
        let directory = write_wrappers(&parent, &programs)
            .map_err(|error| build_io_error("write in", &parent, &error))?;
        let mut wrapped_path = directory.path().as_os_str().to_owned();
        wrapped_path.extend([":".into(), search_path.unwrap_or_default()]);
        variables.push(("PATH".into(), wrapped_path));
        Ok(Self { variables, _wrapper_directory: Some(directory) })
    }
}

fn write_wrappers(parent: &Path, programs: &[&str]) -> std::io::Result<LockedTempDir> {
    let directory = LockedTempDir::new_in(parent)?;
    for program in programs {
        let path = directory.path().join(program);
        fs::write(&path, WRAPPER_SCRIPT)?;
        fs::set_permissions(&path, fs::Permissions::from_mode(0o700))?;
    }
    Ok(directory)
}

/// Returns libtest's substring filters, separated by spaces, or `None` if a name has none.
fn build_cargo_filters(test_filter: &TestFilter) -> Option<String> {
    // Linux limits one environment variable to 128 KB.
    const MAX_LENGTH: usize = 64 << 10;

    let mut filters = Vec::new();
    for name in &test_filter.names {
        let path = name.split(' ').next().filter(|path| !path.starts_with(['(', '-']))?;
        // rstest renumbers its cases.
        filters.push(path.split("::case_").next()?);
    }
    Some(filters.join(" ")).filter(|filters| filters.len() < MAX_LENGTH)
}

#[cfg(test)]
mod tests {
    use std::env;
    use std::process::Command;

    use super::*;

    #[test]
    fn wrapper_rewrites_only_test_commands() {
        let wrappers = write_wrappers(&env::temp_dir(), &["cargo", "go", "bun"]).unwrap();
        let programs = tempfile::tempdir().unwrap();
        for program in ["cargo", "go", "bun"] {
            std::os::unix::fs::symlink("/bin/echo", programs.path().join(program)).unwrap();
        }
        let search_path = env::join_paths([wrappers.path(), programs.path()]).unwrap();

        for (command, run_to_end, filters, expected) in [
            ("cargo -q test -- --format terse", "", "", "test -- --format pretty"),
            ("cargo build -q", "1", "adds", "build -q"),
            ("cargo +stable test --lib", "1", "a b", "+stable test --no-fail-fast --lib -- a b"),
            ("cargo nextest run --max-fail 2 -j 2", "1", "", "nextest run --no-fail-fast -j 2"),
            ("go test -failfast ./...", "1", "", "test ./..."),
            ("bun test --bail 1 cart", "1", "", "test cart"),
        ] {
            // The shell reads the wrapper, which avoids ETXTBSY while other tests fork.
            let output = Command::new("/bin/sh")
                .args(format!("{}/{command}", wrappers.path().display()).split(' '))
                .env("PATH", &search_path)
                .env("COUNTERSIGN_RUN_TO_END", run_to_end)
                .env("COUNTERSIGN_CARGO_FILTERS", filters)
                .output()
                .unwrap();
            assert_eq!(String::from_utf8_lossy(&output.stdout).trim(), expected, "{command}");
        }
    }
}
