//! Lets every command-line option stand in a TOML file.
//!
//! A key is an option's long name. At the top of the file it sets that option for every command
//! that has it; in a table such as `[serve]`, for that command alone. The command line wins.

mod generate;
mod redact;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::error::ErrorKind;
use clap::{Arg, Command, Error, Parser, value_parser};
use toml::{Table, Value};

use self::redact::{describe_syntax_error, redact_urls};

const CONFIG: &str = "config";

/// Parses the process's arguments, with `--config FILE` or else `usual_file`, if that exists.
/// On bad input it prints the cause and exits with status 2. It adds the command `generate`, and
/// answers that itself, as it does `--help`.
pub fn parse<P: Parser>(usual_file: &str) -> P {
    let arguments: Vec<OsString> = std::env::args_os().collect();
    try_parse(Path::new(usual_file), &arguments).unwrap_or_else(|error| error.exit())
}

fn try_parse<P: Parser>(usual_file: &Path, arguments: &[OsString]) -> Result<P, Error> {
    let config = Arg::new(CONFIG)
        .long(CONFIG)
        .global(true)
        .value_name("FILE")
        .value_parser(value_parser!(PathBuf))
        .help(format!("Read options from this TOML file [default: {}]", usual_file.display()));
    let command = P::command().arg(config).subcommand(generate::command());
    let matches = command.clone().try_get_matches_from(arguments).map_err(redact_urls)?;
    if let Some(asked) = matches.subcommand_matches(generate::NAME) {
        generate::run(command, usual_file, asked)?;
        std::process::exit(0);
    }
    let file = match matches.get_one::<PathBuf>(CONFIG) {
        Some(file) => file,
        None if usual_file.exists() => usual_file,
        None => return P::from_arg_matches(&matches),
    };
    let in_file = |cause: String| {
        Error::raw(ErrorKind::InvalidValue, format!("{}: {}\n", file.display(), cause.trim_end()))
    };
    let text = std::fs::read_to_string(file).map_err(|error| in_file(error.to_string()))?;
    let table =
        text.parse::<Table>().map_err(|error| in_file(describe_syntax_error(&text, &error)))?;
    let matches = apply(command, &table).map_err(in_file)?.try_get_matches_from(arguments);
    let matches = matches.map_err(redact_urls);
    // The arguments alone were accepted above, so the fault is the file's.
    let matches = matches.map_err(|error| in_file(error.to_string().replacen("error: ", "", 1)))?;
    P::from_arg_matches(&matches)
}

/// Makes the table's values the defaults of `command` and its subcommands.
fn apply(mut command: Command, table: &Table) -> Result<Command, String> {
    for (key, value) in table.iter().filter(|(_, value)| !value.is_table()) {
        let option = key.replace('_', "-");
        let known = option_names(&command);
        if !known.contains(&option) {
            return Err(format!("unknown key {key:?}; the keys here are: {}", known.join(", ")));
        }
        command = set_default(command, &option, &words(value));
    }
    for (name, value) in table {
        let Value::Table(section) = value else { continue };
        let Some(subcommand) = command.find_subcommand(name).cloned() else {
            return Err(format!("unknown table {name:?}: there is no such command"));
        };
        let subcommand = apply(subcommand, section).map_err(|cause| format!("[{name}] {cause}"))?;
        command = command.mut_subcommand(name, |_| subcommand);
    }
    Ok(command)
}

fn option_names(command: &Command) -> Vec<String> {
    let own = command.get_arguments().filter_map(Arg::get_long).filter(|&name| name != CONFIG);
    let mut names: Vec<String> =
        own.map(str::to_owned).chain(command.get_subcommands().flat_map(option_names)).collect();
    names.sort();
    names.dedup();
    names
}

fn set_default(command: Command, option: &str, values: &[String]) -> Command {
    command
        .mut_args(|arg| match arg.get_long() {
            Some(name) if name == option => arg.default_values(values),
            _ => arg,
        })
        .mut_subcommands(|subcommand| set_default(subcommand, option, values))
}

fn words(value: &Value) -> Vec<String> {
    match value {
        Value::String(text) => vec![text.clone()],
        Value::Array(items) => items.iter().flat_map(words).collect(),
        other => vec![other.to_string()],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, PartialEq, Parser)]
    enum Tool {
        Serve {
            #[arg(long, default_value = "usual")]
            data: String,
            #[arg(long, default_value_t = 1)]
            first_port: u16,
            #[arg(long)]
            quiet: bool,
            #[arg(long)]
            peer: Vec<String>,
        },
        Status {
            #[arg(long, default_value = "usual")]
            data: String,
        },
    }

    fn run(file: &str, line: &str) -> Result<Tool, String> {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("tool.toml");
        std::fs::write(&path, file).unwrap();
        let mut arguments: Vec<OsString> = line.split(' ').map(OsString::from).collect();
        arguments.extend(["--config".into(), path.into()]);
        try_parse(&folder.path().join("absent"), &arguments).map_err(|error| error.to_string())
    }

    #[test]
    fn the_command_line_beats_a_table_which_beats_the_top() {
        let file = "data = 'top'\n[serve]\ndata = 'table'\nfirst_port = 9\nquiet = true\n\
                    peer = ['a', 'b']";
        let serve = |data: &str| Tool::Serve {
            data: data.into(),
            first_port: 9,
            quiet: true,
            peer: vec!["a".into(), "b".into()],
        };
        assert_eq!(run(file, "tool status"), Ok(Tool::Status { data: "top".into() }));
        assert_eq!(run(file, "tool serve"), Ok(serve("table")));
        assert_eq!(run(file, "tool serve --data line"), Ok(serve("line")));
    }

    #[test]
    fn errors_quote_no_url() {
        for (file, line, expected) in [
            ("data = 'x'\npeer = [https://ana:s3cret@hook.test]", "tool serve", "line 2"),
            ("first-port = 'https://hook.test/s3cret'", "tool serve", "--first-port"),
            ("", "tool serve --peer a https://hook.test/s3cret", "unexpected argument"),
            ("", "tool serve --first-port ana:s3cret@hook.test", "--first-port"),
        ] {
            let message = run(file, line).unwrap_err();
            assert!(message.contains(expected) && !message.contains("s3cret"), "{message}");
        }
    }

    #[test]
    fn mistakes_name_the_file_and_the_key() {
        for (file, expected) in [
            ("dta = 'x'", "unknown key \"dta\""),
            ("[status]\nquiet = true", "[status] unknown key \"quiet\""),
            ("[sreve]\ndata = 'x'", "unknown table \"sreve\""),
            ("first-port = 'high'", "--first-port"),
            ("data = ", "line 1"),
        ] {
            let message = run(file, "tool serve").unwrap_err();
            assert!(message.contains("tool.toml") && message.contains(expected), "{message}");
        }
    }
}
