//! Reads which hosts hang on which switch.

mod conf;
mod ibnetdiscover;
mod yaml;

use std::io::Read;

use nodesleuth_proto::hostlist;
use nodesleuth_proto::topology::Topology;

use crate::lines;

/// The largest file, in bytes. `ibnetdiscover` prints about 400 for each adapter.
const MAX_SIZE: u64 = 256 << 20;
/// The most names that all of a file's lists may expand to.
const MAX_NAMES: usize = 4_000_000;

#[derive(Debug, thiserror::Error)]
pub enum TopologyError {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("it is larger than the limit of {} MiB", MAX_SIZE >> 20)]
    TooLarge,
    #[error("{location}: {problem}")]
    Invalid { location: String, problem: String },
    #[error(
        "it describes no switches. Give Slurm's topology.conf or topology.yaml, or the output of \
         `scontrol show topology` or `ibnetdiscover`"
    )]
    NoSwitches,
}

/// Recognises the format from the content.
pub fn read(input: impl Read) -> Result<Topology, TopologyError> {
    let mut text = String::new();
    if lines::decoded(input)?.take(MAX_SIZE + 1).read_to_string(&mut text)? as u64 > MAX_SIZE {
        return Err(TopologyError::TooLarge);
    }
    let switches = if lines::split(&text).any(ibnetdiscover::recognises) {
        ibnetdiscover::parse(&text)
    } else if lines::split(&text).any(yaml::recognises) {
        yaml::parse(&text)?
    } else {
        conf::parse(&text)?
    };
    if switches.is_empty() { Err(TopologyError::NoSwitches) } else { Ok(Topology { switches }) }
}

/// Expands a file's lists within one allowance.
#[derive(Default)]
struct Expander {
    names: usize,
}

impl Expander {
    fn expand(&mut self, list: &str, location: &str) -> Result<Vec<String>, TopologyError> {
        let invalid = |problem| TopologyError::Invalid { location: location.to_owned(), problem };
        let names = hostlist::expand(list).map_err(|error| invalid(error.to_string()))?;
        self.names += names.len();
        if self.names > MAX_NAMES {
            return Err(invalid(format!("the file names more than {MAX_NAMES} hosts")));
        }
        Ok(names)
    }
}
