//! Tells from an output file's name which job wrote it.

use std::path::Path;

use regex::bytes::{Regex, RegexBuilder};

/// Slurm; Torque, PBS and Grid Engine; PBS in its spool; LSF with a folder for `-o`.
const DEFAULTS: [&str; 4] = [
    r"/slurm-(\d+)(?:_(\d+))?\.(?:out|err)",
    r"\.p?[oe](\d+)(?:[.-](\d+))?",
    r"/(\d+)(?:\[(\d+)\]|-(\d+))?\.[^/]+\.(?:OU|ER)",
    r"/(\d+)(?:[._](\d+))?\.(?:out|err)",
];

pub struct FileNames {
    regexes: Vec<Regex>,
}

impl FileNames {
    /// With no patterns, the schedulers' default names. In a pattern, `%j` or `%A` is the job's
    /// number, `%a` its array index, and `*` or any other `%` code is any text within one name.
    pub fn new(patterns: &[String]) -> Result<Self, String> {
        let sources = match patterns {
            [] => DEFAULTS.map(String::from).into(),
            _ => {
                patterns.iter().map(|pattern| translate(pattern)).collect::<Result<Vec<_>, _>>()?
            }
        };
        let build = |source: &String| {
            let mut builder = RegexBuilder::new(&format!(r"{source}(?:\.gz)?$"));
            builder.unicode(false).case_insensitive(true).build().map_err(|error| error.to_string())
        };
        Ok(Self { regexes: sources.iter().map(build).collect::<Result<_, _>>()? })
    }

    /// The ids that the file's job may have, as each scheduler spells them.
    pub fn ids(&self, path: &Path) -> Vec<String> {
        let path = path.as_os_str().as_encoded_bytes();
        let Some(found) = self.regexes.iter().find_map(|regex| regex.captures(path)) else {
            return Vec::new();
        };
        let named = ["job", "array", "index"].map(|name| found.name(name));
        let parts: Vec<_> = match named {
            [Some(job), ..] => vec![job],
            [None, Some(array), index] => [array].into_iter().chain(index).collect(),
            _ => found.iter().skip(1).flatten().collect(),
        };
        let number = |digits: &[u8]| str::from_utf8(digits).ok()?.parse::<u64>().ok();
        let numbers: Option<Vec<u64>> = parts.iter().map(|part| number(part.as_bytes())).collect();
        match numbers.as_deref() {
            Some([job]) => vec![job.to_string()],
            // Outside an array, Slurm gives the index as 4294967294 and LSF as 0.
            Some([job, index]) => {
                let plain = [0, 4_294_967_294].contains(index).then(|| job.to_string());
                let spellings =
                    [format!("{job}_{index}"), format!("{job}[{index}]"), format!("{job}.{index}")];
                spellings.into_iter().chain(plain).collect()
            }
            _ => Vec::new(),
        }
    }
}

fn translate(pattern: &str) -> Result<String, String> {
    let has = |codes: &[&str]| codes.iter().any(|code| pattern.contains(code));
    // LSF's %J is an array's number when %I follows, and so is a %j beside %a alone.
    let job_is_array = has(&["%I", "%a"]) && !has(&["%A"]);
    let mut source = String::from("/");
    let mut characters = pattern.trim_start_matches('/').chars();
    while let Some(character) = characters.next() {
        let group = match character {
            '%' => match characters.find(|code| !code.is_ascii_digit()) {
                Some('j' | 'J') if !job_is_array => Some("job"),
                Some('j' | 'J' | 'A') => Some("array"),
                Some('a' | 'I') => Some("index"),
                _ => None,
            },
            '*' => None,
            _ => {
                source += &regex::escape(character.encode_utf8(&mut [0; 4]));
                continue;
            }
        };
        source += &match group.map(|name| format!("(?<{name}>")) {
            Some(opening) if source.contains(&opening) => r"\d+".into(),
            Some(opening) => format!(r"{opening}\d+)"),
            None => "[^/]*?".into(),
        };
    }
    if !source.contains("(?<job>") && !source.contains("(?<array>") {
        return Err(format!("the pattern {pattern:?} needs %j where the job's number stands"));
    }
    Ok(source)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ids(pattern: &[&str], path: &str) -> String {
        let patterns: Vec<String> = pattern.iter().map(|&text| text.into()).collect();
        FileNames::new(&patterns).unwrap().ids(Path::new(path)).join(" ")
    }

    #[test]
    fn default_names_of_each_scheduler() {
        for name in
            ["slurm-71.out", "Slurm-71.OUT.gz", "run2.sh.e71", "a.po71", "71.pbs1.OU", "71.out"]
        {
            assert_eq!(ids(&[], &format!("logs/{name}")), "71", "{name}");
        }
        for name in ["slurm-71_4.out", "run.o71-4", "run.o71.4", "71[4].pbs.x.ER", "71.4.out"] {
            assert_eq!(ids(&[], &format!("logs/{name}")), "71_4 71[4] 71.4", "{name}");
        }
        for name in ["slurm-71.out.bak", "run71.out", "main.o", "myslurm-71.out"] {
            assert_eq!(ids(&[], &format!("logs/{name}")), "", "{name}");
        }
    }

    #[test]
    fn patterns_as_given_to_the_scheduler() {
        assert_eq!(ids(&["%x-%j.log"], "d/fit-2-0071.log"), "71");
        assert_eq!(ids(&["*%8j.log"], "d/fit71.log"), "71");
        assert_eq!(ids(&["%j/%j.err"], "d/71/71.err"), "71");
        assert_eq!(ids(&["%A_%a.%j"], "d/70_1.71"), "71");
        assert_eq!(ids(&["out.%J.%I"], "d/out.71.0"), "71_0 71[0] 71.0 71");
        assert_eq!(ids(&["%j.log"], "d/slurm-71.out"), "");
        assert!(FileNames::new(&["*.log".into()]).is_err());
    }
}
