//! Builds the top-level `--help`, with the subcommands grouped by audience.

use clap::{Command, CommandFactory};

use super::args::CliArgs;

/// Each group's title, space-separated subcommands, and example.
const COMMAND_GROUPS: [(&str, &str, &str); 6] = [
    ("To look, with no set-up", "demo status check audit prove bisect", "countersign check exit"),
    (
        "For the reviewer",
        "init stamp note answer pause resume watch evaluate guardrails",
        "countersign stamp feature F4 -m \"ok\"",
    ),
    (
        "For the agent",
        "next start verify block ask",
        "countersign verify F4 --test tests/test_cart.py",
    ),
    ("For CI and the handoff", "gate export compare", "countersign gate --base origin/main"),
    ("For upkeep", "doctor sweep trust repair sandbox uninstall", "countersign sandbox -- claude"),
    ("For other programs", "hook completions man", "countersign completions zsh"),
];

/// Returns the clap command with the grouped help template.
pub fn build_cli() -> Command {
    let command = CliArgs::command();
    let groups: String =
        COMMAND_GROUPS.iter().map(|group| format_command_group(&command, group)).collect();

    command.help_template(format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n\nWith no command, it opens the cockpit.\n\n\
         {groups}Options:\n{{options}}{{after-help}}"
    ))
}

fn format_command_group(command: &Command, (title, names, example): &(&str, &str, &str)) -> String {
    let format_line = |name: &str| {
        let about = command.find_subcommand(name)?.get_about()?.to_string();
        // Drop the audience prefix, which the title repeats, and any detail after a semicolon.
        let summary =
            ["Reviewer: ", "Agent: ", "CI: "].iter().find_map(|prefix| about.strip_prefix(prefix));
        let summary = summary.unwrap_or(&about).split(';').next()?;
        Some(format!("  {name:<12} {}{}\n", summary[..1].to_uppercase(), &summary[1..]))
    };

    let lines: String = names.split(' ').filter_map(format_line).collect();
    format!("{title}:\n{lines}  Example: {example}\n\n")
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[test]
    fn every_command_is_in_one_group_and_each_example_parses() {
        let mut grouped_names: Vec<&str> =
            COMMAND_GROUPS.iter().flat_map(|group| group.1.split(' ')).collect();
        let command = CliArgs::command();
        let mut all_names: Vec<&str> = command.get_subcommands().map(Command::get_name).collect();
        grouped_names.sort_unstable();
        all_names.sort_unstable();
        assert_eq!(grouped_names, all_names);

        for (.., example) in COMMAND_GROUPS {
            assert!(CliArgs::try_parse_from(shlex::split(example).unwrap()).is_ok(), "{example}");
        }
    }
}
