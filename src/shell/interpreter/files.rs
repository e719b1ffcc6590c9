//! Evaluates programs with their own conventions for output files: stream editors, copy commands,
//! archivers and `patch`.

use std::path::Path;

use super::grep::{filter_with_awk, filter_with_sed};
use super::{PredictedOutput, ShellInterpreter};
use crate::fs::{SizeLimit, list_directory, read_text_or_none};
use crate::shell::arguments::ParsedArguments;
use crate::shell::side_effect::{SideEffect, collect_patch_effects, resolve_tool_path};
use crate::util::paths;
use crate::util::paths::SHARED_DIR;

impl ShellInterpreter<'_> {
    /// Records the effects of `sed`, `awk` or `yq`, and returns the predicted output.
    pub(super) fn eval_stream_editor(
        &mut self,
        name: &str,
        args: &[String],
        input: &PredictedOutput,
    ) -> PredictedOutput {
        let is_sed = name.ends_with("sed");
        let arguments = ParsedArguments::new(
            args,
            if is_sed { &["-e", "--expression", "-f"] } else { &["-v", "-F", "-f", "-e"] },
        );

        let mut scripts = arguments.option_values(&["-e", "--expression", "-v"]);
        let mut files = arguments
            .operands
            .iter()
            .copied()
            .filter(|word| !word.is_empty() && *word != "inplace");

        if !arguments.has_option(&["-e", "--expression", "-f"]) {
            scripts.extend(files.next());
        }

        let in_place = arguments.has_option(&["-i", "-I", "--in-place", "--inplace"]);
        let files: Vec<&str> = files.collect();
        for file in &files {
            self.record_effect(if in_place { SideEffect::Write } else { SideEffect::Read }, file);
        }

        let script = scripts.join("\n");
        // The script can also write: sed with `w FILE`, and awk with a redirection or a command.
        if is_sed {
            let is_command =
                |index: usize| !script[..index].ends_with(|c: char| c.is_alphabetic() && c != 'g');
            for file in script
                .match_indices("w ")
                .filter(|(index, _)| is_command(*index))
                .filter_map(|(index, _)| script[index + 2..].lines().next())
            {
                self.record_effect(SideEffect::Write, file.trim());
            }
        } else if script.contains("system")
            || script.contains("print") && script.contains(['>', '|'])
        {
            self.effects.extend([SideEffect::OpaqueScript(script.clone()), SideEffect::Unknown]);
        }

        let lines = input.as_deref().filter(|_| files.is_empty() && name != "yq")?;
        let filtered = match is_sed {
            true => filter_with_sed(&arguments, &script, lines),
            false => filter_with_awk(&script, lines),
        };
        filtered.or_else(|| input.clone())
    }

    /// Records the effects of `cp`, `mv`, `ln`, `install`, `rsync` and similar programs.
    pub(super) fn eval_copy(&mut self, name: &str, args: &[String]) {
        let valued_options: &[&str] = if name == "rsync" {
            &["--exclude", "--include", "--filter", "-e"]
        } else {
            &["-t", "--target-directory", "-S", "-m", "-o", "-g"]
        };
        let arguments = ParsedArguments::new(args, valued_options);
        if name == "rsync" && arguments.has_option(&["-n", "--dry-run", "--list-only"]) {
            return;
        }
        if name == "install" && arguments.has_option(&["-d"]) {
            return self.record_effects(SideEffect::Write, &arguments.operands);
        }

        let (target, sources) = match (
            arguments.option_values(&["-t", "--target-directory"]).pop(),
            &arguments.operands[..],
        ) {
            (Some(target), sources) => (target, sources),
            (None, [sources @ .., target]) if !sources.is_empty() => (*target, sources),
            // As in `ln -s FILE`.
            (None, sources) => (".", sources),
        };

        let matches_shared_directory =
            |pattern: &&str| pattern.contains(SHARED_DIR) || *pattern == ".*";
        let excludes_shared_directory =
            arguments.option_values(&["--exclude"]).iter().any(matches_shared_directory);
        let deletes_extraneous =
            args.iter().any(|word| word.starts_with("--delete")) && !excludes_shared_directory;
        self.record_effect(
            if deletes_extraneous { SideEffect::Remove } else { SideEffect::Write },
            target,
        );

        let source_effect = match name {
            _ if name == "mv" || arguments.has_option(&["--remove-source-files"]) => {
                SideEffect::Remove
            }
            // The source is writable through the link.
            "ln" | "link" => SideEffect::Write,
            "cp" if arguments.has_option(&["-l", "-s", "--link"]) => SideEffect::Write,
            _ => SideEffect::ReadRecursive,
        };
        for source in sources {
            self.record_effect(source_effect, source);

            let copies_contents = source.ends_with("/.")
                || *source == "."
                || name == "rsync" && source.ends_with('/')
                || arguments.has_option(&["-T"]);
            if !excludes_shared_directory {
                self.record_copy_destinations(source, target, copies_contents);
            }
        }
    }

    /// Records the paths that a copy writes inside the directory `target`. With `copies_contents`,
    /// the entries of `source` are copied instead of `source` itself.
    fn record_copy_destinations(&mut self, source: &str, target: &str, copies_contents: bool) {
        let source_paths = self.resolve_paths(source);
        let names = match source_paths.first() {
            Some(directory) if copies_contents => list_directory(directory),
            _ => vec![paths::file_name(source.trim_end_matches('/')).to_owned()],
        };

        for directory in
            self.resolve_paths(target).into_iter().filter(|directory| directory.is_dir())
        {
            for name in &names {
                // A copy of the ledger outside a repository root is not protected.
                if name == SHARED_DIR && !directory.join(".git").exists() {
                    continue;
                }
                let destination = directory.join(name);
                self.effects.push(SideEffect::Write(destination.clone()));

                // A copy merges into an existing directory and overwrites files of the same name.
                if !copies_contents && destination.is_dir() {
                    let nested_paths = source_paths
                        .iter()
                        .flat_map(|source_path| list_directory(source_path))
                        .map(|name| destination.join(name));
                    self.effects
                        .extend(nested_paths.filter(|path| path.exists()).map(SideEffect::Write));
                }
            }
        }
    }

    /// Records the effects of `tar`, `zip` or `7z`.
    pub(super) fn eval_archiver(&mut self, name: &str, args: &[String]) {
        let mut words = args.to_vec();
        // The dash is optional in tar's first argument.
        if name.ends_with("tar")
            && let Some(word) = words.first_mut()
            && !word.starts_with('-')
        {
            word.insert(0, '-');
        }

        let arguments =
            ParsedArguments::new(&words, &["-f", "--file", "-C", "--directory", "--exclude"]);
        let directory = arguments.option_values(&["-C", "--directory"]).pop().unwrap_or(".");
        let is_extraction = name.ends_with("tar") && arguments.has_option(&["-x", "--extract"]);
        let (archive, members) = if name.ends_with("tar") {
            (arguments.option_values(&["-f", "--file"]).pop(), &arguments.operands[..])
        } else {
            (arguments.operands.first().copied(), arguments.operands.get(1..).unwrap_or_default())
        };

        if is_extraction {
            self.record_effect(SideEffect::Write, directory);
        } else if let Some(file) = archive
            && !arguments.has_option(&["-t", "--list"])
        {
            self.record_effect(SideEffect::Write, file);
        }

        let effect = if is_extraction {
            SideEffect::Write
        } else if arguments.has_option(&["--remove-files", "--move"])
            || name == "zip" && arguments.has_option(&["-m"])
        {
            SideEffect::Remove
        } else {
            SideEffect::ReadRecursive
        };

        for member in members.iter() {
            self.record_effect(effect, &Path::new(directory).join(member).to_string_lossy())
        }
    }

    /// Records the effects of applying the patches in `args` and `input`.
    pub(super) fn eval_patch(&mut self, args: &[String], input: &PredictedOutput) {
        let arguments = ParsedArguments::new(
            args,
            &["-i", "--input", "-o", "--output", "-d", "--directory", "-p"],
        );
        if arguments.has_option(&["--dry-run", "--check", "--stat"]) {
            return;
        }

        let mut texts: Vec<String> = input.iter().cloned().collect();
        for word in arguments.operands.iter().chain(&arguments.option_values(&["-i", "--input"])) {
            match self
                .read_patch_file(word)
                .or_else(|| word.contains("*** ").then(|| (*word).to_owned()))
            {
                Some(text) => texts.push(text),
                None => self.record_effect(SideEffect::Write, word),
            }
        }

        for path in arguments.option_values(&["-o", "--output", "-d", "--directory"]) {
            self.record_effect(SideEffect::Write, path);
        }

        for directory in
            self.resolve_paths(arguments.option_values(&["-d", "--directory"]).pop().unwrap_or("."))
        {
            self.effects.extend(texts.iter().flat_map(|text| {
                collect_patch_effects(text, &|path| {
                    resolve_tool_path(path, &directory, &self.protected_paths.dirs.home)
                })
            }));
        }
        self.effects.push(SideEffect::Unknown);
    }

    /// Returns the text of the file `word` if it is a patch, and `None` otherwise.
    pub(super) fn read_patch_file(&self, word: &str) -> PredictedOutput {
        let path = self
            .resolve_paths(word)
            .into_iter()
            .find(|path| path.metadata().is_ok_and(|metadata| metadata.is_file()))?;

        let has_patch_extension = ["patch", "diff"].contains(&paths::extension(word));
        read_text_or_none(
            &path,
            if has_patch_extension { SizeLimit::SOURCE } else { SizeLimit::CONFIG },
        )
        .filter(|text| {
            has_patch_extension
                || text.contains("\n+++ ") && text.contains("\n@@")
                || text.starts_with("*** Begin")
        })
    }
}
