//! The command line: parses it, dispatches to a command, and maps the result to an exit code.
//!
//! Each command has one module with its arguments and its `run`. To add one, add a variant to [`CommandArgs`] and its
//! name to `help::COMMAND_GROUPS`.

// Shared by the commands.
#[cfg(feature = "vision")]
mod batch;
mod command;
mod flags;
mod help;
#[cfg(all(test, feature = "vision"))]
mod markdown_reference;
mod signals;

// Commands of every build.
mod coverage;
mod export;
mod ground;
mod import;
mod man_pages;
mod pair;
mod simulate;
mod towers;

// Commands that process images.
#[cfg(feature = "vision")]
mod calibrate;
#[cfg(feature = "vision")]
mod demo;
#[cfg(feature = "vision")]
mod detect;
#[cfg(feature = "vision")]
mod doctor;
#[cfg(feature = "vision")]
mod eval;
#[cfg(feature = "vision")]
mod install_runtime;
#[cfg(feature = "vision")]
mod prepare;
#[cfg(feature = "vision")]
mod replay;
#[cfg(feature = "vision")]
mod run;
#[cfg(feature = "vision")]
mod status;

use std::io;
use std::path::PathBuf;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::system::logging::print_error;
use command::Command;

const EXIT_SUCCESS: i32 = 0;
const EXIT_FAILURE: i32 = 1;

/// Finds power-line insulator defects from a drone
#[derive(Parser)]
#[command(version)]
struct Cli {
    /// TOML configuration file; flags override its values
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(subcommand)]
    command: CommandArgs,
}

// A variant's name, in kebab case, is the command's name. Its help text is the doc comment of its arguments.
#[derive(Subcommand)]
enum CommandArgs {
    #[cfg(feature = "vision")]
    Run(run::RunArgs),
    #[cfg(feature = "vision")]
    Doctor(doctor::DoctorArgs),
    #[cfg(feature = "vision")]
    Status(status::StatusArgs),
    #[cfg(feature = "vision")]
    Prepare(prepare::PrepareArgs),
    #[cfg(feature = "vision")]
    #[command(name = "adopt-runtime")]
    InstallRuntime(install_runtime::InstallRuntimeArgs),
    #[command(name = "manual", hide = true)]
    ManPages(man_pages::ManPagesArgs),
    #[cfg(feature = "vision")]
    Replay(replay::ReplayArgs),
    #[cfg(feature = "vision")]
    Detect(detect::DetectArgs),
    #[cfg(feature = "vision")]
    Eval(eval::EvalArgs),
    Simulate(simulate::SimulateArgs),
    #[cfg(feature = "vision")]
    Demo(demo::DemoArgs),
    #[cfg(feature = "vision")]
    Calibrate(calibrate::CalibrateArgs),
    Coverage(coverage::CoverageArgs),
    Towers(towers::TowersArgs),
    Ground(ground::GroundArgs),
    Pair(pair::PairArgs),
    Import(import::ImportArgs),
    Export(export::ExportArgs),
}

/// Runs the command that the process arguments name, and returns the exit code.
pub fn main() -> i32 {
    let matches = build_parser().get_matches();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    match dispatch_command(cli) {
        Ok(()) => EXIT_SUCCESS,
        // The reader of standard output, such as `head`, closed the pipe because it needs no more.
        Err(error) if is_broken_pipe(&error) => EXIT_SUCCESS,
        Err(error) => {
            print_error(&error);
            EXIT_FAILURE
        }
    }
}

/// The clap tree of all commands, from which the help, the man pages and the command reference are also generated.
fn build_parser() -> clap::Command {
    let parser = Cli::command();
    let help_template = help::build_grouped_template(&parser);
    parser.help_template(help_template)
}

fn dispatch_command(cli: Cli) -> Result<()> {
    let config_flag = cli.config.as_deref();
    match cli.command {
        #[cfg(feature = "vision")]
        CommandArgs::Run(args) => args.execute(config_flag),
        #[cfg(feature = "vision")]
        CommandArgs::Doctor(args) => args.run(config_flag),
        #[cfg(feature = "vision")]
        CommandArgs::Status(args) => args.execute(config_flag),
        #[cfg(feature = "vision")]
        CommandArgs::Prepare(args) => args.execute(config_flag),
        #[cfg(feature = "vision")]
        CommandArgs::InstallRuntime(args) => args.execute(config_flag),
        CommandArgs::ManPages(args) => args.execute(config_flag),
        #[cfg(feature = "vision")]
        CommandArgs::Replay(args) => args.execute(config_flag),
        #[cfg(feature = "vision")]
        CommandArgs::Detect(args) => args.execute(config_flag),
        #[cfg(feature = "vision")]
        CommandArgs::Eval(args) => args.execute(config_flag),
        CommandArgs::Simulate(args) => args.execute(config_flag),
        #[cfg(feature = "vision")]
        CommandArgs::Demo(args) => args.execute(config_flag),
        #[cfg(feature = "vision")]
        CommandArgs::Calibrate(args) => args.execute(config_flag),
        CommandArgs::Coverage(args) => args.execute(config_flag),
        CommandArgs::Towers(args) => args.execute(config_flag),
        CommandArgs::Ground(args) => args.execute(config_flag),
        CommandArgs::Pair(args) => args.execute(config_flag),
        CommandArgs::Import(args) => args.execute(config_flag),
        CommandArgs::Export(args) => args.execute(config_flag),
    }
}

fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
