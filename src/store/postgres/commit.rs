//! A commit's writes, as the arrays that `commit.sql` takes.

use std::sync::LazyLock;

use uuid::Uuid;

use super::{
    columns::{agent_uuid, worker_uuid},
    connections::Param,
    transactions::MAKE_DURABLE,
};
use crate::store::Write;

/// It makes itself durable, since the database's default can change while we are connected.
pub(super) static CALL: LazyLock<String> = LazyLock::new(|| {
    format!(
        "SELECT *, {MAKE_DURABLE} FROM subagents.commit_writes(
            $1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19, $20, $21, $22, $23, $24,
            $25, $26)"
    )
});

#[derive(Default)]
#[allow(clippy::type_complexity, reason = "a tuple of vectors can be extended a row at a time")]
pub(super) struct Columns {
    leases: (Vec<Uuid>, Vec<Uuid>, Vec<i64>),
    demands: (Vec<i64>, Vec<i64>, Vec<bool>, Vec<Option<i64>>, Vec<String>),
    pages: (Vec<Uuid>, Vec<i64>, Vec<Vec<u8>>),
    marks: (Vec<Uuid>, Vec<Uuid>, Vec<i64>, Vec<i64>),
    rows: (Vec<Uuid>, Vec<Uuid>, Vec<Vec<u8>>),
    answered: Vec<i64>,
    letters: (Vec<Uuid>, Vec<Uuid>, Vec<Vec<u8>>),
    summaries: Vec<Vec<u8>>,
    snapshots: (Vec<Uuid>, Vec<i64>, Vec<Vec<u8>>),
}

impl Columns {
    pub fn add(&mut self, write: Write) {
        let root = agent_uuid(write.lease.root);
        let demand = &write.demand;
        self.leases.extend([(root, worker_uuid(write.lease.worker), write.lease.generation as i64)]);
        self.demands.extend([(
            demand.position as i64,
            demand.updated.as_millis() as i64,
            demand.at_rest,
            demand.wake_at.map(|at| at.as_millis() as i64),
            // A runner's name holds no control character.
            demand.wanted.join("\n"),
        )]);
        for (page, journals) in write.pages() {
            let first = page.first as i64;
            self.marks.extend(journals.into_iter().map(|(agent, last)| (root, agent_uuid(agent), last as i64, first)));
            self.pages.extend([(root, first, page.body)]);
        }
        self.rows.extend(write.rows().map(|(agent, row)| (root, agent_uuid(agent), row)));
        self.summaries.push(write.summary());
        self.snapshots
            .extend(write.snapshot.into_iter().map(|stored| (root, stored.part.number() as i64, stored.body)));
        self.answered.extend(write.answered.iter().map(|&id| id as i64));
        self.letters.extend(write.letters.into_iter().map(|(worker, body)| (root, worker_uuid(worker), body)));
    }

    /// Roughly how much the server has to write.
    pub fn bytes(&self) -> usize {
        let (.., pages) = &self.pages;
        let (.., rows) = &self.rows;
        let (.., letters) = &self.letters;
        pages.iter().chain(rows).chain(letters).chain(&self.snapshots.2).map(Vec::len).sum()
    }

    #[rustfmt::skip]
    pub fn params(&self) -> [&dyn Param; 26] {
        let Self { leases, demands, pages, marks, rows, answered, letters, summaries, snapshots } = self;
        [
            &leases.0, &leases.1, &leases.2,
            &demands.0, &demands.1, &demands.2, &demands.3, &demands.4,
            &pages.0, &pages.1, &pages.2,
            &marks.0, &marks.1, &marks.2, &marks.3,
            &rows.0, &rows.1, &rows.2,
            answered,
            &letters.0, &letters.1, &letters.2,
            summaries,
            &snapshots.0, &snapshots.1, &snapshots.2,
        ]
    }
}
