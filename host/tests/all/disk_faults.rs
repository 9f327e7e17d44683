//! The real gateway over a disk that is slow or fails.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, ensure};
use modhost::Network;
use modhost::event::{Code, Draft, Json};
use modhost::gateway::ports::{Direction, Key, KeyRange, Store, Visit, Write};
use modhost::store::MemoryStore;
use serde_json::json;
use tokio::time::timeout;

use crate::library::{polled_names, post, register, start};

#[derive(Default)]
struct Disk {
    store: MemoryStore,
    is_stalled: AtomicBool,
    is_broken: AtomicBool,
    /// The rows whose keys hold this cannot be read.
    damaged: Mutex<Option<&'static str>>,
}

impl Store for Disk {
    fn get(&self, key: &Key) -> Result<Option<Vec<u8>>> {
        let damaged = *self.damaged.lock().unwrap();
        ensure!(
            damaged.is_none_or(|part| !String::from_utf8_lossy(key.as_bytes()).contains(part)),
            "a block is damaged"
        );
        self.store.get(key)
    }

    fn scan(&self, range: &KeyRange, direction: Direction, visit: &mut Visit) -> Result<()> {
        self.store.scan(range, direction, visit)
    }

    fn commit(&self, writes: &[Write]) -> Result<()> {
        while self.is_stalled.load(Ordering::SeqCst) {
            std::thread::sleep(Duration::from_millis(1));
        }
        ensure!(!self.is_broken.load(Ordering::SeqCst), "the disk broke");
        self.store.commit(writes)
    }
}

#[tokio::test]
async fn nothing_is_answered_delivered_or_read_before_its_commit() {
    let (folder, disk) = (tempfile::tempdir().unwrap(), Arc::new(Disk::default()));
    let network = start(Network::new("slow").store(disk.clone()), &folder).await;
    let gateway = network.gateway();
    let (author, watcher) = (register(gateway, "author").await, register(gateway, "watcher").await);

    disk.is_stalled.store(true, Ordering::SeqCst);
    let mut written = Box::pin(gateway.send_all(&author, vec![post("TODO: wait")]));
    let mut read = Box::pin(gateway.send_all(&watcher, vec![Draft::new("task_tracker.list", Json::of(&json!({})))]));
    let moment = Duration::from_millis(200);
    let early = (timeout(moment, &mut written).await.is_ok(), timeout(moment, &mut read).await.is_ok());
    let delivered_early = polled_names(gateway, &watcher).await;
    disk.is_stalled.store(false, Ordering::SeqCst);
    assert_eq!((early, delivered_early), ((false, false), Vec::new()));

    assert!(written.await.unwrap()[0].is_ok());
    let listing = read.await.unwrap().remove(0).unwrap().answer.unwrap().data.unwrap();
    assert_eq!(listing.to_value().unwrap()["tasks"][0]["description"], "wait");
    assert_eq!(polled_names(gateway, &watcher).await.len(), 2);
}

#[tokio::test]
async fn a_failed_commit_is_an_unknown_outcome_and_stops_the_network() {
    let (folder, disk) = (tempfile::tempdir().unwrap(), Arc::new(Disk::default()));
    let network = start(Network::new("failing").store(disk.clone()), &folder).await;
    let gateway = network.gateway().clone();
    let (author, watcher) = (register(&gateway, "author").await, register(&gateway, "watcher").await);
    gateway.send(&author, post("kept")).await.unwrap();

    disk.is_broken.store(true, Ordering::SeqCst);
    assert_eq!(gateway.send(&author, post("lost")).await.unwrap_err().code, Code::OutcomeUnknown);
    let stopped = network.serve_until(std::future::pending()).await;
    assert!(format!("{:#}", stopped.unwrap_err()).contains("the disk broke"));
    assert_eq!(gateway.send(&author, post("late")).await.unwrap_err().code, Code::Stopping);
    assert_eq!(polled_names(&gateway, &watcher).await.len(), 1);
}

#[tokio::test]
async fn a_failed_read_undoes_the_whole_event_and_is_not_blamed_on_a_mod() {
    let (folder, disk) = (tempfile::tempdir().unwrap(), Arc::new(Disk::default()));
    let network = start(Network::new("damaged").store(disk.clone()), &folder).await;
    let gateway = network.gateway().clone();
    let (author, watcher) = (register(&gateway, "author").await, register(&gateway, "watcher").await);

    // Messaging's count is read by an intercept, and the tracker's by a listener of an emitted event.
    for row in ["count", "last"] {
        *disk.damaged.lock().unwrap() = Some(row);
        assert_eq!(gateway.send(&author, post("TODO: lost")).await.unwrap_err().code, Code::StorageFailed, "{row}");
    }
    *disk.damaged.lock().unwrap() = None;
    gateway.send(&author, post("TODO: kept")).await.unwrap();
    assert_eq!(polled_names(&gateway, &watcher).await, ["thread.channel_message.notification", "task.created"]);

    // An engine that has failed for good refuses reads too, and no event would get as far as a commit.
    *disk.damaged.lock().unwrap() = Some("");
    disk.is_broken.store(true, Ordering::SeqCst);
    gateway.send(&author, post("lost")).await.unwrap_err();
    let stopped = timeout(Duration::from_secs(20), network.serve_until(std::future::pending())).await.unwrap();
    assert!(format!("{:#}", stopped.unwrap_err()).contains("the disk broke"));
}
