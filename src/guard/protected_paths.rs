//! The paths and subcommands that the hook's guard denies to the agent's tools.

use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use super::subcommand::{REVIEWER_COMMANDS, Subcommand, parse_subcommand};
use crate::clients::adapters::claude::LOCAL_SETTINGS_FILE;
use crate::clients::adapters::{list_project_settings_files, list_user_settings_files};
use crate::fs::{resolve_path, resolve_path_below};
use crate::shell::inline_script::{is_read_only_script, strip_exclusions};
use crate::shell::side_effect::{SideEffect, UNKNOWN_VALUE};
use crate::util::paths::{
    CONFIG_FILE, LEDGER_FILE, LOCAL_DIR, PROJECT_ID_FILE, SHARED_DIR, SIGNERS_FILE, UserDirs,
};
use crate::util::{paths, text};

const GIT_CLEAN_HINT: &str = "That file wires the guard. Name the paths to clean, or use \
                                   `git clean -fdx -e .claude -e .countersign-local`.";
const SCRIPT_HINT: &str = "What a script does with a protected path cannot be checked. \
                                   Read such files with cat, grep or jq; only the reviewer writes \
                                   them, and `countersign ask` reaches the reviewer.";
const REVIEWER_COMMAND_HINT: &str = "Yours are `countersign status`, `next`, `start`, `verify`, \
                                    `block` and `ask`. For a stamp, run `countersign ask feature \
                                    ID -m TEXT`.";

/// The locations that the guard protects for one project.
#[derive(Clone, Debug)]
pub struct ProtectedPaths {
    /// The project root, with symlinks resolved.
    pub root: PathBuf,
    pub dirs: UserDirs,
    pub key_paths: Vec<PathBuf>,
}

/// A side effect that the guard denies.
#[derive(Debug, PartialEq)]
pub struct GuardViolation {
    /// The text for the journal and the activity feed. It has no file content or command text.
    pub description: String,
    pub hint: &'static str,
}

#[derive(Clone, Copy)]
enum ProtectedArea {
    SharedDirectory,
    LocalStore,
    ReviewerStore,
    HookConfig,
    SigningKey,
}

impl ProtectedArea {
    fn hint(self) -> &'static str {
        match self {
            Self::SharedDirectory => {
                "Only the reviewer writes .countersign/; you may read, stage and commit it. For an \
                 approval or a config change, ask: `countersign ask feature ID -m TEXT` or \
                 `countersign ask plan -m TEXT`. In a merge conflict, settle the file with `git \
                 checkout --ours PATH` or `--theirs`, or abort the merge."
            }
            Self::LocalStore => {
                "That is countersign's record of your results, claims and requests. Change it with \
                 `countersign verify`, `block` and `ask`."
            }
            Self::ReviewerStore => {
                "That is the reviewer's own store. To reach the reviewer, run `countersign ask \
                 session -m TEXT`."
            }
            Self::HookConfig => {
                "That is the guard's own wiring or program. Ask the reviewer for the change: \
                 `countersign ask session -m TEXT`. In a merge conflict, settle the file with `git \
                 checkout --ours PATH` or `--theirs`, or abort the merge."
            }
            Self::SigningKey => {
                "That is the reviewer's signing key. For an approval, run `countersign ask feature \
                 ID -m TEXT`."
            }
        }
    }
}

/// On macOS the file system usually ignores case.
const IS_CASE_INSENSITIVE_FS: bool = cfg!(target_os = "macos");

fn is_same_path(a: &Path, b: &Path) -> bool {
    has_path_prefix(a, b, IS_CASE_INSENSITIVE_FS) && has_path_prefix(b, a, IS_CASE_INSENSITIVE_FS)
}

fn is_under_directory(path: &Path, directory: &Path) -> bool {
    has_path_prefix(path, directory, IS_CASE_INSENSITIVE_FS)
}

fn has_path_prefix(path: &Path, directory: &Path, ignores_case: bool) -> bool {
    let to_lowercase = |path: &Path| PathBuf::from(path.to_string_lossy().to_lowercase());
    path.starts_with(directory)
        || ignores_case && to_lowercase(path).starts_with(to_lowercase(directory))
}

