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

#[tokio::test(start_paused = true)]
async fn a_long_output_is_whole_in_every_answer_and_left_out_of_a_lean_one() {
    let mut rig = Rig::new(scripted()).await;
    let long = "é\n".repeat(50_000);
    let ids = rig.jobs(["short", &long]).await;
    let ended = [rig.endings().next().await.unwrap().unwrap(), rig.wait(Wait::any()).await.unwrap().remove(0)];
    assert_eq!(ended.each_ref().map(Child::output), [Some("short"), Some(&*long)]);
    rig.crash().await;
    let whole = rig.observer().state(rig.id()).await.unwrap().children(rig.id());
    assert_eq!((&rig.list().await.unwrap(), &rig.status(ids[1]).await.unwrap()), (&whole, &whole[1]));
    assert_eq!(rig.all().await[1].ending(), whole[1].ending());

    let lean = rig.lean().list().await.unwrap();
    assert_eq!((&lean[0], lean[1].output()), (&whole[0], None));
    assert!(lean[1].ending().unwrap().is_output_left_out() && !whole[1].ending().unwrap().is_output_left_out());
    says(AgentType::<String, String>::new("worker").output(&lean[1]).unwrap_err(), &["with_output"]);
    // It is the output of that turn, whatever the child has done since.
    rig.send_input(ids[1], "again").await.unwrap();
    rig.all().await;
    assert_eq!(rig.observer().with_output(rig.id(), lean[1].clone()).await.unwrap(), whole[1]);
}

#[tokio::test(start_paused = true)]
async fn a_wait_for_only_the_ended_leaves_out_those_at_work() {
    let rig = Rig::new(scripted()).await;
    let ids = rig.jobs(["hang", "a", "fail"]).await;
    let mut given = Vec::new();
    for _ in 0..3 {
        let wait = Wait::any().only_ended().timeout(secs(1));
        given.push(rig.wait(wait).await.unwrap().iter().map(Child::id).collect::<Vec<_>>());
    }
    assert_eq!(given, [vec![ids[1]], vec![ids[2]], vec![]]);
    assert_eq!(rig.wait(Wait::all().only_ended().timeout(secs(1))).await.unwrap().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn notes_are_whole_for_an_agent_that_took_a_message_and_has_no_child() {
    let rig = Rig::new(async |turn: Turn| {
        turn.note(&1).await?;
        turn.session().recv(secs(5)).await?.ok_or("no message came")?;
        turn.note(&2).await?;
        Ok(format!("{:?}", turn.notes::<u8>().await?))
    })
    .await;
    let [id] = rig.jobs(["task"]).await;
    pass(secs(1)).await;
    rig.send_input(id, "more").await.unwrap();
    assert_eq!(rig.all().await[0].output(), Some("[1, 2]"));
}
