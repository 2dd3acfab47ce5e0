//! Parses the options that hold a URL or name a secret's file. No error quotes a secret.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use reqwest::Url;

/// A path segment is classified as a token if it has a digit, and reaches both thresholds.
const MIN_TOKEN_BYTES: usize = 20;
/// Transitions between lowercase letters, uppercase letters and digits.
const MIN_TOKEN_TRANSITIONS: usize = 8;

/// Reads the single word in the file that `option` names.
pub fn read_secret(option: &str, path: &Path) -> Result<String> {
    let name = path.display().to_string();
    let text = match std::fs::read_to_string(path) {
        Ok(text) => text,
        // The secret itself may have been given as the path.
        Err(error) if path.is_relative() || name.contains([':', '@', '?']) => {
            bail!("{option} takes the path of a file, which cannot be read: {error}")
        }
        Err(error) => bail!("{option}: cannot read {name}: {error}"),
    };
    let words: Vec<_> = text.trim_start_matches('\u{feff}').split_whitespace().collect();
    ensure!(words.len() == 1, "{option}: {name} must hold the secret, and nothing else");
    Ok(words[0].into())
}

pub fn read_secret_url(option: &str, path: &Path) -> Result<Url> {
    parse_http_url(&read_secret(option, path)?)
        .with_context(|| format!("{option}: {}", path.display()))
}

/// `value` is a URL without a secret, or the absolute path of a file that holds any URL.
pub fn resolve_receiver_url(option: &str, value: &str) -> Result<Url> {
    if Path::new(value).is_absolute() {
        return read_secret_url(option, Path::new(value));
    }
    let url = parse_http_url(value).context(option.to_owned())?;
    if let Some(part) = find_secret_part(&url) {
        bail!(
            "{option}: the URL has {part}, and every user can read the command line and the \
             config; put the URL in a file, and give that file's absolute path"
        );
    }
    Ok(url)
}

/// Parses `--url`, which every alert's link starts with.
pub fn parse_base_url(value: &str) -> Result<String> {
    let url = parse_http_url(value).context("--url")?;
    if let Some(part) = find_secret_part(&url) {
        bail!("--url: the URL has {part}, which every alert's link would show; remove it");
    }
    Ok(url.as_str().trim_end_matches('/').into())
}

fn parse_http_url(text: &str) -> Result<Url> {
    let url = Url::parse(text).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    url.context("give a valid URL that starts with http:// or https://")
}

/// Names the first part of `url` that can hold a secret.
fn find_secret_part(url: &Url) -> Option<&'static str> {
    let parts = [
        (url.password().is_some(), "a password"),
        (!url.username().is_empty(), "a user name, which can be a token"),
        (url.query().is_some(), "a query, which can hold a token"),
        (url.fragment().is_some(), "a fragment, which can hold a token"),
        (url.path().split('/').any(is_token), "a token in its path"),
    ];
    parts.into_iter().find_map(|(is_present, part)| is_present.then_some(part))
}

fn is_token(segment: &str) -> bool {
    let characters = segment.bytes().filter(u8::is_ascii_alphanumeric);
    let classes: Vec<_> =
        characters.map(|byte| (byte.is_ascii_digit(), byte.is_ascii_uppercase())).collect();
    classes.len() >= MIN_TOKEN_BYTES
        && classes.iter().any(|&(is_digit, _)| is_digit)
        && classes.windows(2).filter(|pair| pair[0] != pair[1]).count() >= MIN_TOKEN_TRANSITIONS
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn random_path_segments_are_tokens_and_names_are_not() {
        for (segment, expected) in [
            ("x7Qp2LmZ9vKd4RtY1bNc8WsE", true),
            ("3f1c09a2-b7d4-4e6a-9c1b-5d8e2f7a0b3c", true),
            ("nodesleuth-cluster2-alerts-2026", false),
            ("NodesleuthAlertsForTheGpuCluster", false),
            ("v2", false),
        ] {
            assert_eq!(is_token(segment), expected, "{segment}");
        }
    }
}
