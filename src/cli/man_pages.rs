//! `pylonwatch manual`, a hidden command for packaging: generates the man pages and shell completions.

use std::fs::{self, File};
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use clap_complete::Shell;

use super::build_parser;
use super::command::Command;
use super::help::format_examples;
use crate::config::Config;

/// Each shell, with the directory (relative to the data root) and the file name of its completion script.
const COMPLETION_SCRIPTS: [(Shell, &str, &str); 3] = [
    (Shell::Bash, "bash-completion/completions", "pylonwatch"),
    (Shell::Zsh, "zsh/vendor-completions", "_pylonwatch"),
    (Shell::Fish, "fish/vendor_completions.d", "pylonwatch.fish"),
];

/// Write the man pages and shell completions
#[derive(Args)]
#[command(after_help = format_examples(&["sudo pylonwatch manual /usr/local/share"]))]
pub struct ManPagesArgs {
    /// Output directory, which gets the layout of /usr/share
    #[arg(value_name = "DIRECTORY")]
    data_root: PathBuf,
}

impl Command for ManPagesArgs {
    fn run(&self, _config: Config) -> Result<()> {
        let man_directory = self.data_root.join("man/man1");
        fs::create_dir_all(&man_directory)?;
        clap_mangen::generate_to(build_parser(), man_directory)?;

        for (shell, relative_directory, file_name) in COMPLETION_SCRIPTS {
            let directory = self.data_root.join(relative_directory);
            fs::create_dir_all(&directory)?;
            let mut file = File::create(directory.join(file_name))?;
            clap_complete::generate(shell, &mut build_parser(), "pylonwatch", &mut file);
        }
        Ok(())
    }
}
