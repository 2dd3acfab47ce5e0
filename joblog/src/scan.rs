//! One pass over an output, in bounded memory.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;

use rustix::fs::{Mode, OFlags};

use crate::cues::LONGEST_CUE;
use crate::episodes::Episodes;
use crate::explanation::Explanation;
use crate::file_errors::is_file_error;
use crate::floods::{Floods, Lesson, Shape};
use crate::maps::Maps;
use crate::message::{LONGEST_MESSAGE, Message, REACH, closing_lines, line_around, line_from};
use crate::party::{self, Party};
use crate::pattern::{Field, Fields};
use crate::signature::{Purpose, Signature, Weight};
use crate::signatures::Signatures;
use crate::tally::Tally;
use crate::weigh::weigh;

const CHUNK: usize = 256 << 10;
const HEAD: u64 = 256 << 10;
const TAIL: u64 = 2 << 20;
/// More messages of one kind add nothing, and passing over them keeps a flood quick to read.
const MOST_MESSAGES: usize = 2_000;
const MOST_MAP_LINES: usize = 50_000;

pub struct Scan<'s> {
    signatures: &'s Signatures,
    /// By the signature's place; boxed, since nearly all stay empty.
    tallies: Vec<Option<Box<Tally>>>,
    maps: Maps,
    /// How much of the output lies before the text in hand.
    offset: u64,
    episodes: Episodes,
    floods: Floods,
}

impl<'s> Scan<'s> {
    pub fn new(signatures: &'s Signatures) -> Self {
        let tallies = signatures.all.iter().map(|_| None).collect();
        Self {
            signatures,
            tallies,
            maps: Maps::default(),
            offset: 0,
            episodes: Episodes::default(),
            floods: Floods::default(),
        }
    }

    /// Reads one whole file. A job's standard error should come before its standard output.
    pub fn read_all(&mut self, output: impl Read) -> io::Result<()> {
        let end = self.stream(output)?;
        self.end_file(&end);
        Ok(())
    }

    /// Reads a bounded head and tail of a regular file, and refuses any other kind.
    pub fn read_ends(&mut self, path: &Path) -> io::Result<()> {
        self.read_ends_from(path, 0)
    }

    /// Like [`Self::read_ends`], but ignores the bytes before `start_offset`.
    pub fn read_ends_from(&mut self, path: &Path, start_offset: u64) -> io::Result<()> {
        let mut file = &open_regular(path)?;
        let mut length = file.metadata()?.len().saturating_sub(start_offset);
        file.seek(SeekFrom::Start(start_offset))?;
        if length > HEAD + TAIL {
            self.stream(file.take(HEAD))?;
            file.seek(SeekFrom::Start(start_offset + length - TAIL))?;
            self.offset += length - TAIL - HEAD;
            length = TAIL;
        }
        let mut text = Vec::with_capacity(length as usize);
        file.take(length).read_to_end(&mut text)?;
        self.read_bytes(&text);
        Ok(())
    }

    pub(crate) fn read_bytes(&mut self, text: &[u8]) {
        self.search(text, 0..text.len());
        self.offset += text.len() as u64;
        self.end_file(text);
    }

    pub fn finish(self) -> Explanation {
        let found = self.signatures.all.iter().zip(&self.tallies);
        let found = found.filter(|(signature, _)| signature.purpose == Purpose::Failure);
        let found = found.filter_map(|(signature, tally)| Some((signature, tally.as_deref()?)));
        weigh(found.collect(), &self.episodes, &self.maps)
    }

    /// Returns the last part of the output.
    fn stream(&mut self, mut output: impl Read) -> io::Result<Vec<u8>> {
        let mut text = Vec::with_capacity(CHUNK + 2 * LONGEST_MESSAGE);
        let mut from = 0;
        while output.by_ref().take(CHUNK as u64).read_to_end(&mut text)? == CHUNK {
            let until = text.len() - LONGEST_MESSAGE - LONGEST_CUE;
            let done = self.search(&text, from..until).max(until);
            text.drain(..done - REACH);
            self.offset += (done - REACH) as u64;
            from = REACH;
        }
        self.search(&text, from..text.len());
        self.offset += text.len() as u64;
        Ok(text)
    }

    /// `end` is the last part of the file, which has been searched.
    fn end_file(&mut self, end: &[u8]) {
        let found = self.signatures.all.iter().zip(&self.tallies);
        let failures = found
            .filter(|(signature, tally)| tally.is_some() && signature.purpose == Purpose::Failure);
        let max_weight = failures.map(|(signature, _)| signature.weight).max();
        if max_weight < Some(Weight::Fair) {
            // Weak messages say that a rank ended, and a file error may say why.
            let is_unexplained = max_weight <= Some(Weight::Trace);
            for line in closing_lines(end) {
                if is_unexplained || is_file_error(&end[line.clone()]) {
                    self.read_closing_line(end, &line);
                }
            }
        }
        self.episodes.end_file();
    }

    /// The first closing signature that matches takes the line, unless the line is harmless.
    fn read_closing_line(&mut self, end: &[u8], line: &Range<usize>) {
        let signatures = self.signatures;
        let message = Message::new(end, line, 0);
        let mut places = self.cued_by(end, line);
        places.retain(|&place| signatures.all[place].purpose == Purpose::Harmless);
        places.extend((0..signatures.all.len()).filter(|&place| signatures.all[place].closing));
        let read = |place: usize| Some((place, signatures.all[place].read(&message)?));
        let Some((place, found)) = places.into_iter().find_map(read) else { return };
        let at = self.offset - (end.len() - line.start) as u64;
        let (episode, speaker) = (self.episodes.current(), self.speaker_of(message.first_line()));
        self.tallies[place]
            .get_or_insert_with(|| Tally::new(at, episode, &message, &found).into())
            .add(&signatures.all[place], &found, speaker.as_ref());
    }

