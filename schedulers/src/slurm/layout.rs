//! Cuts a line of a table into fields.

use std::ops::Range;

use foldhash::HashMap;

pub type Fields = Vec<Range<usize>>;

#[derive(Debug, Clone)]
pub enum Layout {
    Separated {
        separator: String,
        quotes: bool,
    },
    Fixed(Fields),
    /// Fixed-width columns without a rule, by the boundary after each but the last.
    Inferred(Vec<Boundary>),
}

/// The space between two columns. It moves if a value is wider than any in the sampled rows.
#[derive(Debug, Clone, Copy)]
pub enum Boundary {
    /// The first space at or after this byte offset.
    After(usize),
    /// The last space before this byte offset.
    Before(usize),
}

impl Boundary {
    fn find_offset(self, line: &[u8]) -> usize {
        match self {
            Self::After(offset) => {
                (offset..line.len()).find(|&offset| line[offset] == b' ').unwrap_or(line.len())
            }
            Self::Before(offset) => {
                memchr::memrchr(b' ', &line[..offset.min(line.len())]).unwrap_or(0)
            }
        }
    }
}

impl Layout {
    /// `sacct` never quotes, so with its own bars a quote counts only if the sample starts with one.
    pub fn separated(separator: &str, sample: &str) -> Self {
        let quotes = [",", ";", "\t"].contains(&separator) || sample.starts_with('"');
        Self::Separated { separator: separator.to_owned(), quotes }
    }

    /// The separator is the commonest run of punctuation: `--delimiter` takes any text.
    pub fn of_header(line: &str) -> Option<Self> {
        let in_name = |c: char| c.is_alphanumeric() || " \u{a0}\"_-".contains(c);
        let runs = line.split(in_name).filter(|run| !run.is_empty());
        let mut run_counts: HashMap<&str, usize> = HashMap::default();
        runs.clone().for_each(|run| *run_counts.entry(run).or_default() += 1);
        Some(Self::separated(runs.max_by_key(|run| (run_counts[run], !run.len()))?, line))
    }

    /// Takes the columns from the dashes under a fixed-width header.
    pub fn of_rule(line: &str) -> Option<Self> {
        if !line.contains("- -") || line.bytes().any(|byte| byte != b'-' && byte != b' ') {
            return None;
        }
        let mut at = 0;
        let spans = line.split(' ').map(|dashes| {
            at += dashes.len() + 1;
            at - dashes.len() - 1..at - 1
        });
        Some(Self::Fixed(spans.filter(|span| !span.is_empty()).collect()))
    }

    pub fn separator(&self) -> &str {
        match self {
            Self::Separated { separator, .. } => separator,
            Self::Fixed(_) | Self::Inferred(_) => " ",
        }
    }

    /// Finds the fields, quotes and padding included. A line out of step with fixed columns has none.
    pub fn split(&self, line: &str, fields: &mut Fields) {
        fields.clear();
        match self {
            Self::Separated { separator, quotes: true } if line.contains('"') => {
                split_quoted(line, separator, fields);
            }
            Self::Separated { separator, .. } => {
                let mut from = 0;
                let mut cut = |at: usize| {
                    fields.push(from..at);
                    from = at + separator.len();
                };
                match separator.as_bytes() {
                    &[byte] => each_place(byte, line.as_bytes(), &mut cut),
                    _ => line.match_indices(separator.as_str()).for_each(|(at, _)| cut(at)),
                }
                fields.push(from..line.len());
            }
            Self::Inferred(boundaries) => {
                let mut start = 0;
                for boundary in boundaries {
                    let end = boundary.find_offset(line.as_bytes()).max(start);
                    fields.push(std::mem::replace(&mut start, end)..end);
                }
                fields.push(start..line.len());
            }
            Self::Fixed(spans) => {
                if !split_fixed(line, spans, fields, |at| at.min(line.len())) {
                    // `sacct` pads by bytes, which no longer fit once the text is recoded.
                    let starts: Vec<usize> = line.char_indices().map(|(at, _)| at).collect();
                    split_fixed(line, spans, fields, |at| *starts.get(at).unwrap_or(&line.len()));
                }
            }
        }
    }

    /// A field's text without padding or quotes.
    #[inline]
    pub fn value<'a>(&self, field: &'a str) -> &'a str {
        let plain = |byte: Option<&u8>| byte.is_none_or(|byte| (b'#'..0x7f).contains(byte));
        if plain(field.as_bytes().first()) && plain(field.as_bytes().last()) {
            return field;
        }
        let field = field.trim();
        let inner = field.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
        inner.filter(|_| self.has_quotes()).map_or(field, str::trim)
    }

    pub fn has_quotes(&self) -> bool {
        matches!(self, Self::Separated { quotes: true, .. })
    }

    pub fn values<'a>(&self, line: &'a str) -> Vec<&'a str> {
        let mut fields = Fields::new();
        self.split(line, &mut fields);
        fields.into_iter().map(|field| self.value(&line[field])).collect()
    }
}

/// Looks at eight bytes at a time. Fields are too short to repay a call of `memchr` for each.
fn each_place(byte: u8, text: &[u8], mut visit: impl FnMut(usize)) {
    const LOW_BITS: u64 = u64::from_ne_bytes([0x7f; 8]);
    let (words, rest) = text.as_chunks::<8>();
    for (index, &word) in words.iter().enumerate() {
        let differences = u64::from_le_bytes(word) ^ u64::from_ne_bytes([byte; 8]);
        // The top bit of each byte that is zero.
        let mut hits = !(((differences & LOW_BITS) + LOW_BITS) | differences | LOW_BITS);
        while hits != 0 {
            visit(8 * index + hits.trailing_zeros() as usize / 8);
            hits &= hits - 1;
        }
    }
    (text.len() - rest.len()..text.len()).filter(|&at| text[at] == byte).for_each(visit);
}

fn split_fixed(
    line: &str,
    spans: &Fields,
    fields: &mut Fields,
    offset: impl Fn(usize) -> usize,
) -> bool {
    fields.extend(spans.iter().map(|span| offset(span.start)..offset(span.end)));
    let in_step = fields.iter().all(|field| {
        line.is_char_boundary(field.start)
            && line.as_bytes().get(field.end).is_none_or(|&byte| byte == b' ')
    });
    if !in_step {
        fields.clear();
    }
    in_step
}

/// A quote that does not close at the end of a field is ordinary text.
fn split_quoted(line: &str, separator: &str, fields: &mut Fields) {
    let mut from = 0;
    loop {
        let rest = &line[from..];
        let body = rest.trim_start_matches(' ');
        let quoted = crate::quoted::length(body).map(|length| rest.len() - body.len() + length);
        let closes = |&end: &usize| {
            let after = rest[end..].trim_start_matches(' ');
            after.is_empty() || after.starts_with(separator)
        };
        let inside = quoted.filter(closes).unwrap_or(0);
        let Some(at) = rest[inside..].find(separator) else {
            return fields.push(from..line.len());
        };
        fields.push(from..from + inside + at);
        from += inside + at + separator.len();
    }
}
