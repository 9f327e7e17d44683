//! Load that wrk cannot make. Each mode prints one line of JSON.
//!
//!     load posts ADDRESS SECRET SECONDS      channel posts, pipelined over WebSockets
//!     load latency ADDRESS SECRET SECONDS    from sending an event to receiving it on another socket
//!     load streams ADDRESS SECRET SECONDS    channel posts to 1,000 streams; with the secret `redis`, its pub/sub
//!     load jetstream ADDRESS - SECONDS       bare publishes to a stream of three replicas

mod jetstream;
mod streams;

use std::net::TcpStream;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use tungstenite::{Message, WebSocket};

// As many connections, and as many posts in flight on each, as Redis is given.
const SOCKETS: usize = 16;
const WINDOW: usize = 64;
const EVENTS_PER_SECOND: u32 = 1_000;
/// Its one `~` is what a subscriber counts.
const PAYLOAD: &str = r#"{"channel":"general","message_type":"channel_message","content":{"text":"Build ~ finished; the report is ready for review and two checks still need a second look today."}}"#;

fn main() -> Result<()> {
    let [_, mode, address, secret, seconds] = &std::env::args().collect::<Vec<_>>()[..] else {
        bail!("usage: load posts|latency|streams|jetstream ADDRESS SECRET SECONDS");
    };
    let (open, time) = (|| open(address, secret), Duration::from_secs(seconds.parse()?));
    let report = match mode.as_str() {
        "posts" => posts((0..SOCKETS).map(|_| open()).collect::<Result<_>>()?, time)?,
        "latency" => latency(open()?, open()?, time)?,
        "streams" => streams::measure(address, secret, time)?,
        "jetstream" => jetstream::measure(address, time)?,
        _ => bail!("there is no mode {mode}"),
    };
    println!("{report}");
    Ok(())
}

type Socket = WebSocket<TcpStream>;

fn open(address: &str, secret: &str) -> Result<Socket> {
    let stream = TcpStream::connect(address)?;
    stream.set_nodelay(true)?;
    let config = tungstenite::protocol::WebSocketConfig::default().read_buffer_size(16 << 10);
    let (mut socket, _) =
        tungstenite::client::client_with_config(format!("ws://{address}/v1/ws"), stream, Some(config))?;
    call(&mut socket, &json!({ "type": "auth", "secret": secret }))?;
    Ok(socket)
}

fn call(socket: &mut Socket, frame: &Value) -> Result<()> {
    socket.send(Message::text(frame.to_string()))?;
    let reply = socket.read()?;
    anyhow::ensure!(!reply.to_text()?.contains("\"error\""), "{reply}");
    Ok(())
}

fn post(id: &str, text: &str) -> Message {
    Message::text(format!(
        r#"{{"type":"send","event":{{"event_id":"{id}","event_name":"thread.channel_message.post","target_id":"channel:general","payload":{{"channel":"general","message_type":"channel_message","content":{{"text":"{text}"}}}}}}}}"#
    ))
}

fn posts(mut sockets: Vec<Socket>, time: Duration) -> Result<Value> {
    let (began, mut sent, mut accepted, mut answered) = (Instant::now(), 0, 0u64, 0);
    let mut fill = |socket: &mut Socket| {
        for _ in 0..WINDOW {
            sent += 1;
            let text = format!(
                "Build {sent} finished; the report is ready for review and two checks still need a second look today."
            );
            socket.write(post(&format!("{:08x}-{sent}", rand::random::<u32>()), &text))?;
        }
        anyhow::Ok(socket.flush()?)
    };
    sockets.iter_mut().try_for_each(&mut fill)?;
    loop {
        let is_last = began.elapsed() >= time;
        for socket in &mut sockets {
            for _ in 0..WINDOW {
                accepted += u64::from(socket.read()?.to_text()?.contains(r#""success":true"#));
                answered += 1;
            }
            if !is_last {
                fill(socket)?;
            }
        }
        if is_last {
            return Ok(json!({ "accepted": accepted, "answered": answered, "seconds": began.elapsed().as_secs_f64() }));
        }
    }
}

fn latency(mut sender: Socket, mut receiver: Socket, time: Duration) -> Result<Value> {
    call(&mut receiver, &json!({ "type": "subscribe", "id": 1, "pattern": "channel.message.posted" }))?;
    let (count, began) = (time.as_secs() as u32 * EVENTS_PER_SECOND, Instant::now());
    // Results are read and dropped on a thread of their own, so that sending keeps to its schedule.
    let mut results = sender.get_ref().try_clone()?;
    thread::spawn(move || std::io::copy(&mut results, &mut std::io::sink()));
    let sending = thread::spawn(move || {
        for number in 0..count {
            thread::sleep(
                (began + Duration::from_secs(1) * number / EVENTS_PER_SECOND).saturating_duration_since(Instant::now()),
            );
            sender.send(post(&format!("timed-{number}"), &began.elapsed().as_nanos().to_string()))?;
        }
        anyhow::Ok(sender)
    });
    let mut milliseconds = Vec::new();
    while milliseconds.len() < count as usize {
        let Message::Text(frame) = receiver.read()? else { continue };
        let arrived = began.elapsed();
        let frame: Value = serde_json::from_str(&frame)?;
        let sent = frame["event"]["payload"]["content"]["text"].as_str().context("a frame is not a post")?;
        milliseconds.push((arrived - Duration::from_nanos(sent.parse()?)).as_secs_f64() * 1e3);
    }
    sending.join().expect("the sender does not panic")?;
    milliseconds.sort_by(f64::total_cmp);
    let at = |percent: usize| milliseconds[milliseconds.len() * percent / 100];
    Ok(json!({ "p50_ms": at(50), "p99_ms": at(99) }))
}
