//! Strings in double quotes, in which `""` stands for a quote.

use std::borrow::Cow;

/// The length, with both quotes, of the string that `text` starts with.
pub fn length(text: &str) -> Option<usize> {
    let bytes = text.as_bytes();
    let mut at = 0;
    while bytes.get(at) == Some(&b'"') {
        at += bytes[at + 1..].iter().position(|&byte| byte == b'"')? + 2;
    }
    (at > 0).then_some(at)
}

pub fn unescape(inner: &str) -> Cow<'_, str> {
    if inner.contains('"') { inner.replace("\"\"", "\"").into() } else { inner.into() }
}
