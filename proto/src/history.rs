//! Every attempt once, in a compact form, with names turned into numbers.

mod expiry;
mod ids;
mod lists;
mod names;
mod nodes;
mod running;

use self::ids::Ids;
use self::lists::Lists;
pub use self::names::EMPTY;
use self::names::Names;
pub use self::nodes::Nodes as NodeTable;
use self::running::RunningAttempts;
use crate::Time;
use crate::host::lower_case;
use crate::hostlist::{self, HostlistError};
use crate::job::{JobRecord, Outcome};

/// A node's place in a [`History`], counted from zero in order of first mention.
pub type NodeId = u32;
/// An attempt's place in a [`History`], counted from zero in order of arrival.
pub type AttemptId = u32;
/// Stands for a user's or a job's name: equal text, equal symbol.
pub type Symbol = u32;

/// The most nodes that jobs may name.
pub const MAX_NODES: usize = 1_000_000;
/// The most that the attempts' node counts may add up to.
pub const MAX_PLACEMENTS: usize = 2_000_000_000;
/// The node counts may add up to this, plus [`MAX_PLACEMENTS_PER_ATTEMPT`] for each attempt. A few
/// bytes can name 200,000 hosts, so this keeps memory proportional to the size of the input.
pub const BASE_PLACEMENT_LIMIT: usize = 20_000_000;
pub const MAX_PLACEMENTS_PER_ATTEMPT: usize = 2_000;
/// No scheduler starts one job this often in a minute; further records are taken for repeats.
const MAX_STARTS_A_MINUTE: usize = 200;

#[derive(Debug, Clone)]
pub struct Attempt {
    pub start: Time,
    pub end: Time,
    pub outcome: Outcome,
    pub exit_code: Option<i32>,
    pub signal: Option<u8>,
    pub user: Symbol,
    pub name: Symbol,
    pub nodes_incomplete: bool,
    pub failed_node: Option<NodeId>,
    pub cluster: Symbol,
    /// The partition or queue.
    pub partition: Symbol,
    pub time_limit_seconds: Option<u32>,
    pub is_interactive: bool,
    pub cpu_seconds: Option<u32>,
    id: Symbol,
    alias: Symbol,
    /// Bounds in `History::placements`.
    nodes: (u32, u32),
}

impl Attempt {
    pub fn count_nodes(&self) -> usize {
        (self.nodes.1 - self.nodes.0) as usize
    }

    /// Is equal for the attempts of one job.
    pub fn get_job_key(&self) -> Symbol {
        self.id
    }

    /// Whether two records that share an id can tell of one attempt, nodes aside.
    fn may_be(&self, other: &Self) -> bool {
        let agree = |a: Symbol, b: Symbol| a == b || a == EMPTY || b == EMPTY;
        // A launch can fail and be tried again within a second.
        let retried = |first: &Self, second: &Self| {
            first.start == first.end
                && first.end < second.end
                && ![second.outcome, Outcome::Running].contains(&first.outcome)
        };
        // `bjobs` and spreadsheets drop the seconds.
        let is_running = [self.outcome, other.outcome].contains(&Outcome::Running);
        let rounds_to = |a: &Self, b: &Self| {
            minute(a.start) == b.start && (is_running || minute(a.end) == b.end)
        };
        agree(self.cluster, other.cluster)
            && agree(self.alias, other.alias)
            && (self.start == other.start || rounds_to(self, other) || rounds_to(other, self))
            && !(retried(self, other) || retried(other, self))
    }

    /// `other` is another record of the same attempt.
    fn fill_missing_fields(&mut self, other: &Self) {
        for (symbol, other_symbol) in [
            (&mut self.cluster, other.cluster),
            (&mut self.user, other.user),
            (&mut self.name, other.name),
            (&mut self.partition, other.partition),
        ] {
            if *symbol == EMPTY {
                *symbol = other_symbol;
            }
        }
        self.failed_node = self.failed_node.or(other.failed_node);
        self.exit_code = self.exit_code.or(other.exit_code);
        self.signal = self.signal.or(other.signal);
        self.time_limit_seconds = self.time_limit_seconds.or(other.time_limit_seconds);
        self.cpu_seconds = self.cpu_seconds.or(other.cpu_seconds);
        self.is_interactive |= other.is_interactive;
    }
}

/// `sorted_nodes` must be in ascending order.
fn share_node(sorted_nodes: &[NodeId], nodes: &[NodeId]) -> bool {
    sorted_nodes == nodes || nodes.iter().any(|node| sorted_nodes.binary_search(node).is_ok())
}

