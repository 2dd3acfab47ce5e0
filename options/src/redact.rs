//! Keeps secrets out of usage errors, which a service writes to the journal.

use clap::Error;
use clap::error::{ContextKind, ContextValue};

/// Hides each quoted argument that resembles a URL, since any part of it can be a secret.
pub fn redact_urls(mut error: Error) -> Error {
    for kind in [ContextKind::InvalidValue, ContextKind::InvalidArg, ContextKind::InvalidSubcommand]
    {
        if let Some(ContextValue::String(text)) = error.get(kind)
            && (text.contains(":/") || text.contains(['@', '?']))
        {
            error.insert(kind, ContextValue::String("<URL not shown>".into()));
            error.remove(ContextKind::Suggested);
        }
    }
    error
}

/// Gives the position only. The parser's own rendering quotes the whole line.
pub fn describe_syntax_error(text: &str, error: &toml::de::Error) -> String {
    let offset = error.span().map_or(0, |span| span.start);
    let before = &text[..text.floor_char_boundary(offset)];
    let line = before.matches('\n').count() + 1;
    let column = before.chars().rev().take_while(|&character| character != '\n').count() + 1;
    format!("TOML parse error at line {line}, column {column}: {}", error.message())
}
