//! A config file that holds each of the service's options, commented out.

use clap::{Arg, ArgAction, Command};
use toml::Value;

use super::Description;
use crate::{CONFIG, option_names};

/// The command that runs the service, in a program that is not the service itself.
const SERVICE: &str = "serve";

pub fn of(program: &Command) -> String {
    let name = program.get_name();
    let mut text = format!(
        "# Options of {name}. A key is an option's long name, and the command line wins.\n\
         # Users' commands and jobs read this file too, so put no secret in it.\n\
         # After a change, run: systemctl restart {name}\n"
    );
    let Some(service) = program.find_subcommand(SERVICE) else {
        // A switch of the program itself, such as --once, chooses what it does.
        text.extend(options(program).filter(|arg| arg.get_action().takes_values()).map(entry));
        return text;
    };
    // Set for the service alone, `data` would hide it from the other commands.
    let others = program.get_subcommands().filter(|other| other.get_name() != SERVICE);
    let elsewhere: Vec<_> = others.flat_map(option_names).collect();
    let is_shared = |arg: &&Arg| elsewhere.iter().any(|name| Some(name.as_str()) == arg.get_long());
    text.extend(options(service).filter(is_shared).map(entry));
    text += &format!("\n[{SERVICE}]\n");
    text.extend(options(service).filter(|arg| !is_shared(arg)).map(entry));
    text
}

fn options(command: &Command) -> impl Iterator<Item = &Arg> {
    let shown = command.get_arguments().filter(|arg| !arg.is_hide_set());
    shown.filter(|arg| arg.get_long().is_some_and(|name| name != CONFIG))
}

fn entry(arg: &Arg) -> String {
    let Description { help, default, otherwise, choices, value_name } = Description::of(arg);
    let mut text = format!("\n# {help}.\n");
    if !choices.is_empty() {
        text += &format!("# One of: {}.\n", choices.join(", "));
    }
    if let Some(otherwise) = otherwise {
        text += &format!("# If not set: {otherwise}.\n");
    }
    let shown = default.or(value_name).unwrap_or_default();
    let value = match arg.get_action() {
        ArgAction::SetTrue => Value::Boolean(false),
        ArgAction::Append => vec![shown.trim_end_matches(",...")].into(),
        _ => shown.parse().map_or(Value::String(shown), Value::Integer),
    };
    text + &format!("#{} = {value}\n", arg.get_long().unwrap_or_default())
}
