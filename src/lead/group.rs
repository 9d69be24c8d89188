//! Children that are spawned together, and read in the order in which they end.

use std::{collections::VecDeque, fmt, marker::PhantomData, sync::Arc};

use foldhash::HashMap;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{
    group_calls::{Members, spawn_once},
    name::ClaimedName,
    typed::{Call, output_of, read_output},
};
use crate::{
    AgentId, Child, Error, Feed, Outcome, Result, Session, Spawn, Status, Text, Turn,
    lifecycle::{self, Verb},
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
    session: Session,
    name: Text,
    ids: Vec<AgentId>,
    members: HashMap<AgentId, Member>,
    /// How many endings have been fetched from the tree.
    fetched: usize,
    /// The endings that have been fetched and not yet given to the reader, oldest first.
    unread: VecDeque<Child>,
    /// The group as the earlier runs left it.
    earlier: Option<Arc<lifecycle::Group>>,
    /// How many of its endings those runs have read. This run can read them without asking the tree.
    read_earlier: usize,
    output: PhantomData<fn() -> O>,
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
    /// [`Error::NameReused`], or as for [`Session::spawn`].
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
            let name = name?;
            let Members { ids, keys, earlier } = spawn_once(&name, requests?).await?;
            let members = keys.into_iter().enumerate().map(|(place, key)| Member { place, key });
            let group = Group {
                session: self.session().clone(),
                name: name.stored.clone(),
                read_earlier: earlier.as_deref().map_or(0, |earlier| self.endings_read_earlier(earlier)),
                earlier,
                members: ids.iter().copied().zip(members).collect(),
                ids,
                fetched: 0,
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

    fn endings_read_earlier(&self, group: &lifecycle::Group) -> usize {
        let oldest_unread = self.live.request.earlier_runs.as_ref().and_then(|earlier| earlier.oldest_unread_ending);
        group.endings.partition_point(|ending| oldest_unread.is_none_or(|oldest| ending.id < oldest))
    }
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
        let mut children = Vec::from(std::mem::take(&mut self.unread));
        children.sort_by_key(|child| self.place_of(child.id));
        Ok(summarize(children))
    }

    /// Each result as it comes. A child's failure is its value, and does not end the feed.
    pub fn stream(self) -> Feed<Keyed<Result<O>>>
    where
        O: Send,
    {
        let next = async |mut group: Self| match group.next().await? {
            Some(result) => Ok(Some((result, group))),
            None => Ok(None),
        };
        Feed::new(futures_util::stream::try_unfold(self, next))
    }

    /// Cancels the children that have not ended. No ending of the group runs the lead again afterwards.
    pub async fn cancel(self) -> Result<()> {
        if self.read_earlier < self.ids.len() {
            self.session.act(Verb::CancelGroup(self.name)).await?;
        }
        Ok(())
    }

    fn place_of(&self, child: AgentId) -> Option<usize> {
        self.members.get(&child).map(|member| member.place)
    }

    /// Waits for the next member to end. Gives `None` once all have been read.
    async fn next(&mut self) -> Result<Option<Keyed<Result<O>>>> {
        if self.unread.is_empty() && self.fetched < self.ids.len() {
            if let Some(result) = self.next_of_earlier_runs() {
                self.fetched += 1;
                return Ok(Some(result));
            }
            Box::pin(self.fetch(self.fetched + 1)).await?;
        }
        let Some(child) = self.unread.pop_front() else { return Ok(None) };
        Ok(Some(Keyed { key: child.key().unwrap_or_default().into(), id: child.id, value: output_of(&child) }))
    }

    /// The next result, if an earlier run has read it and this run was given all of it. The tree has the others: long
    /// outputs, and failures, to which a runner may still have added something.
    fn next_of_earlier_runs(&self) -> Option<Keyed<Result<O>>> {
        let earlier = self.earlier.as_deref()?;
        let next = earlier.endings[..self.read_earlier].get(self.fetched)?;
        if next.ending.outcome() != Status::Completed || next.ending.is_output_left_out() {
            return None;
        }
        let id = earlier.id_of(next.child)?;
        let key = self.members.get(&id)?.key.to_string();
        Some(Keyed { key, id, value: read_output(id, &next.ending) })
    }

    /// Waits until `needed` members have ended in all, and adds the new endings to `unread`.
    async fn fetch(&mut self, needed: usize) -> Result<()> {
        let read = Verb::ReadGroup { name: self.name.clone(), from: self.fetched, needed };
        let ended = self.session.caller.wait(read).await?.selection()?.children;
        if self.fetched + ended.len() < needed {
            let name = quote(&lifecycle::saved_name::shown(&self.name));
            return Err(Error::invalid(format!(
                "the group {name} is read after its round has ended; read it in its round"
            )));
        }
        for child in ended {
            let member = self.members.get(&child.id).ok_or_else(lifecycle::Reply::mismatch)?;
            self.fetched += 1;
            self.unread.push_back(Child { key: Some(member.key.clone()), ..child });
        }
        Ok(())
    }
}
