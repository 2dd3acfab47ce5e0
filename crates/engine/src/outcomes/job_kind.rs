//! Classifies jobs by what the scheduler knew when it placed them.
//!
//! Schedulers pack similar jobs on the same nodes, so only jobs of one kind are comparable.

use std::hash::{DefaultHasher, Hasher};

use nodesleuth_proto::history::{Attempt, History, Symbol};

/// A hexadecimal word of at least this length, with a digit in it, is a hash or an id.
const MIN_HASH_LENGTH: usize = 6;

/// The hash of a job name without its numbers and ids.
pub type NameStem = u64;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct JobKind {
    pub partition: Symbol,
    /// The binary logarithm of the time limit in seconds, or zero if there is none.
    pub time_limit_class: u8,
    /// The binary logarithm of the node count, rounded up.
    pub size_class: u8,
    pub is_interactive: bool,
    pub name_stem: NameStem,
}

/// By symbol. The stems are computed once, so that they outlast pseudonyms.
#[derive(Default)]
pub struct NameStems(Vec<NameStem>);

impl NameStems {
    pub fn update(&mut self, history: &History) {
        let new_symbols = self.0.len() as Symbol..history.count_symbols() as Symbol;
        self.0.extend(new_symbols.map(|symbol| compute_name_stem(history.text(symbol))));
    }

    pub fn get_job_kind(&self, job: &Attempt, node_count: usize) -> JobKind {
        JobKind {
            partition: job.partition,
            time_limit_class: job.time_limit_seconds.and_then(u32::checked_ilog2).unwrap_or(0)
                as u8,
            size_class: get_size_class(node_count),
            is_interactive: job.is_interactive,
            name_stem: self.0[job.name as usize],
        }
    }
}

pub fn get_size_class(node_count: usize) -> u8 {
    node_count.next_power_of_two().ilog2() as u8
}

fn compute_name_stem(name: &str) -> NameStem {
    let is_hash = |word: &&str| {
        word.len() >= MIN_HASH_LENGTH
            && word.bytes().all(|byte| byte.is_ascii_hexdigit())
            && word.bytes().any(|byte| byte.is_ascii_digit())
    };
    let words = name.split(|character: char| !character.is_alphanumeric());
    let mut hasher = DefaultHasher::new();
    (words.filter(|word| !is_hash(word)).flat_map(str::bytes))
        .filter(|byte| !byte.is_ascii_digit())
        .for_each(|byte| hasher.write_u8(byte.to_ascii_lowercase()));
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use super::compute_name_stem;

    #[test]
    fn stem_ignores_numbers_hashes_and_letter_case() {
        for (left, right) in [
            ("sample12.sh", "Sample7.sh"),
            ("align_3fa9c1e0", "align_77b2d4aa"),
            ("0a1b2c3d4e5f", ""),
        ] {
            assert_eq!(compute_name_stem(left), compute_name_stem(right), "{left}");
        }
        for (left, right) in [("bash", "jupyter"), ("decade", "facade")] {
            assert_ne!(compute_name_stem(left), compute_name_stem(right), "{left}");
        }
    }
}
