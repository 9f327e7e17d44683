//! `GET /v1/events`: a page, a long poll or a stream.

use core::fmt::NumBuffer;
use std::convert::Infallible;
use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::Response;
use futures_util::{StreamExt, stream};

use super::wire::{self, write_event};
use crate::event::{Code, Name, Record, Refusal, Seq};
use crate::gateway::delivery::Reader;
use crate::limits;
use crate::transport::http::{KEEP_ALIVE, Problem, State, event_stream, json_bytes};

const DEFAULT_PAGE_EVENTS: usize = 100;
/// Events that a stream writes at once.
pub const CHUNK_EVENTS: usize = 256;

#[derive(Default)]
struct Query {
    patterns: Vec<String>,
    source: Option<String>,
    after: Option<Seq>,
    limit: Option<usize>,
    wait: Duration,
}

impl Query {
    fn parse(uri: &Uri) -> Result<Self, Refusal> {
        let mut query = Self::default();
        for (key, value) in super::query::<Vec<(String, String)>>(uri)? {
            let wrong = |expected: String| Refusal::invalid(format!("{key}: must be {expected}"));
            match key.as_str() {
                "pattern" => query.patterns.push(value),
                "source" => query.source = Some(value),
                "after" => query.after = Some(value.parse().map_err(|_| wrong("the seq of an event, or 0".into()))?),
                "limit" => {
                    let limit = value.parse().ok().filter(|limit| (1..=limits::PAGE_EVENTS).contains(limit));
                    query.limit = Some(limit.ok_or_else(|| wrong(format!("from 1 to {}", limits::PAGE_EVENTS)))?);
                }
                "wait" => {
                    let wait = value.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
                    let wait = wait.filter(|wait| *wait <= limits::LONG_POLL);
                    query.wait =
                        wait.ok_or_else(|| wrong(format!("from 0 to {} seconds", limits::LONG_POLL.as_secs())))?;
                }
                _ => {
                    return Err(Refusal::invalid(format!(
                        "{key:?} is not one of pattern, source, after, limit and wait"
                    )));
                }
            }
        }
        Ok(query)
    }
}

pub async fn read(site: State, uri: Uri, headers: HeaderMap) -> Result<Response, Refusal> {
    let (caller, query) = (super::optional_caller(&site, &headers).await?, Query::parse(&uri)?);
    let is_stream = wants_stream(&headers);
    // A client that reconnects repeats its first URL, so the header comes first.
    let last_event_id = headers.get("last-event-id").filter(|id| is_stream && !id.is_empty()).map(|id| {
        id.to_str()
            .ok()
            .and_then(|id| id.parse().ok())
            .ok_or_else(|| Refusal::invalid("Last-Event-ID: must be the seq of an event"))
    });
    let given_after = last_event_id.transpose()?.or(query.after);

    let mut reader = site.gateway.reader(caller.as_ref());
    let after = given_after.unwrap_or(if is_stream { reader.cursor() } else { 0 });
    reader.select(wire::selector(
        Name::default(),
        query.patterns.iter().map(String::as_str),
        query.source.as_deref(),
        after,
    )?);
    let reader_id = caller.map(|caller| caller.id.clone());
    if is_stream {
        // Without a position of its own, a client that loses the stream before its first event could not resume.
        let opening = given_after.map_or_else(|| format!("id: {after}\n\n"), |_| ": open\n\n".into());
        reader.count_as_present();
        return Ok(live(reader, reader_id, opening));
    }
    let (records, has_more) = page(&mut reader, &query).await?;

    let mut json = br#"{"events":["#.to_vec();
    for (index, record) in records.iter().enumerate() {
        json.extend((index > 0).then_some(b','));
        write_event(&mut json, record, reader_id.as_deref());
    }
    write!(json, r#"],"next":{},"has_more":{has_more}}}"#, reader.cursor().max(after)).ok();
    Ok(json_bytes(StatusCode::OK, json))
}

pub fn wants_stream(headers: &HeaderMap) -> bool {
    headers
        .get_all(header::ACCEPT)
        .iter()
        .any(|accept| accept.to_str().is_ok_and(|accept| accept.contains("text/event-stream")))
}

async fn page(reader: &mut Reader, query: &Query) -> Result<(Vec<Arc<Record>>, bool), Refusal> {
    let limit = query.limit.unwrap_or(DEFAULT_PAGE_EVENTS);
    let (records, is_caught_up) = reader.available(limit).await?;
    if !records.is_empty() || !is_caught_up || query.wait.is_zero() {
        return Ok((records, !is_caught_up));
    }
    reader.count_as_present();
    match tokio::time::timeout(query.wait, reader.next(limit)).await {
        Ok(Ok(records)) => {
            let is_full = records.len() == limit;
            Ok((records, is_full))
        }
        Ok(Err(refusal)) if refusal.code != Code::Stopping => Err(refusal),
        _ => Ok((Vec::new(), false)),
    }
}

fn live(reader: Reader, reader_id: Option<Name>, opening: String) -> Response {
    let chunks = stream::unfold(Some((reader, reader_id)), async |state| {
        let (mut reader, reader_id) = state?;
        let mut chunk = Vec::new();
        match tokio::time::timeout(KEEP_ALIVE, reader.next(CHUNK_EVENTS)).await {
            Ok(Ok(records)) => {
                chunk.reserve(records.iter().map(|record| record.event.payload.as_str().len() + 360).sum());
                for record in records {
                    if record.event.saved {
                        chunk.extend_from_slice(b"id: ");
                        chunk.extend_from_slice(record.event.seq.format_into(&mut NumBuffer::new()).as_bytes());
                        chunk.push(b'\n');
                    }
                    chunk.extend_from_slice(b"data: ");
                    write_event(&mut chunk, &record, reader_id.as_deref());
                    chunk.extend_from_slice(b"\n\n");
                }
            }
            Err(_) => chunk.extend_from_slice(b": keep-alive\n\n"),
            // Every `data:` is an event. A client that reconnects gets the refusal with its status.
            Ok(Err(refusal)) => {
                let problem = serde_json::to_string(&Problem::from(refusal)).unwrap_or_default();
                return Some((format!(": closed {problem}\n\n").into_bytes(), None));
            }
        }
        Some((chunk, Some((reader, reader_id))))
    });
    event_stream(Body::from_stream(stream::iter([opening.into_bytes()]).chain(chunks).map(Ok::<_, Infallible>)))
}