fn minute(time: Time) -> Time {
    time.saturating_sub(time.rem_euclid(60))
}

#[derive(Debug, Default)]
pub struct History {
    attempts: Vec<Attempt>,
    /// The nodes of all attempts, end to end.
    placements: Vec<NodeId>,
    running: RunningAttempts,
    ids: Ids,
    nodes: NodeTable,
    lists: Lists,
    words: Names,
    /// The nodes of the record being added.
    incoming: Vec<NodeId>,
}

impl History {
    /// Starts with no attempts, and with nodes numbered as in an earlier history.
    pub fn with_nodes(nodes: NodeTable) -> Self {
        Self { nodes, ..Self::default() }
    }

    pub fn node_table(&self) -> &NodeTable {
        &self.nodes
    }

    /// Adds an attempt, or returns `None` if it is here already.
    ///
    /// Two records are one attempt if they share an id or alias, a start and a node, and name no
    /// different clusters. The second fills in what the first left out.
    ///
    /// A record with [`Outcome::Running`] also returns `None`. It is kept in
    /// [`Self::list_running_attempts`] unless and until the attempt has a record of its end.
    pub fn add(&mut self, job: &JobRecord<'_>) -> Result<Option<AttemptId>, HostlistError> {
        let attempt = self.compact(job)?;
        if attempt.outcome == Outcome::Running {
            if self.twin_of(&attempt).is_none() {
                self.running.upsert(attempt, &self.incoming);
            }
            return Ok(None);
        }
        self.running.remove(&attempt, &self.incoming);
        if let Some(known) = self.twin_of(&attempt) {
            self.complete(known, &attempt);
            return Ok(None);
        }
        if self.placements.len() + self.incoming.len() > MAX_PLACEMENTS {
            return Err(HostlistError::HistoryFull);
        }
        let place = self.attempts.len() as AttemptId;
        self.ids.file(attempt.id, attempt.start, place);
        self.ids.file(attempt.alias, attempt.start, place);
        self.placements.extend_from_slice(&self.incoming);
        self.attempts.push(attempt);
        Ok(Some(place))
    }

    /// Like [`Self::add`], within [`BASE_PLACEMENT_LIMIT`]. That limit applies to new input only, so
    /// that a store which an earlier release filled opens whole.
    pub fn add_input(&mut self, job: &JobRecord<'_>) -> Result<(), HostlistError> {
        self.add(job)?;
        self.check_capacity(0, 0)
    }

    /// Fails if `attempt_count` more attempts, on `placement_count` nodes in all, would not fit.
    pub fn check_capacity(
        &self,
        attempt_count: usize,
        placement_count: usize,
    ) -> Result<(), HostlistError> {
        let allowance = (self.attempts.len() + attempt_count) * MAX_PLACEMENTS_PER_ATTEMPT;
        match self.placements.len() + self.running.placement_count + placement_count {
            total if total > MAX_PLACEMENTS => Err(HostlistError::HistoryFull),
            total if total > BASE_PLACEMENT_LIMIT + allowance => {
                Err(HostlistError::TooManyPlacements)
            }
            _ => Ok(()),
        }
    }

    /// Numbers the record's names, and leaves its nodes in `incoming`.
    fn compact(&mut self, job: &JobRecord<'_>) -> Result<Attempt, HostlistError> {
        hostlist::count(&job.nodes)?;
        if self.nodes.count_named() > MAX_NODES {
            return Err(HostlistError::HistoryFull);
        }
        let cluster_name = lower_case(&job.cluster);
        let cluster = self.words.intern(&cluster_name);
        self.incoming.clear();
        let incoming = &mut self.incoming;
        self.lists.resolve(&mut self.nodes, (cluster, &cluster_name), &job.nodes, incoming)?;
        if !incoming.is_sorted_by(|a, b| a < b) {
            incoming.sort_unstable();
            incoming.dedup();
        }
        let failed_node = job.failed_node.as_deref().filter(|host| !host.is_empty());
        let first = self.placements.len() as u32;
        Ok(Attempt {
            start: job.start,
            end: job.end,
            outcome: job.outcome,
            exit_code: job.exit_code,
            signal: job.signal,
            user: self.words.intern(&job.user),
            name: self.words.intern(&job.name),
            nodes_incomplete: job.nodes_incomplete,
            failed_node: failed_node.and_then(|host| self.nodes.add_scheduled(&cluster_name, host)),
            cluster,
            partition: self.words.intern(&job.partition),
            time_limit_seconds: job.time_limit_seconds,
            is_interactive: job.is_interactive,
            cpu_seconds: job.cpu_seconds,
            id: self.ids.names.intern(&job.id),
            alias: if job.alias == job.id { EMPTY } else { self.ids.names.intern(&job.alias) },
            nodes: (first, first + incoming.len() as u32),
        })
    }

