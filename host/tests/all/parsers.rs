//! Seeded mutations of sound input, for each parser that the host has of its own.

use std::path::Path;

use modhost::Network;
use modhost::config::Config;
use modhost::event::{Json, Pattern, Target, check_agent_id, check_event_name};
use modhost::gateway::mods::{Endpoint, Hosts};
use modhost::gateway::{backup, commit};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::Value;

use crate::library::{post, register, rounds, start};

const SPLICES: [&str; 20] = [
    "",
    "\0",
    "\n",
    "\r",
    " ",
    "\"",
    "\\",
    "[",
    "]",
    "{",
    "}",
    ":",
    ".",
    "*",
    "${",
    "$",
    "é",
    "🙂",
    "&a *a",
    "99999999999999999999",
];

fn mutants(sound: &[u8], count: usize) -> impl Iterator<Item = Vec<u8>> {
    let mut chance = StdRng::seed_from_u64(1);
    (0..rounds(count)).map(move |_| {
        let mut mutant = sound.to_vec();
        for _ in 0..chance.random_range(1..4) {
            let (at, byte) = (chance.random_range(0..=mutant.len()), [chance.random()]);
            let splice = if chance.random() { SPLICES.choose(&mut chance).unwrap().as_bytes() } else { &byte };
            mutant.splice(at..mutant.len().min(at + chance.random_range(0..3)), splice.iter().copied());
        }
        mutant
    })
}

fn texts(sound: &str) -> impl Iterator<Item = String> {
    mutants(sound.as_bytes(), 5_000).map(|mutant| String::from_utf8_lossy(&mutant).into_owned())
}

#[test]
fn json_is_taken_if_a_full_parser_takes_it_and_keeps_its_meaning() {
    for text in texts("{\"a\": [1, {\"b\": \"x\\\"[\\\\\"}],\n\"c\": null}") {
        if let Ok(value @ Value::Object(_)) = serde_json::from_str(&text) {
            let taken = Json::from_mod(text).unwrap();
            assert!(taken.to_value().unwrap() == value && !taken.as_str().contains(['\n', '\r']));
        } else if let Ok(taken) = Json::from_mod(text) {
            assert!(serde_json::from_str::<serde::de::IgnoredAny>(taken.as_str()).is_ok());
        }
    }
}

#[test]
fn a_name_that_is_taken_is_matched_by_itself_and_an_id_is_a_target() {
    for text in texts("channel.message.posted") {
        assert!(check_event_name(&text).is_err() || Pattern::new(&text).unwrap().matches(&text));
        assert!(check_agent_id(&text).is_err() || Target::parse(&text) == Target::Agent(&text));
    }
}

#[test]
fn no_spelling_of_a_host_escapes_its_grant() {
    let hosts = Hosts::parse(&["*.example.com".into()]).unwrap();
    for text in texts("https://api.example.com:443/a?b#c").chain(texts("http://[::1]:80")) {
        if let Ok(endpoint) = Endpoint::parse(&text) {
            assert!(!hosts.covers(&endpoint) || endpoint.host.ends_with(".example.com"), "{text}");
            assert!(!hosts.allows(&endpoint, [127, 0, 0, 1].into()), "{text}");
        }
    }
}

#[test]
fn a_broken_network_file_is_read_or_named_in_the_error() {
    let sound = "network:\n  name: a\n  transports: [{type: http, config: {port: '${NO_SUCH_PORT}'}}]\n  storage: {retention: {max_age: 1d, max_size: 1GB}}\n  mods:\n    - {name: a.b, grants: {hosts: [a]}}\n";
    for mutant in
        mutants(sound.as_bytes(), 2_000).chain(mutants(sound.replace("${NO_SUCH_PORT}", "1").as_bytes(), 2_000))
    {
        if let Err(error) = Config::parse(&mutant, "the file", Path::new("")) {
            assert!(error.to_string().starts_with("the file: "), "{error}");
        }
    }
}

#[tokio::test]
async fn a_changed_backup_is_refused_and_no_stored_form_is_trusted_with_memory() {
    let folder = tempfile::tempdir().unwrap();
    let (network, mut sound) = (start(Network::new("fuzzed"), &folder).await, Vec::new());
    let (gateway, sender) = (network.gateway(), register(network.gateway(), "author").await);
    let seq = gateway.send(&sender, post("TODO: fuzz")).await.unwrap().seq.unwrap();
    gateway.back_up(&mut sound, tempfile::tempfile().unwrap()).unwrap();
    let body = |backup: &[u8]| {
        zstd::decode_all(&backup[backup.iter().position(|byte| *byte == b'\n').unwrap() + 1..]).unwrap()
    };
    for mutant in mutants(&sound, 1_000).filter(|mutant| backup::check_whole(&mutant[..]).is_ok()) {
        assert_eq!(body(&mutant), body(&sound));
    }
    let block = postcard::to_vec(&gateway.logged(seq).unwrap()).unwrap();
    for records in mutants(&block, 5_000).filter_map(|mutant| commit::log::decode(&mutant).ok()) {
        assert!(records.iter().map(|record| record.weight()).sum::<usize>() < 100 * block.len());
    }
}
