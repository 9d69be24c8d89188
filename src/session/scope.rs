//! The step or the round that a lead's code is in. Names belong to it, and so does what the code reads from the inbox.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::{
    Child, Message, Text, Usage,
    lifecycle::{Reads, saved_name},
};

tokio::task_local! {
    static CURRENT: Arc<Scope>;
}

/// One try of a step, or one round of a loop. The default is the top of a lead.
#[derive(Default)]
pub(crate) struct Scope {
    /// What the stored names in here begin with.
    pub prefix: String,
    /// Like `prefix`, but the same in every try of a step.
    pub key_prefix: String,
    /// The rounds around this place, as the start of a child's display name.
    pub rounds: String,
    /// The innermost step around this place.
    pub step: Option<StepUnderWay>,
    /// Everything around this place is the first try of a step.
    pub is_in_first_tries: bool,
    taken: Mutex<Taken>,
}

#[derive(Clone)]
pub(crate) struct StepUnderWay {
    pub stored_name: Text,
    pub chosen_name: Text,
    /// What stands for the step in its [key](crate::Turn::key).
    pub key_path: String,
    /// All that this try has used, for its span.
    pub used: Arc<Mutex<Usage>>,
}

/// What a step or a round has read from the inbox. A later run skips it, and must not be given the same again.
#[derive(Default)]
pub(crate) struct Taken {
    pub messages: Vec<Message>,
    pub endings: Vec<Child>,
}

impl Scope {
    /// The scope of the code that is being polled, unless that code is at the top of its lead.
    pub fn current() -> Option<Arc<Self>> {
        CURRENT.try_with(Arc::clone).ok()
    }

    pub fn of_try(outer: Option<&Self>, stored_name: &Text, chosen_name: &str, number: usize) -> Arc<Self> {
        let key_path = format!("{}{chosen_name}", outer.map_or("", |outer| &outer.key_prefix));
        Arc::new(Self {
            prefix: saved_name::scope(stored_name, number as u64),
            key_prefix: format!("{key_path}\t"),
            rounds: outer.map(|outer| outer.rounds.clone()).unwrap_or_default(),
            step: Some(StepUnderWay {
                stored_name: stored_name.clone(),
                chosen_name: chosen_name.into(),
                key_path,
                used: Arc::default(),
            }),
            is_in_first_tries: number == 0 && outer.is_none_or(|outer| outer.is_in_first_tries),
            taken: Mutex::default(),
        })
    }

    pub fn of_round(outer: Option<&Self>, stored_name: &str, chosen_name: &str, number: u64) -> Arc<Self> {
        let key_path = format!("{}{chosen_name}", outer.map_or("", |outer| &outer.key_prefix));
        Arc::new(Self {
            prefix: saved_name::scope(stored_name, number),
            key_prefix: saved_name::scope(&key_path, number),
            rounds: format!("{}{chosen_name} {number} ", outer.map_or("", |outer| &outer.rounds)),
            step: outer.and_then(|outer| outer.step.clone()),
            is_in_first_tries: false,
            taken: Mutex::default(),
        })
    }

    /// Makes this the current scope of the future that `work` gives, and of the call of `work` itself.
    pub async fn run<F: Future>(self: Arc<Self>, work: impl FnOnce() -> F) -> F::Output {
        CURRENT.scope(self, async { work().await }).await
    }

    /// Takes over what was read in a round that did not get to its end.
    pub fn add_reads(&self, mut reads: Taken) {
        let mut taken = self.taken.lock();
        taken.messages.append(&mut reads.messages);
        taken.endings.append(&mut reads.endings);
    }

    /// Gives what has been read here, and forgets it.
    pub fn take_reads(&self) -> Taken {
        std::mem::take(&mut self.taken.lock())
    }
}

impl Taken {
    pub fn ids(&self) -> Reads {
        let turn_of = |child: &Child| Some((child.id(), child.ending()?.turn_id()));
        Reads {
            messages: self.messages.iter().map(Message::id).collect(),
            endings: self.endings.iter().filter_map(turn_of).collect(),
        }
    }
}

pub(super) fn note_messages<'a>(messages: impl IntoIterator<Item = &'a Message>) {
    if let Some(scope) = Scope::current() {
        scope.taken.lock().messages.extend(messages.into_iter().cloned());
    }
}

pub(super) fn note_endings<'a>(children: impl IntoIterator<Item = &'a Child>) {
    if let Some(scope) = Scope::current() {
        let ended = children.into_iter().filter(|child| child.ending().is_some());
        scope.taken.lock().endings.extend(ended.cloned());
    }
}
