//! One publisher and many subscribers. The same client serves both servers: it only counts marks in the bytes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::Semaphore;

use crate::{PAYLOAD, WINDOW};

const STREAMS: usize = 1_000;
const BATCHES_IN_FLIGHT: usize = 2;

/// The request that subscribes, and the one that publishes a batch.
fn requests(secret: &str) -> (String, String) {
    if secret == "redis" {
        let publish = format!("*3\r\n$7\r\nPUBLISH\r\n$7\r\ngeneral\r\n${}\r\n{PAYLOAD}\r\n", PAYLOAD.len());
        return ("SUBSCRIBE general\r\n".into(), publish.repeat(WINDOW));
    }
    let headers = format!("HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {secret}\r\n");
    let posts =
        vec![format!(r#"{{"event_name":"thread.channel_message.post","payload":{PAYLOAD}}}"#); WINDOW].join(",");
    (
        format!("GET /v1/events?pattern=channel.message.posted {headers}Accept: text/event-stream\r\n\r\n"),
        format!("POST /v1/events {headers}Content-Length: {}\r\n\r\n[{posts}]", posts.len() + 2),
    )
}

#[tokio::main(flavor = "current_thread")]
pub async fn measure(address: &str, secret: &str, time: Duration) -> Result<Value> {
    let ((subscribe, publish), batch) = (requests(secret), STREAMS * WINDOW);
    let room = Arc::new(Semaphore::new(BATCHES_IN_FLIGHT * batch));
    for _ in 0..STREAMS {
        let (mut stream, mut buffer, room) = (TcpStream::connect(address).await?, vec![0; 64 << 10], Arc::clone(&room));
        stream.write_all(subscribe.as_bytes()).await?;
        ensure!(stream.read(&mut buffer).await? > 0, "a subscription was refused");
        tokio::spawn(async move {
            while let Ok(read @ 1..) = stream.read(&mut buffer).await {
                let marks =
                    |run: &[u8]| usize::from(run.iter().fold(0u8, |count, byte| count + u8::from(*byte == b'~')));
                room.add_permits(buffer[..read].chunks(224).map(marks).sum());
            }
        });
    }
    let (mut replies, mut publisher) = TcpStream::connect(address).await?.into_split();
    tokio::spawn(async move { tokio::io::copy(&mut replies, &mut tokio::io::sink()).await });
    let (began, mut sent) = (Instant::now(), 0);
    while began.elapsed() < time {
        room.acquire_many(batch as u32).await?.forget();
        publisher.write_all(publish.as_bytes()).await?;
        sent += batch;
    }
    tokio::time::timeout(time, room.acquire_many((BATCHES_IN_FLIGHT * batch) as u32)).await??.forget();
    Ok(json!({ "accepted": sent, "answered": sent, "seconds": began.elapsed().as_secs_f64() }))
}
