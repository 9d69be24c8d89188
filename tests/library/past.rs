//! Running a lead again never changes its past.

use std::{
    collections::HashMap,
    ops::ControlFlow::{Break, Continue},
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::SeqCst},
    },
};

use serde_json::json;
use subagents::{lifecycle::Event, *};

use crate::{leads::Log, rig::*};

/// A tree whose lead can be deployed again as another version. The lead's type is `lead`, and its children echo.
pub struct Service {
    pub rig: Rig,
    pub log: Log,
    version: Arc<AtomicU32>,
}

impl std::ops::Deref for Service {
    type Target = Rig;

    fn deref(&self) -> &Rig {
        &self.rig
    }
}

impl Service {
    pub async fn new<F>(lead: impl Fn(Turn, Log, u32) -> F + Clone + Send + Sync + 'static) -> Self
    where
        F: Future<Output = TurnResult> + Send + 'static,
    {
        Self::with(spec("lead"), Limits::new(), lead).await
    }

    pub async fn with<F>(
        lead_spec: AgentSpec,
        limits: Limits,
        lead: impl Fn(Turn, Log, u32) -> F + Clone + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = TurnResult> + Send + 'static,
    {
        let log = Log::default();
        let version = Arc::new(AtomicU32::new(1));
        let runner = {
            let log = log.clone();
            let version = version.clone();
            move |turn| lead(turn, log.clone(), version.load(SeqCst))
        };
        let builder = move || {
            let builder = Runtime::builder().agent(spec("worker"), scripted());
            builder.agent(lead_spec.clone().escalate().on_crash(OnCrash::Resume), runner.clone())
        };
        let store = testing::FaultyStore::new(MemoryStore::new());
        Self { rig: Rig::start(store, Arc::new(builder), Root::new("test").limits(limits)).await, log, version }
    }

    /// Spawns the lead, and lets it get as far as it can at once.
    pub async fn begin(&self, task: &str) -> AgentId {
        let id = self.spawn(Spawn::new("lead", task)).await.unwrap();
        pass(ms(10)).await;
        id
    }

    pub async fn deploy(&mut self, version: u32) {
        self.version.store(version, SeqCst);
        self.rig.crash().await;
        pass(ms(10)).await;
    }

    pub async fn only_ask(&self) -> OpenAsk {
        let [ask] = self.observer().asks(self.id()).await.unwrap().try_into().unwrap();
        ask
    }

    pub async fn say_yes(&self) {
        self.answer(self.only_ask().await.id, json!(true)).await.unwrap();
        pass(ms(10)).await;
    }

    /// The output or the error of the lead, once it has ended.
    pub async fn result(&self) -> String {
        let children = self.wait(Wait::all().timeout(secs(30 * 86_400))).await.unwrap();
        self.history().await;
        let lead = children.last().unwrap();
        lead.error().or(lead.output()).unwrap_or_else(|| panic!("{lead:?}")).into()
    }

    pub async fn why_blocked(&self, lead: AgentId) -> String {
        assert_eq!(self.status(lead).await.unwrap().reason(), Some(QueueReason::Blocked));
        let findings = self.diagnostics().await.unwrap().findings;
        findings.into_iter().find(|finding| finding.kind == observe::FindingKind::Blocked).unwrap().detail
    }

    pub async fn usage(&self) -> Usage {
        self.observer().state(self.id()).await.unwrap().usage()
    }

    pub fn count(&self, what: &str) -> usize {
        self.log.all().iter().filter(|line| *line == what).count()
    }
}

/// Work that fails the first `failures` times that it is done.
pub async fn flaky(log: &Log, what: &str, failures: usize) -> TurnResult {
    log.add(what);
    let done = log.all().iter().filter(|line| *line == what).count();
    if done <= failures { Err(TurnError::transient(format!("{what} is down"))) } else { Ok(what.into()) }
}

#[tokio::test(start_paused = true)]
async fn the_fallback_that_was_approved_is_what_is_published() {
    let mut service = Service::new(async |turn, log, _| {
        let draft = match turn.step("best", || flaky(&log, "B", 1)).await {
            Ok(draft) => draft,
            Err(_) => turn.step("fallback", || flaky(&log, "A", 0)).await?,
        };
        turn.approve("publish", &draft).await?;
        Ok(draft)
    })
    .await;
    service.begin("").await;
    let ask = service.only_ask().await.ask;
    assert_eq!((ask.name(), ask.subject()), (Some("publish"), Some(&json!("A"))));
    service.deploy(1).await;
    service.say_yes().await;
    assert_eq!((service.result().await, service.log.all()), ("A".into(), vec!["B".into(), "A".into()]));
}

#[tokio::test(start_paused = true)]
async fn five_tries_make_five_calls_in_a_loop_and_under_a_policy() {
    for task in ["loop", "policy"] {
        let mut service = Service::with(spec("lead").retry(Retry::attempts(1)), Limits::new(), async |turn, log, _| {
            let call = || async {
                log.add(turn.key("call"));
                flaky(&log, "call", 4).await
            };
            if turn.task() == "policy" {
                return turn.step("call", call).retry(Retry::attempts(5).backoff(secs(60), secs(60))).await;
            }
            for pause in 0..4 {
                match turn.step("call", call).await {
                    Ok(value) => return Ok(value),
                    Err(_) => turn.sleep(format!("pause {pause}"), secs(60)).await?,
                }
            }
            turn.step("call", call).await
        })
        .await;
        let lead = service.begin(task).await;
        assert_eq!(service.status(lead).await.unwrap().reason(), Some(QueueReason::Timer));
        pass(secs(70)).await;
        service.deploy(1).await;
        assert_eq!((service.result().await, service.count("call")), ("call".into(), 5));
        assert_eq!(service.count(&service.log.all()[0]), 5, "each try has the same key");
    }
}

#[tokio::test(start_paused = true)]
async fn a_policy_gives_up_and_a_retry_gives_it_all_its_tries_again() {
    let service = Service::with(spec("lead").retry(Retry::attempts(9)), Limits::new(), async |turn, log, _| {
        let declined = || async {
            log.add("declined");
            Err::<(), _>(TurnError::permanent("no"))
        };
        turn.step("charge", declined).retry(Retry::attempts(3)).await.unwrap_err();
        turn.step("call", || flaky(&log, "call", 5)).retry(Retry::attempts(3)).await
    })
    .await;
    let lead = service.begin("").await;
    assert_eq!((service.result().await, service.count("call")), ("call is down".into(), 3));
    service.retry(lead).await.unwrap();
    assert_eq!((service.result().await, service.count("call"), service.count("declined")), ("call".into(), 6, 1));
}

#[tokio::test(start_paused = true)]
async fn a_failure_that_ended_the_run_is_tried_again_however_it_left() {
    for task in ["reworded", "beside a chain of steps", "beside a pause", "beside a step", "nested", "panic"] {
        let service = Service::new(async |turn, log, _| {
            let step = turn.step("call", || flaky(&log, "call", 1));
            match turn.task() {
                "reworded" => step.await.map_err(|_| TurnError::new("something went wrong")),
                "beside a step" => tokio::join!(step, log.step(&turn, "slow", 5)).0.map_err(TurnError::new),
                "beside a pause" => {
                    let late = || async {
                        pass(secs(1)).await;
                        flaky(&log, "other", 1).await
                    };
                    tokio::join!(step, turn.step("other", late).retry(Retry::attempts(2))).0
                }
                "nested" => turn.step("outer", || step).await,
                "panic" => Ok(step.await.unwrap()),
                _ => {
                    let chain = async { (log.step(&turn, "one", 1).await, log.step(&turn, "two", 1).await) };
                    tokio::join!(step, chain).0
                }
            }
        })
        .await;
        let lead = service.begin(task).await;
        assert_ne!(service.result().await, "call");
        service.retry(lead).await.unwrap();
        assert_eq!((service.result().await, service.count("call")), ("call".into(), 2), "{task}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_try_times_out_and_a_steps_own_limit_replaces_the_default_deadline() {
    let service = Service::with(spec("lead"), Limits::new().turn_timeout(secs(10)), async |turn, log, _| {
        let work = || async {
            log.add("try");
            pass(secs(if log.all().len() == 1 { 90 } else { 50 })).await;
            Ok("done".to_owned())
        };
        let error = turn.step("slow", work).timeout(secs(60)).await.unwrap_err();
        Ok(format!("{error}; {}", turn.step("slow", work).timeout(secs(60)).await?))
    })
    .await;
    service.begin("").await;
    assert_eq!(service.result().await, r#"the step "slow" took longer than 1m; done"#);
}

#[tokio::test(start_paused = true)]
async fn keys_differ_between_steps_rounds_and_agents() {
    let service = Service::new(async |turn, log, _| {
        let key = || async {
            log.add(turn.key("call"));
            Ok(())
        };
        turn.step("call", key).await?;
        assert!(log.all().contains(&turn.key("call")));
        for outer in ["a", "b"] {
            turn.step(outer, || turn.step("call", key)).await?;
        }
        turn.repeat("loop", (), async |round, ()| {
            round.step("call", key).await?;
            Ok(if round.number() == 1 {
                std::ops::ControlFlow::Break(String::new())
            } else {
                std::ops::ControlFlow::Continue(())
            })
        })
        .await
    })
    .await;
    for _ in 0..2 {
        service.begin("").await;
    }
    assert_eq!(std::collections::BTreeSet::from_iter(service.log.all()).len(), 10);
}

#[tokio::test(start_paused = true)]
async fn a_deploy_that_does_not_fit_blocks_the_lead_until_it_is_rolled_back() {
    let lead = async |turn: Turn, log: Log, version| {
        if version == 2 {
            turn.step("count", || async { Ok("one".to_owned()) }).await?;
        } else {
            turn.step("count", || async { Ok(1) }).await?;
        }
        let inputs = match version {
            3 => vec!["long, with a new field"],
            4 => vec!["long", "another"],
            _ => vec!["long"],
        };
        let group = turn.spawn_group("search", inputs.into_iter().map(job)).await?;
        let name = if version == 5 { "new draft" } else { "draft" };
        let draft = turn.step(name, || flaky(&log, name, 0)).await?;
        match version {
            6 => turn.sleep("publish", secs(1)).await?,
            _ => turn.approve("publish", &draft).await?,
        }
        Ok(format!("{draft} {}", group.all().await?.len()))
    };
    for (version, finding) in [
        (2, &[r#"the step "count""#, "no `alloc::string::String`", "integer `1`"][..]),
        (3, &[r#"the group "search""#, "with a new field"]),
        (4, &["had 1 calls, and now has 2"]),
        (5, &[r#"the ask "publish""#, r#"it was "draft", and is now "new draft""#]),
        (6, &["asked a person, and now does not"]),
    ] {
        let mut service = Service::new(lead).await;
        let id = service.begin("").await;
        service.deploy(version).await;
        service.say_yes().await;
        pass(secs(1)).await;
        says(service.why_blocked(id).await, finding);
        assert_ne!(service.tree().await[1], Status::Cancelled);

        assert_eq!(service.retry(id).await.unwrap(), [id]);
        pass(secs(86_400)).await;
        says(service.why_blocked(id).await, finding);
        service.deploy(1).await;
        // The child does not outlast a crash, which the lead now learns.
        says(service.result().await, &["detached"]);
        assert_eq!(service.count("draft"), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_subject_that_is_a_map_is_the_same_in_every_run() {
    let service = Service::new(async |turn, _, _| {
        let subject: HashMap<String, u32> = (0..20).map(|number| (number.to_string(), number)).collect();
        turn.approve("publish", &subject).await?;
        Ok("published".into())
    })
    .await;
    service.begin("").await;
    service.say_yes().await;
    assert_eq!(service.result().await, "published");
}

#[tokio::test(start_paused = true)]
async fn a_value_that_cannot_be_read_back_fails_its_step_and_blocks_nothing() {
    let service =
        Service::new(async |turn, _, _| Ok(turn.step("mean", || async { Ok(f64::NAN) }).await?.to_string())).await;
    service.begin("").await;
    says(service.result().await, &[r#"the step "mean" cannot be read back"#]);
}

#[tokio::test(start_paused = true)]
async fn a_spent_budget_stops_calls_and_not_a_wake() {
    let lead = async |turn: Turn, log: Log, _| {
        for round in 0..turn.task().parse::<u32>()? {
            turn.check_budget().await?;
            let call = || async {
                turn.record_usage(Usage::call(1, 1)).await?;
                flaky(&log, "call", 0).await
            };
            turn.step(format!("call {round}"), call).await?;
            turn.sleep(format!("nap {round}"), ms(1)).await?;
        }
        turn.approve("publish", &()).await?;
        Ok("published".to_owned())
    };
    let service = Service::with(spec("lead"), Limits::new().budget_calls(3), lead).await;
    service.begin("3").await;
    service.say_yes().await;
    assert_eq!(service.result().await, "published");

    let mut service = Service::with(spec("lead"), Limits::new().budget_calls(5), lead).await;
    service.begin("8").await;
    says(service.result().await, &["budget is spent"]);
    service.rig.root = Root::new("test").limits(Limits::new().budget_calls(50));
    service.deploy(1).await;
    service.say_yes().await;
    assert_eq!((service.result().await, service.count("call")), ("published".into(), 8));
}

#[tokio::test(start_paused = true)]
async fn a_budget_binds_a_lead_that_never_checks_it_and_a_step_of_many_calls() {
    for (task, calls) in [("never checks", 4), ("one step", 3)] {
        let service = Service::with(spec("lead"), Limits::new().budget_calls(3), async |turn, _, _| {
            let call = || async { Ok(turn.record_usage(Usage::call(1, 1)).await?) };
            let many_calls = || async {
                loop {
                    turn.check_budget().await?;
                    call().await?;
                }
            };
            if turn.task() == "one step" {
                return turn.step("calls", many_calls).await;
            }
            for round in 0..50 {
                turn.step(format!("call {round}"), call).await?;
                turn.sleep(format!("nap {round}"), secs(1)).await?;
            }
            Ok("done".into())
        })
        .await;
        service.begin(task).await;
        says(service.result().await, &["budget is spent"]);
        assert_eq!(service.usage().await.calls(), calls, "{task}");
    }
}

#[tokio::test(start_paused = true)]
async fn usage_is_committed_with_its_step_and_is_not_lost_in_a_cancel() {
    let mut service = Service::new(async |turn, _, _| {
        let call = || async {
            turn.record_usage(Usage::call(1, 1)).await?;
            pass(secs(60)).await;
            Ok("done".to_owned())
        };
        turn.step("call", call).await
    })
    .await;
    service.begin("").await;
    service.deploy(1).await;
    assert_eq!((service.result().await, service.usage().await.calls()), ("done".into(), 1));

    service.cancel(service.begin("").await).await.unwrap();
    pass(secs(120)).await;
    assert_eq!(service.usage().await.calls(), 2);
}

#[tokio::test(start_paused = true)]
async fn the_usage_of_saved_rounds_inside_a_step_outlasts_a_crash() {
    let mut service = Service::new(async |turn, _, _| {
        let rounds = || {
            turn.repeat("agent", (), async |round, ()| {
                round.record_usage(Usage::call(10, 1)).await?;
                tokio::time::sleep(secs(10)).await;
                Ok(if round.number() < 2 { Continue(()) } else { Break("done".to_owned()) })
            })
        };
        turn.step("work", rounds).await
    })
    .await;
    service.begin("").await;
    pass(secs(25)).await;
    service.deploy(1).await;
    assert_eq!(service.result().await, "done");
    assert_eq!(service.usage().await.calls(), 3);
}

#[tokio::test(start_paused = true)]
async fn what_a_failed_step_read_is_unread_again() {
    for task in ["tried again", "given up"] {
        let mut service = Service::new(async |turn, log, _| {
            if turn.task() == "steer" {
                return Ok("the next turn has it".into());
            }
            turn.sleep("nap", secs(1)).await?;
            let read = || async {
                let messages = turn.take_messages().await?;
                let paid: u32 = turn.signal("paid").await?;
                flaky(&log, "read", 1).await?;
                Ok(format!("{} {paid}", messages[0].text()))
            };
            let attempts = if turn.task() == "tried again" { 2 } else { 1 };
            Ok(turn
                .step("read", read)
                .retry(Retry::attempts(attempts).backoff(secs(9), secs(9)))
                .await
                .unwrap_or_default())
        })
        .await;
        let lead = service.begin(task).await;
        service.send_input(lead, "steer").await.unwrap();
        service.signal(lead, "paid", 5).await.unwrap();
        pass(secs(2)).await;
        service.deploy(1).await;
        assert_eq!(service.result().await, if task == "tried again" { "steer 5" } else { "the next turn has it" });
    }
}

#[tokio::test(start_paused = true)]
async fn progress_renews_the_default_deadline_and_the_retries() {
    let lead = async |turn: Turn, log: Log, _| {
        for round in 0..30 {
            let name = format!("round {round}");
            let work = || async {
                pass(secs(30)).await;
                flaky(&log, &name, usize::from(turn.task() == "flaky")).await
            };
            turn.step(&name, work).await?;
        }
        if turn.task() == "hangs" {
            pass(secs(601)).await;
        }
        Ok(format!("attempt {}", turn.attempt()))
    };
    for (task, result) in [("slow", "attempt 1"), ("flaky", "attempt 31"), ("hangs", "it worked for 10m")] {
        let service = Service::with(spec("lead").retry(Retry::attempts(5)), Limits::new(), lead).await;
        service.begin(task).await;
        says(service.result().await, &[result]);
    }
}

#[tokio::test(start_paused = true)]
async fn reports_beside_steps_are_made_once() {
    let mut service = Service::new(async |turn, log, _| {
        for round in 0..10 {
            turn.record_usage(Usage::call(1, 1).cost(1.0)).await?;
            turn.progress("another round").await?;
            turn.progress(format!("at {}", turn.now())).await?;
            turn.emit("token")?;
            turn.say("hello").await?;
            log.step(&turn, &format!("step {round}"), 0).await?;
            turn.sleep(format!("nap {round}"), secs(10)).await?;
        }
        Ok("done".into())
    })
    .await;
    service.begin("").await;
    pass(secs(35)).await;
    service.deploy(1).await;
    service.result().await;
    let history = service.history().await;
    let count = |name| history.iter().filter(|record| record.event().name() == name).count();
    assert_eq!(["progressed", "said", "acted"].map(count), [20, 10, 10]);
    assert_eq!(service.usage().await.cost_usd(), 10.0);
}

#[tokio::test(start_paused = true)]
async fn a_secret_in_a_steps_failure_stays_out_of_the_journal() {
    let service = Service::new(async |turn, _, _| {
        turn.keep_secret("sk-0123456789abcdefghij");
        let failing = || async { Err::<(), _>(TurnError::new("bad key sk-0123456789abcdefghij")) };
        Ok(turn.step("call", failing).await.unwrap_err().to_string())
    })
    .await;
    service.begin("").await;
    says(service.result().await, &["bad key"]);
    let history = service.history().await;
    assert!(history.iter().any(|record| matches!(record.event(), Event::StepFailed { .. })));
    assert!(!format!("{history:?}").contains("0123456789abcdefghij"));
}

#[tokio::test(start_paused = true)]
async fn equal_reports_all_count_from_a_steps_tasks_and_from_a_runner_that_returns_in_between() {
    let service = Service::new(async |turn, log, _| {
        if turn.task() == "suspends" {
            let _unread = turn.spawn_group("parts", ["a", "slow", "long"].map(job)).await?;
            turn.record_usage(Usage::unknown()).await?;
            return Ok("done".into());
        }
        for round in 0..3 {
            let elsewhere = turn.clone();
            let pay =
                || async { Ok(tokio::spawn(async move { elsewhere.record_usage(Usage::unknown()).await }).await??) };
            turn.step(format!("pay {round}"), pay).await?;
            turn.sleep(format!("nap {round}"), secs(1)).await?;
        }
        // A report beside a step is still made once.
        let beside = async { Ok(turn.record_usage(Usage::unknown()).await?) };
        tokio::try_join!(log.step(&turn, "slow", 5), beside)?;
        turn.sleep("last", secs(1)).await?;
        Ok("done".into())
    })
    .await;
    for (task, calls_so_far) in [("spawns tasks", 4), ("suspends", 8)] {
        service.begin(task).await;
        assert_eq!((service.result().await, service.usage().await.calls()), ("done".into(), calls_so_far));
    }
}

#[tokio::test(start_paused = true)]
async fn steps_that_failed_together_are_all_tried_again_by_one_retry() {
    let service = Service::new(async |turn, log, _| {
        let steps = ["a", "b", "c"].map(|name| turn.step(name, || flaky(&log, name, 1)));
        Ok(futures_util::future::try_join_all(steps).await?.concat())
    })
    .await;
    let lead = service.begin("").await;
    assert_eq!(service.result().await, "a is down");
    service.retry(lead).await.unwrap();
    assert_eq!(service.result().await, "abc");
}

#[tokio::test(start_paused = true)]
async fn what_a_failing_step_saves_inside_itself_renews_no_retries_and_loses_no_signal() {
    let service = Service::with(spec("lead").retry(Retry::attempts(3)), Limits::new(), async |turn, log, _| {
        let work = || async {
            let paid: u32 = turn.step("read", || async { Ok(turn.signal("paid").await?) }).await?;
            let heard = turn.step("hear", || async { Ok(turn.take_messages().await?.len()) }).await?;
            flaky(&log, &format!("call with {paid} and {heard}"), 99).await
        };
        turn.step("outer", work).await
    })
    .await;
    let lead = service.begin("").await;
    service.send_input(lead, "hello").await.unwrap();
    service.signal(lead, "paid", 5).await.unwrap();
    says(service.result().await, &["is down"]);
    assert_eq!(service.log.all(), ["call with 5 and 1"; 3]);
}

#[tokio::test(start_paused = true)]
async fn a_failure_that_was_built_on_stays_though_a_later_run_fails_right_after_it() {
    let mut service = Service::new(async |turn, log, version| {
        let best = turn.step("best", || flaky(&log, "B", 1)).await;
        if version == 2 {
            return Err("a bad deploy".into());
        }
        let draft = best.unwrap_or("A".into());
        turn.approve("publish", &draft).await?;
        Ok(draft)
    })
    .await;
    let lead = service.begin("").await;
    service.deploy(2).await;
    service.say_yes().await;
    assert_eq!(service.result().await, "a bad deploy");
    service.deploy(1).await;
    service.retry(lead).await.unwrap();
    assert_eq!(service.result().await, "A");
}

#[tokio::test(start_paused = true)]
async fn a_runner_that_is_run_for_each_ending_tries_its_failed_step_again() {
    let service = Service::new(async |turn, log, _| {
        turn.session().spawn(job("slow").key("child")).await?;
        Ok(turn.step("merge", || flaky(&log, "merged", 1)).await.unwrap_or("waiting".into()))
    })
    .await;
    service.begin("").await;
    assert_eq!(service.result().await, "merged");
}

#[tokio::test(start_paused = true)]
async fn a_name_inside_a_step_is_not_the_same_name_outside() {
    let service = Service::new(async |turn, log, _| {
        let later = async {
            turn.sleep("nap", secs(1)).await?;
            turn.step("outer", || turn.step("fetch", || flaky(&log, "X", 0))).await
        };
        Ok(format!(
            "{:?}",
            tokio::try_join!(biased; later, async {
                pass(ms(1)).await;
                turn.step("fetch", || flaky(&log, "Y", 0)).await
            })?
        ))
    })
    .await;
    service.begin("").await;
    assert_eq!(service.result().await, r#"("X", "Y")"#);
}

#[tokio::test(start_paused = true)]
async fn a_wake_under_a_spent_budget_pays_for_one_step_at_most() {
    let service = Service::with(spec("lead"), Limits::new().budget_calls(1), async |turn, _, _| {
        let call = || async { Ok(turn.record_usage(Usage::call(1, 1)).await?) };
        turn.step("first", call).await?;
        turn.sleep("nap", secs(1)).await?;
        for number in 0..100 {
            turn.step(number.to_string(), call).await?;
        }
        Ok("done".into())
    })
    .await;
    service.begin("").await;
    says(service.result().await, &["budget is spent"]);
    assert_eq!(service.usage().await.calls(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_step_that_the_lead_went_on_without_is_not_begun_again_and_gives_its_messages_back() {
    let service = Service::new(async |turn, log, _| {
        turn.sleep("start", secs(1)).await?;
        let slow = turn.step("slow", || async {
            log.add("begun");
            turn.take_messages().await?;
            pass(secs(60)).await;
            Ok(())
        });
        tokio::select! {
            biased;
            done = slow => done?,
            late = turn.sleep("deadline", secs(5)) => late?,
        }
        let heard = turn.wait_for("next").message().await?;
        turn.sleep("later", secs(1)).await?;
        Ok(format!("{heard:?}"))
    })
    .await;
    let lead = service.begin("").await;
    service.send_input(lead, "hello").await.unwrap();
    says(service.result().await, &["hello"]);
    assert_eq!(service.log.all(), ["begun"]);
}

#[tokio::test(start_paused = true)]
async fn a_try_that_times_out_cancels_its_children() {
    let service = Service::with(spec("lead").retry(Retry::attempts(2)), Limits::new(), async |turn, _, _| {
        let call = || async { Ok(turn.call("child", job("long")).await?) };
        turn.step("call", call).timeout(secs(if turn.attempt() == 1 { 5 } else { 90 })).await
    })
    .await;
    service.begin("").await;
    assert_eq!(service.result().await, "long");
    assert_eq!(service.tree().await, [Status::Completed, Status::Cancelled, Status::Completed]);
}

#[tokio::test(start_paused = true)]
async fn a_group_that_a_spent_budget_refused_is_refused_again_under_a_larger_one() {
    let mut service = Service::with(spec("lead"), Limits::new().budget_calls(1), async |turn, _, _| {
        turn.record_usage(Usage::call(1, 1)).await?;
        let draft = turn.call::<String>("write", job("by a child")).await.unwrap_or_else(|_| "by hand".into());
        turn.approve("publish", &draft).await?;
        Ok(draft)
    })
    .await;
    service.begin("").await;
    service.rig.root = Root::new("test").limits(Limits::new().budget_calls(100));
    service.deploy(1).await;
    service.say_yes().await;
    assert_eq!(service.result().await, "by hand");
}

#[tokio::test(start_paused = true)]
async fn an_output_that_new_code_cannot_read_blocks_and_one_that_never_fitted_does_not() {
    let mut service = Service::new(async |turn, _, version| {
        let never = turn.call("never", AgentType::<u32, bool>::new("worker").call(&7)).await.is_ok();
        let fits = match version {
            2 => turn.call("count", AgentType::<u32, bool>::new("worker").call(&7)).await.is_ok(),
            _ => turn.call("count", AgentType::<u32, u32>::new("worker").call(&7)).await.is_ok(),
        };
        turn.approve("publish", "draft").await?;
        Ok(format!("{never} {fits}"))
    })
    .await;
    let lead = service.begin("").await;
    service.deploy(2).await;
    service.say_yes().await;
    says(service.why_blocked(lead).await, &["the group \"count\"", "cannot read"]);
    service.deploy(3).await;
    assert_eq!(service.result().await, "false true");
}

#[tokio::test(start_paused = true)]
async fn a_larger_budget_revives_a_lead_that_failed_for_several_refused_groups() {
    for task in ["at once", "in pipelines"] {
        let mut service = Service::with(spec("lead"), Limits::new().budget_calls(1), async |turn, log, _| {
            turn.step("pay", || async { Ok(turn.record_usage(Usage::call(1, 1)).await?) }).await?;
            let (turn, log) = (&turn, &log);
            let pipeline = async |number: u64| {
                if turn.task() == "in pipelines" {
                    log.step(turn, &format!("first {number}"), number).await?;
                }
                Ok::<_, TurnError>(turn.call::<String>(format!("second {number}"), job("x")).await?)
            };
            let results = match turn.task() {
                "at once" => futures_util::future::try_join_all([1, 2, 3].map(pipeline)).await,
                _ => futures_util::future::join_all([1, 2, 3].map(pipeline)).await.into_iter().collect(),
            };
            Ok(results?.concat())
        })
        .await;
        service.begin(task).await;
        says(service.result().await, &["budget is spent"]);
        service.rig.root = Root::new("test").limits(Limits::new().budget_calls(100));
        service.deploy(1).await;
        assert_eq!(service.result().await, "xxx", "{task}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_retry_that_mends_a_child_makes_the_calls_that_its_failure_had_dropped() {
    let service = Service::with(spec("lead").member(spec("lead")), Limits::new(), async |turn, log, _| {
        if turn.task() == "child" {
            pass(secs(600)).await;
            return flaky(&log, "child", 1).await;
        }
        let both = tokio::try_join!(
            turn.call::<String>("child", Spawn::new("lead", "child").timeout(secs(3600))),
            turn.approve("go", "draft")
        );
        if both.is_err() {
            turn.step("clean up", || flaky(&log, "clean up", 9)).await?;
        }
        Ok(both?.0)
    })
    .await;
    let lead = service.begin("").await;
    assert_eq!(service.result().await, "clean up is down");
    service.retry(lead).await.unwrap();
    pass(secs(400)).await;
    service.say_yes().await;
    assert_eq!(service.result().await, "child");
}

#[test]
fn a_spent_budget_is_known_through_anyhow() {
    let error = TurnError::from(anyhow::Error::from(Error::BudgetExhausted));
    assert_eq!(error, TurnError::new(Error::BudgetExhausted).stop_reason(StopReason::BudgetExhausted));
}
