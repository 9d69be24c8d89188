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
    /// The agents that were named, directly or by their task. Each has the starts of the commits that it was named with.
    attempts: HashMap<AttemptName, Vec<String>>,
    /// The position of the history at which they were named.
    position: u64,
}

/// A name outlasts a replacement, as an id would not.
#[derive(PartialEq, Eq, Hash)]
struct AttemptName {
    name: String,
    task_key: String,
}

impl AttemptName {
    fn of(attempt: &Attempt<'_>) -> Self {
        Self { name: attempt.name(), task_key: attempt.task_key() }
    }
}

impl Named {
    pub fn find(ledger: &Ledger, names: &[String], position: u64) -> Result<Self> {
        let mut attempts: HashMap<AttemptName, Vec<String>> = HashMap::new();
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
                attempts.entry(AttemptName::of(attempt)).or_default().extend(commit.clone());
            }
        }
        Ok(Self { attempts, position })
    }

    pub fn has(&self, attempt: &TaskStatus, task_key: &str) -> bool {
        self.attempts.contains_key(&AttemptName { name: attempt.name.clone(), task_key: task_key.into() })
    }

    /// Why the attempt is no longer what the caller has named, if it is not.
    pub fn what_has_changed(&self, status: &TaskStatus, ledger: &Ledger) -> Option<&'static str> {
        let attempt = ledger.attempt(status.id)?;
        let commits = self.attempts.get(&AttemptName::of(&attempt))?;
        if attempt.entry.withdrawn_at > self.position {
            return Some("it was closed while it was to be merged");
        }
        if commits.is_empty() {
            return None;
        }
        if attempt.entry.followed_up_at > self.position {
            return Some("it was given more work while it was to be merged; read it again");
        }
        let head = status.head.as_deref().unwrap_or_default();
        let is_repair_of = |named: &str| attempt.repaired_into(head).iter().any(|commit| commit.starts_with(named));
        let is_as_read = |named: &String| head.starts_with(named) || is_repair_of(named);
        if commits.iter().all(is_as_read) {
            return None;
        }
        if status.commit.is_some() {
            return Some("its earlier work is merged, but its branch has more than that; read it again");
        }
        Some("its work has changed since the commit that was to be merged; read it again")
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
