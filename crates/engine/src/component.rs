//! What the engine can attribute failed jobs to.

use nodesleuth_proto::history::NodeId;
use nodesleuth_proto::verdict::Kind;

/// A hardware component, or a confounder that competes with the hardware for the same failures.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ComponentId {
    Node(NodeId),
    /// The path between two nodes. Build it with [`ComponentId::from_pair`].
    Pair(NodeId, NodeId),
    /// An index into the fabric's switches.
    Switch(usize),
    /// A confounder: jobs of at least this many nodes.
    JobSize(usize),
    /// A confounder: an index into the inventory's MPI libraries.
    Library(usize),
}

impl ComponentId {
    pub fn from_pair(first: NodeId, second: NodeId) -> Self {
        Self::Pair(first.min(second), first.max(second))
    }

    /// Only hardware becomes a suspect.
    pub fn is_hardware(self) -> bool {
        !matches!(self, Self::JobSize(_) | Self::Library(_))
    }

    /// The `kind` of a suspect that is this hardware.
    pub fn get_kind(self) -> Kind {
        match self {
            Self::Pair(..) => Kind::Pair,
            Self::Switch(_) => Kind::Switch,
            _ => Kind::Node,
        }
    }
}
