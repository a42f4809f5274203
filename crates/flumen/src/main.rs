//! The command line.

mod allocator;
mod commands;
mod configuration;
mod flume_ng;
mod kerberos;
mod logging;
mod monitoring;
mod running;

use clap::Parser;
use std::process::ExitCode;

#[derive(Parser)]
#[command(version, about)]
struct CommandLine {
    #[command(subcommand)]
    command: commands::Command,
    #[command(flatten)]
    log: logging::LogArgs,
}

fn main() -> ExitCode {
    allocator::tune();
    kerberos::point_at_configuration();
    let CommandLine { command, log } = CommandLine::parse_from(flume_ng::translate(std::env::args_os()));
    log.install();
    let code = command.run().unwrap_or_else(|error| {
        log::error!("{error}");
        ExitCode::FAILURE
    });
    log::logger().flush();
    code
}
