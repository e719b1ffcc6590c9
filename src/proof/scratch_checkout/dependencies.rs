//! Finds the dependencies that are installed in the work tree, and links them into a checkout
//! where they cannot be mounted.

use std::collections::BTreeSet;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::{fs, io};

use crate::fs::{list_directory, resolve_path};
use crate::git::manifest::TreeManifest;
use crate::isolation::policy::SharedPath;
use crate::secrets::credential_files::is_credential_file;
use crate::util::paths;

/// Packages may be installed in a directory that has one of these.
const PACKAGE_MANIFESTS: &[&str] = &[
    "package.json",
    "pyproject.toml",
    "setup.py",
    "requirements.txt",
    "go.mod",
    "composer.json",
    "Gemfile",
    "mix.exs",
];

/// What package managers install. A virtual environment can have any name, and is detected.
const INSTALLED_NAMES: &[&str] = &[
    "node_modules",
    "vendor",
    "deps",
    ".yarn",
    ".pnp.cjs",
    ".pnp.data.json",
    ".pnp.loader.mjs",
    ".bundle",
    ".pixi",
];

/// Caches inside `node_modules`, which hold the build output of the work tree.
const CACHE_NAMES: &[&str] = &[".cache", ".vite", ".vite-temp", ".vitest", ".tmp"];

/// Hidden directories inside `node_modules` that hold packages, not generated code.
const PACKAGE_STORES: &[&str] = &[".pnpm", ".store", ".bun", ".deno"];

/// Returns the installed dependencies and `.env` files in `project_root` that `manifest` lacks.
pub fn find_dependencies(project_root: &Path, manifest: &TreeManifest) -> Vec<SharedPath> {
    let mut package_directories: BTreeSet<&str> = (manifest.paths())
        .filter(|path| PACKAGE_MANIFESTS.contains(&paths::file_name(path)))
        .map(paths::parent)
        .collect();
    package_directories.insert("");

    let mut dependencies = Vec::new();
    for directory in package_directories {
        for name in list_directory(&project_root.join(directory)) {
            let path = paths::join(directory, &name);
            let host_path = project_root.join(&path);
            if INSTALLED_NAMES.contains(&name.as_str())
                || name.starts_with(".env") && host_path.is_file()
                || host_path.join("pyvenv.cfg").exists()
            {
                dependencies.extend(list_untracked_paths(project_root, manifest, path));
            }
        }
    }
    dependencies.sort();
    dependencies.dedup();
    dependencies.into_iter().map(|path| create_shared_path(project_root, path)).collect()
}

/// Returns `path`, or its untracked entries if it is partly tracked, as `vendor` is in Rails.
fn list_untracked_paths(project_root: &Path, manifest: &TreeManifest, path: String) -> Vec<String> {
    if !manifest.contains_path_or_descendant(&path) {
        return vec![path];
    }
    let names = list_directory(&project_root.join(&path));
    let entries = names.iter().map(|name| paths::join(&path, name));
    entries.filter(|entry| !manifest.contains_path_or_descendant(entry)).collect()
}

fn create_shared_path(project_root: &Path, path: String) -> SharedPath {
    let directory = project_root.join(&path);
    let caches = CACHE_NAMES.iter().filter(|name| directory.join(name).exists());
    SharedPath { hidden_entries: caches.map(|&name| name.to_owned()).collect(), path }
}

/// Links `dependencies` into `checkout_root`, so that none of them loads the real tree's code.
///
/// If `is_isolated`, a link cannot be written through, so credential files are linked, not copied.
pub fn link_dependencies(
    dependencies: &[SharedPath],
    project_root: &Path,
    checkout_root: &Path,
    is_isolated: bool,
) -> io::Result<()> {
    let linker = DependencyLinker { project_root, checkout_root };
    for dependency in dependencies {
        fs::create_dir_all(checkout_root.join(paths::parent(&dependency.path)))?;
        if is_isolated && is_credential_file(&dependency.path, &[]) {
            symlink(project_root.join(&dependency.path), checkout_root.join(&dependency.path))?;
        } else {
            linker.link_entry(Path::new(&dependency.path))?;
        }
    }
    Ok(())
}

struct DependencyLinker<'a> {
    project_root: &'a Path,
    checkout_root: &'a Path,
}

impl DependencyLinker<'_> {
    /// Creates `path` in the checkout: as a link if it is a package, and otherwise as a copy.
    ///
    /// Links would not work for loaders such as `.pnp.cjs` and Composer's autoloader, which find
    /// the project from their resolved path, or for hidden directories that generators write to.
    fn link_entry(&self, path: &Path) -> io::Result<()> {
        let source = self.project_root.join(path);
        let target = self.checkout_root.join(path);
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let has_parent = |parent: &str| path.parent().is_some_and(|path| path.ends_with(parent));

        if source.is_symlink() {
            symlink(self.resolve_link(&source), target)
        } else if source.is_file() {
            fs::copy(source, target).map(drop)
        } else if ["node_modules", "vendor", ".bin"].contains(&&*name)
            || name.starts_with('@')
            || has_parent("vendor")
        {
            fs::create_dir(target)?;
            let mut names = list_directory(&source);
            names.retain(|name| !CACHE_NAMES.contains(&name.as_str()));
            names.iter().try_for_each(|name| self.link_entry(&path.join(name)))
        } else if has_parent("node_modules")
            && name.starts_with('.')
            && !PACKAGE_STORES.contains(&&*name)
        {
            copy_directory(&source, &target)
        } else {
            symlink(source, target)
        }
    }

    /// Returns the destination of the symlink `link`, in the checkout if it is a workspace package.
    fn resolve_link(&self, link: &Path) -> std::path::PathBuf {
        let destination = resolve_path(link);
        match destination.strip_prefix(self.project_root) {
            Ok(relative_path) if !relative_path.iter().any(|name| name == "node_modules") => {
                self.checkout_root.join(relative_path)
            }
            _ => destination,
        }
    }
}

fn copy_directory(source: &Path, target: &Path) -> io::Result<()> {
    fs::create_dir(target)?;
    for entry in fs::read_dir(source)? {
        let entry = entry?;
        let entry_target = target.join(entry.file_name());
        let file_type = entry.file_type()?;
        if file_type.is_dir() {
            copy_directory(&entry.path(), &entry_target)?;
        } else if file_type.is_symlink() {
            symlink(entry.path().read_link()?, entry_target)?;
        } else if file_type.is_file() {
            fs::copy(entry.path(), entry_target)?;
        }
    }
    Ok(())
}
