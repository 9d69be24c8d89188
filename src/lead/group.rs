//! Children that are spawned together, and read in the order in which they end.

use std::{collections::VecDeque, fmt, marker::PhantomData, sync::Arc};

use foldhash::HashMap;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{
    group_calls::{Members, spawn_once},
    mismatch,
    name::ClaimedName,
    typed::{Call, output_of, read_output},
};
use crate::{
    AgentId, Child, Error, Feed, Outcome, Result, Spawn, Status, Text, Turn,
    lifecycle::{self, Report, Selection, Verb},
    session::Fill,
    summarize,
    text::quote,
};

/// One member's result.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Keyed<T> {
    /// The [key](Call::key) of the child's call.
    pub key: String,
    /// The child's id.
    pub id: AgentId,
    /// What the child gave.
    pub value: T,
}

/// The children of one [`Turn::spawn_group`]. A later run of the turn reads the same results in the same order.
///
/// Reading waits in place, with the turn's slot lent. An ending that has been read does not run the lead again.
#[must_use = "a lead that returns without reading its group is run again for each ending"]
pub struct Group<O> {
    turn: Turn,
    name: Text,
    ids: Vec<AgentId>,
    members: HashMap<AgentId, Member>,
    /// How many endings have been fetched from the tree.
    fetched: usize,
    /// The endings that have been fetched and not yet given to the reader, oldest first.
    unread: VecDeque<Fetched>,
    /// The group as the earlier runs left it.
    earlier: Option<Arc<lifecycle::Group>>,
    /// The position of the record that read the last ending, once every ending has been read.
    final_read: Option<u64>,
    /// The position of the record that read the result which `next` gave last.
    read_of_latest_result: u64,
    output: PhantomData<fn() -> O>,
}

struct Fetched {
    child: Child,
    /// The position of the record that read the child's ending.
    read_at: u64,
}

struct Member {
    /// The index of the member's call.
    place: usize,
    key: Text,
}

impl<O> fmt::Debug for Group<O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Group").field("name", &self.name).field("ids", &self.ids).finish_non_exhaustive()
    }
}

/// # Children
///
/// These methods spawn children once, however often the turn is run.
impl Turn {
    /// Spawns these children in one commit. If an earlier run of this turn spawned them under `name`, this gives the same
    /// children again. If that run made other calls, the lead is [blocked](crate::QueueReason::Blocked).
    ///
    /// # Errors
    /// [`Error::NameReused`], or as for [`Session::spawn`](crate::Session::spawn).
    pub fn spawn_group<'a, O, C, L, N: AsRef<str>>(
        &'a self,
        name: N,
        calls: L,
    ) -> impl Future<Output = Result<Group<O>>> + Send + use<'a, O, C, L, N>
    where
        C: Into<Call<O>>,
        L: IntoIterator<Item = C>,
    {
        let name = ClaimedName::claim(self, name.as_ref());
        let requests: Result<Vec<Spawn>> = calls.into_iter().map(|call| call.into().into_spawn()).collect();
        async move {
            let mut name = name?;
            let Members { ids, keys, earlier } = spawn_once(&mut name, requests?).await?;
            let members = keys.into_iter().enumerate().map(|(place, key)| Member { place, key });
            let group = Group {
                turn: self.clone(),
                name: name.stored.clone(),
                final_read: earlier.as_deref().and_then(final_read),
                earlier,
                members: ids.iter().copied().zip(members).collect(),
                ids,
                fetched: 0,
                read_of_latest_result: 0,
                unread: VecDeque::new(),
                output: PhantomData,
            };
            name.keep();
            Ok(group)
        }
    }

    /// Runs one child, as a group of one, and gives its output.
    ///
    /// # Errors
    /// As for [`spawn_group`](Self::spawn_group) and [`Group::all`].
    pub async fn call<O: DeserializeOwned + 'static>(
        &self,
        name: impl AsRef<str>,
        call: impl Into<Call<O>>,
    ) -> Result<O> {
        let group = self.spawn_group(name, [call]).await?;
        let only_result = group.all().await?.pop().ok_or(Error::TurnEnded)?;
        Ok(only_result.value)
    }
}

