//! The commented config, as a site fills it in.

use std::fs;

use crate::support::*;

#[test]
fn every_default_in_the_config_can_be_uncommented() {
    let site = Site::new();
    let made = site.folder.path().join("made");
    answer(nodesleuth().arg("generate").arg(&made));
    let config = made.join("nodesleuth.toml");
    let commented = fs::read_to_string(&config).unwrap();
    let has_default = |line: &&str| {
        line.split_once(" = ").is_some_and(|(_, value)| !value.contains(char::is_uppercase))
    };
    let settings = commented.lines().filter(|line| *line == "[serve]" || has_default(line));
    let settings: Vec<_> = settings.map(|line| line.trim_start_matches('#')).collect();
    let place = |start| settings.iter().position(|line| line.starts_with(start)).unwrap();
    assert!(place("data = ") < place("[serve]") && place("[serve]") < place("listen = "));
    fs::write(&config, settings.join("\n")).unwrap();
    site.serve(&["--config", config.to_str().unwrap()]);

    assert_says(&refusal(nodesleuth().arg("generate").arg(&made)), &["not empty"]);
    assert_eq!(fs::read_to_string(&config).unwrap(), settings.join("\n"));
}
