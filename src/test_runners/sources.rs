//! Maps the paths, modules and packages in a runner's output to project files.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::path::Path;

use crate::fs::{SizeLimit, read_text_or_none};
use crate::git::manifest::TreeManifest;
use crate::util::paths;

/// Looks up project files by path suffix, module name or content.
pub struct SourceLocator<'a> {
    root: &'a Path,
    /// The path of `root` in the command's output.
    visible_root: &'a Path,
    /// The command's initial working directory. A script may have changed it.
    cwd: &'a str,
    manifest: &'a TreeManifest,
    paths_by_name: OnceCell<HashMap<&'a str, Vec<&'a str>>>,
    text_cache: RefCell<HashMap<String, Option<String>>>,
}

impl<'a> SourceLocator<'a> {
    /// Creates a locator for the files of `manifest`, for a command that started in `cwd`.
    pub fn new(root: &'a Path, cwd: &'a str, manifest: &'a TreeManifest) -> Self {
        Self {
            root,
            visible_root: root,
            cwd,
            manifest,
            paths_by_name: OnceCell::new(),
            text_cache: RefCell::default(),
        }
    }

    /// Sets the path at which the command saw the root.
    pub fn with_visible_root(self, visible_root: &'a Path) -> Self {
        Self { visible_root, ..self }
    }

    /// Returns the paths of all project files.
    pub fn paths(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.manifest.paths()
    }

    /// Returns `path` relative to the root, or unchanged if it matches no project file.
    pub fn locate(&self, path: &str) -> String {
        if let Ok(relative_path) = Path::new(path).strip_prefix(self.visible_root) {
            return relative_path.to_string_lossy().into_owned();
        }
        self.find_by_suffix(path.trim_start_matches("./"))
            .first()
            .map_or(path, |project_path| project_path)
            .to_owned()
    }

    /// Returns the paths that end with `suffix`: those within `cwd` first, then the shortest.
    pub fn find_by_suffix(&self, suffix: &str) -> Vec<&'a str> {
        let by_name = self.paths_by_name.get_or_init(|| {
            let mut by_name: HashMap<_, Vec<_>> = HashMap::new();
            for path in self.manifest.paths() {
                by_name.entry(paths::file_name(path)).or_default().push(path);
            }
            by_name
        });

        let mut matches = by_name.get(paths::file_name(suffix)).cloned().unwrap_or_default();
        matches.retain(|path| paths::ends_with(path, suffix));
        matches.sort_by_key(|path| (!paths::is_within(path, self.cwd), path.len()));
        matches
    }

    /// Splits a `dotted_name` such as `tests.test_cart.CartTest` into its file and the remainder.
    pub fn resolve_module<'n>(&self, dotted_name: &'n str) -> Option<(&'a str, &'n str)> {
        let ends =
            dotted_name.match_indices('.').map(|(index, _)| index).chain([dotted_name.len()]);
        ends.rev().find_map(|end| {
            let stem = dotted_name[..end].split('$').next()?.replace('.', "/");
            let extensions = ["py", "java", "kt", "scala", "rb", "php", "cs"].iter();
            let mut files = extensions
                .flat_map(|extension| self.find_by_suffix(&format!("{stem}.{extension}")));
            Some((files.next()?, dotted_name[end..].trim_start_matches('.')))
        })
    }

    /// Finds the file of a .NET class, whose directories may or may not follow its namespace.
    pub fn find_dotnet_class(&self, class: &str) -> Option<&'a str> {
        let (namespace, name) = class.split('+').next()?.rsplit_once('.')?;
        let files = self.find_by_suffix(&format!("{name}.cs"));
        let declares_namespace = |file: &&str| {
            [";", "\n", "\r", " "]
                .iter()
                .any(|end| self.file_contains(file, &format!("namespace {namespace}{end}")))
        };
        let is_in_namespace_directory =
            |file: &&str| paths::parent(file).replace('/', ".").ends_with(namespace);

        let mut candidates = files.iter().copied();
        let only_file = files.first().copied().filter(|_| files.len() == 1);
        candidates
            .clone()
            .find(declares_namespace)
            .or_else(|| candidates.find(is_in_namespace_directory))
            .or(only_file)
    }

    /// Reads a file that the command wrote. `path` is absolute or relative to where it started.
    pub fn read_output_file(&self, path: &str) -> Option<String> {
        read_text_or_none(&self.root.join(self.cwd).join(path), SizeLimit::SOURCE)
    }

    /// Returns whether the file `path` contains `text`. An unreadable file contains nothing.
    pub fn file_contains(&self, path: &str, text: &str) -> bool {
        let read = || read_text_or_none(&self.root.join(path), SizeLimit::SOURCE);
        let mut texts = self.text_cache.borrow_mut();
        let source = texts.entry(path.to_owned()).or_insert_with(read);
        source.as_ref().is_some_and(|source| source.contains(text))
    }
}
