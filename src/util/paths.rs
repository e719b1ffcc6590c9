//! countersign's own paths, and functions that split and classify `/`-separated paths by name.

use std::path::{Path, PathBuf};

/// The directory of the files that are committed to the repository.
pub const SHARED_DIR: &str = ".countersign";
/// The directory of the local, uncommitted store.
pub const LOCAL_DIR: &str = ".countersign-local";
/// The project's config file.
pub const CONFIG_FILE: &str = ".countersign/config.toml";
/// The ledger of stamps.
pub const LEDGER_FILE: &str = ".countersign/approvals.jsonl";
/// The file that holds the lines removed from the ledger.
pub const QUARANTINE_FILE: &str = ".countersign/set-aside.txt";
/// The list of keys that may sign stamps.
pub const SIGNERS_FILE: &str = ".countersign/signers";
/// The file that holds the project's id.
pub const PROJECT_ID_FILE: &str = ".countersign/project";
/// The git attributes of the shared directory.
pub const GITATTRIBUTES_FILE: &str = ".countersign/.gitattributes";

/// The directory of Claude Code's worktrees, which are not part of the enclosing checkout.
pub const CLIENT_WORKTREES_DIR: &str = ".claude/worktrees";

/// The user's directories and this program's path, read from the environment once.
#[derive(Clone, Debug)]
pub struct UserDirs {
    pub home: PathBuf,
    pub xdg_config: PathBuf,
    pub xdg_state: PathBuf,
    pub codex_home: PathBuf,
    /// The value of `CLAUDE_CONFIG_DIR`, which overrides Claude Code's directory.
    pub claude_home: Option<PathBuf>,
    pub copilot_home: PathBuf,
    /// The directory that contains `.gemini`.
    pub gemini_home: PathBuf,
    pub binary_path: PathBuf,
}

impl UserDirs {
    /// Returns countersign's directory in the XDG config directory.
    pub fn config_directory(&self) -> PathBuf {
        self.xdg_config.join("countersign")
    }

    /// Returns countersign's directory in the XDG state directory.
    pub fn state_directory(&self) -> PathBuf {
        self.xdg_state.join("countersign")
    }

    /// Returns the default directories for the home directory `home`.
    pub fn from_home(home: &Path, binary_path: PathBuf) -> Self {
        Self {
            home: home.to_owned(),
            xdg_config: home.join(".config"),
            xdg_state: home.join(".local/state"),
            codex_home: home.join(".codex"),
            claude_home: None,
            copilot_home: home.join(".copilot"),
            gemini_home: home.to_owned(),
            binary_path,
        }
    }
}

/// The location of a project and its git directories.
#[derive(Clone, Debug, PartialEq)]
pub struct RepoLocation {
    pub root: PathBuf,
    /// The user's working directory, relative to `root`.
    pub start_directory: String,
    pub git_dirs: Option<GitDirs>,
}

/// The git directories of one worktree.
#[derive(Clone, Debug, PartialEq)]
pub struct GitDirs {
    pub git_dir: PathBuf,
    /// Shared by all worktrees of the repository.
    pub common_dir: PathBuf,
}

/// Returns whether `path` is in [`SHARED_DIR`] or [`LOCAL_DIR`].
pub fn is_countersign_path(path: &str) -> bool {
    matches!(path.split('/').next(), Some(SHARED_DIR | LOCAL_DIR))
}

/// Returns the last component of `path`.
pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Returns `path` without its last component, or `""` if it has only one.
pub fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(directory, _)| directory)
}

/// Returns the text after the last `.` in the file name, or `""` if there is none.
pub fn extension(path: &str) -> &str {
    file_name(path).rsplit_once('.').map_or("", |(_, extension)| extension)
}

/// Joins `directory` and `name` with `/`. An empty `directory` is the root.
pub fn join(directory: &str, name: &str) -> String {
    if directory.is_empty() {
        name.to_owned()
    } else {
        format!("{}/{name}", directory.trim_end_matches('/'))
    }
}

/// Returns whether `path` is inside `directory`. The empty root contains every path.
pub fn is_within(path: &str, directory: &str) -> bool {
    directory.is_empty() || path.strip_prefix(directory).is_some_and(|rest| rest.starts_with('/'))
}

/// Returns the first component of `path` after `directory`.
pub fn first_component_below<'a>(path: &'a str, directory: &str) -> Option<&'a str> {
    let rest = if directory.is_empty() {
        path
    } else {
        path.strip_prefix(directory)?.strip_prefix('/')?
    };
    rest.split('/').next()
}

