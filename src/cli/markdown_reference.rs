//! A test that renders `docs/reference/commands.md` from the clap tree and checks that the file is up to date.

use std::path::Path;
use std::{env, fs};

use clap::builder::PossibleValue;
use clap::{Arg, Command};

use super::build_parser;
use super::help::{COMMAND_GROUPS, get_examples, get_summary};

const REFERENCE_PATH: &str = "docs/reference/commands.md";
const UPDATE_COMMAND: &str = "UPDATE_DOCS=1 cargo test --lib command_reference";

#[test]
fn command_reference_matches_clap_definitions() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(REFERENCE_PATH);
    let expected = render_reference();
    if env::var("UPDATE_DOCS").is_ok_and(|value| value == "1") {
        fs::write(&path, &expected).unwrap();
    }
    let actual = fs::read_to_string(&path).unwrap();
    assert!(actual == expected, "{REFERENCE_PATH} is out of date; run `{UPDATE_COMMAND}`");
}

fn render_reference() -> String {
    let mut parser = build_parser();
    // Completes the arguments' value names and the subcommands' usage lines.
    parser.build();

    let mut blocks = vec![
        "# Commands".to_owned(),
        format!(
            "This file is generated from the help texts in `src/cli/`, and a unit test fails when it differs from them. \
             Do not edit it; run `{UPDATE_COMMAND}`."
        ),
        render_index(&parser),
        "Every command accepts `--help` and `--config FILE`. Flags override the [settings](settings.md) in that file. \
         See also the [exit codes](exit-codes.md)."
            .to_owned(),
    ];
    for group in COMMAND_GROUPS {
        blocks.push(format!("## {}", group.heading));
        blocks.extend(group.find_commands(&parser).into_iter().map(render_command));
    }
    blocks.join("\n\n") + "\n"
}

/// A table with one row per group, which links to the group's commands.
fn render_index(parser: &Command) -> String {
    let mut table = String::from("| User | Commands |\n|---|---|");
    for group in COMMAND_GROUPS {
        let commands = group.find_commands(parser);
        let links: Vec<_> = commands.iter().map(|command| format!("[`{0}`](#{0})", command.get_name())).collect();
        table += &format!("\n| {} | {} |", group.heading, links.join(", "));
    }
    table
}

fn render_command(command: &Command) -> String {
    let argument_rows: Vec<_> = command
        .get_arguments()
        .filter(|argument| !argument.is_global_set() && argument.get_id() != "help")
        .map(render_argument_row)
        .collect();
    let blocks = [
        format!("### {}", command.get_name()),
        format!("{}.", get_summary(command)),
        format!("```text\n{}\n```", command.clone().render_usage()),
        format!("| Argument | Description |\n|---|---|\n{}", argument_rows.join("\n")),
        format!("```sh\n{}\n```", get_examples(command).join("\n")),
    ];
    blocks.join("\n\n")
}

fn render_argument_row(argument: &Arg) -> String {
    let short_flag = argument.get_short().map(|letter| format!("-{letter}, ")).unwrap_or_default();
    let mut description = argument.get_help().map(ToString::to_string).unwrap_or_default();
    let values: Vec<_> = argument.get_possible_values().iter().map(render_possible_value).collect();
    if !values.is_empty() {
        description += &format!(". Values:<br>{}", values.join("<br>"));
    }
    format!("| `{short_flag}{argument}` | {description} |")
}

fn render_possible_value(value: &PossibleValue) -> String {
    match value.get_help() {
        Some(help) => format!("`{}`: {help}", value.get_name()),
        None => format!("`{}`", value.get_name()),
    }
}
