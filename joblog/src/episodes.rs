//! Parts an output into stretches of trouble, so that an error which the job survived hours before
//! its end does not pass for the cause.

/// A job that prints this much with no sign of trouble has survived what came before.
const QUIET: u64 = 1 << 20;

#[derive(Default)]
pub struct Episodes {
    current: u32,
    last_trouble: u64,
    /// The last episode of each file that has been read.
    closing: Vec<u32>,
}

impl Episodes {
    pub fn note_trouble(&mut self, at: u64) {
        self.current += u32::from(at > self.last_trouble + QUIET);
        self.last_trouble = at;
    }

    pub fn end_file(&mut self) {
        self.closing.push(self.current);
        self.current += 1;
    }

    pub fn current(&self) -> u32 {
        self.current
    }

    pub fn survived(&self, episode: u32) -> bool {
        episode != self.current && !self.closing.contains(&episode)
    }
}
