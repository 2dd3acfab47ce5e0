//! The collector and the command line of nodesleuth.

pub mod api;
mod backtest;
pub mod check;
pub mod client;
mod clusters;
mod commands;
pub mod crypto;
pub mod data;
pub mod demo;
mod doctor;
mod follow;
mod hunt;
pub mod input;
mod links;
pub mod oncall;
mod outputs;
mod probing;
pub mod records;
pub mod service;
pub mod store;
mod text;
mod view;
pub mod web;

use std::io::ErrorKind;
use std::process::ExitCode;

use text::Plain;

const USUAL_CONFIG: &str = "/etc/nodesleuth/nodesleuth.toml";
const BAD_INPUT: u8 = 2;

/// Exits with 0 for an answer, whatever it says, and 2 for bad input. Only `doctor` exits with 1.
pub fn main() -> ExitCode {
    match nodesleuth_options::parse::<commands::Command>(USUAL_CONFIG).run() {
        Ok(status) => status,
        Err(error) if reader_left(&error) => ExitCode::SUCCESS,
        Err(error) => {
            for line in format!("error: {error:#}").lines() {
                eprintln!("{}", Plain(line));
            }
            ExitCode::from(BAD_INPUT)
        }
    }
}

/// As in `nodesleuth status | head`.
fn reader_left(error: &anyhow::Error) -> bool {
    error.downcast_ref::<std::io::Error>().is_some_and(|io| io.kind() == ErrorKind::BrokenPipe)
}
