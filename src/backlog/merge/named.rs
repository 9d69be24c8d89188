//! The tasks that a caller has named.

use std::collections::{HashMap, HashSet};

use crate::{
    Error, Result, Status,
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
    attempts: HashMap<AttemptName, AsNamed>,
}

/// A name outlasts a replacement, as an id would not.
#[derive(PartialEq, Eq, Hash)]
struct AttemptName {
    name: String,
    task_key: String,
}

/// How an attempt stood when it was named.
struct AsNamed {
    was_closed: bool,
    follow_ups: u32,
    /// The starts of the commits that it was named with.
    commits: Vec<String>,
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
                let as_named = attempts.entry(AttemptName::of(attempt)).or_insert_with(|| AsNamed {
                    was_closed: attempt.child.status() == Status::Closed,
                    follow_ups: attempt.entry.follow_ups,
                    commits: Vec::new(),
                });
                as_named.commits.extend(commit.clone());
            }
        }
        Ok(Self { attempts })
    }

    pub fn has(&self, attempt: &TaskStatus, task_key: &str) -> bool {
        self.attempts.contains_key(&AttemptName { name: attempt.name.clone(), task_key: task_key.into() })
    }

    /// Why the attempt is no longer what the caller has named, if it is not.
    pub fn what_has_changed(&self, status: &TaskStatus, ledger: &Ledger) -> Option<&'static str> {
        let attempt = ledger.attempt(status.id)?;
        let as_named = self.attempts.get(&AttemptName::of(&attempt))?;
        if status.status == Status::Closed && !as_named.was_closed {
            return Some("it was closed while it was to be merged");
        }
        if as_named.commits.is_empty() {
            return None;
        }
        if attempt.entry.follow_ups > as_named.follow_ups {
            return Some("it was given more work while it was to be merged; read it again");
        }
        let as_read = [&status.head, &attempt.entry.first_sent_back_from];
        let is_as_read = |named: &String| as_read.into_iter().flatten().any(|commit| commit.starts_with(named));
        if as_named.commits.iter().all(is_as_read) {
            return None;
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
