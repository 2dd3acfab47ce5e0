//! Turns host lists into nodes, spelling out and looking up each name only the first time.

use foldhash::HashMap;

use super::names::Names;
use super::nodes::Nodes;
use super::{NodeId, Symbol};
use crate::hostlist::{self, HostlistError, Span};

const PAGE: u64 = 64;
const UNSEEN: NodeId = NodeId::MAX;

/// Names that differ only in their number: cluster, prefix, suffix, width and number / `PAGE`.
type PageKey = (Symbol, Symbol, Symbol, u32, u64);

#[derive(Debug, Default)]
pub struct Lists {
    spellings: Names,
    names: HashMap<(Symbol, Symbol), NodeId>,
    pages: Vec<[NodeId; PAGE as usize]>,
    page_indexes: HashMap<PageKey, usize>,
}

/// A cluster's symbol and its name.
pub type Cluster<'a> = (Symbol, &'a str);

impl Lists {
    /// Appends the nodes of a list that [`hostlist::count`] has accepted.
    pub fn resolve(
        &mut self,
        nodes: &mut Nodes,
        cluster: Cluster<'_>,
        list: &str,
        found: &mut Vec<NodeId>,
    ) -> Result<(), HostlistError> {
        let mut refused = false;
        let mut add = |host: &str| {
            let node = nodes.add_scheduled(cluster.1, host);
            refused |= node.is_none();
            node.unwrap_or(UNSEEN)
        };
        for item in hostlist::items(list) {
            match hostlist::first_group(item) {
                None => found.push(self.name(cluster.0, item, &mut add)),
                Some(parts) if !parts.2.contains('[') => {
                    self.numbered(cluster.0, parts, &mut add, found);
                }
                Some(_) => hostlist::expand_item(item, &mut String::new(), &mut |host| {
                    found.push(self.name(cluster.0, host, &mut add));
                }),
            }
        }
        if refused { Err(HostlistError::HistoryFull) } else { Ok(()) }
    }

    fn name(
        &mut self,
        cluster: Symbol,
        host: &str,
        add: &mut impl FnMut(&str) -> NodeId,
    ) -> NodeId {
        let node = self.names.entry((cluster, self.spellings.intern(host))).or_insert(UNSEEN);
        if *node == UNSEEN {
            *node = add(host);
        }
        *node
    }

    /// Adds the page if it is new.
    fn get_page_index(&mut self, key: PageKey) -> usize {
        self.page_indexes.get(&key).copied().unwrap_or_else(|| {
            self.page_indexes.insert(key, self.pages.len());
            self.pages.push([UNSEEN; _]);
            self.pages.len() - 1
        })
    }

    fn numbered(
        &mut self,
        cluster: Symbol,
        (prefix, group, suffix): (&str, &str, &str),
        add: &mut impl FnMut(&str) -> NodeId,
        found: &mut Vec<NodeId>,
    ) {
        let (before, after) = (self.spellings.intern(prefix), self.spellings.intern(suffix));
        // Consecutive spans are usually on one page.
        let (mut current_key, mut page_index) = (None, 0);
        for Span { first, last, width } in hostlist::spans(group).flatten() {
            for page_number in first / PAGE..=last / PAGE {
                let key = (cluster, before, after, width as u32, page_number);
                if current_key.replace(key) != Some(key) {
                    page_index = self.get_page_index(key);
                }
                let page = &mut self.pages[page_index];
                let base = page_number * PAGE;
                for number in first.max(base)..=last.min(base + PAGE - 1) {
                    let node = &mut page[(number % PAGE) as usize];
                    if *node == UNSEEN {
                        *node = add(&format!("{prefix}{number:0width$}{suffix}"));
                    }
                    found.push(*node);
                }
            }
        }
    }
}
