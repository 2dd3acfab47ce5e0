//! Knows a line that has come again and again and taught nothing, so that it can be passed over.

use std::collections::BTreeMap;

const REPEATS: u32 = 1000;
const MOST_SHAPES: usize = 4096;

/// A hash of a line without its numbers, but for those after `=`, such as an errno.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Shape(u64);

impl Shape {
    pub fn of(line: &[u8]) -> Self {
        let (mut hash, mut keeps_digits) = (0u64, false);
        for &byte in line {
            if !byte.is_ascii_digit() {
                keeps_digits = byte == b'=';
            } else if !keeps_digits {
                continue;
            }
            hash = hash.rotate_left(7).wrapping_add(byte.into());
        }
        Self(hash)
    }
}

/// What reading a line came to.
#[derive(Clone, Copy, Default)]
pub struct Lesson {
    /// Another line like it could still add something.
    pub is_wanted: bool,
    pub is_trouble: bool,
}

#[derive(Default)]
pub struct Floods {
    episode: u32,
    idle: BTreeMap<Shape, (u32, Lesson)>,
}

impl Floods {
    pub fn known(&self, shape: Shape, episode: u32) -> Option<Lesson> {
        let &(count, lesson) = self.idle.get(&shape)?;
        (count >= REPEATS && episode == self.episode).then_some(lesson)
    }

    pub fn note(&mut self, shape: Shape, episode: u32, lesson: Lesson) {
        if episode != self.episode || self.idle.len() >= MOST_SHAPES {
            self.episode = episode;
            self.idle.clear();
        }
        if lesson.is_wanted {
            self.idle.remove(&shape);
        } else {
            self.idle.entry(shape).or_insert((0, lesson)).0 += 1;
        }
    }
}
