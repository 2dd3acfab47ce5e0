//! Regular expressions with placeholders for hosts, compiled on first use.

use std::ops::Range;
use std::sync::OnceLock;

use regex::bytes::{Regex, RegexBuilder};
use serde::Deserialize;

/// What a placeholder stands for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Field {
    Suspect,
    /// A host list.
    Suspects,
    Reporter,
    Host,
    Address,
    Rank,
    /// As in `0-3,8`.
    Ranks,
    TorchRank,
    Lid,
}

const NAME: &str = r"\w[\w.-]*";
const NAME_OR_ADDRESS: &str = r"[0-9a-f:]*::[0-9a-f:.]+|(?:[0-9a-f]+:){7}[0-9a-f]+|\w[\w.-]*";

const PLACEHOLDERS: [(&str, Field, &str); 9] = [
    ("{suspect}", Field::Suspect, NAME_OR_ADDRESS),
    ("{suspects}", Field::Suspects, r"\w(?:[\w.,-]|\[[\d,-]+\])*"),
    ("{reporter}", Field::Reporter, NAME),
    ("{host}", Field::Host, NAME),
    ("{address}", Field::Address, NAME_OR_ADDRESS),
    ("{rank}", Field::Rank, r"\d+"),
    ("{ranks}", Field::Ranks, r"\d[\d,-]*"),
    ("{torch_rank}", Field::TorchRank, r"\d+"),
    ("{lid}", Field::Lid, r"0x[0-9a-fA-F]+|\d+"),
];

#[derive(Debug, Deserialize)]
#[serde(from = "String")]
pub struct Pattern {
    source: String,
    compiled: OnceLock<Result<Compiled, regex::Error>>,
}

#[derive(Debug)]
struct Compiled {
    regex: Regex,
    /// Each placeholder with the name of its group.
    groups: Vec<(Field, String)>,
}

pub type Fields<'t> = Vec<(Field, &'t str)>;

impl From<String> for Pattern {
    fn from(source: String) -> Self {
        Self { source, compiled: OnceLock::new() }
    }
}

impl Pattern {
    pub fn error(&self) -> Option<&regex::Error> {
        self.compiled().as_ref().err()
    }

    pub fn find(&self, text: &[u8]) -> Option<Range<usize>> {
        Some(self.compiled().as_ref().ok()?.regex.find(text)?.range())
    }

    /// Adds what the placeholders matched to `fields`, and returns where the match lies.
    pub fn capture<'t>(&self, text: &'t [u8], fields: &mut Fields<'t>) -> Option<Range<usize>> {
        let Compiled { regex, groups } = self.compiled().as_ref().ok()?;
        if groups.is_empty() {
            return self.find(text);
        }
        let captures = regex.captures(text)?;
        fields.extend(groups.iter().filter_map(|(field, group)| {
            Some((*field, str::from_utf8(captures.name(group)?.as_bytes()).ok()?))
        }));
        Some(captures.get_match().range())
    }

    fn compiled(&self) -> &Result<Compiled, regex::Error> {
        self.compiled.get_or_init(|| {
            // Output is padded and wrapped, so a space stands for any run of white space.
            let mut source = self.source.replace(' ', r"(?:\s+)");
            let mut groups = Vec::new();
            for (placeholder, field, shape) in PLACEHOLDERS {
                while source.contains(placeholder) {
                    let group = format!("field{}", groups.len());
                    source = source.replacen(placeholder, &format!("(?<{group}>{shape})"), 1);
                    groups.push((field, group));
                }
            }
            Ok(Compiled { regex: RegexBuilder::new(&source).unicode(false).build()?, groups })
        })
    }
}
