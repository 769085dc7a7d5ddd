//! All partial matches of a query, as the paths of one shared graph.
//!
//! Nodes never change, and point only at older nodes. Each knows the latest start beneath it, and a
//! union keeps the later start on its left, so one comparison tells whether a branch is in the
//! window. Unions are shaped so that at most three left steps lead out of them, which makes listing
//! a match take time linear in its length.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::event::Event;

pub type NodeId = u32;

/// The partial matches in one state: a node that is no union, then others by falling latest start.
pub type UnionList = SmallVec<[NodeId; 4]>;

pub struct Node {
    pub latest_start: i64,
    pub shape: Shape,
}

pub enum Shape {
    Start { position: u64 },
    Extend { position: u64, event: Arc<Event>, event_bytes: u32, rest: NodeId },
    Union { left: NodeId, right: NodeId },
}

#[derive(Default)]
pub struct Graph {
    nodes: Vec<Node>,
    /// Counts an event once for each node that holds it.
    pub bytes: usize,
}

impl Graph {
    pub fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id as usize]
    }

    pub fn latest_start(&self, id: NodeId) -> i64 {
        self.node(id).latest_start
    }

    pub fn start(&mut self, position: u64, clock: i64) -> NodeId {
        self.add(clock, Shape::Start { position })
    }

    /// The position and clock of every start that is not yet freed, oldest first.
    pub fn starts(&self) -> impl Iterator<Item = (u64, i64)> {
        self.nodes.iter().filter_map(|node| match node.shape {
            Shape::Start { position } => Some((position, node.latest_start)),
            _ => None,
        })
    }

    pub fn extend(&mut self, rest: NodeId, position: u64, event: &Arc<Event>) -> NodeId {
        let event_bytes = event.size_bytes().try_into().unwrap_or(u32::MAX);
        let shape = Shape::Extend { position, event: event.clone(), event_bytes, rest };
        self.add(self.latest_start(rest), shape)
    }

    /// One node for all of `list`.
    pub fn merge(&mut self, list: &[NodeId]) -> NodeId {
        let merged = list.iter().copied().rev().reduce(|right, left| self.union(left, right));
        merged.expect("a union list is never empty")
    }

    /// Adds `node`, which must start no later than the head of `list`.
    pub fn insert(&mut self, list: &mut UnionList, node: NodeId) {
        let start = self.latest_start(node);
        let later = list[1..].iter().take_while(|&&other| self.latest_start(other) > start);
        let place = 1 + later.count();
        match list.get_mut(place) {
            Some(tied) if self.latest_start(*tied) == start => *tied = self.union_of_tied(*tied, node),
            _ => list.insert(place, node),
        }
    }

    /// Frees every node that starts before `horizon` or that no root reaches, and renumbers the rest.
    /// `for_each_root` is called twice, and must give the same roots, all within the window.
    pub fn collect(&mut self, horizon: i64, mut for_each_root: impl FnMut(&mut dyn FnMut(&mut NodeId))) {
        const UNREACHED: NodeId = NodeId::MAX;
        const REACHED: NodeId = 0;
        let mut new_ids = vec![UNREACHED; self.nodes.len()];
        for_each_root(&mut |root| new_ids[*root as usize] = REACHED);
        for (id, node) in self.nodes.iter().enumerate().rev() {
            if new_ids[id] == UNREACHED || node.latest_start < horizon {
                new_ids[id] = UNREACHED;
                continue;
            }
            match node.shape {
                Shape::Start { .. } => {}
                Shape::Extend { rest, .. } => new_ids[rest as usize] = REACHED,
                Shape::Union { left, right } => {
                    new_ids[left as usize] = REACHED;
                    new_ids[right as usize] = REACHED;
                }
            }
        }

        let (mut ids, mut new_id) = (0.., 0..);
        self.bytes = 0;
        self.nodes.retain_mut(|node| {
            let id: usize = ids.next().expect("an endless range");
            if new_ids[id] == UNREACHED {
                return false;
            }
            match &mut node.shape {
                Shape::Start { .. } => {}
                Shape::Extend { rest, .. } => *rest = new_ids[*rest as usize],
                Shape::Union { left, right } => {
                    (*left, *right) = (new_ids[*left as usize], new_ids[*right as usize]);
                    if *right == UNREACHED {
                        new_ids[id] = *left;
                        return false;
                    }
                }
            }
            new_ids[id] = new_id.next().expect("an endless range");
            self.bytes += node.size_bytes();
            true
        });
        self.nodes.shrink_to(8 * self.nodes.len() + 4096);
        for_each_root(&mut |root| *root = new_ids[*root as usize]);
    }

    /// Joins two nodes with the same latest start without making the left edge longer.
    fn union_of_tied(&mut self, a: NodeId, b: NodeId) -> NodeId {
        match (&self.node(a).shape, &self.node(b).shape) {
            (&Shape::Union { left: a_left, right: a }, &Shape::Union { left: b_left, right: b }) => {
                let a_is_later = self.latest_start(a) >= self.latest_start(b);
                let (later, earlier) = if a_is_later { (a, b) } else { (b, a) };
                self.merge(&[a_left, b_left, later, earlier])
            }
            (Shape::Union { .. }, _) => self.union(b, a),
            _ => self.union(a, b),
        }
    }

    fn union(&mut self, left: NodeId, right: NodeId) -> NodeId {
        debug_assert!(self.latest_start(left) >= self.latest_start(right));
        self.add(self.latest_start(left), Shape::Union { left, right })
    }

    fn add(&mut self, latest_start: i64, shape: Shape) -> NodeId {
        let id = self.nodes.len().try_into().expect("the memory limit comes first");
        let node = Node { latest_start, shape };
        self.bytes += node.size_bytes();
        self.nodes.push(node);
        id
    }
}

impl Node {
    fn size_bytes(&self) -> usize {
        match self.shape {
            Shape::Extend { event_bytes, .. } => size_of::<Self>() + event_bytes as usize,
            _ => size_of::<Self>(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The starts beneath `id`, checking the shape of every union on the way.
    fn starts(graph: &Graph, id: NodeId, left_steps: usize) -> Vec<u64> {
        match graph.node(id).shape {
            Shape::Start { position } => vec![position],
            Shape::Extend { rest, .. } => starts(graph, rest, 0),
            Shape::Union { left, right } => {
                assert!(left_steps < 3 && graph.latest_start(left) >= graph.latest_start(right));
                [starts(graph, left, left_steps + 1), starts(graph, right, 0)].concat()
            }
        }
    }

    #[test]
    fn joining_lists_loses_no_path_and_keeps_left_edges_short() {
        for seed in 0..200 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut graph = Graph::default();
            let mut lists: Vec<UnionList> =
                (0..60).map(|position| [graph.start(position, rng.i64(0..4))][..].into()).collect();
            while lists.len() > 1 {
                rng.shuffle(&mut lists);
                lists[..2].sort_by_key(|list| graph.latest_start(list[0]));
                let earlier = graph.merge(&lists.remove(0));
                graph.insert(&mut lists[0], earlier);
            }
            let all = graph.merge(&lists[0]);
            let mut found = starts(&graph, all, 0);
            found.sort();
            assert_eq!(found, Vec::from_iter(0..60), "seed {seed}");
        }
    }
}