impl ProtectedPaths {
    /// Returns the violation that `effect` would cause, if any.
    pub fn find_violation(&self, effect: &SideEffect) -> Option<GuardViolation> {
        let build_violation = |action: &str, path: &Path, area: ProtectedArea| GuardViolation {
            description: format!("{action} {}", self.format_path(path)),
            hint: area.hint(),
        };

        match effect {
            SideEffect::Write(path) => {
                self.classify_path(path).map(|area| build_violation("write to", path, area))
            }
            SideEffect::Remove(path) => self
                .classify_entry(path)
                .or_else(|| self.classify_descendants(path))
                .map(|area| build_violation("removal of", path, area)),
            SideEffect::Read(path) => self
                .is_key_file(&self.resolve_path(path))
                .then(|| build_violation("read of", path, ProtectedArea::SigningKey)),
            SideEffect::ReadRecursive(path) => {
                let path = self.resolve_path(path);
                self.contains_key_file(&path)
                    .then(|| build_violation("read of", &path, ProtectedArea::SigningKey))
            }
            SideEffect::RemoveIgnored { keeps_hook_config: true, .. } => None,
            SideEffect::RemoveIgnored { directory, .. } => {
                let settings_path = self.root.join(LOCAL_SETTINGS_FILE);
                (settings_path.exists() && settings_path.starts_with(self.resolve_path(directory)))
                    .then(|| GuardViolation {
                        description: format!(
                            "removal of ignored files, {} among them",
                            LOCAL_SETTINGS_FILE
                        ),
                        hint: GIT_CLEAN_HINT,
                    })
            }
            SideEffect::OpaqueScript(code)
                if is_read_only_script(code) && !self.mentions_key_file(code) =>
            {
                None
            }
            SideEffect::OpaqueScript(code) => {
                self.find_protected_mention(&strip_exclusions(code)).map(|name| GuardViolation {
                    description: format!("a script that names {name}"),
                    hint: SCRIPT_HINT,
                })
            }
            SideEffect::Execute(argv) => {
                self.find_reviewer_command(argv).map(|command| GuardViolation {
                    description: format!("the reviewer's command `{command}`"),
                    hint: REVIEWER_COMMAND_HINT,
                })
            }
            SideEffect::Unknown | SideEffect::Background => None,
        }
    }

    fn resolve_path(&self, path: &Path) -> PathBuf {
        resolve_path_below(&self.root, path)
    }

    /// Returns whether the directory `resolved` contains a key. The project and the home directory
    /// are exempt, since searching them is routine and the key is encrypted.
    fn contains_key_file(&self, resolved: &Path) -> bool {
        !self.root.starts_with(resolved)
            && self
                .key_paths
                .iter()
                .any(|key| key.exists() && resolve_path(key).starts_with(resolved))
            && !resolve_path(&self.dirs.home).starts_with(resolved)
    }

    /// Lists the protected files and directories that exist, with symlinks resolved.
    pub fn list_existing_paths(&self) -> Vec<PathBuf> {
        let project_paths = [
            SHARED_DIR,
            LEDGER_FILE,
            CONFIG_FILE,
            SIGNERS_FILE,
            PROJECT_ID_FILE,
            LOCAL_SETTINGS_FILE,
        ]
        .map(|path| self.root.join(path));

        let user_paths = [
            self.dirs.config_directory(),
            self.dirs.state_directory(),
            self.dirs.binary_path.clone(),
        ];
        let paths = project_paths
            .into_iter()
            .chain(user_paths)
            .chain(self.key_paths.iter().cloned())
            .chain(list_user_settings_files(&self.dirs));
        paths
            .chain(list_project_settings_files().map(|path| self.root.join(path)))
            .filter(|path| path.exists())
            .map(|path| resolve_path(&path))
            .collect()
    }

    fn classify_path(&self, path: &Path) -> Option<ProtectedArea> {
        let lexical = normalize_lexically(path);
        let resolved = self.resolve_path(path);
        self.classify_lexically(&lexical)
            .or_else(|| (resolved != lexical).then(|| self.classify_lexically(&resolved))?)
            .or_else(|| self.classify_by_identity(&resolved))
    }

