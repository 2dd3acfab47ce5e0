//! Which of `sacct`'s columns stands where.

use crate::ReadError;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Column {
    JobId,
    JobIdRaw,
    Cluster,
    User,
    JobName,
    State,
    ExitCode,
    Start,
    End,
    Elapsed,
    NodeList,
    NodeCount,
    Partition,
    TimeLimit,
    CpuTime,
    SubmitLine,
    FailedNode,
}

impl Column {
    /// Whether every row of an export may leave it empty.
    pub fn may_be_blank(self) -> bool {
        use Column::{CpuTime, FailedNode, Partition, SubmitLine, TimeLimit};
        matches!(self, Partition | TimeLimit | CpuTime | SubmitLine | FailedNode)
    }
}

/// Columns that users fill, which may hold separators and line ends.
const FREE_TEXT: &str = "jobname name workdir submitline comment admincomment systemcomment \
    constraints extra container wckey stdin stdout stderr reservation";
/// Other columns by which a header is known, even one that lacks what is needed.
const OTHERS: &str = "account alloccpus ncpus submit maxrss qos reqmem";

/// Ignores case, spaces and the width in `NodeList%40`.
pub fn normal(name: &str) -> String {
    let name = name.split('%').next().unwrap_or(name);
    name.chars().filter(char::is_ascii_alphanumeric).map(|c| c.to_ascii_lowercase()).collect()
}

/// The normalized names of each column, in order of preference. sacct's own name is the first.
const COLUMN_NAMES: [(Column, &str); Column::FailedNode as usize + 1] = [
    (Column::JobId, "jobid slurmjobid jobnumber jid job id"),
    (Column::JobIdRaw, "jobidraw idjob"),
    (Column::Cluster, "cluster clustername"),
    (Column::User, "user username uid userid iduser userhash owner"),
    (Column::JobName, "jobname name jobnamehash namehash"),
    (Column::State, "state jobstate finalstate jobstatus status statesimple"),
    (Column::ExitCode, "exitcode exitstatus returncode"),
    (
        Column::Start,
        "start starttime timestart jobstart startedat started startdate starttimestamp",
    ),
    (Column::End, "end endtime timeend jobend endedat ended enddate endtimestamp finishtime"),
    (Column::Elapsed, "elapsed elapsedraw elapsedtime elapsedseconds"),
    (
        Column::NodeList,
        "nodelist nodeslist hostlist nodenames hostnames hosts nodes allocatednodes node",
    ),
    (Column::NodeCount, "nnodes allocnodes numnodes nodecount"),
    (Column::Partition, "partition partitionname queue"),
    (Column::TimeLimit, "timelimitraw timelimit timelimitminutes"),
    (Column::CpuTime, "totalcpu"),
    (Column::SubmitLine, "submitline"),
    (Column::FailedNode, "failednode"),
];

/// Returns the column with the normalized `name`, and the rank of `name` in [`COLUMN_NAMES`].
fn find_column(name: &str) -> Option<(Column, usize)> {
    COLUMN_NAMES.iter().find_map(|(column, names)| {
        Some((*column, names.split(' ').position(|candidate| candidate == name)?))
    })
}

/// Whether these are the names of columns, and no row's values.
pub fn is_header<'a>(names: impl Iterator<Item = &'a str>) -> bool {
    let (mut known, mut values) = (0, false);
    for name in names {
        values |= name.starts_with(|c: char| c.is_ascii_digit());
        let name = normal(name);
        known += usize::from(find_column(&name).is_some() || OTHERS.split(' ').any(|o| o == name));
    }
    known >= 2 && !values
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Columns {
    indexes: [Option<usize>; Column::FailedNode as usize + 1],
    /// Up to the last one with a name.
    pub count: usize,
    /// With the unnamed ones after that, as `sacct -p` and spreadsheets leave.
    pub width: usize,
    /// The indexes of the columns whose values may hold the separator.
    pub stretchy: Vec<usize>,
    pub encoding: Encoding,
}

/// How a table's values differ from sacct's.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Encoding {
    /// The table is slurmdbd's `job_table`: states are numbers, and exit codes are wait statuses.
    pub is_job_table: bool,
    /// The node column is not named `NodeList`, so a number in it is a count and no host name.
    pub may_have_node_counts: bool,
}

impl Columns {
    pub fn new<'a>(names: impl Iterator<Item = &'a str>, commas: bool) -> Result<Self, ReadError> {
        let mut columns = Self::default();
        let mut name_ranks = [usize::MAX; COLUMN_NAMES.len()];
        for (index, name) in names.map(normal).enumerate() {
            if let Some((column, rank)) = find_column(&name)
                && rank < name_ranks[column as usize]
            {
                name_ranks[column as usize] = rank;
                columns.indexes[column as usize] = Some(index);
            }
            columns.encoding.is_job_table |= name == "idjob";
            let list = name.contains("tres") || ["flags", "partition"].contains(&&*name);
            if commas && list || FREE_TEXT.split(' ').any(|free| free == name) {
                columns.stretchy.push(index);
            }
            columns.width = index + 1;
            if !name.is_empty() {
                columns.count = index + 1;
            }
        }
        // Beside JobIDRaw, a column such as `id` or `job` is a row number or a name.
        if columns.get_index(Column::JobIdRaw).is_some() && name_ranks[Column::JobId as usize] > 0 {
            columns.indexes[Column::JobId as usize] = None;
        }
        columns.encoding.may_have_node_counts = name_ranks[Column::NodeList as usize] > 0;
        columns.stretchy.extend(columns.get_index(Column::NodeList).filter(|_| commas));
        columns.stretchy.sort_unstable();
        let has = |column| columns.get_index(column).is_some();
        let (start, end, elapsed) = (has(Column::Start), has(Column::End), has(Column::Elapsed));
        let needs = [
            ("JobID", has(Column::JobId) || has(Column::JobIdRaw)),
            ("State", has(Column::State)),
            ("Start", start || end && elapsed),
            ("End", end || start && elapsed),
            ("NodeList", has(Column::NodeList)),
        ];
        let missing: Vec<_> = needs.iter().filter(|need| !need.1).map(|need| need.0).collect();
        if missing.is_empty() { Ok(columns) } else { Err(ReadError::Lacks(missing.join(", "))) }
    }

    pub fn get_column_at(&self, index: usize) -> Option<Column> {
        let mut columns = COLUMN_NAMES.iter().map(|(column, _)| *column);
        columns.find(|&column| self.get_index(column) == Some(index))
    }

    pub fn get_index(&self, column: Column) -> Option<usize> {
        self.indexes[column as usize]
    }
}
