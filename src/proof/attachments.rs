//! Files that the agent attaches as evidence. They are stored by hash and never executed.

use std::path::{Path, PathBuf};

use super::attribution::feature_commits::Attachment;
use crate::error::{Error, Result};
use crate::fs::decode::{decode_text, is_binary};
use crate::fs::{SizeLimit, read_bytes, resolve_path, write_private};
use crate::project::workspace::Workspace;
use crate::secrets::credential_files::is_credential_file;
use crate::secrets::loader::redact_content;
use crate::secrets::redaction::Redactor;
use crate::util::digest::Digest;
use crate::util::paths;
use crate::util::paths::LOCAL_DIR;

/// The maximum number of attachments per feature.
pub const MAX_ATTACHMENTS: usize = 20;
const MAX_DISPLAYED_BYTES: usize = 1 << 20;

/// A file to attach once the feature is done.
pub struct PendingAttachment {
    pub attachment: Attachment,
    /// The redacted content, or `None` for a credential file, which is recorded by hash only.
    pub bytes: Option<Vec<u8>>,
}

/// Reads and redacts the files at `paths`. Rejects the reviewer's keys, config and state.
pub fn read_attachments(
    workspace: &Workspace,
    paths: &[PathBuf],
    redactor: &Redactor,
) -> Result<Vec<PendingAttachment>> {
    if paths.len() > MAX_ATTACHMENTS {
        let message = format!("{} files are more than the limit of {MAX_ATTACHMENTS}", paths.len());
        return Err(Error::input(message, "Attach the few that show most."));
    }
    paths.iter().map(|path| read_attachment(workspace, path, redactor)).collect()
}

fn read_attachment(
    workspace: &Workspace,
    path: &Path,
    redactor: &Redactor,
) -> Result<PendingAttachment> {
    let resolved_path = resolve_path(path);
    let is_reviewer_file = (workspace.list_key_files().into_iter())
        .chain([workspace.dirs.config_directory(), workspace.dirs.state_directory()])
        .any(|protected_path| resolved_path.starts_with(resolve_path(&protected_path)));
    if is_reviewer_file {
        let message = format!("{} is the reviewer's, and cannot be attached", path.display());
        return Err(Error::refused(message, "Attach a screenshot, a log or a response."));
    }

    let build_error = |reason: String| {
        let fix = "Name a file of at most 32 MB, by its path from the folder that you are in.";
        Error::input(format!("cannot attach {}: {reason}", path.display()), fix)
    };
    let content =
        read_bytes(path, SizeLimit::BLOB).map_err(|error| build_error(error.to_string()))?;
    let bytes = content.ok_or_else(|| build_error("there is no such file".into()))?;

    let is_credential = [path, &resolved_path]
        .iter()
        .any(|path| is_credential_file(&path.to_string_lossy(), &bytes));
    let bytes = if is_credential { bytes } else { redact_content(redactor, bytes) };

    let name = redactor.redact(paths::file_name(&path.to_string_lossy())).into_owned();
    let attachment =
        Attachment { name, sha256: Digest::from_bytes(&bytes), size_bytes: bytes.len() };
    Ok(PendingAttachment { attachment, bytes: (!is_credential).then_some(bytes) })
}

/// The displayable content of an attachment.
pub enum AttachmentContent {
    /// A copy in the reviewer's state directory, with the extension of its detected format.
    Image(PathBuf),
    Text(String),
}

/// Loads `attachment` for display. The type is detected from the content, not the name, so an image
/// viewer receives only images.
pub fn open_attachment(
    workspace: &Workspace,
    attachment: &Attachment,
) -> Result<AttachmentContent> {
    let name = &attachment.name;
    let hash = &attachment.sha256;
    let bytes =
        workspace.local_store.load_blob(hash.as_str(), |bytes| Digest::from_bytes(bytes) == *hash);
    let bytes = bytes.ok_or_else(|| {
        let message = format!("the kept copy of {name} is gone or was changed");
        Error::refused(
            message,
            "Ask the agent to attach it again. A file that holds credentials is never kept.",
        )
    })?;

    if let Some(extension) = detect_image_extension(&bytes) {
        let file = workspace.dirs.state_directory().join(format!("attachment.{extension}"));
        return write_private(&file, bytes).map(|()| AttachmentContent::Image(file));
    }
    if is_binary(&bytes) {
        let location_hint = format!("It is {}/kept/{}.", LOCAL_DIR, hash.as_str());
        return Err(Error::refused(format!("{name} is neither a picture nor text"), location_hint));
    }

    let truncation_notice =
        if bytes.len() > MAX_DISPLAYED_BYTES { "\n… The rest is not shown." } else { "" };
    Ok(AttachmentContent::Text(
        decode_text(&bytes[..bytes.len().min(MAX_DISPLAYED_BYTES)]) + truncation_notice,
    ))
}

fn detect_image_extension(bytes: &[u8]) -> Option<&'static str> {
    match bytes {
        [0x89, b'P', b'N', b'G', ..] => Some("png"),
        [0xff, 0xd8, 0xff, ..] => Some("jpg"),
        [b'G', b'I', b'F', b'8', ..] => Some("gif"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some("webp"),
        _ => None,
    }
}
