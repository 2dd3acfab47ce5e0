//! Counts, times and users' words, as every part prints them.

use std::fmt::{self, Display};

use jiff::Timestamp;

use crate::Time;

pub fn timestamp(time: Time) -> Timestamp {
    Timestamp::from_second(time).unwrap_or_default()
}

/// As in `41,853`.
pub fn grouped(number: u64) -> String {
    let mut digits = number.to_string();
    for place in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(place, ',');
    }
    digits
}

/// As in `1 job` and `41,853 jobs`.
pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    match number.try_into().unwrap_or(0) {
        1 => format!("1 {noun}"),
        number => format!("{} {noun}s", grouped(number)),
    }
}

/// Users' text on one line, with whatever could steer a terminal spelled out, as in `\u{1b}`.
pub struct Plain<'a>(pub &'a str);

impl Display for Plain<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut plain = String::with_capacity(self.0.len());
        for character in self.0.chars() {
            if steers_terminal(character) {
                plain.extend(character.escape_default());
            } else {
                plain.push(character);
            }
        }
        formatter.pad(&plain)
    }
}

fn steers_terminal(character: char) -> bool {
    let breaks_or_reorders = matches!(
        character,
        '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}'
    );
    character.is_control() || breaks_or_reorders
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_stay_text_and_words_stay_words() {
        let shown = Plain("\x1b[2Jmötör\r\n\u{9b}\u{202e}'\\").to_string();
        assert_eq!(shown, r"\u{1b}[2Jmötör\r\n\u{9b}\u{202e}'\");
    }

    #[test]
    fn counts_have_separators_and_plurals() {
        let shown = [0, 1, 999, 1000, 1_234_567].map(|number| count(number, "job"));
        assert_eq!(shown, ["0 jobs", "1 job", "999 jobs", "1,000 jobs", "1,234,567 jobs"]);
    }
}
