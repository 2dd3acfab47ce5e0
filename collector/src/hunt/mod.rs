//! `hunt`: finds faults that show only in company, by the agents' probes or the site's own command.

mod answer;
mod capture;
mod journal;
mod names;
mod occupancy;
mod pool;
mod probes;
mod runner;
mod search;
mod telling;
mod template;
mod versus;

pub use self::answer::{Answer, Conclusion, Culprit, Matrix};
pub use self::journal::Journal;
pub use self::names::name_nodes;
pub use self::pool::Pool;
pub use self::probes::by_probes;
pub use self::runner::{Runner, Timeouts};
pub use self::search::by_runs;
pub use self::template::Template;
pub use self::versus::versus;

/// Progress goes to standard error, which leaves standard output to the answer.
fn show_progress(line: &str) {
    use std::io::Write;
    let _ = writeln!(std::io::stderr(), "{}", crate::text::Plain(line));
}
