//! Generated leads, each run straight through, and then with parks and crashes. Every run must take the same path, and give
//! the same result, calls and usage.

mod program;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use tokio::time::sleep;

use self::program::{Lead, Op, Parking, Service};
use super::{first_seed, paused, setting};
use crate::{
    AgentId, AgentSpec, AskId, Input, Limits, MemoryStore, OnCrash, Result, Runtime, Session, Spawn, Text, Usage,
    lifecycle::{Event, Record},
    testing::{Fault, FaultyStore, check_history, replay},
};

#[derive(Clone, Copy, Debug)]
enum Crashes {
    None,
    /// One crash, at this commit.
    At(u64, Fault),
    /// A crash every few commits, by this seed.
    Often(u64),
}

/// What must not depend on parks and crashes.
#[derive(Debug, PartialEq)]
struct Conduct {
    path: Vec<String>,
    calls: Vec<Text>,
    usage: Usage,
    children: usize,
    lines_of_progress: usize,
}

struct Ran {
    result: Conduct,
    commits: u64,
    runs_of_the_lead: usize,
}

async fn start(store: &FaultyStore, lead: &Lead) -> Result<(Runtime, Session)> {
    let spec = |name| AgentSpec::new(name, "Does what the seed says").on_crash(OnCrash::Resume).escalate();
    let lead = lead.clone();
    let runtime = Runtime::builder()
        .store(store.clone())
        .limits(Limits::new().max_resumes(1000))
        .agent(spec("lead"), move |turn| lead.clone().run(turn))
        .agent(spec("child"), program::child)
        .start()
        .await?;
    let session = runtime.session("test").await?;
    Ok((runtime, session))
}

/// Spawns the lead, and plays the people around it until its turn has ended. All that it does is safe to repeat.
async fn play(session: &Session) -> Result<AgentId> {
    let lead = session.spawn(Spawn::new("lead", "").key("lead")).await?;
    session.signal(lead, "paid", "early").key("early").await?;
    session.send_input(lead, Input::new("early").key("early")).await?;
    let mut journal = session.observer().events(lead, crate::Cursor::START);
    while let Some(record) = journal.next().await {
        let record = record?;
        if record.agent() != lead {
            continue;
        }
        match record.event() {
            Event::Asked { name: Some(name), or, .. } => {
                let takes_more = or.as_ref().is_some_and(|cases| cases.message);
                react(session, lead, name, Some(AskId(record.position())), takes_more).await?;
            }
            Event::Awaited { name, .. } => react(session, lead, name, None, false).await?,
            Event::Ended { .. } => break,
            _ => {}
        }
    }
    Ok(lead)
}

/// Ends the wait in the way that its name decides, unless something has ended it already.
async fn react(session: &Session, lead: AgentId, name: &Text, ask: Option<AskId>, takes_more: bool) -> Result<()> {
    let is_its_end = |record: &Record| match record.event() {
        Event::Woken { name: ended, .. } | Event::Dropped { name: ended } => ended == name,
        Event::Resolved { ask: ended, .. } => Some(*ended) == ask,
        _ => false,
    };
    if session.observer().history(session.id()).await?.iter().any(is_its_end) {
        return Ok(());
    }
    let text = name.escape_debug().to_string();
    match (crc32fast::hash(name.as_bytes()) % 5, ask) {
        (0, _) => {}
        (1, Some(_)) if takes_more => drop(session.send_input(lead, Input::new(&text).key(&text)).await?),
        (2, Some(_)) if takes_more => session.signal(lead, "paid", &text).key(&text).await?,
        (choice, Some(ask)) => session.answer(ask, (choice > 1).into()).await?,
        (_, None) => session.signal(lead, "paid", &text).key(&text).await?,
    }
    Ok(())
}

/// A call whose result a crash has lost is rightly made again, so the service forgets it. Any other call stays.
fn forget_lost_calls(service: &Service, history: &[Record]) {
    let mut saved: BTreeMap<&Text, usize> = BTreeMap::new();
    for record in history {
        if let Event::Stepped { name, .. } | Event::StepFailed { name, .. } = record.event() {
            *saved.entry(name).or_default() += 1;
        }
    }
    let mut calls = service.calls.lock();
    let made = calls.len();
    calls.retain(|step| match saved.get_mut(step) {
        Some(left) if *left > 0 => {
            *left -= 1;
            true
        }
        _ => false,
    });
    assert!(made - calls.len() <= 2, "a crash lost more calls than were under way");
}

