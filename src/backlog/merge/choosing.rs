//! Which attempt at each task is to be merged, and which of those can go in now. Nothing here waits or runs git.

use std::collections::{HashMap, HashSet};

use super::{named::Named, outcome::LeftOut};
use crate::{
    AgentId, Status,
    backlog::{
        ledger::Ledger,
        status::{TaskState, TaskStatus},
    },
};

/// What the queue has found out about attempts that are ready.
pub(super) trait Obstacles {
    /// Why the attempt cannot be merged as it is.
    fn why_given_up(&self, id: AgentId) -> Option<&str>;
    /// Whether the attempt is to wait while another resolves its conflict in the same files.
    fn is_held(&self, id: AgentId) -> bool;
}

/// One attempt that is to go in.
pub(super) struct Pick<'a> {
    pub task: &'a TaskStatus,
    /// The picks that must go in before it.
    pub needs: Vec<AgentId>,
}

#[derive(Default)]
pub(super) struct Choice<'a> {
    /// Each comes after those that it needs.
    pub picks: Vec<Pick<'a>>,
    /// Whether some task may yet become ready.
    pub has_more_to_come: bool,
    pub merged: Vec<&'a TaskStatus>,
    /// The other attempts at tasks that are merged.
    pub beaten: Vec<&'a TaskStatus>,
    pub left_out: Vec<LeftOut>,
}

/// How a task stands for those that come after it.
#[derive(Clone)]
enum Standing {
    /// Its work is in the target, or will be with these picks. `attempt` is the one that has the work.
    In {
        attempt: AgentId,
        picks: Vec<AgentId>,
    },
    ToCome,
    Out,
}

struct Chooser<'a, 'b, O> {
    ledger: &'b Ledger,
    named: Option<&'b Named>,
    obstacles: &'b O,
    standings: HashMap<String, Standing>,
    choice: Choice<'a>,
}

pub(super) fn choose<'a>(
    tasks: &'a [TaskStatus],
    ledger: &Ledger,
    named: Option<&Named>,
    obstacles: &impl Obstacles,
) -> Choice<'a> {
    let mut chooser = Chooser { ledger, named, obstacles, standings: HashMap::new(), choice: Choice::default() };
    let mut undecided = by_task(tasks, ledger);
    // A predecessor is older than the task that comes after it, unless it is a replacement. So one pass nearly always does.
    while !undecided.is_empty() {
        let keys: HashSet<String> = undecided.iter().map(|task| task.key.clone()).collect();
        let mut later = Vec::new();
        for task in undecided {
            let is_undecided = |key: &String| keys.contains(key) && !chooser.standings.contains_key(key);
            if task.after.iter().any(is_undecided) {
                later.push(task);
            } else {
                chooser.decide(task);
            }
        }
        if later.len() == keys.len() {
            // Tasks that came after each other in turn, in two lists.
            chooser.decide(later.remove(0));
        }
        undecided = later;
    }
    chooser.choice
}

/// A task with all its attempts.
struct Attempts<'a> {
    key: String,
    /// The keys of the tasks that it comes after.
    after: Vec<String>,
    attempts: Vec<&'a TaskStatus>,
}

fn by_task<'a>(tasks: &'a [TaskStatus], ledger: &Ledger) -> Vec<Attempts<'a>> {
    let mut places = HashMap::new();
    let mut grouped: Vec<Attempts<'a>> = Vec::new();
    for task in tasks {
        let Some(attempt) = ledger.attempt(task.id) else { continue };
        let place = *places.entry(attempt.task_key()).or_insert(grouped.len());
        if place == grouped.len() {
            let predecessors = attempt.predecessors.iter().filter_map(|&id| ledger.attempt(id));
            let after = predecessors.map(|predecessor| predecessor.task_key()).collect();
            grouped.push(Attempts { key: attempt.task_key(), after, attempts: Vec::new() });
        }
        grouped[place].attempts.push(task);
    }
    grouped
}

/// An attempt that is empty after it was sent back has thrown its change away.
fn had_nothing_to_do(attempt: &TaskStatus) -> bool {
    attempt.state == TaskState::Empty && !attempt.was_sent_back
}

