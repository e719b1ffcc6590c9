//! Identifies the subcommand in a command line that runs countersign itself.

/// The subcommands that the guard denies to the agent.
pub const REVIEWER_COMMANDS: &[&str] = &[
    "init",
    "uninstall",
    "stamp",
    "note",
    "answer",
    "watch",
    "pause",
    "resume",
    "trust",
    "repair",
    "sandbox",
    "hook",
    "evaluate",
];

/// What a `countersign` command line runs.
pub enum Subcommand<'a> {
    Help,
    Cockpit,
    Named(&'a str),
}

/// Returns the subcommand in `arguments`, skipping options and their values.
pub fn parse_subcommand(arguments: &[String]) -> Subcommand<'_> {
    let mut words = arguments.iter().map(String::as_str);
    let mut subcommand = None;

    while let Some(word) = words.next() {
        match word {
            "--" if subcommand.is_some() => break,
            "-h" | "--help" | "-V" | "--version" => return Subcommand::Help,
            "-C" | "--features" | "--progress" | "--since" | "-m" | "--message" | "--override"
            | "--draft" => _ = words.next(),
            _ if word.starts_with('-') => {}
            _ => subcommand = subcommand.or(Some(word)),
        }
    }

    subcommand.map_or(Subcommand::Cockpit, Subcommand::Named)
}
