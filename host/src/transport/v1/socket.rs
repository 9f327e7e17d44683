//! `GET /v1/ws`: pipelined sends and any number of subscriptions on one socket.
//!
//! Three loops share the socket: one reads frames, one writes the results of sends in order, and one
//! writes events. When the client stops reading, each stops in turn, so nothing piles up.

use std::sync::Arc;

use axum::extract::ws::rejection::WebSocketUpgradeRejection;
use axum::extract::ws::{CloseFrame, Message, Utf8Bytes, WebSocket, WebSocketUpgrade, close_code};
use axum::http::HeaderMap;
use axum::response::Response;
use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::stream::{SplitSink, SplitStream};
use futures_util::{FutureExt, SinkExt, StreamExt};
use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::RawValue;
use tokio::sync::{Mutex, mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::read::CHUNK_EVENTS;
use super::send::{self, Item};
use super::wire::{self, SendResult};
use crate::event::{Code, Name, Record, Refusal, Seq, parse_json};
use crate::gateway::Outcome;
use crate::gateway::delivery::{Reader, Selector};
use crate::gateway::identity::Caller;
use crate::limits;
use crate::transport::http::{KEEP_ALIVE, Problem, Site, State};

// Sends that have arrived together go to the pipeline together, up to this many or this much.
const GROUP_EVENTS: usize = 512;
const GROUP_BYTES: usize = 1 << 20;
const GROUPS_IN_FLIGHT: usize = 2;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Frame<'a> {
    r#type: Kind,
    /// Any JSON for a send, which its result repeats. For a subscription, its name.
    id: Option<Box<RawValue>>,
    #[serde(borrow)]
    event: Option<&'a RawValue>,
    secret: Option<String>,
    pattern: Option<String>,
    source: Option<String>,
    after: Option<Seq>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Auth,
    Send,
    Subscribe,
    Unsubscribe,
}

type Id = Option<Box<RawValue>>;

/// Sends that are with the pipeline.
struct Group {
    ids: Vec<Id>,
    outcomes: BoxFuture<'static, Result<Vec<Outcome>, Refusal>>,
}

/// For the loop that owns the reader. It answers the client, then lets the next frame be read.
struct Control {
    id: Id,
    request: Result<Request, Refusal>,
    done: oneshot::Sender<()>,
}

enum Request {
    Authenticate(Caller),
    Subscribe { pattern: Option<String>, source: Option<String>, after: Option<Seq> },
    Unsubscribe,
}

/// The socket cannot be written to, or is to be closed for this reason.
struct Closed(Option<Refusal>);

pub async fn open(
    site: State,
    headers: HeaderMap,
    upgrade: Result<WebSocketUpgrade, WebSocketUpgradeRejection>,
) -> Result<Response, Refusal> {
    let caller = super::optional_caller(&site, &headers).await?;
    let upgrade = upgrade
        .map_err(|rejection| Refusal::invalid(format!("this route is a WebSocket: {}", rejection.body_text())))?;
    let limit = site.listener.max_message_bytes;
    let upgrade =
        upgrade.read_buffer_size(8 << 10).write_buffer_size(32 << 10).max_message_size(limit).max_frame_size(limit);
    let connections = site.tasks.clone();
    Ok(upgrade.on_upgrade(move |socket| connections.track_future(serve(socket, site.0, caller))))
}

async fn serve(socket: WebSocket, site: Arc<Site>, caller: Option<Caller>) {
    let (sink, frames) = socket.split();
    let out = Out(Mutex::new(sink));
    let ((groups, groups_in), (controls, controls_in)) = (mpsc::channel(GROUPS_IN_FLIGHT), mpsc::channel(1));
    let (intake_ended, events_ended) = (CancellationToken::new(), CancellationToken::new());
    // The intake ends only between frames, so that whatever ends the socket, what it took is answered.
    let intake = Intake { site: &site, caller: caller.clone(), groups, controls, events_ended: &events_ended };
    let intake = intake.run(frames).inspect(|_| intake_ended.cancel());
    let events = intake_ended
        .run_until_cancelled(write_events(&site, caller, controls_in, &out))
        .inspect(|_| events_ended.cancel());
    let (Err(Closed(intake_reason)), events, _) = tokio::join!(intake, events, write_results(groups_in, &out));
    let reason = intake_reason.or(events.and_then(|Err(Closed(reason))| reason));
    if let Some(refusal) = reason {
        let code = match refusal.code {
            Code::Stopping => close_code::AWAY,
            Code::TooLarge => close_code::SIZE,
            _ => close_code::POLICY,
        };
        let close = Message::Close(Some(CloseFrame { code, reason: Utf8Bytes::default() }));
        tokio::time::timeout(limits::SHUTDOWN_GRACE, out.write([error_frame(&None, refusal), close])).await.ok();
    } else {
        tokio::time::timeout(limits::SHUTDOWN_GRACE, out.0.into_inner().close()).await.ok();
    }
}