async fn run(program: &Arc<Vec<Op>>, parking: Parking, crashes: Crashes) -> Ran {
    let store = FaultyStore::new(MemoryStore::new());
    let lead = Lead { program: program.clone(), parking, service: Service::default() };
    let (mut runtime, mut session) = start(&store, &lead).await.unwrap();
    let mut random = fastrand::Rng::with_seed(if let Crashes::Often(seed) = crashes { seed } else { 0 });
    if let Crashes::At(commit, fault) = crashes {
        store.cue(commit, fault);
    }
    let id = loop {
        if let Crashes::Often(_) = crashes {
            store.cue(random.u64(..8), if random.bool() { Fault::Stall } else { Fault::StallAnswer });
        }
        tokio::select! {
            biased;
            () = store.stalled() => {}
            id = play(&session) => break id.unwrap(),
        }
        runtime.actor().kill_and_wait(None).await.unwrap();
        sleep(Duration::from_millis(1)).await;
        store.mend();
        forget_lost_calls(&lead.service, &session.observer().history(session.id()).await.unwrap());
        (runtime, session) = start(&store, &lead).await.unwrap();
    };
    store.mend();

    let observer = session.observer();
    let history = observer.history(session.id()).await.unwrap();
    check_history(&history).unwrap();
    if parking == Parking::AtEachWait && matches!(crashes, Crashes::None) {
        let same_code = lead.clone();
        replay(&observer, id, move |turn| same_code.clone().run(turn)).await.unwrap();
    }
    let ended = observer.agent(id).await.unwrap();
    let count = |name| history.iter().filter(|record| record.event().name() == name).count();
    let mut calls = lead.service.calls.lock().clone();
    calls.sort();
    let result = Conduct {
        path: ended.output().unwrap_or_else(|| panic!("{ended:?}")).lines().map(String::from).collect(),
        calls,
        usage: observer.state(session.id()).await.unwrap().usage(),
        children: count("spawned"),
        lines_of_progress: count("progressed"),
    };
    let starts = history.iter().filter(|record| record.agent() == id && record.event().name() == "started");
    Ran { result, commits: store.commits(), runs_of_the_lead: starts.count() }
}

fn run_paused(seed: u64, parking: Parking, crashes: Crashes) -> Ran {
    let program = Arc::new(program::generate(&mut fastrand::Rng::with_seed(seed), 0));
    let ran = paused(async { tokio::time::timeout(Duration::from_secs(7200), run(&program, parking, crashes)).await });
    ran.unwrap_or_else(|_| panic!("it hung under {parking:?} and {crashes:?}, with SUBAGENTS_SEED={seed}: {program:?}"))
}

fn seeds(usual: u64) -> impl Iterator<Item = u64> {
    (first_seed()..).take(setting("SUBAGENTS_SEEDS").unwrap_or(usual) as usize)
}

#[test]
fn a_park_at_every_point_and_many_crashes_change_nothing() {
    let mut calls = 0;
    for seed in seeds(60) {
        let straight = run_paused(seed, Parking::Never, Crashes::None);
        assert_eq!(straight.runs_of_the_lead, 1);
        calls += straight.result.calls.len();
        for (parking, crashes) in [
            (Parking::AtEachWait, Crashes::None),
            (Parking::AtEveryPoint, Crashes::None),
            (Parking::AtEachWait, Crashes::Often(seed)),
        ] {
            let disturbed = run_paused(seed, parking, crashes);
            assert!(disturbed.runs_of_the_lead > 1);
            assert_eq!(disturbed.result, straight.result, "{parking:?} and {crashes:?}, with SUBAGENTS_SEED={seed}");
        }
    }
    assert!(calls > 2 * seeds(60).count(), "the leads did next to nothing");
}

#[test]
fn a_crash_before_or_after_any_commit_changes_nothing() {
    for seed in seeds(3) {
        let straight = run_paused(seed, Parking::Never, Crashes::None);
        for commit in 0..run_paused(seed, Parking::AtEachWait, Crashes::None).commits {
            for fault in [Fault::Stall, Fault::StallAnswer] {
                let crashed = run_paused(seed, Parking::AtEachWait, Crashes::At(commit, fault));
                assert_eq!(crashed.result, straight.result, "{fault:?} at {commit}, with SUBAGENTS_SEED={seed}");
            }
        }
    }
}