    /// Reads each line with a cue that starts in `starts`. Returns where the last such line ends.
    fn search(&mut self, text: &[u8], starts: Range<usize>) -> usize {
        let signatures = self.signatures;
        let mut done = 0;
        signatures.cues.find_skipping(text, starts.clone(), |at, place| {
            if at < done {
                return done;
            }
            if !self.has_enough(place) {
                let line = line_around(text, at);
                done = self.read_or_pass_flood(text, line.start.max(done)..line.end, starts.end);
            } else if signatures.all[place].purpose == Purpose::Failure {
                self.episodes.note_trouble(self.offset + at as u64);
            }
            done
        });
        done
    }

    fn has_enough(&self, place: usize) -> bool {
        self.tallies[place].as_ref().is_some_and(|tally| match self.signatures.all[place].purpose {
            Purpose::Failure => {
                tally.count >= MOST_MESSAGES && !self.episodes.survived(tally.episode)
            }
            Purpose::Map | Purpose::Harmless => tally.count >= MOST_MAP_LINES,
        })
    }

    /// Signatures share cues, so a flood also calls on those that it never matches. Returns the end
    /// of the line, or of the flood's last line that starts before `until`.
    fn read_or_pass_flood(&mut self, text: &[u8], mut line: Range<usize>, until: usize) -> usize {
        let (mut shape, mut passed) = (Shape::of(&text[line.clone()]), None);
        while let Some(lesson) = self.floods.known(shape, self.episodes.current()) {
            if lesson.is_trouble {
                self.episodes.note_trouble(self.offset + line.start as u64);
            }
            passed = Some(line.end);
            if line.end + 1 >= until {
                break;
            }
            line = line_from(text, line.end + 1);
            shape = Shape::of(&text[line.clone()]);
        }
        passed.unwrap_or_else(|| {
            let lesson = self.read_line(text, &line);
            self.floods.note(shape, self.episodes.current(), lesson);
            line.end
        })
    }

    /// The places of the signatures that have a cue on the line, in order.
    fn cued_by(&self, text: &[u8], line: &Range<usize>) -> Vec<usize> {
        let mut places = Vec::new();
        let within_reach = &text[..text.len().min(line.end + LONGEST_CUE)];
        self.signatures.cues.find(within_reach, line.clone(), |_, place| places.push(place));
        places.sort_unstable();
        places.dedup();
        places
    }

    fn read_line(&mut self, text: &[u8], line: &Range<usize>) -> Lesson {
        let signatures = self.signatures;
        let (mut known, mut speaker) = (false, None);
        let mut lesson = Lesson::default();
        for place in self.cued_by(text, line) {
            let signature = &signatures.all[place];
            if signature.fallback && known {
                break;
            }
            let has_room = !self.has_enough(place);
            // The lines that follow may differ.
            lesson.is_wanted |= has_room && signature.lines > 1;
            let message = Message::new(text, line, signature.lines);
            let Some(found) = signature.read(&message) else { continue };
            let at = self.offset + line.start as u64;
            lesson.is_wanted |= has_room;
            if signature.purpose == Purpose::Failure {
                lesson.is_trouble = true;
                self.episodes.note_trouble(at);
                known |= !signature.fallback;
            }
            let episode = self.episodes.current();
            let speaker = speaker.get_or_insert_with(|| self.speaker_of(message.first_line()));
            self.learn(signature, &found.fields, speaker.as_ref());
            let tally = &mut self.tallies[place];
            tally.take_if(|old| {
                signature.purpose == Purpose::Failure && self.episodes.survived(old.episode)
            });
            let tally =
                tally.get_or_insert_with(|| Tally::new(at, episode, &message, &found).into());
            tally.add(signature, &found, speaker.as_ref());
            if signature.purpose == Purpose::Harmless {
                break;
            }
        }
        lesson
    }

    fn learn(&mut self, signature: &Signature, fields: &Fields<'_>, speaker: Option<&Party>) {
        match (signature.purpose, host_among(fields), speaker) {
            (Purpose::Map, Some(host), _) => self.maps.learn(&host, fields),
            (Purpose::Map, None, Some(Party::Host(host))) => self.maps.learn(host, fields),
            _ => {}
        }
    }

    /// Who printed the line. Prefixes stack, so one may give the host and another its rank.
    fn speaker_of(&mut self, line: &[u8]) -> Option<Party> {
        let mut fields = Fields::new();
        for prefix in &self.signatures.prefixes {
            prefix.pattern.capture(line, &mut fields);
        }
        let Some(host) = host_among(&fields) else {
            let ranks = fields.iter().flat_map(|&(field, text)| Party::all_in(field, text));
            return ranks.min_by_key(|rank| matches!(rank, Party::TorchRank(_)));
        };
        self.maps.learn(&host, &fields);
        Some(Party::Host(host))
    }
}

/// Refuses a FIFO or a device, without waiting for it.
pub fn open_regular(path: &Path) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty())?);
    if !file.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    Ok(file)
}

fn host_among(fields: &Fields<'_>) -> Option<String> {
    fields.iter().filter(|(field, _)| *field == Field::Host).find_map(|(_, text)| party::host(text))
}
