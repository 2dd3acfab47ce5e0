//! A backtest's report, as text.

use std::fmt::{Display, Formatter, Result};

use nodesleuth_proto::text::grouped;

use crate::backtest::{
    BacktestReport, DrainCost, JobTotals, LOOKBACK_SECONDS, RecordResult, ScoredRecord,
    ScoredVerdict, VerdictResult,
};
use crate::text::{Plain, count, duration, moment, write_field};

/// The most entries in each section. JSON has all of them.
const MAX_SECTION_ENTRIES: usize = 20;
const LOOKBACK_DAYS: i64 = LOOKBACK_SECONDS / 86_400;

pub struct BacktestView<'a>(pub &'a BacktestReport);

impl Display for BacktestView<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> Result {
        let BacktestReport { jobs, nodes, since, until, .. } = *self.0;
        let (jobs, nodes) = (count(jobs, "job"), count(nodes, "node"));
        writeln!(
            out,
            "Replayed {jobs} on {nodes}, from {} to {}.\n",
            moment(since),
            moment(until)
        )?;
        self.write_record_totals(out)?;
        self.write_verdict_totals(out)?;

        let mut early = self.list_records(RecordResult::Early);
        early.sort_by_key(|record| std::cmp::Reverse(record.saved.jobs));
        write_section(out, "NAMED EARLY", &early, |record| {
            let lead_time = duration(record.lead_seconds.unwrap_or(0));
            let saved = format_job_totals(record.saved);
            (format_record(record), format!("bad {lead_time} earlier; would have saved {saved}"))
        })?;
        let mut missed = self.list_records(RecordResult::Missed);
        missed.sort_by_key(|record| std::cmp::Reverse(record.failed_jobs_before));
        write_section(out, "MISSED", &missed, |record| {
            let (failed, jobs) = (record.failed_jobs_before, count(record.jobs_before, "job"));
            (
                format_record(record),
                format!("{failed} of {jobs} failed in the {LOOKBACK_DAYS} days before"),
            )
        })?;
        let mut unconfirmed = self.list_verdicts(VerdictResult::Unconfirmed);
        unconfirmed.sort_by(|left, right| right.cost.node_hours.total_cmp(&left.cost.node_hours));
        write_section(out, "UNCONFIRMED", &unconfirmed, format_verdict)?;
        if !unconfirmed.is_empty() {
            writeln!(
                out,
                "  Unconfirmed does not mean wrong: a fault can pass unnoticed, or be fixed without \
                 a record.\n  For a verdict's evidence, run `nodesleuth analyze` with --until just \
                 after its start."
            )?;
        }
        Ok(())
    }
}

