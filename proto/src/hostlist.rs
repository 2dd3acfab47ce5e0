//! Slurm-style host lists, such as `cn[001-004,009],gpu7`.

use std::fmt::Write;

use crate::history::{BASE_PLACEMENT_LIMIT, MAX_PLACEMENTS_PER_ATTEMPT};

/// The most hosts that one list may name.
pub const MAX_HOSTS: usize = 200_000;
/// The longest name that DNS allows.
const MAX_NAME: usize = 253;
/// Numbers of this many digits fit a `u64`.
const MAX_DIGITS: usize = 18;

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum HostlistError {
    #[error("the host list has a malformed name or range")]
    Malformed,
    #[error("the host list is cut short")]
    Cut,
    #[error("the host list names more than {MAX_HOSTS} hosts")]
    TooLarge,
    #[error("the history has no room for more nodes; read a shorter period or fewer clusters")]
    HistoryFull,
    #[error(
        "the jobs' node counts add up to more than the limit of {BASE_PLACEMENT_LIMIT} plus \
         {MAX_PLACEMENTS_PER_ATTEMPT} for each job; check the node lists, or read a shorter period"
    )]
    TooManyPlacements,
}

/// The numbers `first..=last`, padded with zeros to `width`.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Span {
    pub first: u64,
    pub last: u64,
    pub width: usize,
}

/// Checks a list and counts its hosts, without expanding it.
pub fn count(list: &str) -> Result<usize, HostlistError> {
    if list.ends_with('+') || list.ends_with("...") {
        return Err(HostlistError::Cut);
    }
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'.');
    if (1..=MAX_NAME).contains(&list.len()) && list.bytes().all(is_plain) {
        return Ok(1);
    }
    items(list).try_fold(0, |total, item| within_limit(count_item(item)?.saturating_add(total)))
}

/// Calls `visit` with each host of `list`, or with none if the list is refused.
pub fn for_each(list: &str, mut visit: impl FnMut(&str)) -> Result<(), HostlistError> {
    count(list)?;
    let mut name = String::new();
    for item in items(list) {
        name.clear();
        expand_item(item, &mut name, &mut visit);
    }
    Ok(())
}

/// Like [`count`], and calls `visit` with the last host of each range. The others differ from it
/// only in their digits, and are no longer.
pub fn sample(list: &str, mut visit: impl FnMut(&str)) -> Result<usize, HostlistError> {
    let hosts = count(list)?;
    let mut name = String::new();
    for item in items(list) {
        name.clear();
        spell(item, &mut name, |span| span.last, &mut visit);
    }
    Ok(hosts)
}

pub fn expand(list: &str) -> Result<Vec<String>, HostlistError> {
    let mut hosts = Vec::new();
    for_each(list, |host| hosts.push(host.to_owned()))?;
    Ok(hosts)
}

/// Writes hosts as one short list, sorted, with each host once.
pub fn collapse<'a>(hosts: impl IntoIterator<Item = &'a str>) -> String {
    let mut hosts: Vec<_> = hosts.into_iter().map(around_last_number).collect();
    hosts.sort_unstable_by_key(|&(prefix, digits, suffix)| (prefix, suffix, digits.len(), digits));
    hosts.dedup();
    let families = hosts.chunk_by(|a, b| (a.0, a.2) == (b.0, b.2) && !a.1.is_empty());
    let items = families.map(|family| match family[0] {
        (prefix, digits, suffix) if family.len() == 1 => format!("{prefix}{digits}{suffix}"),
        (prefix, _, suffix) => {
            let runs = family.chunk_by(|a, b| follows(a.1, b.1)).map(|run| match run {
                [first, .., last] => format!("{}-{}", first.1, last.1),
                _ => run[0].1.to_owned(),
            });
            format!("{prefix}[{}]{suffix}", runs.collect::<Vec<_>>().join(","))
        }
    });
    items.collect::<Vec<_>>().join(",")
}

fn around_last_number(host: &str) -> (&str, &str, &str) {
    let (stem, suffix) = host.split_at(host.trim_end_matches(|c: char| !c.is_ascii_digit()).len());
    let (prefix, digits) = stem.split_at(stem.trim_end_matches(|c: char| c.is_ascii_digit()).len());
    if (1..=MAX_DIGITS).contains(&digits.len()) { (prefix, digits, suffix) } else { (host, "", "") }
}

fn follows(before: &str, after: &str) -> bool {
    let width = before.len();
    before.parse::<u64>().is_ok_and(|number| format!("{:0width$}", number + 1) == after)
}

