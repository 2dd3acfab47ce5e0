//! Converts node columns that Python, NumPy, R, JSON or SQL serialized as lists to host lists.

use std::borrow::Cow;

use crate::summary::{Rejection, Skip};

/// The opening and closing delimiters of a serialized list.
const LIST_DELIMITERS: [(&str, &str); 4] = [("[", "]"), ("{", "}"), ("(", ")"), ("c(", ")")];

/// Returns `value` as a Slurm host list. Any other text is returned unchanged, for validation.
pub fn to_host_list(value: &str) -> Result<Cow<'_, str>, Rejection> {
    let mut delimiters = LIST_DELIMITERS.iter();
    let items = delimiters.find_map(|(open, close)| value.strip_prefix(open)?.strip_suffix(close));
    match items {
        Some(items) if items.contains("None assigned") => Err(Skip::NeverRan.into()),
        Some(items) if items.contains("...") => Err(Rejection::cut("node list")),
        Some(items) if items.contains(['\'', '"']) => join_quoted_items(items)
            .map(Cow::Owned)
            .ok_or_else(|| Rejection::unreadable("hosts", value)),
        // `[01-04]` and `[1-2]n[3-4]` are already host lists.
        Some(items) if value.starts_with('[') && is_range_expression(items) => Ok(value.into()),
        Some(items) => Ok(split_items(items).collect::<Vec<_>>().join(",").into()),
        // The quoted field continues on the next line, as NumPy wraps long arrays.
        None if value.starts_with('"') => Err(Rejection::unreadable("hosts", value)),
        None if is_space_separated(value) => {
            Ok(split_items(value).collect::<Vec<_>>().join(",").into())
        }
        None => Ok(value.into()),
    }
}

/// Whether `value` is a node count such as `4`, `4.0` or sacct's `2K`.
pub fn is_node_count(value: &str) -> bool {
    value.trim_end_matches('K').bytes().all(|byte| byte.is_ascii_digit() || byte == b'.')
}

fn is_range_expression(items: &str) -> bool {
    let first_item = items.split([',', ']']).next().unwrap_or(items);
    let is_numeric = first_item.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-');
    is_numeric && !first_item.is_empty() && !items.contains(char::is_whitespace)
}

/// Requires a digit in every item, so that the words of a misaligned text column are no hosts.
fn is_space_separated(value: &str) -> bool {
    value.bytes().any(|byte| byte == b' ' || byte == b';')
        && !value.contains('[')
        && split_items(value).all(|item| item.contains(|c: char| c.is_ascii_digit()))
}

fn split_items(items: &str) -> impl Iterator<Item = &str> {
    items.split([',', ';', ' ', '\n']).filter(|item| !item.is_empty())
}

/// Returns `None` if a quote is unbalanced or an item is unquoted.
fn join_quoted_items(items: &str) -> Option<String> {
    // CSV doubles a quote, and nested JSON puts a backslash before it.
    let items = items.replace("\"\"", "\"").replace("\\\"", "\"");
    let segments: Vec<&str> = items.split(['\'', '"']).collect();
    // Python 2 writes `u'cn01'`.
    let is_separator = |segment: &&str| split_items(segment).all(|prefix| prefix == "u");
    let is_well_formed = segments.len() % 2 == 1 && segments.iter().step_by(2).all(is_separator);
    is_well_formed.then(|| segments.into_iter().skip(1).step_by(2).collect::<Vec<_>>().join(","))
}
