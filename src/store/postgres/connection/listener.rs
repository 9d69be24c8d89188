//! The connection that listens for hints that there is mail.
//!
//! A hint is a `NOTIFY` with the id of the worker that it is for, or with no id if it is for all. Behind a pooler in
//! transaction mode no hint arrives, and nothing says so. To find that out, the listener sends itself a probe.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep, timeout},
};
use tokio_postgres::{AsyncMessage, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::pool::{Connections, TimeLimit};
use crate::WorkerId;

const RECONNECT_PAUSE: Duration = Duration::from_millis(500);
/// How long a probe may take to arrive.
const PROBE_TIMEOUT: Duration = Duration::from_millis(500);
const PROBE_EVERY: Duration = Duration::from_secs(10);
/// How often the doorbell is rung while hints do not arrive, so that workers poll all the same.
const RING_EVERY: Duration = Duration::from_millis(50);

pub struct HintListener {
    pub config: Config,
    pub tls: MakeRustlsConnect,
    pub connections: Arc<Connections>,
    pub doorbell: watch::Sender<()>,
    /// The workers that joined through this store. A hint for any other worker is ignored.
    pub workers: Arc<Mutex<BTreeSet<WorkerId>>>,
}

/// Why a listening connection was given up.
enum ListeningEnd {
    Closed,
    ProbeNotHeard,
}

impl HintListener {
    pub async fn run(self) {
        loop {
            match self.listen().await {
                ListeningEnd::Closed => sleep(RECONNECT_PAUSE).await,
                ListeningEnd::ProbeNotHeard => self.ring_for(PROBE_EVERY).await,
            }
        }
    }

    async fn ring_for(&self, time: Duration) {
        let until = Instant::now() + time;
        while Instant::now() < until {
            self.doorbell.send_replace(());
            sleep(RING_EVERY).await;
        }
    }

    async fn listen(&self) -> ListeningEnd {
        let connected = timeout(PROBE_EVERY, self.config.connect(self.tls.clone())).await;
        let Ok(Ok((client, mut connection))) = connected else { return ListeningEnd::Closed };
        // Other listeners take the probe for a hint to a worker that is not theirs.
        let probe = WorkerId::generate();
        let probe_heard = Notify::new();
        let receive = async {
            while let Some(Ok(message)) = std::future::poll_fn(|cx| connection.poll_message(cx)).await {
                let AsyncMessage::Notification(hint) = message else { continue };
                match hint.payload().parse::<WorkerId>() {
                    Ok(worker) if worker == probe => probe_heard.notify_one(),
                    Ok(worker) if !self.workers.lock().contains(&worker) => {}
                    _ => self.doorbell.send_replace(()),
                }
            }
            ListeningEnd::Closed
        };
        let send_probes = async {
            let _ = timeout(PROBE_EVERY, client.batch_execute("LISTEN subagents")).await;
            // This ring brings a poll, which finds the mail that was sent while nobody listened.
            self.doorbell.send_replace(());
            loop {
                let is_sent = self.send_hint(probe).await;
                if is_sent && timeout(PROBE_TIMEOUT, probe_heard.notified()).await.is_err() {
                    return ListeningEnd::ProbeNotHeard;
                }
                sleep(PROBE_EVERY).await;
            }
        };
        tokio::select! {
            biased;
            end = receive => end,
            end = send_probes => end,
        }
    }

    /// Says whether the hint was sent.
    async fn send_hint(&self, worker: WorkerId) -> bool {
        let sql = "SELECT pg_notify('subagents', $1)";
        self.connections.query(TimeLimit::Short, sql, &[&worker.to_string().as_str()]).await.is_ok()
    }
}