/// Splits at the commas outside brackets.
pub(crate) fn items(list: &str) -> impl Iterator<Item = &str> {
    let mut rest = Some(list);
    let items = std::iter::from_fn(move || {
        let text = rest?;
        let comma = find_outer_comma(text.as_bytes());
        rest = comma.map(|comma| &text[comma + 1..]);
        Some(text[..comma.unwrap_or(text.len())].trim_ascii())
    });
    items.filter(|item| !item.is_empty())
}

/// Returns the offset of the first comma outside brackets.
fn find_outer_comma(text: &[u8]) -> Option<usize> {
    let mut offset = 0;
    loop {
        offset += text[offset..].iter().position(|byte| matches!(byte, b',' | b'['))?;
        if text[offset] == b',' {
            return Some(offset);
        }
        offset += memchr::memchr(b']', &text[offset..])?;
    }
}

/// What stands before, inside and after an item's first brackets.
pub(crate) fn first_group(item: &str) -> Option<(&str, &str, &str)> {
    let open = item.bytes().position(|byte| byte == b'[')?;
    let close = open + memchr::memchr(b']', &item.as_bytes()[open..])?;
    Some((&item[..open], &item[open + 1..close], &item[close + 1..]))
}

/// The spans between one pair of brackets; `None` for one that is malformed, which is the last.
pub(crate) fn spans(group: &str) -> impl Iterator<Item = Option<Span>> {
    let mut remaining = Some(group.as_bytes());
    std::iter::from_fn(move || {
        let parsed = parse_span(remaining.take()?);
        remaining = parsed.and_then(|(_, rest)| rest);
        Some(parsed.map(|(span, _)| span))
    })
}

/// Returns the first span of `text`, and the text after its comma if it has one.
#[inline]
fn parse_span(text: &[u8]) -> Option<(Span, Option<&[u8]>)> {
    let (first, width, rest) = parse_number(text.trim_ascii_start())?;
    let (last, _, rest) = match rest {
        [b'-', rest @ ..] => parse_number(rest)?,
        _ => (first, width, rest),
    };
    let rest = match rest.trim_ascii_start() {
        [] => None,
        [b',', rest @ ..] => Some(rest),
        _ => return None,
    };
    (first <= last).then_some((Span { first, last, width }, rest))
}

/// Returns the value and the width of the leading digits, and the text after them.
#[inline]
fn parse_number(text: &[u8]) -> Option<(u64, usize, &[u8])> {
    let (mut value, mut rest) = (0_u64, text);
    while let [digit @ b'0'..=b'9', tail @ ..] = rest {
        (value, rest) = (value.wrapping_mul(10).wrapping_add(u64::from(digit - b'0')), tail);
    }
    let width = text.len() - rest.len();
    (1..=MAX_DIGITS).contains(&width).then_some((value, width, rest))
}

fn within_limit(hosts: usize) -> Result<usize, HostlistError> {
    if hosts <= MAX_HOSTS { Ok(hosts) } else { Err(HostlistError::TooLarge) }
}

fn count_item(mut item: &str) -> Result<usize, HostlistError> {
    let (mut hosts, mut length) = (1_usize, 0);
    while let Some((prefix, group, suffix)) = first_group(item) {
        let mut numbers = 0_usize;
        for span in spans(group) {
            let span = span.ok_or(HostlistError::Malformed)?;
            let size = usize::try_from(span.last - span.first + 1).unwrap_or(usize::MAX);
            numbers = numbers.saturating_add(size);
        }
        hosts = within_limit(hosts.saturating_mul(numbers))?;
        length += name_length(prefix)? + 1;
        item = suffix;
    }
    if length + name_length(item)? <= MAX_NAME { Ok(hosts) } else { Err(HostlistError::Malformed) }
}

fn name_length(text: &str) -> Result<usize, HostlistError> {
    let fits = text.chars().all(|c| c.is_alphanumeric() || matches!(c, '-' | '_' | '.' | ':'));
    if fits { Ok(text.len()) } else { Err(HostlistError::Malformed) }
}

/// Expands an item that [`count`] has accepted.
pub(crate) fn expand_item(item: &str, name: &mut String, visit: &mut impl FnMut(&str)) {
    spell(item, name, |span| span.first, visit);
}

/// Takes each span from its number `start` on.
fn spell(
    item: &str,
    name: &mut String,
    start: impl Fn(Span) -> u64 + Copy,
    visit: &mut impl FnMut(&str),
) {
    let Some((prefix, group, suffix)) = first_group(item) else {
        name.push_str(item);
        return visit(name);
    };
    name.push_str(prefix);
    let stem = name.len();
    for span @ Span { last, width, .. } in spans(group).flatten() {
        for number in start(span)..=last {
            name.truncate(stem);
            let _ = write!(name, "{number:0width$}");
            spell(suffix, name, start, visit);
        }
    }
}
