//! Every command and option, in Markdown.

use clap::{Arg, Command};

use super::Description;

pub fn of(program: &Command) -> String {
    section(program, program.get_name())
}

fn section(command: &Command, words: &str) -> String {
    let about = command.get_about().map(ToString::to_string).unwrap_or_default();
    let mut text = format!("### {words}\n\n{}.\n\n", about.trim_end_matches('.'));
    let rows: String = command.get_arguments().filter(|arg| !arg.is_hide_set()).map(row).collect();
    if !rows.is_empty() {
        text += &format!("| Option | Default | Meaning |\n|---|---|---|\n{rows}\n");
    }
    for below in command.get_subcommands().filter(|below| !below.is_hide_set()) {
        text += &section(below, &format!("{words} {}", below.get_name()));
    }
    text
}

fn row(arg: &Arg) -> String {
    let Description { help, default, otherwise, choices, value_name } = Description::of(arg);
    let usage = [arg.get_long().map(|name| format!("--{name}")), value_name];
    let usage: Vec<_> = usage.into_iter().flatten().collect();
    let usage = if usage.is_empty() { arg.get_id().to_string() } else { usage.join(" ") };
    let default = default.map(|value| format!("`{value}`")).or(otherwise).unwrap_or_default();
    let choices =
        if choices.is_empty() { String::new() } else { format!(": `{}`", choices.join("`, `")) };
    let cells = [format!("`{usage}`"), default, help + &choices];
    format!("| {} |\n", cells.map(|cell| cell.replace('|', "\\|")).join(" | "))
}