impl<'a, O: Obstacles> Chooser<'a, '_, O> {
    fn decide(&mut self, task: Attempts<'a>) {
        let standing = self.standing_of(&task);
        self.standings.insert(task.key, standing);
    }

    /// Closing an agent takes it out of the queue, unless it is named.
    fn is_wanted(&self, attempt: &TaskStatus, key: &str) -> bool {
        match self.named {
            Some(named) => named.has(attempt, key),
            None => attempt.status != Status::Closed || attempt.commit.is_some(),
        }
    }

    fn standing_of(&mut self, task: &Attempts<'a>) -> Standing {
        let mut wanted = task.attempts.clone();
        wanted.retain(|attempt| self.is_wanted(attempt, &task.key));
        if let Some(&winner) = task.attempts.iter().find(|attempt| attempt.commit.is_some()) {
            self.note_winner(winner, task, &wanted);
            // The winner may have been given more work since.
            wanted.retain(|attempt| attempt.id == winner.id);
            if matches!(winner.state, TaskState::Merged | TaskState::Empty) || wanted.is_empty() {
                self.choice.merged.extend(wanted);
                return Standing::In { attempt: winner.id, picks: Vec::new() };
            }
        }
        if wanted.iter().any(|attempt| attempt.state.is_at_work() || self.obstacles.is_held(attempt.id)) {
            self.choice.has_more_to_come = true;
            return Standing::ToCome;
        }

        let best = self.best_of(&wanted, task);
        let judged = if wanted.is_empty() { &task.attempts } else { &wanted };
        if best.is_none() && !judged.iter().all(|attempt| had_nothing_to_do(attempt)) {
            self.leave_out_one_of(&wanted);
            return Standing::Out;
        }
        self.standing_after_predecessors(task, best)
    }

    fn note_winner(&mut self, winner: &TaskStatus, task: &Attempts<'a>, wanted: &[&TaskStatus]) {
        let Some(first_wanted) = wanted.first() else { return };
        self.choice.beaten.extend(task.attempts.iter().filter(|attempt| attempt.id != winner.id));
        if wanted.iter().all(|attempt| attempt.id != winner.id) {
            self.leave_out(first_wanted, format!("{} is merged already", winner.name));
        }
    }

    /// Why the attempt cannot be merged though it is ready.
    fn obstacle_to(&self, attempt: &TaskStatus) -> Option<&str> {
        if attempt.state == TaskState::Ready
            && let Some(change) = self.named.and_then(|named| named.what_has_changed(attempt, self.ledger))
        {
            return Some(change);
        }
        self.obstacles.why_given_up(attempt.id)
    }

    /// Names the attempt that has come furthest.
    fn leave_out_one_of(&mut self, attempts: &[&TaskStatus]) {
        let with_work = attempts.iter().filter(|attempt| !had_nothing_to_do(attempt));
        let Some(attempt) = with_work.min_by_key(|attempt| attempt.state) else { return };
        let why = self.obstacle_to(attempt).or(attempt.error.as_deref());
        let why = why.unwrap_or("it has no change left since it was sent back").to_owned();
        self.leave_out(attempt, why);
    }

    /// A task with no change has no `best`, and only passes on what it needs.
    fn standing_after_predecessors(&mut self, task: &Attempts<'a>, best: Option<&'a TaskStatus>) -> Standing {
        let mut needs = Vec::new();
        for earlier in &task.after {
            match self.standings.get(earlier) {
                Some(Standing::In { picks, .. }) => needs.extend(picks),
                Some(Standing::ToCome) => return Standing::ToCome,
                Some(Standing::Out) | None => {
                    if let Some(best) = best {
                        self.leave_out(best, format!("it comes after {}, which is not merged", self.name_of(earlier)));
                    }
                    return Standing::Out;
                }
            }
        }
        needs.sort();
        needs.dedup();
        let Some(best) = best else { return Standing::In { attempt: task.attempts[0].id, picks: needs } };
        self.choice.picks.push(Pick { task: best, needs });
        Standing::In { attempt: best.id, picks: vec![best.id] }
    }

    /// The smallest change, among those that started from the attempts which won before it if there are any such.
    fn best_of(&self, attempts: &[&'a TaskStatus], task: &Attempts<'a>) -> Option<&'a TaskStatus> {
        let mut winners = Vec::new();
        for earlier in &task.after {
            if let Some(Standing::In { attempt, .. }) = self.standings.get(earlier) {
                winners.push(*attempt);
            }
        }
        let started_from_others = |attempt: &TaskStatus| {
            let predecessors = self.ledger.attempt(attempt.id).map(|it| it.predecessors).unwrap_or_default();
            predecessors.iter().any(|predecessor| !winners.contains(predecessor))
        };
        let can_go_in = |it: &&TaskStatus| it.state == TaskState::Ready && self.obstacle_to(it).is_none();
        let rank = |it: &&TaskStatus| (started_from_others(it), it.lines_added + it.lines_removed, it.files_changed);
        attempts.iter().copied().filter(can_go_in).min_by_key(rank)
    }

    fn name_of(&self, key: &str) -> String {
        let attempt = key.parse().ok().and_then(|id| self.ledger.attempt(id));
        attempt.map_or_else(|| key.into(), |attempt| attempt.task_name())
    }

    fn leave_out(&mut self, attempt: &TaskStatus, why: String) {
        self.choice.left_out.push(LeftOut { name: attempt.name.clone(), id: attempt.id, why });
    }
}
