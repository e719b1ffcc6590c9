//! The macOS backend: a Seatbelt profile for `sandbox-exec`.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use super::helper::get_executable_path;
use super::policy::IsolationPolicy;

/// The file rules. Of the rules that match an operation, the last one applies.
const FILE_RULES: &str = r#"(version 1)
(allow default)
(deny file-write*)
(deny file-read-data (require-all (subpath (param "PROJECT")) (vnode-type REGULAR-FILE)))
(allow file-read-data (subpath (param "WRITABLE")) (literal (param "EXECUTABLE")))
(allow file-write* (subpath (param "WRITABLE")) (subpath "/dev/fd")
  (regex #"^/dev/(null|zero|ptmx|tty.*|dtracehelper)$"))
(deny signal)
(allow signal (target same-sandbox))
"#;

const NETWORK_RULES: &str = r#"(deny network*)
(allow network* (subpath (param "WRITABLE")))
"#;

/// Returns a `sandbox-exec` command that enforces `policy`. The caller adds the program.
///
/// Paths are passed as parameters, so that no character in a path can change the profile.
pub(super) fn create_command(policy: &IsolationPolicy) -> Command {
    let mut command = Command::new("/usr/bin/sandbox-exec");
    define_parameter(&mut command, "PROJECT", &policy.project_root);
    define_parameter(&mut command, "WRITABLE", &policy.writable_directory);
    define_parameter(&mut command, "EXECUTABLE", &get_executable_path());

    let mut profile = FILE_RULES.to_owned();
    for (index, shared) in policy.shared_paths.iter().enumerate() {
        let name = format!("SHARED_{index}");
        define_parameter(&mut command, &name, &policy.project_root.join(&shared.path));
        profile += &format!("(allow file-read-data (subpath (param \"{name}\")))\n");
    }
    if !policy.allows_network {
        profile += NETWORK_RULES;
    }

    command.args(["-p", &profile, "--"]);
    command
}

fn define_parameter(command: &mut Command, name: &str, path: &Path) {
    let mut definition = OsString::from(format!("{name}="));
    definition.push(path);
    command.arg("-D").arg(definition);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::isolation::policy::SharedPath;

    #[test]
    fn paths_stay_out_of_the_profile_and_network_is_denied_by_default() {
        for allows_network in [false, true] {
            let command = create_command(&IsolationPolicy {
                writable_directory: "/tmp/scratch".into(),
                checkout_root: "/tmp/scratch/shop".into(),
                project_root: "/work/\") (allow default".into(),
                shared_paths: vec![SharedPath { path: ".venv".into(), hidden_entries: vec![] }],
                allows_network,
            });
            let arguments: Vec<_> = command.get_args().map(|word| word.to_str().unwrap()).collect();
            let profile = arguments[arguments.len() - 2];

            assert!(arguments.contains(&"SHARED_0=/work/\") (allow default/.venv"));
            assert!(profile.contains("SHARED_0") && !profile.contains("/work"));
            assert_eq!(profile.contains("(deny network*)"), !allows_network);
        }
    }
}