impl BacktestView<'_> {
    fn list_records(&self, result: RecordResult) -> Vec<&ScoredRecord> {
        self.0.records.iter().filter(|record| record.result == result).collect()
    }

    fn list_verdicts(&self, result: VerdictResult) -> Vec<&ScoredVerdict> {
        self.0.verdicts.iter().filter(|verdict| verdict.result == result).collect()
    }

    fn write_record_totals(&self, out: &mut Formatter<'_>) -> Result {
        let BacktestReport { records, excluded_events: excluded, median_lead_seconds, .. } = self.0;
        let count_records = |result| self.list_records(result).len();
        let early_count = count_records(RecordResult::Early);
        let median = median_lead_seconds.map(|it| format!(", by a median of {}", duration(it)));
        match records.len() {
            0 => writeln!(
                out,
                "No fault record falls in that period, so none can confirm a verdict."
            )?,
            total => writeln!(
                out,
                "Of your {}, nodesleuth would have named {early_count} earlier{}.",
                count(total, "fault record"),
                median.unwrap_or_default()
            )?,
        }
        let late = [(count_records(RecordResult::Late), "named at about the same time, or later")];
        write_counts(out, "Late", &late)?;
        let without_failures = format!("with no failed job in the {LOOKBACK_DAYS} days before");
        let missed = [
            (count_records(RecordResult::Missed), "with failed jobs before the record"),
            (count_records(RecordResult::NoFailedJobs), &without_failures),
        ];
        write_counts(out, "Missed", &missed)?;
        let excluded = [
            (excluded.planned, "planned"),
            (excluded.cluster_wide, "on many nodes at once"),
            (excluded.continuations, "continuing an earlier record"),
            (excluded.own_drains, "set by nodesleuth"),
            (excluded.outside_history, "outside the period of the jobs"),
        ];
        write_counts(out, "Excluded", &excluded)
    }

    fn write_verdict_totals(&self, out: &mut Formatter<'_>) -> Result {
        let BacktestReport { verdicts, saved, cost, .. } = self.0;
        if verdicts.is_empty() {
            return writeln!(out, "\nNothing was ever called bad.");
        }
        let [confirmed, late, unconfirmed] =
            [VerdictResult::Confirmed, VerdictResult::Late, VerdictResult::Unconfirmed]
                .map(|result| self.list_verdicts(result).len());
        writeln!(
            out,
            "\nOf its {}: {confirmed} confirmed by a later record, {late} late, {unconfirmed} \
             unconfirmed.\nDraining at each verdict would have:",
            count(verdicts.len(), "bad verdict")
        )?;
        let caveat = "some of these might have failed on any node";
        let saved_lines = [format_job_totals(*saved)].into_iter();
        write_field(out, "Saved", saved_lines.chain((saved.jobs > 0).then(|| caveat.into())))?;
        write_field(out, "Cost", [format_cost(*cost)])?;
        let one_user_count = verdicts.iter().filter(|verdict| verdict.one_user).count();
        let caution = "began on one user's jobs alone, which never drain a node automatically";
        write_counts(out, "Caution", &[(one_user_count, caution)])
    }
}

/// Omits the counts that are zero.
fn write_counts(out: &mut Formatter<'_>, label: &str, counts: &[(usize, &str)]) -> Result {
    let nonzero = counts.iter().filter(|(number, _)| *number > 0);
    write_field(
        out,
        label,
        nonzero.map(|(number, text)| format!("{} {text}", grouped(*number as u64))),
    )
}

/// `format_entry` returns an entry's two lines.
fn write_section<T>(
    out: &mut Formatter<'_>,
    title: &str,
    entries: &[&T],
    format_entry: impl Fn(&T) -> (String, String),
) -> Result {
    if !entries.is_empty() {
        writeln!(out, "\n{title}")?;
    }
    for entry in entries.iter().take(MAX_SECTION_ENTRIES) {
        let (heading, detail) = format_entry(entry);
        writeln!(out, "  {}\n    {}", Plain(&heading), Plain(&detail))?;
    }
    match entries.len().saturating_sub(MAX_SECTION_ENTRIES) {
        0 => Ok(()),
        omitted_count => writeln!(out, "  and {omitted_count} more; --format json lists all"),
    }
}

fn format_record(record: &ScoredRecord) -> String {
    format!("{}  {}  {}", record.node, moment(record.start), record.reason).trim_end().to_owned()
}

fn format_verdict(verdict: &ScoredVerdict) -> (String, String) {
    let ScoredVerdict { kind, name, cause, failed_jobs, cost, .. } = verdict;
    let start = moment(verdict.bad_at);
    let end = verdict.cleared_at.map_or("the end".into(), moment);
    let detail = format!(
        "bad after {}; from then on {failed_jobs} failed there and {} completed; a drain costs {}",
        count(verdict.lost_jobs.len(), "lost job"),
        cost.completed_jobs,
        format_node_hours(cost.node_hours)
    );
    (format!("{kind} {name}  {start} to {end}  (cause: {cause})"), detail)
}

fn format_job_totals(totals: JobTotals) -> String {
    format!("{} ({})", count(totals.jobs, "failed job"), format_node_hours(totals.node_hours))
}

fn format_cost(cost: DrainCost) -> String {
    let jobs = count(cost.completed_jobs, "completed job");
    format!(
        "{} out of service, and {jobs} moved to other nodes",
        format_node_hours(cost.node_hours)
    )
}

fn format_node_hours(hours: f64) -> String {
    match hours {
        ..10.0 => format!("{hours:.1} node-hours"),
        _ => count(hours.round() as u64, "node-hour"),
    }
}
