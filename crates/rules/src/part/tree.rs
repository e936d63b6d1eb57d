//! One partial decision tree, and the rule that is read from it.

use std::cmp::Reverse;

use super::Part;
use super::leaf::{Leaf, Pessimism};
use super::tally::{Logarithms, Split, Tally};
use crate::level::{Level, Levels};
use crate::table::{Draft, Table, Test};

/// C4.5 prunes a node whose estimated errors exceed its leaves' by no more than this.
const PRUNING_SLACK: f64 = 0.1;

#[derive(Clone, Copy)]
struct Step {
    test: Test,
    passed: bool,
}

impl Step {
    /// Its place among `--`, `-`, `0`, `+` and `++`. Of equally large leaves, the first wins.
    fn rank(self) -> usize {
        let level = self.test.levels.iter().next().filter(|_| self.passed);
        level.map_or(2, |level| [0, 1, 3, 4][level as usize])
    }

    fn size_of(self, leaf: &Leaf) -> (usize, Reverse<usize>) {
        (leaf.rows, Reverse(self.rank()))
    }
}

struct Branch {
    step: Step,
    rows: Vec<u32>,
    leaf: Leaf,
    tally: Option<Tally>,
}

/// A node that is being expanded. These lie on a stack of our own, since a tree over sparse
/// features can be thousands of absences deep.
struct Node {
    as_leaf: Leaf,
    /// Lowest entropy last.
    waiting: Vec<Branch>,
    /// The step to the branch being expanded.
    current: Step,
    errors_of_leaves: f64,
    largest_leaf: Option<(Step, Leaf)>,
}

pub(super) struct Grower<'a> {
    table: &'a Table,
    part: &'a Part,
    logs: Logarithms,
    pessimism: Pessimism,
    spare_tallies: Vec<Tally>,
}

impl<'a> Grower<'a> {
    pub(super) fn new(table: &'a Table, part: &'a Part) -> Self {
        let weight = table.classes.iter().map(|&class| part.class_weights[class]).sum();
        let (logs, pessimism) = (Logarithms::up_to(weight), Pessimism::new(part.confidence));
        Self { table, part, logs, pessimism, spare_tallies: Vec::new() }
    }

    pub(super) fn leaf(&self, rows: &[u32]) -> Leaf {
        let mut weights = vec![0; self.table.class_count];
        for class in rows.iter().map(|&row| self.table.class(row)) {
            weights[class] += self.part.class_weights[class];
        }
        Leaf { rows: rows.len(), weights }
    }

    pub(super) fn best_split(
        &self,
        tally: &Tally,
        wanted: impl Fn(usize) -> bool,
    ) -> Option<Split> {
        tally.best_split(self.part.anchored, self.part.min_leaf, &self.logs, wanted)
    }

    /// The path to the largest leaf of a partial tree on `rows`.
    pub(super) fn rule(&mut self, rows: Vec<u32>, tally: Option<Tally>) -> Draft {
        let mut stack: Vec<Node> = Vec::new();
        let mut finished = self.open(self.leaf(&rows), rows, tally, &mut stack);
        loop {
            let Some(node) = stack.last_mut() else {
                let root = finished.expect("a root that is not on the stack is a leaf");
                return Draft { class: root.class(), ..Draft::default() };
            };
            if let Some(leaf) = finished.take() {
                node.errors_of_leaves += self.pessimism.errors(&leaf);
                let size = node.current.size_of(&leaf);
                if node.largest_leaf.as_ref().is_none_or(|(step, other)| size > step.size_of(other))
                {
                    node.largest_leaf = Some((node.current, leaf));
                }
            }
            if let Some(branch) = node.waiting.pop() {
                node.current = branch.step;
                finished = self.open(branch.leaf, branch.rows, branch.tally, &mut stack);
            } else if self.pessimism.errors(&node.as_leaf) <= node.errors_of_leaves + PRUNING_SLACK
            {
                finished = stack.pop().map(|pruned| pruned.as_leaf);
            } else {
                // One node that cannot be pruned stops the whole tree.
                return path_to_largest_leaf(&stack);
            }
        }
    }

