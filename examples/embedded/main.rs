//! A network inside a program of your own: `cargo run --release --example embedded [PORT [DATA_DIR]]`.

use modhost::Network;
use serde_json::json;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let mut arguments = std::env::args().skip(1);
    let port = arguments.next().map_or(Ok(8700), |port| port.parse())?;
    let data_dir = arguments.next().unwrap_or("modhost-data".into());

    let network = Network::new("embedded")
        .load_mod("workspace.messaging", json!({ "default_channels": ["general", "tasks"] }))
        .load_mod("task_tracker", json!({ "notify_channel": "tasks" }))
        .port(port)
        .data_dir(data_dir)
        .start()
        .await?;

    if let Some(address) = network.address() {
        println!("listening on http://{address}");
    }
    network.serve_until(async { _ = tokio::signal::ctrl_c().await }).await
}
