//! Tests that the reference pages match the tables that the program uses at run time.

use clap::CommandFactory;

use super::args::CliArgs;
use crate::config::{CONFIG_KEYS, parse_config};
use crate::tui::settings::keymap::render_key_reference;

/// Asserts that the text after the marker line of `page` equals `generated`.
fn assert_doc_is_current(page: &str, generated: &str) {
    const MARKER: &str =
        "<!-- The rest is generated: UPDATE_DOCS=1 cargo test --lib reference -->\n";

    let path = format!("{}/docs/{page}", env!("CARGO_MANIFEST_DIR"));
    let actual = std::fs::read_to_string(&path).unwrap();
    let expected = format!("{}{MARKER}\n{generated}", actual.split(MARKER).next().unwrap());
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(&path, &expected).unwrap();
    } else {
        assert_eq!(actual, expected, "docs/{page} is out of date");
    }
}

fn format_argument(argument: &clap::Arg) -> String {
    let value = argument
        .get_value_names()
        .filter(|_| argument.get_action().takes_values())
        .map(|names| names[0].to_string());

    let flags = argument
        .get_short()
        .map(|short| format!("-{short}"))
        .into_iter()
        .chain(argument.get_long().map(|long| format!("--{long}")))
        .collect::<Vec<_>>()
        .join(", ");

    let choices: Vec<String> = argument
        .get_possible_values()
        .iter()
        .filter(|_| value.is_some())
        .map(|choice| format!("`{}`", choice.get_name()))
        .collect();

    let choices =
        if choices.is_empty() { String::new() } else { format!(" ({})", choices.join(", ")) };
    format!(
        "- `{}`: {}{choices}\n",
        format!("{flags} {}", value.unwrap_or_default()).trim(),
        argument.get_help().unwrap()
    )
}

fn format_arguments(command: &clap::Command, is_global: bool) -> String {
    command
        .get_arguments()
        .filter(|argument| {
            argument.is_global_set() == is_global
                && !["help", "version"].contains(&argument.get_id().as_str())
        })
        .map(format_argument)
        .collect()
}

#[test]
fn commands_page_is_current() {
    let mut cli = CliArgs::command();
    cli.build();

    let mut page = format!("## Global options\n\n{}", format_arguments(&cli, true));
    for command in cli.get_subcommands().filter(|command| command.get_name() != "help") {
        page += format!(
            "\n## {}\n\n{}.\n\n{}",
            command.get_name(),
            command.get_about().unwrap(),
            format_arguments(command, false)
        )
        .trim_end();
        page += "\n";
    }

    assert_doc_is_current("commands.md", &page);
}

#[test]
fn config_page_is_current_and_its_examples_parse() {
    let rows: String = CONFIG_KEYS
        .iter()
        .map(|(key, example, description)| format!("| `{key}` | `{example}` | {description} |\n"))
        .collect();
    assert_doc_is_current(
        "config.md",
        &format!("| Key | Example | Meaning |\n|---|---|---|\n{rows}"),
    );
    // These two keys are mutually exclusive.
    for omitted_key in ["evaluator.client", "evaluator.command"] {
        let keys = CONFIG_KEYS.iter().filter(|(key, ..)| *key != omitted_key);
        let examples: String =
            keys.map(|(key, example, _)| format!("{key} = {example}\n")).collect();
        assert_eq!(parse_config(examples.as_bytes()).err(), None);
    }
}

#[test]
fn key_reference_is_current() {
    assert_doc_is_current("cockpit.md", &render_key_reference());
}
