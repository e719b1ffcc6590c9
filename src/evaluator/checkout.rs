//! Creates the temporary checkout that an evaluator reads. It omits secrets, agent instructions,
//! hooks, history and the agent's own progress reports.

use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::error::Result;
use crate::fs::temp_dir::LockedTempDir;
use crate::fs::{SizeLimit, build_io_error, read_bytes, resolve_path};
use crate::git::object_id::Blob;
use crate::git::objects::init_repository;
use crate::git::tree_snapshot::WorkTreeSnapshot;
use crate::project::snapshot::ProjectState;
use crate::project::workspace::Workspace;
use crate::proof::scratch_checkout::dependencies::{find_dependencies, link_dependencies};
use crate::proof::scratch_checkout::environment::{PathRewriter, get_build_variables};
use crate::secrets::credential_files::is_credential_file;
use crate::secrets::loader::redact_content;
use crate::secrets::redaction::Redactor;

/// The names of files and directories, at any depth, that contain client instructions or hooks.
const AGENT_CONFIG_NAMES: &str = "agents.md agents.override.md claude.md claude.local.md gemini.md \
                        copilot-instructions.md .claude .codex .agents .gemini .cursor \
                        .cursorrules .opencode opencode.json .mcp.json";

/// A redacted temporary copy of the work tree, which is deleted on drop.
pub struct EvaluatorCheckout {
    pub root: PathBuf,
    pub variables: Vec<(OsString, OsString)>,
    is_writable: bool,
    temp_dir: LockedTempDir,
}

impl EvaluatorCheckout {
    /// Copies `tree`. If `can_run_commands`, the files are writable and dependencies are linked.
    pub fn new(
        workspace: &Workspace,
        state: &ProjectState,
        tree: &WorkTreeSnapshot,
        redactor: &Redactor,
        can_run_commands: bool,
    ) -> Result<Self> {
        let convert_error = |error| build_io_error("make a copy in", &std::env::temp_dir(), &error);
        let temp_dir = LockedTempDir::new().map_err(convert_error)?;
        let project_root = resolve_path(workspace.root());
        let root = temp_dir.path().join("copy");
        fs::create_dir(&root).map_err(convert_error)?;
        // Initialize a repository, so that git's root discovery does not find an enclosing one.
        init_repository(&root)?;

        let mut dependencies = find_dependencies(&project_root, &tree.manifest);
        dependencies
            .retain(|dependency| can_run_commands && !is_credential_file(&dependency.path, &[]));
        let rewriter = PathRewriter { project_root: &project_root, checkout_root: &root };
        let mut variables = rewriter.rewrite_variables(&dependencies);
        variables.extend(get_build_variables(temp_dir.path()));
        let checkout = Self { root, variables, is_writable: can_run_commands, temp_dir };
        for path in tree.manifest.paths() {
            let bytes = match Self::read_redacted_file(workspace, state, tree, redactor, path) {
                Ok(Some(bytes)) => bytes,
                Ok(None) => continue,
                // Write a placeholder, or the evaluator would conclude that the file is missing.
                Err(reason) => {
                    format!("This file exists, but could not be copied: {reason}.\n").into()
                }
            };
            let is_executable =
                tree.manifest.get(path).is_some_and(|blob| blob.mode == Blob::EXECUTABLE);
            checkout.write_file(path, &bytes, is_executable)?;
        }

        link_dependencies(&dependencies, &project_root, &checkout.root, false)
            .map_err(convert_error)?;
        Ok(checkout)
    }

    /// Returns whether the evaluator must not see the file at `path`, which holds `content`.
    pub fn is_withheld(state: &ProjectState, path: &str, content: &[u8]) -> bool {
        let is_agent_config = |component: &str| {
            AGENT_CONFIG_NAMES.split(' ').any(|name| component.eq_ignore_ascii_case(name))
        };
        let is_log = state.logs.decisions.as_ref().is_some_and(|log| log.path == path);
        let is_copilot_config = [".github/hooks/", ".github/instructions/"]
            .iter()
            .any(|prefix| path.starts_with(prefix));

        let is_progress_report = !state.is_project_content(path) || is_log;
        is_progress_report
            || is_credential_file(path, content)
            || is_copilot_config
            || path.split('/').any(is_agent_config)
    }

    /// Returns the redacted content of `path`, or `None` if it is withheld. Symlinks are withheld,
    /// since they may point anywhere.
    pub fn read_redacted_file(
        workspace: &Workspace,
        state: &ProjectState,
        tree: &WorkTreeSnapshot,
        redactor: &Redactor,
        path: &str,
    ) -> io::Result<Option<Vec<u8>>> {
        let is_file = |blob: &Blob| [Blob::FILE, Blob::EXECUTABLE].contains(&blob.mode);
        if !tree.manifest.get(path).is_some_and(|blob| is_file(&blob))
            || Self::is_withheld(state, path, &[])
        {
            return Ok(None);
        }

        let content = read_bytes(&workspace.join_path(path), SizeLimit::SOURCE)?;
        let content = content.filter(|bytes| !is_credential_file(path, bytes));
        Ok(content.map(|bytes| redact_content(redactor, bytes)))
    }

    /// Writes `bytes` to `path` in the checkout, creating its parent directories.
    pub fn write_file(&self, path: &str, bytes: &[u8], is_executable: bool) -> Result<()> {
        let file = self.root.join(path);
        let mode =
            if is_executable { 0o555 } else { 0o444 } | if self.is_writable { 0o200 } else { 0 };

        fs::create_dir_all(file.parent().unwrap_or(&self.root))
            .and_then(|()| fs::write(&file, bytes))
            .and_then(|()| fs::set_permissions(&file, fs::Permissions::from_mode(mode)))
            .map_err(|error| build_io_error("write", &file, &error))
    }

    /// Returns a directory outside the checkout, for the prompt and the response.
    pub fn io_directory(&self) -> &Path {
        self.temp_dir.path()
    }
}
