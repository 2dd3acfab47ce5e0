//! A Slurm job's time limit, CPU time and interactive flag.

use nodesleuth_proto::Time;

use crate::duration::{parse_seconds, to_cpu_seconds, to_time_limit};

/// Parses every syntax of `sbatch --time`, where a plain number is minutes, as in `TimelimitRaw`.
/// `UNLIMITED`, `Partition_Limit`, `INVALID` and a truncated value are `None`.
pub fn parse_time_limit(text: &str) -> Option<u32> {
    // A fraction is a spreadsheet's number of days, or has an unknown unit.
    if text.contains('.') {
        return None;
    }
    let colon_count = text.bytes().filter(|&byte| byte == b':').count();
    let seconds = match (text.split_once('-'), colon_count) {
        (Some((days, clock)), 0 | 1) => {
            let unit = if colon_count == 0 { 3600 } else { 60 };
            Time::from(days.parse::<u32>().ok()?) * 86_400 + parse_seconds(clock)? * unit
        }
        (None, 0) if !text.contains("day") => parse_seconds(text)? * 60,
        _ => parse_seconds(text)?,
    };
    to_time_limit(seconds)
}

/// Parses `TotalCPU`. It is exactly zero where it was not measured, as always with `sacct -X`.
pub fn parse_cpu_time(text: &str) -> Option<u32> {
    let is_measured = text.bytes().any(|byte| matches!(byte, b'1'..=b'9'));
    is_measured.then(|| parse_seconds(text).and_then(to_cpu_seconds))?
}

/// Slurm records no interactive flag. `submit_line` shows it, and so does the default job name:
/// `interactive` for `salloc` without a command, and the shell's name for `srun --pty bash`.
pub fn is_interactive(name: &str, submit_line: &str) -> bool {
    let has_default_name = matches!(
        name,
        "interactive" | "_interactive" | "sinteractive" | "bash" | "sh" | "zsh" | "tcsh" | "csh"
    );
    let mut words = submit_line.split_ascii_whitespace();
    match words.next().and_then(|path| path.rsplit('/').next()) {
        Some("sbatch") => false,
        Some("srun") => words.any(|word| word == "--pty" || word.starts_with("--pty=")),
        Some("salloc") => true,
        _ => has_default_name,
    }
}
