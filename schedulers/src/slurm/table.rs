//! `sacct` tables: parsable, fixed-width, or saved again by a spreadsheet.
//!
//! `sacct` escapes nothing, so a job's name can hold the separator or a line end.

use std::mem::take;

use super::layout::{Fields, Layout};
use super::shape::{Shape, find_header, header, only_reading, parse};
use crate::ReadError;
use crate::lines::{self, MAX_LINE};
use crate::stamp::Stamps;
use crate::summary::{Output, Rejection, Skip};

/// How many bytes of rows may wait for a date that tells day from month.
const MAX_UNDATED: usize = 256 << 20;

pub struct Table<'a> {
    /// The start of the input, which is sampled for the encoding of job ids.
    head: &'a str,
    shape: Option<Shape>,
    header_line: u64,
    stamps: Stamps,
    fields: Fields,
    /// The line before, unless it was a row: it may be a fixed-width header.
    above: Option<(u64, String, Rejection)>,
    /// A row that breaks off inside free text, with its count of fields so far.
    unfinished: Option<(u64, String, usize)>,
    undated: Vec<(u64, String)>,
    undated_bytes: usize,
    ambiguous: Option<String>,
}

impl<'a> Table<'a> {
    /// `names` are for a table whose `head` has no header.
    pub fn new(head: &'a str, names: &[String], stamps: Stamps) -> Result<Self, ReadError> {
        let header_line = find_header(lines::split(head));
        let mut shape =
            header_line.is_none().then(|| Shape::without_header(head, names)).transpose()?;
        if let Some(shape) = &mut shape {
            shape.detect_float_ids(head);
        }
        Ok(Self {
            head,
            shape,
            header_line: header_line.unwrap_or(0),
            stamps,
            fields: Fields::new(),
            above: None,
            unfinished: None,
            undated: Vec::new(),
            undated_bytes: 0,
            ambiguous: None,
        })
    }

    pub fn line(&mut self, number: u64, line: &str, out: &mut Output<'_>) -> Result<(), ReadError> {
        if number < self.header_line {
            self.above = Some((number, line.to_owned(), Skip::Damaged.into()));
            return Ok(());
        }
        // An empty row needs no parsing. A line of dashes may be the rule under a header.
        if self.unfinished.is_none() && is_decoration(line) && !line.contains('-') {
            return Ok(());
        }
        let rejection = match self.row(number, line, out) {
            Ok(()) => {
                self.give_up_on_fragments(out);
                return self.settle_dates(out);
            }
            Err(rejection) => rejection,
        };
        if let Some(mut shape) = self.new_shape(line)? {
            match &self.shape {
                None => shape.detect_float_ids(self.head),
                Some(old) if old.columns == shape.columns => {
                    shape.float_id_columns.clone_from(&old.float_id_columns);
                }
                Some(_) => {}
            }
            if self.shape.is_none() || matches!(shape.layout, Layout::Fixed(_)) {
                self.above = None;
            }
            self.give_up_on_fragments(out);
            // Rows that wait for a date must be read with the columns that they came with.
            if self.shape.as_ref().is_some_and(|old| old.columns != shape.columns) {
                self.refuse_undated()?;
            }
            self.shape = Some(shape);
        } else if !self.continue_row(line, out) && !is_decoration(line) {
            self.give_up_on_fragments(out);
            match self.open_fields(line) {
                Some(count) => self.unfinished = Some((number, line.to_owned(), count)),
                None => self.above = Some((number, line.to_owned(), rejection)),
            }
        }
        Ok(())
    }

    /// The first header must be usable. A later one starts a joined export, or is a job's name.
    fn new_shape(&self, line: &str) -> Result<Option<Shape>, ReadError> {
        let above = self.above.as_ref().map_or("", |above| &above.1);
        let found =
            header(above, line).map(|(layout, names)| Shape::new(layout, names.into_iter()));
        match &self.shape {
            None => found.transpose(),
            // Such a separator is chosen to keep names from posing as rows.
            Some(shape) if shape.layout.separator() == "\x1f" => Ok(None),
            Some(_) => Ok(found.and_then(Result::ok)),
        }
    }