    fn twin_of(&self, attempt: &Attempt) -> Option<AttemptId> {
        let from = minute(attempt.start);
        let near = |id| self.ids.attempts(id, from..=from.saturating_add(59)).enumerate();
        let twin = |&(rank, known): &(usize, AttemptId)| {
            let shares_a_node = || share_node(self.nodes_of(known), &self.incoming);
            rank > MAX_STARTS_A_MINUTE || self.attempt(known).may_be(attempt) && shares_a_node()
        };
        let found = near(attempt.id).find(twin).or_else(|| near(attempt.alias).find(twin));
        found.map(|(_, known)| known)
    }

    fn complete(&mut self, place: AttemptId, other: &Attempt) {
        let known = &mut self.attempts[place as usize];
        if known.alias == EMPTY && other.alias != EMPTY {
            let new = if known.id == other.id { other.alias } else { other.id };
            self.ids.file(new, known.start, place);
            (known.id, known.alias) = (other.id, other.alias);
        }
        known.fill_missing_fields(other);
    }

    /// Numbers a host, which need not have run a job.
    pub fn add_node(&mut self, host: &str) -> NodeId {
        self.nodes.add(host)
    }

    /// Takes any spelling of a host, or what [`Self::node_name`] gave.
    pub fn find_node(&self, host: &str) -> Option<NodeId> {
        self.nodes.find(host)
    }

    /// Like [`Self::find_node`], but never matches a node of another cluster than `cluster`.
    pub fn find_cluster_node(&self, cluster: &str, host: &str) -> Option<NodeId> {
        self.nodes.find_in_cluster(cluster, host)
    }

    /// The short name, or `cluster:name` or `name.domain` where several nodes share it.
    pub fn node_name(&self, node: NodeId) -> &str {
        self.nodes.name(node)
    }

    /// One more than the highest node id. It includes the ids of removed nodes.
    pub fn node_count(&self) -> usize {
        self.nodes.len()
    }

    pub fn attempts(&self) -> &[Attempt] {
        &self.attempts
    }

    pub fn attempt(&self, attempt: AttemptId) -> &Attempt {
        &self.attempts[attempt as usize]
    }

    /// The attempt's nodes, each once, in rising order.
    pub fn nodes_of(&self, attempt: AttemptId) -> &[NodeId] {
        let (from, to) = self.attempt(attempt).nodes;
        &self.placements[from as usize..to as usize]
    }

    pub fn job_id(&self, attempt: AttemptId) -> &str {
        self.ids.names.text(self.attempt(attempt).id)
    }

    /// The id that users see.
    pub fn shown_id(&self, attempt: AttemptId) -> &str {
        match self.attempt(attempt).alias {
            EMPTY => self.job_id(attempt),
            alias => self.ids.names.text(alias),
        }
    }

    /// The attempts under one job id or alias.
    pub fn attempts_of(&self, id: &str) -> impl Iterator<Item = AttemptId> {
        self.ids.attempts(self.ids.names.find(id).unwrap_or(EMPTY), Time::MIN..=Time::MAX)
    }

    /// Renames the users to `user-1` and on, and the jobs' names to `name-1` and on, in order of
    /// arrival. Equal texts stay equal, and empty ones empty. No job may be added afterwards.
    pub fn pseudonymize_names(&mut self) {
        let mut pseudonyms = std::collections::BTreeMap::new();
        type GetSymbol = fn(&Attempt) -> Symbol;
        let fields: [(&str, GetSymbol); 2] =
            [("user", |attempt| attempt.user), ("name", |attempt| attempt.name)];
        for (prefix, get_symbol) in fields {
            let first_index = pseudonyms.len();
            let running = self.list_running_attempts().map(|(attempt, _)| attempt);
            let attempts = self.attempts.iter().chain(running);
            for symbol in attempts.map(get_symbol).filter(|&symbol| symbol != EMPTY) {
                let number = pseudonyms.len() - first_index + 1;
                pseudonyms.entry(symbol).or_insert_with(|| format!("{prefix}-{number}"));
            }
        }
        self.words.replace_texts(|symbol| pseudonyms.get(&symbol).map(String::as_str));
    }

    /// Every symbol of [`Self::text`] is below this count.
    pub fn count_symbols(&self) -> usize {
        self.words.count_symbols()
    }

    /// The text of a user's or a job's name.
    pub fn text(&self, symbol: Symbol) -> &str {
        self.words.text(symbol)
    }
}
