//! The layout of `--help`: the commands grouped by user role, and each command's examples.

use clap::builder::Styles;

/// One section of the top-level `--help` and of `docs/reference/commands.md`.
pub struct CommandGroup {
    /// The user role and its task.
    pub heading: &'static str,
    command_names: &'static [&'static str],
}

/// Lists every visible command once, in display order.
pub const COMMAND_GROUPS: &[CommandGroup] = &[
    CommandGroup { heading: "New user (try it without a drone)", command_names: &["demo", "detect"] },
    CommandGroup { heading: "Pilot (fly an inspection)", command_names: &["run", "ground"] },
    CommandGroup {
        heading: "Field engineer (set up and check a drone)",
        command_names: &["doctor", "status", "prepare", "adopt-runtime", "calibrate", "pair"],
    },
    CommandGroup {
        heading: "Asset engineer (turn flights into reports)",
        command_names: &["towers", "replay", "import", "coverage", "export"],
    },
    CommandGroup { heading: "Developer (evaluate models and algorithms)", command_names: &["eval", "simulate"] },
];

impl CommandGroup {
    /// Returns the group's subcommands of `parser`. A build without the `vision` feature lacks some of them.
    pub fn find_commands<'a>(&self, parser: &'a clap::Command) -> Vec<&'a clap::Command> {
        self.command_names.iter().filter_map(|name| parser.find_subcommand(name)).collect()
    }
}

/// Builds a clap help template with one section per group, because clap lists all subcommands under one heading.
pub fn build_grouped_template(parser: &clap::Command) -> String {
    let heading_style = parser.get_styles().get_header();
    let name_style = parser.get_styles().get_literal();
    let name_width = parser.get_subcommands().map(|command| command.get_name().len()).max().unwrap_or(0);

    let mut template = String::from("{about-with-newline}\n{usage-heading} {usage}\n");
    for group in COMMAND_GROUPS {
        let commands = group.find_commands(parser);
        if commands.is_empty() {
            continue;
        }
        template += &format!("\n{heading_style}{}:{heading_style:#}\n", group.heading);
        for command in commands {
            let name = command.get_name();
            template += &format!("  {name_style}{name:name_width$}{name_style:#}  {}\n", get_summary(command));
        }
    }
    template += &format!("\n{heading_style}Options:{heading_style:#}\n{{options}}\n");
    template + "\nRun `pylonwatch help COMMAND` for a command's options and examples."
}

/// Returns the one-line description of `command`.
pub fn get_summary(command: &clap::Command) -> String {
    command.get_about().map(ToString::to_string).unwrap_or_default()
}

/// Formats `command_lines` as the "Examples" section of a command's help, for clap's `after_help`.
pub fn format_examples(command_lines: &[&str]) -> String {
    let heading_style = *Styles::default().get_header();
    format!("{heading_style}Examples:{heading_style:#}\n  {}", command_lines.join("\n  "))
}

/// Returns the command lines that `command` passed to [`format_examples`].
#[cfg(test)]
pub fn get_examples(command: &clap::Command) -> Vec<String> {
    let section = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    section.lines().skip(1).map(|line| line.trim().to_owned()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cli::build_parser;

    fn list_grouped_names() -> Vec<&'static str> {
        COMMAND_GROUPS.iter().flat_map(|group| group.command_names).copied().collect()
    }

    #[test]
    fn parser_passes_clap_consistency_checks() {
        build_parser().debug_assert();
    }

    #[test]
    fn top_level_help_lists_each_visible_command_once() {
        let help_text = build_parser().render_help().to_string();
        for command in build_parser().get_subcommands() {
            let row_prefix = format!("  {} ", command.get_name());
            let row_count = help_text.lines().filter(|line| line.starts_with(&row_prefix)).count();
            let expected_count = if command.is_hide_set() { 0 } else { 1 };
            assert_eq!(row_count, expected_count, "check `{}` in COMMAND_GROUPS", command.get_name());
        }
    }

    #[test]
    #[cfg_attr(not(feature = "vision"), ignore = "this build lacks some commands")]
    fn command_groups_name_only_existing_commands() {
        let parser = build_parser();
        for name in list_grouped_names() {
            assert!(parser.find_subcommand(name).is_some(), "COMMAND_GROUPS names the unknown command `{name}`");
        }
    }

    #[test]
    fn every_command_and_argument_has_help_text() {
        for command in build_parser().get_subcommands() {
            let name = command.get_name();
            assert!(!get_summary(command).is_empty(), "`{name}` has no summary");
            for argument in command.get_arguments() {
                assert!(argument.get_help().is_some(), "`{}` of `{name}` has no help text", argument.get_id());
            }
        }
    }

    #[test]
    fn every_command_has_examples_that_parse_as_that_command() {
        for command in build_parser().get_subcommands() {
            let examples = get_examples(command);
            assert!(!examples.is_empty(), "`{}` has no example", command.get_name());
            for example in examples {
                let command_line = example.strip_prefix("sudo ").unwrap_or(&example);
                assert!(command_line.starts_with("pylonwatch "), "`{example}` does not run pylonwatch");
                let matches = build_parser()
                    .try_get_matches_from(command_line.split_whitespace())
                    .unwrap_or_else(|error| panic!("`{example}` does not parse: {error}"));
                assert_eq!(matches.subcommand_name(), Some(command.get_name()), "{example}");
            }
        }
    }
}
