//! Other workers on a store with leases, that join, pause, lose their way to the store, leave and die.

use std::time::Duration;

use super::{
    World,
    host::kill,
    link::{LEASE, Link, OUTAGES, Outage},
    runner::specs,
};
use crate::{MemoryStore, Runtime, RuntimeBuilder};

pub struct Workers {
    world: World,
    store: MemoryStore,
    /// The host's link, which has outages too.
    pub hosts_link: Link,
    running: Vec<Worker>,
}

struct Worker {
    link: Link,
    runtime: Runtime,
}

impl Workers {
    pub async fn start(world: &World) -> Self {
        let store = MemoryStore::with_lease(LEASE);
        let mut workers =
            Self { world: world.clone(), hosts_link: Link::new(&store, world), store, running: Vec::new() };
        for _ in 0..2 {
            workers.join().await;
        }
        workers
    }

    async fn join(&mut self) {
        let link = Link::new(&self.store, &self.world);
        let builder = Runtime::builder().store(link.clone()).default_runner(self.world.clone());
        let builder = specs().into_iter().fold(builder, RuntimeBuilder::declare).capacity(1 + self.world.below(3));
        let runtime = builder.start().await.unwrap();
        self.running.push(Worker { link, runtime });
    }

    pub async fn storm(&mut self) {
        let world = self.world.clone();
        let outage = world.pick(OUTAGES).unwrap();
        let length = LEASE * 2 / [1, 2, 4, 20, 400][world.below(5)];
        let Some(chosen) = world.pick(0..self.running.len()) else { return self.join().await };
        match world.below(16) {
            0 | 1 => self.running[chosen].link.break_for(outage, length),
            2 => self.hosts_link.break_for(outage, length),
            3 => {
                // A process that dies does not say so.
                let Worker { link, runtime } = self.running.remove(chosen);
                link.break_for(Outage::Away, Duration::from_secs(86_400));
                kill(&runtime.actor());
            }
            4 => {
                let _ = self.running.remove(chosen).runtime.shutdown_within(world.time()).await;
            }
            5 => self.join().await,
            _ => {}
        }
    }

    /// Lets every outage, and every lease that it cost, run out.
    pub async fn calm_down(&self) {
        tokio::time::sleep(LEASE * 3).await;
    }

    pub async fn stop(self) {
        for Worker { runtime, .. } in self.running {
            assert_eq!(runtime.held_slots_and_guards(), 0, "a turn or a share of the capacity is left");
            runtime.shutdown().await.unwrap();
        }
    }
}
