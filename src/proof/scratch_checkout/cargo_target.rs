//! Cargo's target directory, which outlives a tree so that dependencies are built only once.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::{fs, io};

/// Removes the programs that another tree built in `target_directory`, and links it into
/// `checkout_root`, where tests expect `target`.
pub(super) fn prepare_target_directory(
    target_directory: &Path,
    checkout_root: &Path,
) -> io::Result<()> {
    fs::create_dir_all(target_directory)?;
    // Programs lie in `PROFILE`, `TRIPLE/PROFILE` and their `examples`. Cargo links them again.
    remove_final_artifacts(target_directory, 3)?;

    let link = checkout_root.join("target");
    if checkout_root.join("Cargo.toml").exists() && link.symlink_metadata().is_err() {
        symlink(target_directory, link)?;
    }
    Ok(())
}

fn remove_final_artifacts(directory: &Path, remaining_depth: usize) -> io::Result<()> {
    const INTERMEDIATE_DIRECTORIES: &[&str] = &["build", "deps", "incremental"];

    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if name.starts_with('.') || INTERMEDIATE_DIRECTORIES.contains(&name.as_str()) {
            continue;
        }
        if !entry.file_type()?.is_dir() {
            fs::remove_file(entry.path())?;
        } else if remaining_depth > 0 {
            remove_final_artifacts(&entry.path(), remaining_depth - 1)?;
        }
    }
    Ok(())
}