struct Intake<'a> {
    site: &'a Site,
    caller: Option<Caller>,
    groups: mpsc::Sender<Group>,
    controls: mpsc::Sender<Control>,
    events_ended: &'a CancellationToken,
}

impl Intake<'_> {
    async fn run(mut self, mut frames: SplitStream<WebSocket>) -> Result<std::convert::Infallible, Closed> {
        // An allowance takes a group whole or not at all, and the client did not choose the grouping.
        let group_events = if self.site.gateway.options().rate_limit.is_some() { 1 } else { GROUP_EVENTS };
        let (mut sends, mut bytes) = (Vec::new(), 0);
        loop {
            let has_room = !self.events_ended.is_cancelled() && sends.len() < group_events && bytes < GROUP_BYTES;
            let message = match has_room.then(|| frames.next().now_or_never()).flatten() {
                Some(message) => message,
                None => {
                    self.queue(&mut sends).await?;
                    bytes = 0;
                    self.events_ended.run_until_cancelled(frames.next()).await.flatten()
                }
            };
            let text = match message {
                Some(Ok(message @ (Message::Text(_) | Message::Binary(_)))) => message.into_data(),
                Some(Ok(Message::Ping(_) | Message::Pong(_))) => continue,
                ending => {
                    self.queue(&mut sends).await?;
                    let error = ending.and_then(Result::err);
                    return Err(Closed(error.map(refusal_for)));
                }
            };
            bytes += text.len();
            match parse_json::<Frame>(&text) {
                Ok(frame) if frame.r#type == Kind::Send => {
                    let item = frame.event.map_or_else(|| Err(Refusal::invalid("event is required")), send::parse_item);
                    sends.push((frame.id, item));
                }
                other => {
                    self.queue(&mut sends).await?;
                    self.control(other, &text).await?;
                }
            }
        }
    }

    async fn queue(&self, sends: &mut Vec<(Id, Item)>) -> Result<(), Closed> {
        if sends.is_empty() {
            return Ok(());
        }
        // Room first: once they are with the pipeline, nothing may stop them from being answered.
        let room = self.groups.reserve().await.map_err(|_| Closed(None))?;
        let (ids, items) = sends.drain(..).unzip();
        let outcomes = match &self.caller {
            Some(caller) => {
                caller.presence.mark_seen();
                send::queue(self.site, caller, items).await
            }
            None => std::future::ready(Err(super::needs_secret())).boxed(),
        };
        room.send(Group { ids, outcomes });
        Ok(())
    }

    async fn request(&mut self, frame: Result<Frame<'_>, Refusal>) -> Result<Request, Refusal> {
        let Frame { r#type, secret, pattern, source, after, .. } = frame?;
        match r#type {
            Kind::Auth if self.caller.is_some() => Err(Refusal::conflict("this socket is authenticated already")),
            Kind::Auth => {
                let caller = self.site.gateway.authenticate_secret(&secret.unwrap_or_default()).await?;
                Ok(Request::Authenticate(self.caller.insert(caller).clone()))
            }
            Kind::Subscribe => Ok(Request::Subscribe { pattern, source, after }),
            Kind::Unsubscribe | Kind::Send => Ok(Request::Unsubscribe),
        }
    }

    async fn control(&mut self, frame: Result<Frame<'_>, Refusal>, text: &Bytes) -> Result<(), Closed> {
        #[derive(Deserialize)]
        struct OnlyId {
            id: Id,
        }
        let id = parse_json::<OnlyId>(text).ok().and_then(|frame| frame.id);
        let request = self.request(frame).await;
        let (done, finished) = oneshot::channel();
        self.controls.send(Control { id, request, done }).await.map_err(|_| Closed(None))?;
        finished.await.map_err(|_| Closed(None))
    }
}

fn refusal_for(error: axum::Error) -> Refusal {
    match error.into_inner().downcast::<tungstenite::Error>().map(|error| *error) {
        Ok(tungstenite::Error::Capacity(cause)) => {
            Refusal::too_large(format!("a frame is over this transport's max_message_size: {cause}"))
        }
        Ok(cause) => Refusal::invalid(format!("the socket failed: {cause}")),
        Err(cause) => Refusal::invalid(format!("the socket failed: {cause}")),
    }
}

