//! All signatures: those built in, one file a stack, and the site's own.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use nodesleuth_proto::note::FailureClass;
use serde::Deserialize;

use crate::cues::{Cues, LONGEST_CUE, SHORTEST_CUE};
use crate::explanation::Explanation;
use crate::pattern::Pattern;
use crate::scan::Scan;
use crate::signature::{Purpose, Signature};

/// Where a site keeps signature files of its own.
pub const SITE_FOLDER: &str = "/etc/nodesleuth/signatures";
const MOST_LINES: usize = 100;

macro_rules! files {
    ($($name:literal)*) => { [$(include_str!(concat!("../signatures/", $name, ".toml"))),*] };
}

const BUILT_IN: &[&str] = &files! {
    "open-mpi" "open-mpi-runtime" "mpich" "hydra" "mvapich" "intel-mpi" "cray" "osc-mpiexec"
    "ucx" "libfabric" "psm" "verbs" "pmix" "nccl" "gloo" "torch" "gpu"
    "slurm" "pbs" "lsf" "grid-engine" "other-runtimes" "system" "program" "closing"
};

#[derive(Debug, thiserror::Error)]
#[error("signatures in {}: {cause}", path.display())]
pub struct SignatureError {
    path: PathBuf,
    cause: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct StackFile {
    stack: String,
    #[serde(default)]
    signature: Vec<Signature>,
    #[serde(default)]
    map: Vec<Signature>,
    #[serde(default)]
    harmless: Vec<Signature>,
    #[serde(default)]
    prefix: Vec<Prefix>,
}

/// How a stack marks a line with the host or rank that printed it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Prefix {
    pub pattern: Pattern,
    example: String,
}

pub struct Signatures {
    pub(crate) all: Vec<Signature>,
    pub(crate) prefixes: Vec<Prefix>,
    pub(crate) cues: Cues,
}

impl Signatures {
    pub fn built_in() -> Self {
        Self::from_files(built_in_files())
    }

    /// Adds each `.toml` file of `folder`, having checked it. [`SITE_FOLDER`] need not exist.
    pub fn with_site(folder: &Path) -> Result<Self, SignatureError> {
        let fault = |path: &Path, cause: String| SignatureError { path: path.into(), cause };
        let paths = match toml_files(folder) {
            Err(error) if error.kind() == ErrorKind::NotFound && folder == SITE_FOLDER => vec![],
            listed => listed.map_err(|error| fault(folder, error.to_string()))?,
        };
        let mut files = Vec::new();
        for path in paths {
            let text = fs::read_to_string(&path).map_err(|error| error.to_string());
            files.push(text.and_then(|text| checked(&text)).map_err(|cause| fault(&path, cause))?);
        }
        files.extend(built_in_files());
        if files.iter().map(StackFile::cue_count).sum::<usize>() > Cues::MOST {
            return Err(fault(folder, format!("there are over {} cues in all", Cues::MOST)));
        }
        Ok(Self::from_files(files))
    }

    pub fn explain(&self, output: &[u8]) -> Explanation {
        let mut scan = Scan::new(self);
        scan.read_bytes(output);
        scan.finish()
    }

    fn from_files(files: impl IntoIterator<Item = StackFile>) -> Self {
        let (mut all, mut prefixes) = (Vec::new(), Vec::new());
        for file in files {
            let tables = [
                (Purpose::Failure, file.signature),
                (Purpose::Map, file.map),
                (Purpose::Harmless, file.harmless),
            ];
            for (purpose, table) in tables {
                let stack = || file.stack.clone();
                all.extend(table.into_iter().map(|s| Signature { purpose, stack: stack(), ..s }));
            }
            prefixes.extend(file.prefix);
        }
        // A line's signatures are tried in this order.
        all.sort_by_key(|s| (s.purpose != Purpose::Harmless, s.closing, s.fallback));
        let cues = Cues::new(all.iter().enumerate().flat_map(|(place, signature)| {
            signature.cues.iter().map(move |cue| (cue.as_str(), place))
        }));
        Self { all, prefixes, cues }
    }
}