    /// Gives the leaf back, or puts a node in its place on the stack.
    fn open(
        &mut self,
        leaf: Leaf,
        rows: Vec<u32>,
        inherited: Option<Tally>,
        stack: &mut Vec<Node>,
    ) -> Option<Leaf> {
        let (table, weights) = (self.table, &self.part.class_weights);
        if leaf.is_pure() || leaf.rows < 2 * self.part.min_leaf as usize {
            inherited.into_iter().for_each(|tally| self.keep_spare(tally));
            return Some(leaf);
        }
        let mut tally = inherited.unwrap_or_else(|| {
            let mut tally = self.spare_tallies.pop().unwrap_or_else(|| Tally::empty(table));
            tally.recount(table, weights, &rows);
            tally
        });
        let Some(split) = self.best_split(&tally, |_| true) else {
            self.keep_spare(tally);
            return Some(leaf);
        };

        let mut waiting = self.branches(split, rows);
        let largest = (0..waiting.len()).max_by_key(|&index| waiting[index].rows.len());
        let largest = largest.expect("a valid test has two branches");
        for (_, branch) in waiting.iter().enumerate().filter(|(index, _)| *index != largest) {
            tally.remove(table, weights, &branch.rows);
        }
        waiting[largest].tally = Some(tally);
        waiting.sort_by(|a, b| {
            b.leaf.entropy().total_cmp(&a.leaf.entropy()).then(b.step.rank().cmp(&a.step.rank()))
        });
        let current = waiting[0].step;
        stack.push(Node {
            as_leaf: leaf,
            waiting,
            current,
            errors_of_leaves: 0.0,
            largest_leaf: None,
        });
        None
    }

    /// Branches without rows are left out: they make no errors and never hold the largest leaf.
    fn branches(&self, split: Split, rows: Vec<u32>) -> Vec<Branch> {
        let (feature, present) = match split {
            Split::ByLevel { feature } => (feature, Level::ALL.map(Levels::only).to_vec()),
            Split::InTwo(test) => (test.feature, vec![test.levels]),
        };
        let mut parts = vec![Vec::new(); present.len() + 1];
        for row in rows {
            let level = self.table.level(row, feature);
            let part = level.and_then(|level| present.iter().position(|set| set.contains(level)));
            parts[part.unwrap_or(present.len())].push(row);
        }
        let any = present.iter().copied().reduce(Levels::union).expect("some level is tested");
        let step = |levels, passed| Step { test: Test { feature, levels }, passed };
        let steps = present.iter().map(|&levels| step(levels, true)).chain([step(any, false)]);
        (steps.zip(parts).filter(|(_, rows)| !rows.is_empty()))
            .map(|(step, rows)| Branch { step, leaf: self.leaf(&rows), rows, tally: None })
            .collect()
    }

    fn keep_spare(&mut self, tally: Tally) {
        const ENOUGH: usize = 8;
        if self.spare_tallies.len() < ENOUGH {
            self.spare_tallies.push(tally);
        }
    }
}

fn path_to_largest_leaf(stack: &[Node]) -> Draft {
    let leaves = stack.iter().enumerate().filter_map(|(depth, node)| {
        node.largest_leaf.as_ref().map(|(step, leaf)| (depth, *step, leaf))
    });
    let largest = leaves.rev().reduce(|deeper, here @ (depth, step, leaf)| {
        if step.size_of(leaf) > stack[depth].current.size_of(deeper.2) { here } else { deeper }
    });
    let (depth, last, leaf) = largest.expect("an unpruned node has leaves");
    let mut rule = Draft { class: leaf.class(), ..Draft::default() };
    for step in stack[..depth].iter().map(|node| node.current).chain([last]) {
        if step.passed {
            rule.when.push(vec![step.test]);
        } else {
            rule.unless.push(step.test);
        }
    }
    rule
}