    /// Classifies a directory entry for removal. Removing a symlink does not affect its target.
    fn classify_entry(&self, path: &Path) -> Option<ProtectedArea> {
        let is_link = path.is_symlink() && resolve_path(path) != self.dirs.binary_path;
        if is_link {
            self.classify_lexically(&resolve_path(path.parent()?).join(path.file_name()?))
        } else {
            self.classify_path(path)
        }
    }

    fn classify_lexically(&self, path: &Path) -> Option<ProtectedArea> {
        let lexical =
            path.strip_prefix(&self.root).unwrap_or(path).to_string_lossy().to_lowercase();
        let is_settings_file = |file: &str| {
            lexical
                .strip_suffix(file)
                .is_some_and(|prefix| prefix.is_empty() || prefix.ends_with('/'))
        };

        // Windows drops trailing dots and spaces from a name.
        if lexical.split(['/', ':']).any(|part| part.trim_end_matches(['.', ' ']) == SHARED_DIR) {
            Some(ProtectedArea::SharedDirectory)
        } else if lexical.split('/').any(|part| part == LOCAL_DIR) && !lexical.contains("/trash")
            || is_store_backup_path(&lexical)
        {
            Some(ProtectedArea::LocalStore)
        } else if self.key_paths.iter().any(|key| is_same_path(key, path)) {
            Some(ProtectedArea::SigningKey)
        } else if is_under_directory(path, &self.dirs.config_directory())
            || is_under_directory(path, &self.dirs.state_directory())
        {
            Some(ProtectedArea::ReviewerStore)
        } else {
            (is_same_path(path, &self.dirs.binary_path)
                || list_project_settings_files().any(is_settings_file)
                || list_user_settings_files(&self.dirs).iter().any(|file| is_same_path(file, path)))
            .then_some(ProtectedArea::HookConfig)
        }
    }

    /// Classifies `resolved` by its target and inode, since a protected path may itself contain a
    /// symlink and a file may have hard links.
    fn classify_by_identity(&self, resolved: &Path) -> Option<ProtectedArea> {
        let stores = [self.dirs.config_directory(), self.dirs.state_directory()];
        if stores.iter().any(|store| resolved.starts_with(resolve_path(store))) {
            return Some(ProtectedArea::ReviewerStore);
        }

        let metadata = resolved.metadata().ok().filter(std::fs::Metadata::is_file)?;
        let is_same_file = |other: &PathBuf| {
            other
                .metadata()
                .is_ok_and(|other| (other.dev(), other.ino()) == (metadata.dev(), metadata.ino()))
        };
        let shared = [LEDGER_FILE, CONFIG_FILE, SIGNERS_FILE].map(|path| self.root.join(path));

        let is_hook_config = || {
            list_user_settings_files(&self.dirs)
                .iter()
                .chain([&self.root.join(LOCAL_SETTINGS_FILE), &self.dirs.binary_path])
                .any(is_same_file)
        };

        [
            (shared.iter().any(is_same_file), ProtectedArea::SharedDirectory),
            (self.key_paths.iter().any(is_same_file), ProtectedArea::SigningKey),
            (is_hook_config(), ProtectedArea::HookConfig),
        ]
        .into_iter()
        .find_map(|(is_match, area)| is_match.then_some(area))
    }

    fn classify_descendants(&self, directory: &Path) -> Option<ProtectedArea> {
        let is_link = directory.is_symlink() && !directory.to_string_lossy().ends_with('/');
        let directory =
            Some(resolve_path(directory)).filter(|directory| !is_link && directory.is_dir())?;
        self.list_existing_paths()
            .iter()
            .find(|path| path.starts_with(&directory))
            .map(|path| self.classify_lexically(path).unwrap_or(ProtectedArea::ReviewerStore))
    }

    fn is_key_file(&self, resolved: &Path) -> bool {
        self.key_paths.iter().any(|key| {
            is_same_path(key, resolved)
                || key.file_name() == resolved.file_name() && resolve_path(key) == resolved
        })
    }

    fn mentions_key_file(&self, code: &str) -> bool {
        self.key_paths.iter().any(|key| {
            key.file_name().is_some_and(|name| text::contains_word(code, &name.to_string_lossy()))
        })
    }

