//! What a turn has when a retry opens it again.

use super::*;
use crate::{OnCrash, Retry, Source};

#[test]
fn a_retried_turn_keeps_its_steps_and_its_unread_messages() {
    let (mut core, run) = Core::with_running_child(spec("a"), Limits::new());
    core.ok(
        run,
        Verb::Save {
            name: "step".into(),
            what: Save::Step { json: "1".into(), reads: Default::default(), usage: Default::default(), in_step: false },
        },
    );
    core.ok(Host, send(run.agent, "unread"));
    core.fails(run);
    core.ok(Host, retry(run.agent));
    let request = core.start("a");
    assert_eq!((request.turn, request.attempt, texts(&request.input)), (TurnId(1), 2, vec!["task"]));
    let earlier = request.earlier_runs.unwrap();
    assert!(matches!(&earlier.past.saved["step"], Saved::Step { json, .. } if &**json == "1"));
    assert_eq!(earlier.times_retried, 1);
    assert_eq!(earlier.unsaved, None);
    assert_eq!(texts(&core.ok(request.run, Verb::Take(None)).messages().unwrap()), ["unread"]);
}

#[test]
fn a_retried_turn_has_its_whole_time_again_from_its_next_start() {
    for spec in [spec("a"), spec("a").timeout(ms(1_000))] {
        let (mut core, run) = Core::with_running_child(spec, Limits::new().turn_timeout(ms(1_000)));
        core.now = at(600);
        core.block(run, Verb::Recv(WaitTimeout::Forever, None));
        core.fails(run);
        core.ok(Host, retry(run.agent));
        core.tick(5_000);
        core.start("a");
        assert_eq!(core.deadline_ms(run.agent), Some(6_000));
    }
}

#[test]
fn a_retried_turn_has_its_attempts_and_resumes_again() {
    let spec = spec("a").retry(Retry::attempts(2)).on_crash(OnCrash::Resume);
    let (mut core, mut run) = Core::with_running_child(spec, Limits::new().max_resumes(1));
    for attempt in [4, 7] {
        core.exit(run, Exit::Lost);
        run = core.start("a").run;
        core.exit(run, transient_failure());
        assert_eq!(core.reason(run.agent), Some(QueueReason::Retry));
        core.ok(Host, Verb::Cancel(run.agent));
        core.ok(Host, retry(run.agent));
        assert_eq!(core.next_timer_ms(), None);
        let request = core.start("a");
        assert_eq!(request.attempt, attempt);
        run = request.run;
    }
}

#[test]
fn a_retried_turns_open_ask_gets_the_whole_of_the_timeout_that_holds_now() {
    let forever = Duration::MAX;
    for (then, now, until) in [(ms(100), ms(200), Some(at(250))), (ms(100), forever, None), (forever, ms(200), None)] {
        let (mut core, run) = Core::with_running_child(spec("a").escalate(), Limits::new().ask_timeout(then));
        let id = core.ask(run, "ok?");
        core.returns(run);
        core.ok(Host, Verb::Cancel(run.agent));
        assert_eq!(core.state.asks(), []);
        core.now = at(50);
        core.configure(Limits::new().ask_timeout(now));
        core.ok(Host, retry(run.agent));
        assert_eq!(Vec::from_iter(core.state.asks().iter().map(|ask| (ask.id, ask.until))), [(id, until)]);
        assert_eq!(core.reason(run.agent), Some(QueueReason::Ask));
    }
}

#[test]
fn a_retried_turn_asks_again_what_nobody_answered() {
    let (mut core, run) = Core::with_running_child(spec("a").escalate(), Limits::new().ask_timeout(ms(100)));
    let first = core.ask_named(run, "name");
    core.tick(100);
    let ended_by = vec!["name".into()];
    let error = "nobody answered".into();
    core.exit(run, Exit::Failed { error, reason: StopReason::Error, transient: false, partial: None, ended_by });
    core.ok(Host, retry(run.agent));
    let run = core.start("a").run;
    assert_ne!(core.ask_named(run, "name"), first);
}

#[test]
fn a_lead_whose_only_input_is_withdrawn_waits_for_its_children_again() {
    for has_read_it in [true, false] {
        let (mut core, lead) = Core::with_running_child(spec("lead"), Limits::new());
        let child = core.run(lead, spec("a"));
        core.returns(lead);
        core.fails(child);
        if has_read_it {
            let woken = core.start("lead").run;
            core.fails(woken);
        }
        core.ok(Host, retry(if has_read_it { lead.agent } else { child.agent }));
        assert_eq!(core.reason(lead.agent), Some(QueueReason::Children));

        let child = core.start("a").run;
        core.returns(child);
        let input = core.start("lead").input;
        assert!(matches!(&input[..], [notice] if notice.text().contains("completed")), "{input:?}");
    }
}

#[test]
fn a_retried_lead_is_given_again_the_endings_that_it_read_but_not_the_withdrawn_ones() {
    let (mut core, lead) = Core::with_running_child(spec("lead"), Limits::new());
    let completed = core.completed(lead);
    core.failed(lead);
    core.ok(lead, Verb::Wait(Wait::count(2), Reading::Consuming(Some(1))));
    core.fails(lead);
    core.ok(Host, retry(lead.agent));
    assert_eq!(Vec::from_iter(core.start("lead").endings.iter().map(|child| child.id())), [completed]);
}

#[test]
fn a_retried_lead_has_every_unread_ending_of_a_child_back_in_order() {
    let (mut core, lead) = Core::with_running_child(spec("lead"), Limits::new());
    let child = core.completed(lead);
    core.ok(lead, send(child, "more"));
    let second = core.start("completes").run;
    core.ok(second, Verb::Finish(json!("a long result")));
    core.fails(lead);
    core.ok(Host, retry(lead.agent));
    let lead = core.start("lead").run;
    let notices = core.ok(lead, Verb::Take(None)).messages().unwrap();
    assert_eq!(Vec::from_iter(notices.iter().map(|notice| notice.source())), [Source::Ending(child); 2]);
    assert!(notices[0].text().contains(r#""turn_id":1"#));
    assert!(notices[1].text().ends_with(r#"finished] "a long result""#));
}

#[test]
fn a_retried_root_is_not_told_of_an_ending_whose_turn_was_retried_meanwhile() {
    let (mut core, root) = Core::with_running_root(Limits::new());
    let child = core.failed(root);
    core.fails(root);
    core.ok(Host, retry(child));
    core.ok(Host, retry(root.agent));
    let root = core.start("root").run;
    assert_eq!(core.ok(root, Verb::Take(None)), Reply::Messages(vec![]));
}
