//! A shell command with places for the nodes.

use std::str::FromStr;

#[derive(Debug, Clone)]
pub struct Template(String);

impl FromStr for Template {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let names_nodes = text.contains("{hosts}") || text.contains("{hostfile}");
        names_nodes.then(|| Self(text.into())).ok_or("put {hosts} or {hostfile} where the nodes go")
    }
}

impl Template {
    /// Neither the names nor the path may hold anything that a shell would read, so they are safe
    /// inside any quotes and outside them.
    pub fn fill(&self, hosts: &[&str], host_file: &str) -> String {
        let command = self.0.replace("{count}", &hosts.len().to_string());
        command.replace("{hostfile}", host_file).replace("{hosts}", &hosts.join(","))
    }

    /// For a person to paste.
    pub fn by_hand(&self, hosts: &[&str]) -> String {
        let command = self.fill(hosts, "hunt.hosts");
        if self.0.contains("{hostfile}") {
            return format!("printf '%s\\n' {} >hunt.hosts; {command}", hosts.join(" "));
        }
        command
    }
}
