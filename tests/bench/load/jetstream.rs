//! A post's payload to JetStream, as many at once as wrk has connections.

use std::time::{Duration, Instant};

use anyhow::Result;
use async_nats::jetstream::{self, stream};
use futures_util::future::try_join_all;
use serde_json::{Value, json};

use crate::{PAYLOAD, WINDOW};

#[tokio::main(flavor = "current_thread")]
pub async fn measure(address: &str, time: Duration) -> Result<Value> {
    let context = jetstream::new(async_nats::connect(address).await?);
    context.create_stream(stream::Config { name: "bare".into(), num_replicas: 3, ..Default::default() }).await?;
    let began = Instant::now();
    let publish = async || {
        let mut count = 0u64;
        while began.elapsed() < time {
            context.publish("bare", PAYLOAD.into()).await?.await?;
            count += 1;
        }
        anyhow::Ok(count)
    };
    let count: u64 = try_join_all((0..WINDOW).map(|_| publish())).await?.into_iter().sum();
    Ok(json!({ "accepted": count, "answered": count, "seconds": began.elapsed().as_secs_f64() }))
}