async fn write_results(mut groups: mpsc::Receiver<Group>, out: &Out) -> Result<(), Closed> {
    #[derive(Serialize)]
    struct ResultFrame {
        r#type: &'static str,
        id: Id,
        #[serde(flatten)]
        result: SendResult,
    }
    while let Some(Group { ids, outcomes }) = groups.recv().await {
        let outcomes = send::or_each_refused(outcomes.await, ids.len());
        let frames = ids
            .into_iter()
            .zip(outcomes)
            .map(|(id, outcome)| frame(&ResultFrame { r#type: "result", id, result: outcome.into() }));
        out.write(frames).await?;
    }
    Ok(())
}

async fn write_events(
    site: &Site,
    mut caller: Option<Caller>,
    mut controls: mpsc::Receiver<Control>,
    out: &Out,
) -> Result<std::convert::Infallible, Closed> {
    let mut reader = site.gateway.reader(caller.as_ref());
    loop {
        reader.count_as_present();
        tokio::select! {
            Some(Control { id, request, done }) = controls.recv() => {
                let reply = request.and_then(|request| apply(request, &id, site, &mut reader, &mut caller));
                out.write([reply.unwrap_or_else(|refusal| error_frame(&id, refusal))]).await?;
                done.send(()).ok();
            }
            next = tokio::time::timeout(KEEP_ALIVE, reader.next(CHUNK_EVENTS)) => match next {
                Ok(records) => {
                    let (records, selectors) = (records.map_err(|refusal| Closed(Some(refusal)))?, reader.selectors());
                    let reader_id = caller.as_ref().map(|caller| caller.id.as_str());
                    let frames: Vec<_> = records.iter().filter_map(|record| event_frame(record, &selectors, reader_id)).collect();
                    out.write(frames).await?;
                }
                Err(_) => out.write([Message::Ping(Bytes::new())]).await?,
            },
        }
    }
}

fn apply(
    request: Request,
    id: &Id,
    site: &Site,
    reader: &mut Reader,
    caller: &mut Option<Caller>,
) -> Result<Message, Refusal> {
    let selectors = reader.selectors();
    // A label is the id's JSON, so that it goes back as it came.
    let label = id.as_ref().map(|id| Name::from(id.get())).filter(|label| label.len() <= limits::NAME_BYTES);
    let label =
        label.ok_or_else(|| Refusal::invalid(format!("id is required, and is at most {} bytes", limits::NAME_BYTES)));
    let is_taken = label.as_ref().is_ok_and(|label| selectors.iter().any(|selector| selector.label == *label));
    match request {
        Request::Authenticate(agent) => {
            let before = std::mem::replace(reader, site.gateway.reader(Some(&agent)));
            let resumed = selectors
                .iter()
                .map(|selector| Selector { after: selector.after.max(before.cursor()), ..selector.clone() });
            resumed.for_each(|selector| reader.select(selector));
            let agent = caller.insert(agent);
            // The id can be any JSON of any size, which `json!` would parse.
            #[derive(Serialize)]
            struct Authenticated<'a> {
                r#type: &'static str,
                id: &'a Id,
                agent_id: &'a str,
                after: Seq,
            }
            Ok(frame(&Authenticated { r#type: "authenticated", id, agent_id: &agent.id, after: site.gateway.head() }))
        }
        Request::Subscribe { .. } if is_taken => Err(Refusal::conflict("this socket has a subscription with that id")),
        Request::Subscribe { .. } if selectors.len() >= limits::SUBSCRIPTIONS_PER_SOCKET => {
            Err(Refusal::too_large(format!("a socket has at most {} subscriptions", limits::SUBSCRIPTIONS_PER_SOCKET)))
        }
        Request::Subscribe { pattern, source, after } => {
            let after = after.unwrap_or_else(|| site.gateway.head());
            reader.select(wire::selector(label?, pattern.as_deref().into_iter(), source.as_deref(), after)?);
            Ok(frame(&json!({ "type": "subscribed", "id": id, "after": after })))
        }
        Request::Unsubscribe if !is_taken => Err(Refusal::not_found("this socket has no subscription with that id")),
        Request::Unsubscribe => {
            reader.deselect(&label?);
            Ok(frame(&json!({ "type": "unsubscribed", "id": id })))
        }
    }
}

/// None if it was queued for a subscription that has since ended.
fn event_frame(record: &Record, selectors: &[Selector], reader: Option<&str>) -> Option<Message> {
    let labels: Vec<_> = selectors
        .iter()
        .filter(|selector| selector.matches(&record.event))
        .map(|selector| selector.label.as_str())
        .collect();
    if labels.is_empty() {
        return None;
    }
    let mut json = [r#"{"type":"event","subscriptions":["#, &labels.join(","), r#"],"event":"#].concat().into_bytes();
    wire::write_event(&mut json, record, reader);
    json.push(b'}');
    json.try_into().ok().map(Message::Text)
}

fn error_frame(id: &Id, refusal: Refusal) -> Message {
    #[derive(Serialize)]
    struct ErrorFrame<'a> {
        r#type: &'static str,
        id: &'a Id,
        error: Problem,
    }
    frame(&ErrorFrame { r#type: "error", id, error: refusal.into() })
}

fn frame(value: &impl Serialize) -> Message {
    Message::text(serde_json::to_string(value).expect("the host's own values have string keys"))
}

struct Out(Mutex<SplitSink<WebSocket, Message>>);

impl Out {
    async fn write(&self, messages: impl IntoIterator<Item = Message>) -> Result<(), Closed> {
        let mut sink = self.0.lock().await;
        for message in messages {
            sink.feed(message).await.map_err(|_| Closed(None))?;
        }
        sink.flush().await.map_err(|_| Closed(None))
    }
}
