//! A state just after a snapshot, with the parts that the snapshot wrote.

use std::collections::BTreeMap;

use crate::{
    Status,
    lifecycle::{
        apply::tests::tree::{ROOT, Tree},
        blocked::Waiters,
        state::{Part, TreeState, Wanted},
    },
};

pub const NOTHING: [u32; 0] = [];

/// Agents 1, 2 and so on get these parents. All have completed, and their endings are read.
pub fn at_rest(mut tree: Tree, parents: &[u32]) -> Tree {
    let agents: Vec<u32> = parents.iter().map(|&parent| tree.running_child(parent)).collect();
    for agent in agents.into_iter().rev() {
        tree.settle(agent, Status::Completed);
    }
    tree
}

/// The root has nine children. Parts 1, 2 and 3 can be unloaded.
pub fn flat() -> Tree {
    at_rest(Tree::new(), &[ROOT; 9])
}

/// Agent 2 has the children 4 and 5, and agent 4 has 8 and 9. The others are the root's. Parts 1 to 4 can be unloaded.
pub fn nested() -> Tree {
    at_rest(Tree::new(), &[ROOT, ROOT, ROOT, 2, 2, ROOT, ROOT, 4, 4, ROOT])
}

pub struct Snapshot {
    pub state: TreeState,
    pub parts: BTreeMap<Part, Vec<u8>>,
}

impl Snapshot {
    pub fn of(tree: &Tree) -> Self {
        let mut state = tree.state.clone();
        let parts = state.take_snapshot(&Waiters::default()).into_iter().map(|it| (it.part, it.body)).collect();
        Self { state, parts }
    }

    pub fn load(&self, state: &mut TreeState, wanted: Wanted) {
        state.load(wanted.decode(&self.parts[&wanted.part]).unwrap());
    }

    /// All the parts that are loaded until nothing more is wanted, in order of their numbers.
    pub fn loads(&self, wants: impl Fn(&TreeState) -> Vec<Wanted>) -> Vec<Part> {
        let mut state = self.state.clone();
        let mut loaded = Vec::new();
        while let wanted @ [_, ..] = &wants(&state)[..] {
            for &wanted in wanted {
                assert!(!loaded.contains(&wanted.part), "{wanted:?} is wanted although it was loaded");
                self.load(&mut state, wanted);
                loaded.push(wanted.part);
            }
        }
        loaded.sort();
        loaded
    }

    /// As `loads`, where only agents are to be wanted.
    pub fn loads_agents(&self, wants: impl Fn(&TreeState) -> Vec<Wanted>) -> Vec<u32> {
        let number = |part| if let Part::Agents(number) = part { number } else { panic!("{part:?} is wanted") };
        self.loads(wants).into_iter().map(number).collect()
    }
}