    /// Returns the first protected path or reviewer subcommand that `code` mentions.
    fn find_protected_mention(&self, code: &str) -> Option<String> {
        let code = code.replace('\\', "/");
        let lowercase_code = code.to_lowercase();
        let is_name_part =
            |character: char| character.is_alphanumeric() || character == '-' || character == '_';
        if lowercase_code.match_indices(SHARED_DIR).any(|(offset, name)| {
            !lowercase_code[offset + name.len()..].starts_with(is_name_part)
                && !lowercase_code[..offset].ends_with(is_name_part)
        }) {
            return Some(SHARED_DIR.to_owned());
        }
        if lowercase_code.contains(&format!("{}/", LOCAL_DIR)) {
            return Some(LOCAL_DIR.to_owned());
        }

        let user_paths = [
            self.dirs.config_directory(),
            self.dirs.state_directory(),
            self.dirs.binary_path.clone(),
        ]
        .into_iter()
        .chain(self.key_paths.iter().cloned())
        .chain(list_user_settings_files(&self.dirs));

        let spellings = user_paths.map(|path| {
            path.strip_prefix(&self.dirs.home).unwrap_or(&path).to_string_lossy().into_owned()
        });
        let words: Vec<&str> = code
            .split(|character: char| !is_name_part(character))
            .filter(|word| !word.is_empty())
            .collect();
        let command = words
            .windows(2)
            .find(|pair| pair[0] == "countersign" && REVIEWER_COMMANDS.contains(&pair[1]))
            .map(|pair| pair.join(" "));

        spellings
            .chain(list_project_settings_files().map(str::to_owned))
            .find(|name| name.contains(['/', '.']) && text::contains_word(&code, name))
            .or(command)
    }

    /// Returns whether the command `word` refers to this program, by file name or resolved path.
    pub fn is_countersign_binary(&self, word: &str) -> bool {
        paths::file_name(word) == "countersign"
            || word.contains('/') && resolve_path(&self.root.join(word)) == self.dirs.binary_path
    }

    fn find_reviewer_command(&self, argv: &[String]) -> Option<String> {
        let (_, arguments) =
            argv.split_first().filter(|(program, _)| self.is_countersign_binary(program))?;
        match parse_subcommand(arguments) {
            Subcommand::Help => None,
            Subcommand::Cockpit => Some("countersign".to_owned()),
            // Drafting is billed to the reviewer's account and can write the config.
            Subcommand::Named("guardrails")
                if arguments.iter().any(|argument| argument.starts_with("--draft")) =>
            {
                Some("countersign guardrails --draft".to_owned())
            }
            Subcommand::Named(subcommand) => {
                REVIEWER_COMMANDS.contains(&subcommand).then(|| format!("countersign {subcommand}"))
            }
        }
    }

    fn format_path(&self, path: &Path) -> String {
        let path = normalize_lexically(path);
        let relative =
            path.strip_prefix(&self.root).ok().filter(|relative| !relative.as_os_str().is_empty());
        text::truncate_chars(
            &relative.unwrap_or(&path).to_string_lossy().replace(UNKNOWN_VALUE, "…"),
            160,
        )
    }
}

/// Returns whether `path` is in `.git/countersign/`, or in its equivalent for a linked worktree.
fn is_store_backup_path(path: &str) -> bool {
    let mut git_components = path.split('/').skip_while(|part| *part != ".git");
    git_components.next().is_some()
        && matches!(
            git_components.collect::<Vec<_>>()[..],
            ["countersign", ..] | ["worktrees", _, "countersign", ..]
        )
}

fn normalize_lexically(path: &Path) -> PathBuf {
    let mut normalized = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir { _ = normalized.pop() } else { normalized.push(part) }
    }
    normalized
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn path_prefix_ignores_case_only_when_requested() {
        let path = "/Users/a/.Config/COUNTERSIGN/key";
        let directory = "/Users/a/.config/countersign";
        let results = [true, false]
            .map(|ignores_case| has_path_prefix(path.as_ref(), directory.as_ref(), ignores_case));
        assert_eq!(results, [true, false]);
    }
}
