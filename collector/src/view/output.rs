//! The `--format` option that every answering command shares.

use std::fmt::Display;
use std::io::Write;

use serde::Serialize;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// For a person
    Text,
    /// For a program
    Json,
}

#[derive(Debug, Clone, Copy, clap::Args)]
pub struct Output {
    /// How to write the answer
    #[arg(long, value_enum, default_value_t = Format::Text, ignore_case = true)]
    pub format: Format,
}

impl Output {
    /// Writes one of an answer's two forms to standard output. `text` ends with a line break.
    pub fn print(self, json: &impl Serialize, text: impl Display) -> anyhow::Result<()> {
        let answer = match self.format {
            Format::Text => text.to_string(),
            Format::Json => serde_json::to_string_pretty(json)? + "\n",
        };
        Ok(std::io::stdout().write_all(answer.as_bytes())?)
    }
}
