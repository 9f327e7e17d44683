//! The real gateway over a disk that loses, at a random moment, all that it has not synced.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use futures_util::future::join_all;
use modhost::config::Config;
use modhost::event::{Draft, Json};
use modhost::gateway::identity::Registration;
use modhost::gateway::ports::{Direction, DiskSpace, Files, Key, KeyRange, Ports, Space, Store, Visit, Write};
use modhost::gateway::{Gateway, Progress, backup};
use modhost::sandbox::Wasmtime;
use modhost::store::{FileFolder, MemoryStore};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::json;

use crate::library::{post, rounds};

const NETWORK: &str = "network: {name: power, mods: [{name: workspace.messaging}, {name: task_tracker}]}";

struct Disk {
    /// What reads see, and what outlasts the cut.
    cache: MemoryStore,
    platter: Arc<MemoryStore>,
    files: FileFolder,
    unsynced_files: Mutex<BTreeSet<String>>,
    steps_until_cut: AtomicI64,
}

impl Disk {
    fn power_up(platter: &Arc<MemoryStore>, folder: &Path) -> Arc<Self> {
        let cache = MemoryStore::default();
        for space in Space::ALL {
            let mut copy = |key: &[u8], value: &[u8]| {
                cache.commit(&[(&Key::from_bytes(key).unwrap(), Some(value))]).map(ControlFlow::Continue)
            };
            platter.scan(&KeyRange::space(space), Direction::Ascending, &mut copy).unwrap();
        }
        let files = FileFolder::open(folder).unwrap();
        Arc::new(Self {
            cache,
            platter: Arc::clone(platter),
            files,
            unsynced_files: Mutex::default(),
            steps_until_cut: i64::MAX.into(),
        })
    }

    fn step(&self) -> io::Result<()> {
        if self.steps_until_cut.fetch_sub(1, Ordering::SeqCst) > 0 {
            Ok(())
        } else {
            Err(io::Error::other("the power is off"))
        }
    }

    fn lose_unsynced_files(&self) {
        self.unsynced_files.lock().unwrap().iter().for_each(|name| self.files.remove(name).unwrap());
    }
}

impl Store for Disk {
    fn get(&self, key: &Key) -> Result<Option<Vec<u8>>> {
        self.cache.get(key)
    }

    fn scan(&self, range: &KeyRange, direction: Direction, visit: &mut Visit) -> Result<()> {
        self.cache.scan(range, direction, visit)
    }

    fn commit(&self, writes: &[Write]) -> Result<()> {
        self.write(writes)?;
        // Time enough for a reply that did not wait for the sync to get out.
        std::thread::sleep(std::time::Duration::from_micros(300));
        self.step()?;
        self.platter.commit(writes)?;
        Ok(self.step()?)
    }

    fn write(&self, writes: &[Write]) -> Result<()> {
        self.step()?;
        self.cache.commit(writes)
    }
}

impl Files for Disk {
    fn append(&self, name: &str) -> io::Result<File> {
        self.unsynced_files.lock().unwrap().insert(name.into());
        self.files.append(name)
    }

    fn open(&self, name: &str) -> io::Result<File> {
        self.files.open(name)
    }

    fn is_here(&self, name: &str) -> bool {
        self.files.is_here(name)
    }

    fn sync(&self, names: &[&str]) -> io::Result<()> {
        self.step().map(|()| self.unsynced_files.lock().unwrap().retain(|name| !names.contains(&name.as_str())))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.files.remove(name)
    }

    fn list(&self) -> io::Result<Vec<String>> {
        self.files.list()
    }

    fn space(&self) -> io::Result<DiskSpace> {
        self.files.space()
    }
}

/// Until the power goes. Its next run starts with the one that got no answer.
async fn keep_sending(gateway: &Gateway, secret: &str, acknowledged: &mut usize) {
    let sender = &gateway.authenticate_secret(secret).await.unwrap();
    let upload = json!({ "filename": "a.txt", "mime_type": "text/plain", "file_size": 2, "file_content": "aGk=" });
    loop {
        let id = format!("{} {acknowledged}", sender.id);
        let draft = if *acknowledged % 4 == 3 {
            Draft::new("thread.file.upload", Json::of(&upload))
        } else {
            post(&format!("TODO: {id}"))
        };
        if gateway.send(sender, Draft { id: Some(id.into()), ..draft }).await.is_err() {
            return;
        }
        *acknowledged += 1;
    }
}

#[tokio::test]
async fn a_power_cut_loses_nothing_that_was_acknowledged_and_leaves_nothing_in_half() {
    let (folder, platter, mut chance) = (tempfile::tempdir().unwrap(), Arc::default(), StdRng::seed_from_u64(1));
    let (config, sandbox) =
        (Config::parse(NETWORK.as_bytes(), "", folder.path()).unwrap(), Arc::new(Wasmtime::for_user().unwrap()));
    let (mut acknowledged, mut secrets) = ([0; 4], Vec::new());
    // Each round verifies all that came before it.
    for _ in 0..rounds(20).min(300) {
        let disk = Disk::power_up(&platter, &folder.path().join("blobs"));
        let code = Arc::new(FileFolder::open(&folder.path().join("mods")).unwrap());
        let ports = Ports { store: disk.clone(), blobs: disk.clone(), code, sandbox: sandbox.clone(), cluster: None };
        let gateway = Gateway::open(ports.clone(), config.options(&[], folder.path())).unwrap();
        gateway.start_mods(Some(config.filed(&*sandbox).unwrap())).await.unwrap();

        // Each sender's one unanswered event may be there too.
        let (uploads, all) =
            (acknowledged.iter().map(|count| count / 4).sum::<usize>(), acknowledged.iter().sum::<usize>());
        let blobs = backup::verify(&ports, &Progress::default()).unwrap().blobs as usize;
        let tasks = gateway
            .mod_state("task_tracker", "last", None, 1)
            .unwrap()
            .0
            .pop()
            .map_or(0, |(_, last)| last.parse().unwrap());
        assert!(
            blobs >= uploads && tasks >= all - uploads && blobs + tasks <= all + 4,
            "{blobs} and {tasks} of {acknowledged:?}"
        );

        for id in ["a", "b", "c", "d"].into_iter().skip(secrets.len()) {
            secrets.push(gateway.register(Registration::new(id)).await.unwrap().secret);
        }
        disk.steps_until_cut.store(chance.random_range(0..60), Ordering::SeqCst);
        join_all(secrets.iter().zip(&mut acknowledged).map(|(secret, count)| keep_sending(&gateway, secret, count)))
            .await;
        assert!(gateway.stop().is_err());
        disk.lose_unsynced_files();
    }
    assert!(acknowledged.iter().all(|count| *count > 20));
}
