//! Seeded mutation of sample inputs.

use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;
use serde_json::Value;

const MARKS: &str =
    "\n \r \" \"\" | , ; : [ ] { } + - = . / * @ # \\ % _ \t \0 é \u{feff} \u{202e}";
const NUMBERS: [i128; 14] = [
    0,
    1,
    -1,
    60,
    255,
    65_536,
    200_001,
    i32::MAX as _,
    u32::MAX as _,
    221_845_392_000,
    999_999_999_999_999_999,
    i64::MAX as _,
    i64::MIN as _,
    u64::MAX as _,
];

/// Runs `FUZZ_SCALE` times `rounds`, from `FUZZ_SEED` on. A failure names the seed that repeats it.
pub fn rounds(rounds: u64, mut round: impl FnMut(&mut Rng)) {
    let setting = |name, usual| std::env::var(name).map_or(usual, |text| text.parse().unwrap());
    let first = setting("FUZZ_SEED", 0);
    let fails =
        |&seed: &u64| catch_unwind(AssertUnwindSafe(|| round(&mut Rng::with_seed(seed)))).is_err();
    let failed: Vec<_> =
        (first..first + rounds * setting("FUZZ_SCALE", 1)).filter(fails).take(10).collect();
    assert!(failed.is_empty(), "these values of FUZZ_SEED fail: {failed:?}");
}

fn pick<'a, T>(random: &mut Rng, all: &'a [T]) -> &'a T {
    &all[random.usize(..all.len())]
}

/// One sample, with a few changes, which may bring in parts of the others.
pub fn text(random: &mut Rng, samples: &[&str]) -> Vec<u8> {
    let mut text = pick(random, samples).as_bytes().to_vec();
    for _ in 0..random.usize(1..6) {
        let at = random.usize(..=text.len());
        let end = text.len().min(at + random.usize(..12));
        let (span, new) = match random.u8(..10) {
            0 => (at..end, Vec::new()),
            1 => (at..text.len(), Vec::new()),
            2 => (at..at, vec![random.u8(..)]),
            3 => (at..at, text[at..end].repeat(random.usize(1..300))),
            4 => {
                let other = pick(random, samples).as_bytes();
                (at..at, other[random.usize(..=other.len())..].to_vec())
            }
            5 | 6 => {
                let marks: Vec<_> = MARKS.split(' ').chain([" "]).collect();
                (at..end.min(at + 1), pick(random, &marks).as_bytes().to_vec())
            }
            _ => {
                let start =
                    at + text[at..].iter().take_while(|byte| !byte.is_ascii_digit()).count();
                let digits = text[start..].iter().take_while(|byte| byte.is_ascii_digit()).count();
                (start..start + digits, pick(random, &NUMBERS).to_string().into_bytes())
            }
        };
        text.splice(span, new);
    }
    text
}

/// Changes one value deep inside, and keeps its type.
pub fn json(random: &mut Rng, value: &mut Value) {
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            let place = random.usize(..fields.len());
            json(random, fields.values_mut().nth(place).unwrap());
        }
        Value::Array(items) if !items.is_empty() => {
            let place = random.usize(..items.len());
            match random.u8(..8) {
                0 => items.clear(),
                1 => items.push(items[place].clone()),
                _ => json(random, &mut items[place]),
            }
        }
        Value::Number(_) => *value = pick(random, &NUMBERS).to_string().parse().unwrap(),
        Value::String(old) => *old = String::from_utf8_lossy(&text(random, &[old, "é"])).into(),
        Value::Bool(flag) => *flag = !*flag,
        _ => {}
    }
}