fn final_read(group: &lifecycle::Group) -> Option<u64> {
    if group.endings.len() < group.members.len() {
        return None;
    }
    group.read_of(group.endings.last()?)
}

impl<O: DeserializeOwned + 'static> Group<O> {
    /// The children, in the order of the calls.
    pub fn ids(&self) -> &[AgentId] {
        &self.ids
    }

    /// Every output, in the order of the calls.
    ///
    /// # Errors
    /// [`Error::ChildFailed`] or [`Error::TypeMismatch`], as soon as one child has no `O` to give. The rest are cancelled.
    pub async fn all(mut self) -> Result<Vec<Keyed<O>>> {
        let mut results = Vec::with_capacity(self.ids.len());
        while let Some(Keyed { key, id, value }) = self.next().await? {
            match value {
                Ok(value) => results.push(Keyed { key, id, value }),
                Err(error) => {
                    self.cancel().await?;
                    return Err(error);
                }
            }
        }
        results.sort_by_key(|result| self.place_of(result.id));
        if !results.is_empty() {
            self.turn.live.until_next(self.read_of_latest_result).await;
        }
        Ok(results)
    }

    /// The first `needed` outputs, in the order in which they came. The rest are cancelled.
    ///
    /// # Errors
    /// [`Error::QuorumUnreachable`], as soon as too many have failed or given no `O`.
    pub async fn first_ok(mut self, needed: usize) -> Result<Vec<Keyed<O>>> {
        let mut results = Vec::new();
        let mut possible = self.ids.len();
        let mut cause = None;
        while results.len() < needed && possible >= needed {
            let Some(Keyed { key, id, value }) = self.next().await? else { break };
            match value {
                Ok(value) => results.push(Keyed { key, id, value }),
                Err(error) => {
                    possible -= 1;
                    cause.get_or_insert_with(|| error.to_string());
                }
            }
        }
        self.cancel().await?;
        if results.len() < needed {
            return Err(Error::QuorumUnreachable { needed, possible, cause });
        }
        Ok(results)
    }

    /// What became of each child, once all have ended. A child's [`key`](Child::key) is that of its call.
    pub async fn settled(mut self) -> Result<Outcome> {
        self.fetch(self.ids.len()).await?;
        let mut children = Vec::with_capacity(self.unread.len());
        for Fetched { child, read_at } in self.unread.drain(..) {
            self.turn.live.give_up_place(read_at);
            children.push(child);
        }
        if let Some(final_read) = self.final_read {
            self.turn.live.until_next(final_read).await;
        }
        children.sort_by_key(|child| self.place_of(child.id));
        Ok(summarize(children))
    }

    /// Each result as it comes. A child's failure is its value, and does not end the feed.
    pub fn stream(self) -> Feed<Keyed<Result<O>>>
    where
        O: Send,
    {
        let next = async |mut group: Self| match group.next().await? {
            Some(result) => {
                group.turn.live.until_next(group.read_of_latest_result).await;
                Ok(Some((result, group)))
            }
            None => Ok(None),
        };
        Feed::new(futures_util::stream::try_unfold(self, next))
    }

    /// Cancels the children that have not ended. No ending of the group runs the lead again afterwards.
    pub async fn cancel(self) -> Result<()> {
        if self.ids.is_empty() {
            return Ok(());
        }
        let final_read = match self.final_read {
            Some(position) => position,
            None => match self.turn.session().act(Verb::CancelGroup(self.name)).await? {
                lifecycle::Reply::Position(position) => position,
                // The group's round has ended.
                _ => return Ok(()),
            },
        };
        self.turn.live.until_next(final_read).await;
        Ok(())
    }

    fn place_of(&self, child: AgentId) -> Option<usize> {
        self.members.get(&child).map(|member| member.place)
    }

    /// Waits for the next member to end. Gives `None` once all have been read. Whoever passes a result on to the lead
    /// must first wait for its turn among the lead's results.
    async fn next(&mut self) -> Result<Option<Keyed<Result<O>>>> {
        if self.unread.is_empty() && self.fetched < self.ids.len() {
            if let Some(read_at) = self.earlier_read_of_next()
                && let Some(result) = self.next_of_earlier_runs()
            {
                self.fetched += 1;
                return Ok(Some(self.check_and_pass_on(result, read_at).await?));
            }
            Box::pin(self.fetch(self.fetched + 1)).await?;
        }
        let Some(Fetched { child, read_at }) = self.unread.pop_front() else { return Ok(None) };
        let result = Keyed { key: child.key().unwrap_or_default().into(), id: child.id, value: output_of(&child) };
        Ok(Some(self.check_and_pass_on(result, read_at).await?))
    }

    /// Takes the result's read out of the line of results, once an output that does not fit has been reported.
    async fn check_and_pass_on(&mut self, result: Keyed<Result<O>>, read_at: u64) -> Result<Keyed<Result<O>>> {
        self.read_of_latest_result = read_at;
        let _place = self.turn.live.keep_place(read_at);
        if let Err(error @ Error::TypeMismatch { .. }) = &result.value {
            Box::pin(self.report_unreadable(result.id, read_at, error)).await?;
        }
        Ok(result)
    }

    /// By this report, a later run tells an output that never fitted from one that new code has ceased to fit.
    async fn report_unreadable(&self, child: AgentId, read_at: u64, error: &Error) -> Result<()> {
        let live = &self.turn.live;
        let report = format!("the output of {child} is of another type than its call");
        if self.turn.has_reported(Report::Progress(&report)) {
            return Ok(());
        }
        if read_at < live.request.run.start && live.is_catching_up() {
            let how = format!("gave an earlier run an output that this run cannot read: {error}");
            return mismatch::block(&self.turn, "the group", &self.name, &how).await;
        }
        self.turn.report(Verb::Progress(report.into())).await
    }

    /// Where an earlier run read the next ending, if one did.
    fn earlier_read_of_next(&self) -> Option<u64> {
        let earlier = self.earlier.as_deref()?;
        earlier.read_of(earlier.endings.get(self.fetched)?)
    }

    /// The next result, if this run was given all of it. The tree has the others: long outputs, and failures, to which a
    /// runner may still have added something.
    fn next_of_earlier_runs(&self) -> Option<Keyed<Result<O>>> {
        let earlier = self.earlier.as_deref()?;
        let next = earlier.endings.get(self.fetched)?;
        if next.ending.outcome() != Status::Completed || next.ending.is_output_left_out() {
            return None;
        }
        let id = earlier.id_of(next.child)?;
        let key = self.members.get(&id)?.key.to_string();
        Some(Keyed { key, id, value: read_output(id, &next.ending) })
    }

    /// Waits until `needed` members have ended in all, and adds the new endings to `unread`.
    async fn fetch(&mut self, needed: usize) -> Result<()> {
        let selection = self.read_from_tree(needed).await?;
        if self.fetched + selection.children.len() < needed {
            let name = quote(&lifecycle::saved_name::shown(&self.name));
            return Err(Error::invalid(format!(
                "the group {name} is read after its round has ended; read it in its round"
            )));
        }
        for (child, read_at) in selection.children.into_iter().zip(selection.read_at) {
            let member = self.members.get(&child.id).ok_or_else(lifecycle::Reply::mismatch)?;
            self.unread.push_back(Fetched { child: Child { key: Some(member.key.clone()), ..child }, read_at });
            self.fetched += 1;
            if self.fetched == self.ids.len() {
                self.final_read = Some(read_at);
            }
        }
        Ok(())
    }

    /// No later result overtakes these endings while they are on their way.
    fn read_from_tree(&self, needed: usize) -> impl Future<Output = Result<Selection>> + Send + use<'_, O> {
        let live = &self.turn.live;
        let caller = &self.turn.session().caller;
        let read = Verb::ReadGroup { name: self.name.clone(), from: self.fetched, needed };
        // A read that may have to wait for a member must not hold the other results back meanwhile.
        let may_wait = needed > self.fetched + 1 && self.final_read.is_none();
        let earlier_read = if may_wait { None } else { self.earlier_read_of_next() };
        async move {
            let mut place = earlier_read.map(|position| live.keep_place(position));
            let mut selection = caller.wait_filling(read, Fill::None).await?.selection()?;
            if let Some(&position) = selection.read_at.first() {
                place.get_or_insert_with(|| live.keep_place(position));
            }
            caller.fill(&mut selection, Fill::All).await?;
            Ok(selection)
        }
    }
}