/// Removes the trailing components that match `pattern`, in which `*` matches any component.
pub fn strip_suffix_pattern<'a>(path: &'a str, pattern: &str) -> Option<&'a str> {
    pattern.rsplit('/').try_fold(path, |rest, expected| {
        (!rest.is_empty() && (expected == "*" || file_name(rest) == expected)).then(|| parent(rest))
    })
}

/// Returns whether the last components of `path` equal `suffix`.
pub fn ends_with(path: &str, suffix: &str) -> bool {
    path.strip_suffix(suffix).is_some_and(|prefix| prefix.is_empty() || prefix.ends_with('/'))
}

/// Returns whether `path` is a test, test helper, fixture or snapshot.
pub fn is_test_file(path: &str) -> bool {
    const TEST_DIRECTORIES: &str = "test tests __tests__ spec specs e2e testdata __snapshots__ __mocks__ \
                           __fixtures__ cypress";
    // .NET, Swift and Symfony capitalize test directories: `Tests`, `Shop.Tests`, `Shop.UnitTests`.
    let is_listed = |directory: &str| {
        TEST_DIRECTORIES.split(' ').any(|known| known == directory)
            || directory.ends_with("Tests")
            || directory == "Test"
            || directory.ends_with(".Test")
    };

    let name = file_name(path);
    let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem);
    let has_test_name = ["test", "tests", "conftest"].contains(&stem)
        || name.ends_with("Tests.cs")
        || ["test_", "test-"].iter().any(|prefix| stem.starts_with(prefix))
        || ["_test", "_tests", "-test", ".test", ".spec", "_spec", ".e2e", ".e2e-spec", ".cy"]
            .iter()
            .any(|suffix| stem.ends_with(suffix));

    has_test_name || parent(path).split('/').any(is_listed)
}

/// Returns whether `path` is a test file or contains only test runner configuration.
pub fn is_test_or_runner_config(path: &str) -> bool {
    const RUNNER_CONFIG_PREFIXES: &str = "pytest.ini .pytest.ini pytest.toml tox.ini jest.config. jest.setup. \
        vitest.config. vitest.setup. vitest.workspace. playwright.config. .mocharc setupTests.";

    is_test_file(path)
        || RUNNER_CONFIG_PREFIXES.split(' ').any(|prefix| file_name(path).starts_with(prefix))
}

/// Returns whether `path` is named like a documentation file.
pub fn is_documentation(path: &str) -> bool {
    let name = file_name(path).to_lowercase();
    let has_known_name = ["readme", "notes", "notice", "changelog", "licen"]
        .iter()
        .any(|stem| name.starts_with(stem));

    match extension(&name) {
        "md" | "mdx" | "markdown" | "rst" | "adoc" => true,
        "txt" => has_known_name || path.starts_with("docs/") || path.starts_with("doc/"),
        "" => has_known_name,
        _ => false,
    }
}

/// Returns whether `path` is a dotenv file, such as `.env.local` or `prod.env`.
pub fn is_env_file(path: &str) -> bool {
    file_name(path).starts_with(".env") || extension(path) == "env"
}

/// Returns whether `path` is a dependency lockfile.
pub fn is_lockfile(path: &str) -> bool {
    let name = file_name(path);
    ["lock", "lockb"].contains(&extension(name))
        || ["package-lock.json", "pnpm-lock.yaml", "go.sum", "npm-shrinkwrap.json"].contains(&name)
}

/// Returns whether `path` has the extension of a common programming language.
pub fn is_source_code(path: &str) -> bool {
    const EXTENSIONS: &str = "c cc cjs cpp cs dart ex exs go h hpp java js jsx kt lua mjs php py \
                              rb rs scala sh svelte swift ts tsx vue zig";
    EXTENSIONS.split(' ').any(|known| known == extension(path))
}

/// Returns whether `path` is third-party code or build output.
pub fn is_vendored_or_generated(path: &str) -> bool {
    const VENDORED_DIRECTORIES: &str = "vendor vendored _vendor third_party third-party thirdparty \
                           node_modules site-packages .venv venv dist target .next .nuxt \
                           .svelte-kit __generated__ generated htmlcov lcov-report \
                           playwright-report __pycache__";
    const GENERATED_NAME_MARKERS: [&str; 7] =
        [".min.", ".bundle.", ".generated.", ".gen.", ".pb.", "_pb2.", "_pb2_"];
    let is_listed =
        |directory: &str| VENDORED_DIRECTORIES.split(' ').any(|known| known == directory);
    parent(path).split('/').any(is_listed)
        || GENERATED_NAME_MARKERS.iter().any(|marker| file_name(path).contains(marker))
        || path.starts_with('.') && path.contains("/skills/")
}
