use modhost::event::{Draft, Json};
use modhost::gateway::Gateway;
use modhost::gateway::identity::{Caller, Registration};
use modhost::{Network, Running};
use serde_json::json;

pub async fn start(network: Network, folder: &tempfile::TempDir) -> Running {
    let network = network.load_mod("workspace.messaging", json!({})).load_mod("task_tracker", json!({}));
    network.port(0).data_dir(folder.path()).start().await.unwrap()
}

/// `make soak` multiplies them.
pub fn rounds(usual: usize) -> usize {
    usual * std::env::var("SOAK").map_or(1, |times| times.parse().unwrap())
}

pub async fn register(gateway: &Gateway, id: &str) -> Caller {
    gateway.register(Registration::new(id)).await.unwrap().caller
}

pub fn post(text: &str) -> Draft {
    Draft::new("thread.channel_message.post", Json::of(&json!({ "channel": "general", "content": { "text": text } })))
}

pub async fn polled_names(gateway: &Gateway, agent: &Caller) -> Vec<String> {
    gateway.poll(agent).await.unwrap().iter().map(|record| record.event.name.to_string()).collect()
}

#[tokio::test]
async fn a_program_runs_a_network_stops_it_and_runs_it_again() {
    let folder = tempfile::tempdir().unwrap();
    let network = start(Network::new("first"), &folder).await;
    let (author, _) = (register(network.gateway(), "author").await, register(network.gateway(), "watcher").await);
    network.gateway().send(&author, post("TODO: ship it")).await.unwrap();
    network.stop().await.unwrap();

    let network = start(Network::new("second"), &folder).await;
    let watcher = register(network.gateway(), "watcher").await;
    assert_eq!(
        polled_names(network.gateway(), &watcher).await,
        ["thread.channel_message.notification", "task.created"]
    );
}

#[tokio::test]
async fn a_mod_that_is_not_there_stops_the_start() {
    let folder = tempfile::tempdir().unwrap();
    let started =
        Network::new("broken").load_mod("mods/absent.wasm", json!({})).port(0).data_dir(folder.path()).start().await;
    assert!(format!("{:#}", started.err().unwrap()).contains("the mod absent cannot load"));
}
