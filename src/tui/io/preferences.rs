//! Reads and saves the user's TUI preferences and selections, outside the repository.

use crate::error::{Error, Result};
use crate::fs::private::PRIVATE_FILE_MODE;
use crate::fs::{SizeLimit, list_directory, read_text, read_text_or_none, write_with_mode};
use crate::project::workspace::Workspace;
use crate::util::digest::Digest;
use crate::util::paths::UserDirs;

/// The name of the preferences file in the user's config directory.
pub const PREFERENCES_FILE: &str = "cockpit.toml";
const MAX_CHECKED_ITEMS: usize = 5000;

/// Returns the text of `cockpit.toml`, or an empty string if it does not exist.
pub fn read_preferences_file(dirs: &UserDirs) -> Result<String> {
    Ok(read_text(&dirs.config_directory().join(PREFERENCES_FILE), SizeLimit::CONFIG)?
        .unwrap_or_default())
}

/// Returns the name and text of each of the user's theme files.
pub fn read_user_themes(dirs: &UserDirs) -> Vec<(String, String)> {
    let directory = dirs.config_directory().join("themes");
    list_directory(&directory)
        .iter()
        .filter_map(|name| {
            Some((
                name.strip_suffix(".toml")?.to_owned(),
                read_text_or_none(&directory.join(name), SizeLimit::CONFIG)?,
            ))
        })
        .collect()
}

/// Sets the theme in `cockpit.toml` to `name`, preserving the rest of the file.
pub fn save_theme(dirs: &UserDirs, name: &str) -> Result<()> {
    let mut document: toml_edit::DocumentMut =
        read_preferences_file(dirs)?.parse().map_err(|_| {
            Error::input(
                format!("{PREFERENCES_FILE} does not parse, so the theme was not saved"),
                "Mend the file.",
            )
        })?;
    document["theme"] = toml_edit::value(name);
    write_with_mode(
        &dirs.config_directory().join(PREFERENCES_FILE),
        document.to_string(),
        PRIVATE_FILE_MODE,
    )
}

/// Saves `plan_id` as the current plan. `None` restores automatic detection.
pub fn save_selected_plan(workspace: &Workspace, plan_id: Option<String>) -> Result<()> {
    workspace
        .reviewer_store
        .repository_settings()
        .update(|repository| repository.selected_plan = plan_id)
}

/// Returns the digests of the seen files and checked steps, or none if they are unreadable.
pub fn load_checked_items(workspace: &Workspace) -> Vec<Digest> {
    workspace.reviewer_store.seen_files().read_or_default().unwrap_or_default()
}

/// Adds or removes `digest` in the checked items, evicting the oldest beyond `MAX_CHECKED_ITEMS`.
pub fn save_checked_item(workspace: &Workspace, digest: &Digest, is_checked: bool) -> Result<()> {
    workspace.reviewer_store.seen_files().update(|digests| {
        digests.retain(|other| other != digest);
        digests.extend(is_checked.then(|| digest.clone()));
        digests.drain(..digests.len().saturating_sub(MAX_CHECKED_ITEMS));
    })
}
