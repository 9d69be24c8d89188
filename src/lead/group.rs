//! Children that are spawned together, and read in the order in which they end.

use std::{collections::VecDeque, fmt, marker::PhantomData};

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::json;

use super::{
    name::ClaimedName,
    typed::{Call, output_of},
};
use crate::{
    AgentId, Child, Error, Feed, Outcome, Result, Session, Spawn, Text, Turn, TurnId, lifecycle::Verb, summarize,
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
    /// children again.
    ///
    /// # Errors
    /// [`Error::NameReused`], [`Error::KeyConflict`] if an earlier run made another call under one of the keys, or as
    /// for [`Session::spawn`].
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
            let mut requests = requests?;
            let keys = self.make_members(&name.text, &mut requests)?;
            let ids = self.session().spawn_all(requests).await?;
            let members = keys.into_iter().enumerate().map(|(place, key)| Member { place, key });
            let group = Group {
                session: self.session().clone(),
                name: name.text.clone(),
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

    /// Makes each request a member of the group, and gives the keys that they have there.
    fn make_members(&self, group: &Text, requests: &mut [Spawn]) -> Result<Vec<Text>> {
        let mut keys = Vec::new();
        let mut seen = HashSet::default();
        for (place, request) in requests.iter_mut().enumerate() {
            let key = request.input.key.take().unwrap_or_else(|| place.to_string().into());
            if !seen.insert(key.clone()) {
                let twice = format!("two calls of the group {} have the key {}", quote(group), quote(&key));
                return Err(Error::invalid(format!("{twice}; give each its own")));
            }
            request.input.key = Some(spawn_key(self.id(), group, &key));
            request.name.get_or_insert_with(|| format!("{group} {key}").into());
            request.details.get_or_insert_default().group = Some(group.clone());
            keys.push(key);
        }
        Ok(keys)
    }
}

/// The [key](Spawn::key) that a member is spawned with, by which a later run of the turn finds the same child. It is a
/// stored format.
fn spawn_key(turn: TurnId, group: &Text, key_in_group: &Text) -> Text {
    json!([turn, group, key_in_group]).to_string().into()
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
        self.session.act(Verb::CancelGroup(self.name)).await?;
        Ok(())
    }

    fn place_of(&self, child: AgentId) -> Option<usize> {
        self.members.get(&child).map(|member| member.place)
    }

    /// Waits for the next member to end. Gives `None` once all have been read.
    async fn next(&mut self) -> Result<Option<Keyed<Result<O>>>> {
        if self.unread.is_empty() && self.fetched < self.ids.len() {
            self.fetch(self.fetched + 1).await?;
        }
        let Some(child) = self.unread.pop_front() else { return Ok(None) };
        Ok(Some(Keyed { key: child.key().unwrap_or_default().into(), id: child.id, value: output_of(&child) }))
    }

    /// Waits until `needed` members have ended in all, and adds the new endings to `unread`.
    async fn fetch(&mut self, needed: usize) -> Result<()> {
        let read = Verb::ReadGroup { name: self.name.clone(), from: self.fetched, needed };
        let ended = self.session.caller.wait(read).await?.selection()?.children;
        for child in ended {
            let Some(member) = self.members.get(&child.id) else {
                return Err(Error::invalid(format!(
                    "an earlier run of this turn gave the group {} other calls; make its list in a step",
                    quote(&self.name)
                )));
            };
            self.fetched += 1;
            self.unread.push_back(Child { key: Some(member.key.clone()), ..child });
        }
        Ok(())
    }
}
