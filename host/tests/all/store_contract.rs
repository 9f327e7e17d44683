//! What the gateway relies on, held against every store.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use modhost::gateway::ports::{Direction, Key, KeyRange, Space, Store};
use modhost::store::{Engine, MemoryStore};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

type Entries = Vec<(Vec<u8>, Vec<u8>)>;

fn scan(store: &dyn Store, range: &KeyRange, direction: Direction, limit: usize) -> Entries {
    let mut found = Vec::new();
    let mut visit = |key: &[u8], value: &[u8]| {
        found.push((key.to_vec(), value.to_vec()));
        Ok(if found.len() == limit { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    };
    store.scan(range, direction, &mut visit).unwrap();
    found
}

fn random_key(chance: &mut StdRng, space: Space) -> Key {
    let bytes: Vec<u8> = (0..chance.random_range(0..4)).map(|_| [0, 1, b'a', 255][chance.random_range(0..4)]).collect();
    Key::new(space, &[&bytes])
}

/// `reopen` gives the same data anew, after the last handle to it has gone.
fn agrees_with_a_model(reopen: impl Fn() -> Arc<dyn Store>) {
    let (mut chance, mut model) = (StdRng::seed_from_u64(1), BTreeMap::<Key, Vec<u8>>::new());
    let random_space = |chance: &mut StdRng| Space::ALL[chance.random_range(0..Space::ALL.len())];
    for _ in 0..3 {
        let store = reopen();
        for space in Space::ALL {
            let expected = model.iter().filter(|(key, _)| key.space() == space);
            let expected: Entries = expected.map(|(key, value)| (key.as_bytes().to_vec(), value.clone())).collect();
            assert_eq!(scan(&*store, &KeyRange::space(space), Direction::Ascending, usize::MAX), expected);
        }
        for _ in 0..100 {
            let mut writes = BTreeMap::new();
            for _ in 0..chance.random_range(0..12) {
                let space = random_space(&mut chance);
                let value = chance.random_bool(0.7).then(|| vec![chance.random::<u8>(); chance.random_range(0..40)]);
                writes.insert(random_key(&mut chance, space), value);
            }
            store.commit(&writes.iter().map(|(key, value)| (key, value.as_deref())).collect::<Vec<_>>()).unwrap();
            for (key, value) in writes {
                assert_eq!(store.get(&key).unwrap(), value);
                model.remove(&key);
                model.extend(value.map(|value| (key, value)));
            }

            let space = random_space(&mut chance);
            let range = KeyRange { start: random_key(&mut chance, space), end: random_key(&mut chance, space) };
            let within = model.iter().filter(|(key, _)| range.start <= **key && **key < range.end);
            let within = within.map(|(key, value)| (key.as_bytes().to_vec(), value.clone()));
            assert_eq!(scan(&*store, &range, Direction::Ascending, 5), within.clone().take(5).collect::<Entries>());
            assert_eq!(scan(&*store, &range, Direction::Descending, 5), within.rev().take(5).collect::<Entries>());
        }
    }
}

fn keeps_the_largest_key_and_value(reopen: impl Fn() -> Arc<dyn Store>) {
    let key = Key::new(Space::State, &[&[7; 4], &vec![b'k'; modhost::limits::STATE_KEY_BYTES]]);
    let value: Vec<u8> = (0..modhost::limits::STATE_VALUE_BYTES).map(|at| (at % 251) as u8).collect();
    reopen().commit(&[(&key, Some(&value))]).unwrap();
    assert!(reopen().get(&key).unwrap() == Some(value));
}

fn passes_on_a_visitors_error(reopen: impl Fn() -> Arc<dyn Store>) {
    let store = reopen();
    store.commit(&[(&Key::new(Space::Log, &[b"a"]), Some(b""))]).unwrap();
    let scanned = store.scan(&KeyRange::space(Space::Log), Direction::Ascending, &mut |_, _| anyhow::bail!("damaged"));
    assert_eq!(scanned.unwrap_err().to_string(), "damaged");
}

fn on_disk(engine: Engine) -> impl Fn() -> Arc<dyn Store> {
    let folder = tempfile::tempdir().unwrap();
    move || engine.open(folder.path()).unwrap()
}

fn in_memory() -> impl Fn() -> Arc<dyn Store> {
    let store = Arc::new(MemoryStore::default());
    move || store.clone()
}

macro_rules! for_every_store {
    ($($test:ident),+) => {$(
        mod $test {
            use super::*;

            #[test]
            fn fjall() {
                $test(on_disk(Engine::Fjall));
            }

            #[test]
            fn sled() {
                $test(on_disk(Engine::Sled));
            }

            #[test]
            fn memory() {
                $test(in_memory());
            }
        }
    )+};
}

for_every_store!(agrees_with_a_model, keeps_the_largest_key_and_value, passes_on_a_visitors_error);
