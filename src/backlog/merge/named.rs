//! The tasks that a caller has named.

use std::collections::{HashMap, HashSet};

use crate::{
    Error, Result,
    backlog::{
        ledger::{Attempt, Ledger},
        list::normal_name,
        status::TaskStatus,
    },
    text::{listing, quote},
};

/// A shorter part of an id or of a commit could be meant as anything.
const MIN_DIGITS: usize = 6;

pub(super) struct Named {
    /// The agents that were named, directly or by their task.
    attempts: HashMap<AttemptName, Option<Pin>>,
}

/// A name outlasts a replacement, as an id would not.
#[derive(PartialEq, Eq, Hash)]
struct AttemptName {
    name: String,
    task_key: String,
}

/// The work that the caller has read.
struct Pin {
    /// The start of the commit.
    commit: String,
    times_sent_back: u32,
}

impl AttemptName {
    fn of(attempt: &Attempt<'_>) -> Self {
        Self { name: attempt.name(), task_key: attempt.task_key() }
    }
}

impl Named {
    pub fn find(ledger: &Ledger, names: &[String]) -> Result<Self> {
        let mut attempts = HashMap::new();
        for typed in names {
            let mut found = with_name(ledger, typed);
            let mut commit = None;
            if found.is_empty()
                && let Some((name, digits)) = typed.rsplit_once('@')
                && digits.len() >= MIN_DIGITS
                && digits.bytes().all(|digit| digit.is_ascii_hexdigit())
            {
                found = with_name(ledger, name);
                commit = Some(digits.to_ascii_lowercase());
            }
            let tasks: HashSet<String> = found.iter().map(Attempt::task_key).collect();
            if tasks.is_empty() {
                let known: Vec<String> = ledger.attempts().map(|attempt| attempt.name()).collect();
                return Err(Error::invalid(format!("no task is {}; the tasks are: {}", quote(typed), listing(&known))));
            }
            if tasks.len() > 1 {
                return Err(Error::invalid(format!("several tasks are {}; name one by its whole id", quote(typed))));
            }
            for attempt in &found {
                let pin = commit.clone().map(|commit| Pin { commit, times_sent_back: attempt.entry.times_sent_back });
                attempts.insert(AttemptName::of(attempt), pin);
            }
        }
        Ok(Self { attempts })
    }

    pub fn has(&self, attempt: &TaskStatus, task_key: &str) -> bool {
        self.attempts.contains_key(&AttemptName { name: attempt.name.clone(), task_key: task_key.into() })
    }

    /// Whether the attempt was named with a commit, and has other work now that this merge has not asked for.
    pub fn has_changed(&self, status: &TaskStatus, ledger: &Ledger) -> bool {
        let Some(attempt) = ledger.attempt(status.id) else { return false };
        let Some(Some(pin)) = self.attempts.get(&AttemptName::of(&attempt)) else { return false };
        let is_at_pin = status.head.as_ref().is_some_and(|head| head.starts_with(&pin.commit));
        // Work from anybody else sets this count back to 0.
        let was_sent_back = attempt.entry.times_sent_back > pin.times_sent_back;
        !is_at_pin && !was_sent_back
    }
}

fn with_name<'a>(ledger: &'a Ledger, name: &str) -> Vec<Attempt<'a>> {
    let wanted = normal_name(name);
    let fits = |attempt: &Attempt<'_>| {
        let id = attempt.entry.id.to_string();
        let is_id = wanted.len() >= MIN_DIGITS && (id.starts_with(&wanted) || id.ends_with(&wanted));
        let is_branch = attempt.child.workspace().is_some_and(|workspace| workspace.branch == name);
        let is_name = normal_name(&attempt.name()) == wanted || normal_name(&attempt.task_name()) == wanted;
        is_id || is_branch || is_name
    };
    ledger.attempts().filter(fits).collect()
}