    pub fn finish(&mut self, out: &mut Output<'_>) -> Result<(), ReadError> {
        self.give_up_on_fragments(out);
        self.settle_dates(out)?;
        self.refuse_undated()?;
        // Relative times have a year only if it is not the current one, and then no time of day.
        match self.stamps.yearless.take() {
            Some((stamp, count)) if 10 * count > out.summary.attempts => {
                Err(ReadError::TimesWithoutYear(stamp))
            }
            _ => Ok(()),
        }
    }

    fn give_up_on_fragments(&mut self, out: &mut Output<'_>) {
        if let Some((number, _, rejection)) = self.above.take() {
            out.reject(number, rejection);
        }
        if let Some((number, ..)) = self.unfinished.take() {
            out.reject(number, Rejection::damaged("the row breaks off"));
        }
    }

    /// The line's count of fields, if it stops inside free text before the last column.
    fn open_fields(&mut self, line: &str) -> Option<usize> {
        let Shape { layout, columns, .. } = self.shape.as_ref()?;
        layout.split(line, &mut self.fields);
        let count = self.fields.len();
        let in_quotes = layout.has_quotes() && line.matches('"').count() % 2 == 1;
        let open = count < columns.count && columns.stretchy.iter().any(|&index| index < count);
        (in_quotes || open).then_some(count)
    }

    /// Returns whether `line` belongs to the unfinished row.
    fn continue_row(&mut self, line: &str, out: &mut Output<'_>) -> bool {
        let (Some(shape), Some((number, text, count))) = (&self.shape, &mut self.unfinished) else {
            return false;
        };
        shape.layout.split(line, &mut self.fields);
        if self.fields.len() >= shape.columns.count || text.len() + line.len() > MAX_LINE {
            return false;
        }
        *count += line.matches(shape.layout.separator()).count();
        text.extend(["\n", line]);
        if *count >= shape.columns.count {
            // Some of those separators may have been in quotes.
            shape.layout.split(text, &mut self.fields);
            *count = self.fields.len();
        }
        if *count >= shape.columns.count {
            let (number, text) = (*number, take(text));
            self.unfinished = None;
            if let Err(rejection) = self.row(number, &text, out) {
                out.reject(number, rejection);
            }
        }
        true
    }

    /// Deals with a whole row, or says why `line` is none.
    fn row(&mut self, number: u64, line: &str, out: &mut Output<'_>) -> Result<(), Rejection> {
        let Some(shape) = &self.shape else { return Err(Skip::Damaged.into()) };
        let fields = &mut self.fields;
        shape.layout.split(line, fields);
        let wanted = shape.columns.count;
        let found = fields.len();
        let miscounted = || Rejection::damaged(format!("it has {found} fields, not {wanted}"));
        let mut ambiguous = None;
        let mut read =
            |fields: &Fields| parse(shape, line, fields, &mut self.stamps, &mut ambiguous);
        let parsed = if found < wanted {
            Err(miscounted())
        } else if found <= shape.columns.width {
            read(fields)
        } else {
            only_reading(shape, line, fields, read).unwrap_or_else(|| Err(miscounted()))
        };
        match parsed {
            _ if ambiguous.is_some() => {
                self.ambiguous = self.ambiguous.take().or(ambiguous);
                self.undated_bytes += line.len();
                self.undated.push((number, line.to_owned()));
            }
            Err(rejection) if rejection.skip == Skip::Damaged => return Err(rejection),
            parsed => out.put(number, parsed),
        }
        Ok(())
    }

    fn settle_dates(&mut self, out: &mut Output<'_>) -> Result<(), ReadError> {
        if self.stamps.order.is_some() {
            self.undated_bytes = 0;
            for (number, line) in take(&mut self.undated) {
                if let Err(rejection) = self.row(number, &line, out) {
                    out.reject(number, rejection);
                }
            }
        }
        if self.undated_bytes > MAX_UNDATED { self.refuse_undated() } else { Ok(()) }
    }

    fn refuse_undated(&self) -> Result<(), ReadError> {
        match (self.undated.first(), &self.ambiguous) {
            (Some(&(line, _)), Some(stamp)) => {
                Err(ReadError::AmbiguousDate { line, stamp: stamp.clone() })
            }
            _ => Ok(()),
        }
    }
}

/// Empty rows, rules and fences.
fn is_decoration(line: &str) -> bool {
    !line.chars().any(char::is_alphanumeric)
}
