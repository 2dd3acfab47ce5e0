//! `PROGRAM generate DIR`: everything that describes the options, made from their definitions.

mod config;
mod reference;

use std::path::{Path, PathBuf};
use std::{fs, io};

use clap::error::ErrorKind;
use clap::{Arg, ArgMatches, Command, Error, value_parser};
use clap_complete::Shell;

pub const NAME: &str = "generate";
const FOLDER: &str = "DIR";

pub fn command() -> Command {
    let folder = Arg::new(FOLDER).required(true).value_parser(value_parser!(PathBuf));
    Command::new(NAME)
        .about("Write man pages, shell completions, a commented config and a table of options")
        .arg(folder.help("A new or empty folder"))
}

pub fn run(program: Command, usual_file: &Path, asked: &ArgMatches) -> Result<(), Error> {
    let folder = asked.get_one::<PathBuf>(FOLDER).expect("it is required");
    write(program, usual_file, folder).map_err(|error| {
        Error::raw(ErrorKind::Io, format!("cannot write to {}: {error}\n", folder.display()))
    })
}

fn write(mut program: Command, usual_file: &Path, folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    // Or `generate /etc/nodesleuth` would replace the site's config.
    if fs::read_dir(folder)?.next().is_some() {
        return Err(io::ErrorKind::DirectoryNotEmpty.into());
    }
    let name = program.get_name().to_owned();
    fs::write(folder.join(usual_file.file_name().unwrap_or_default()), config::of(&program))?;
    fs::write(folder.join(format!("{name}.md")), reference::of(&program))?;
    clap_mangen::generate_to(program.clone(), folder)?;
    for shell in [Shell::Bash, Shell::Fish, Shell::Zsh] {
        clap_complete::generate_to(shell, &mut program, &name, folder)?;
    }
    Ok(())
}

/// An option, as its help shows it.
struct Description {
    help: String,
    /// Given to the parser.
    default: Option<String>,
    /// Told in words at the end of the help.
    otherwise: Option<String>,
    choices: Vec<String>,
    value_name: Option<String>,
}

impl Description {
    fn of(arg: &Arg) -> Self {
        let help = arg.get_help().map(ToString::to_string).unwrap_or_default();
        let (help, otherwise) =
            match help.strip_suffix(']').and_then(|all| all.split_once(" [default: ")) {
                Some((help, otherwise)) => (help.to_owned(), Some(otherwise.to_owned())),
                None => (help, None),
            };
        let takes_values = arg.get_action().takes_values();
        let shows_choices = takes_values && !arg.is_hide_possible_values_set();
        let choices = arg.get_possible_values().into_iter().filter(|_| shows_choices);
        let value_name = arg.get_value_names().and_then(<[_]>::first).map(ToString::to_string);
        Self {
            help,
            default: arg.get_default_values().first().map(|value| value.display().to_string()),
            otherwise,
            choices: choices.map(|choice| choice.get_name().to_owned()).collect(),
            value_name: value_name.filter(|_| takes_values),
        }
    }
}