impl StackFile {
    fn entries(&self) -> impl Iterator<Item = &Signature> {
        self.signature.iter().chain(&self.map).chain(&self.harmless)
    }

    fn cue_count(&self) -> usize {
        self.entries().map(|signature| signature.cues.len()).sum()
    }
}

fn built_in_files() -> impl Iterator<Item = StackFile> {
    BUILT_IN.iter().map(|text| toml::from_str(text).expect("tests check the built-in files"))
}

fn toml_files(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path()));
    let mut paths = paths.collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|end| end.eq_ignore_ascii_case("toml")));
    paths.sort();
    Ok(paths)
}

/// Parses a file, compiles its patterns and runs its examples.
fn checked(text: &str) -> Result<StackFile, String> {
    let file: StackFile = toml::from_str(text).map_err(|error| error.to_string())?;
    let about = |signature: &Signature, cause| format!("{:?}: {cause}", signature.cues);
    for signature in file.entries() {
        check_signature(signature).map_err(|cause| about(signature, cause))?;
    }
    let unexplained = |s: &&Signature| s.class == FailureClass::None || s.means.is_empty();
    if let Some(signature) = file.signature.iter().find(unexplained) {
        let classes = "network, launch, node, limits, application, resources or cancelled";
        return Err(about(signature, format!("it needs `means`, and a `class` of {classes}")));
    }
    for Prefix { pattern, example } in &file.prefix {
        if pattern.find(example.as_bytes()).is_none() {
            let cause = pattern.error().map_or("it does not match".into(), ToString::to_string);
            return Err(format!("the prefix for {example:?}: {cause}"));
        }
    }
    Ok(file)
}

fn check_signature(signature: &Signature) -> Result<(), String> {
    if !signature.cues.iter().all(|cue| (SHORTEST_CUE..=LONGEST_CUE).contains(&cue.len())) {
        return Err(format!("a cue must have {SHORTEST_CUE} to {LONGEST_CUE} bytes"));
    }
    if signature.closing && (signature.pattern.is_none() || !signature.cues.is_empty()) {
        return Err("`closing` goes with a `pattern` and no `cues`".into());
    }
    if !signature.closing && signature.cues.is_empty() {
        return Err("it needs `cues`".into());
    }
    if signature.lines > MOST_LINES {
        return Err(format!("`lines` must be at most {MOST_LINES}"));
    }
    if let Some(error) = signature.patterns().find_map(Pattern::error) {
        return Err(error.to_string());
    }
    if !signature.matches_its_example() {
        return Err("it does not match its example".into());
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn built_in_files_pass_the_checks_on_site_files() {
        let faults: Vec<String> = BUILT_IN.iter().filter_map(|text| checked(text).err()).collect();
        assert_eq!(faults, [""; 0]);
    }

    #[test]
    fn every_file_is_built_in() {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("signatures");
        assert_eq!(toml_files(&folder).unwrap().len(), BUILT_IN.len());
    }

    /// In examples, suspects are `sick1`, `sick2` or 192.0.2.1, and a reporter is `seer1`.
    #[test]
    fn each_example_gets_its_class_and_hosts_among_all_signatures() {
        let signatures = Signatures::built_in();
        let mut faults = Vec::new();
        for signature in &signatures.all {
            let example = &signature.example;
            let named = |hosts: &[&'static str]| -> Vec<&str> {
                hosts.iter().copied().filter(|host| example.contains(host)).collect()
            };
            let answer = signatures.explain(example.as_bytes());
            // A map's example shows an address of sick1, which the map must turn into that name.
            let suspects = match signature.purpose {
                Purpose::Map => vec!["sick1"],
                _ => named(&["sick1", "sick2", "192.0.2.1"]),
            };
            let right = (answer.class == signature.class || signature.purpose == Purpose::Map)
                && answer.suspects == suspects
                && answer.reporters == named(&["seer1"]);
            if !right {
                let Explanation { class, suspects, reporters, .. } = answer;
                faults.push(format!("{example}\n  => {class:?} {suspects:?} {reporters:?}"));
            }
        }
        assert!(faults.is_empty(), "{}", faults.join("\n"));
    }
}
