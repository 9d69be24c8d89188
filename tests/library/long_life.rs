//! Trees with a long past.

use subagents::{Status::*, *};

use crate::rig::*;

#[tokio::test(start_paused = true)]
async fn the_oldest_delivered_children_are_closed_and_keep_their_results() {
    let mut rig = Rig::limited(scripted(), Limits::new().keep_ended(2)).await;
    let ids = rig.jobs(["slow", "unread", "fail", "revived", "hang"]).await;
    rig.wait(Wait::all().ids([ids[0], ids[2]])).await.unwrap();
    assert_eq!(rig.now().await, [Completed, Completed, Failed, Completed, Running]);

    rig.wait(Wait::all().ids([ids[3]])).await.unwrap();
    assert_eq!(rig.now().await, [Completed, Completed, Closed, Completed, Running]);
    assert_eq!(rig.list().await.unwrap()[2].error(), Some("it broke"));

    // More input makes a child young again, and a restart forgets nothing.
    rig.send_input(ids[3], "long").await.unwrap();
    pass(secs(61)).await;
    rig.crash().await;
    rig.all().await;
    assert_eq!(rig.now().await, [Completed, Closed, Closed, Completed, Detached]);
}

#[tokio::test(start_paused = true)]
async fn delivered_children_give_their_room_to_a_spawn_only_under_keep_ended() {
    let mut rig = Rig::limited(scripted(), Limits::new().max_agents(3)).await;
    let ids = rig.jobs(["a", "b", "unread"]).await;
    rig.wait(Wait::all().ids([ids[0], ids[1]])).await.unwrap();
    says(rig.refusal(rig.spawn(job("hang"))).await, &["max_agents"]);

    rig.root = Root::new("test").limits(Limits::new().keep_ended(100));
    rig.crash().await;
    says(rig.refusal(rig.spawn_all(["hang"; 3].map(job))).await, &["max_agents"]);
    rig.jobs(["hang"; 2]).await;
    assert_eq!(rig.now().await, [Closed, Closed, Completed, Running, Running]);
    rig.history().await;
}

#[tokio::test(start_paused = true)]
async fn notes_are_whole_among_any_number_of_children() {
    let lead = async |turn: Turn| {
        let earlier = turn.notes::<usize>().await?;
        for children in [0, 1, 300, 0, 0, 2000, 40, 90] {
            turn.note(&children).await?;
            turn.session().spawn_all((0..children).map(|_| job("x"))).await?;
            turn.session().wait(Wait::all()).await?;
        }
        turn.transcribe(&earlier.len()).await?;
        Ok(format!("{earlier:?} {:?}", turn.transcript::<usize>().await?))
    };
    let builder = move || Runtime::builder().agent(spec("lead"), lead).agent(spec("worker"), scripted());
    let mut rig =
        Rig::start(testing::FaultyStore::new(MemoryStore::new()), std::sync::Arc::new(builder), Root::new("test"))
            .await;
    let first = rig.delegate(Spawn::new("lead", "")).await.unwrap();
    assert_eq!(first.output(), Some("[] [0]"));
    rig.crash().await;
    rig.send_input(first.id(), "again").await.unwrap();
    assert_eq!(rig.all().await[0].output(), Some("[0, 1, 300, 0, 0, 2000, 40, 90] [0, 8]"));
}
