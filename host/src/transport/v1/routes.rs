//! `/v1/mods/NAME/PATH`: the routes that mods' manifests offer.

use std::convert::Infallible;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::Request;
use axum::http::{StatusCode, Uri};
use axum::response::Response;
use futures_util::{StreamExt, stream};
use percent_encoding::percent_decode_str;
use serde_json::{Map, Value};
use tokio::sync::watch;

use super::read::{CHUNK_EVENTS, wants_stream};
use super::wire::write_event;
use crate::event::{Code, Json, Name, Principal, Record, Refusal, parse_json};
use crate::gateway::delivery::{Reader, Selector};
use crate::gateway::mods::{Lineup, RunningMod};
use crate::gateway::ports::{Follow, Route};
use crate::transport::http::{KEEP_ALIVE, State, event_stream, json, json_bytes};

pub const PREFIX: &str = "/v1/mods/";

pub async fn call(site: State, request: Request) -> Result<Response, Refusal> {
    let (caller, (head, body)) = (super::caller(&site, request.headers()).await?, request.into_parts());
    let mut parts = head.uri.path()[PREFIX.len()..]
        .split('/')
        .map(|part| percent_decode_str(part).decode_utf8_lossy().into_owned());
    let name = parts.next().unwrap_or_default();
    let running = site.gateway.lineup().find(&name).cloned();
    let running = running.ok_or_else(|| Refusal::not_found(format!("no mod named {name:?} is running")))?;
    let (route, parameters) = find(&running, head.method.as_str(), &parts.collect::<Vec<_>>())?;
    let input = input(route, parameters, &head.uri, &site.read_body(body).await?)?;

    // Opened first, since the work's first events commit with the request.
    let following = route.follow.as_ref().map(|follow| {
        let mut reader = site.gateway.reader(Some(&caller));
        reader.select(Selector {
            label: Name::default(),
            patterns: vec![follow.pattern.clone()],
            source: None,
            after: reader.cursor(),
        });
        (reader, follow.clone())
    });
    let accepted = site.gateway.call_entry(&caller, Some(running.spec.name.clone()), &route.entry.name, input).await?;
    let data = accepted.answer.and_then(|answer| answer.data).unwrap_or_default();
    let Some((reader, follow)) = following else { return Ok(json(StatusCode::OK, &data)) };
    let id = data.to_value()?[&follow.field].take();
    let work = Work {
        reader,
        follow,
        id,
        owner: running.spec.name.clone(),
        lineup: site.gateway.watch_lineup(),
        is_over: false,
    };
    if wants_stream(&head.headers) { Ok(work.streamed(caller.id.clone())) } else { work.last_payload().await }
}

/// Also gives the path's parameters.
fn find<'a>(
    running: &'a RunningMod,
    method: &str,
    parts: &[String],
) -> Result<(&'a Route, Map<String, Value>), Refusal> {
    let matching = running.manifest().routes.iter().filter_map(|route| {
        let mut parameters = Map::new();
        for (pattern, part) in route.path.split('/').zip(parts) {
            match parameter(pattern) {
                Some(name) => _ = parameters.insert(name.into(), part.as_str().into()),
                None if pattern == part => {}
                None => return None,
            }
        }
        (route.path.split('/').count() == parts.len()).then_some((route, parameters))
    });
    let mut matching = matching.peekable();
    matching.peek().ok_or_else(|| Refusal::not_found(format!("the mod {} has no such route", running.spec.name)))?;
    let found = matching.find(|(route, _)| route.method == method);
    found.ok_or_else(|| Refusal::new(Code::MethodNotAllowed, format!("this route does not take {method}")))
}

pub fn parameter(part: &str) -> Option<&str> {
    part.strip_prefix('{')?.strip_suffix('}')
}

fn input(route: &Route, of_path: Map<String, Value>, uri: &Uri, body: &[u8]) -> Result<Json, Refusal> {
    let of_query = super::query::<Vec<(String, String)>>(uri)?.into_iter().map(|(name, text)| (name, text.into()));
    let mut parameters = Value::Object(of_query.chain(of_path).collect());
    crate::schema::unquote(&mut parameters, &route.entry.input);
    let body = if body.trim_ascii().is_empty() { Json::default() } else { parse_json::<Json>(body)? };
    let mut fields: indexmap::IndexMap<String, Box<serde_json::value::RawValue>> = body.parse()?;
    fields.extend(Json::of(&parameters).parse::<indexmap::IndexMap<_, _>>()?);
    Ok(Json::of(&fields))
}

/// The events that follow from one request.
struct Work {
    reader: Reader,
    follow: Follow,
    id: Value,
    owner: Name,
    lineup: watch::Receiver<Arc<Lineup>>,
    is_over: bool,
}

impl Work {
    /// At least one. Nothing is lost if it is cancelled.
    async fn next(&mut self) -> Result<Vec<Arc<Record>>, Refusal> {
        loop {
            let mut records = tokio::select! {
                biased;
                records = self.reader.next(CHUNK_EVENTS) => records?,
                _ = self.lineup.wait_for(|lineup| lineup.find(&self.owner).is_none()) => {
                    return Err(Refusal::not_found(format!("the mod {} was unloaded before it had finished", self.owner)));
                }
            };
            records.retain(|record| {
                let (event, was_over) = (&record.event, self.is_over);
                let belongs = matches!(&event.principal, Principal::Mod(name) if *name == self.owner)
                    && event.payload.to_value().is_ok_and(|payload| payload[&self.follow.field] == self.id);
                self.is_over |= belongs && self.follow.until.iter().any(|name| *name == event.name);
                belongs && !was_over
            });
            if !records.is_empty() {
                return Ok(records);
            }
        }
    }

    async fn last_payload(mut self) -> Result<Response, Refusal> {
        loop {
            if let (Some(last), true) = (self.next().await?.pop(), self.is_over) {
                return Ok(json_bytes(StatusCode::OK, last.event.payload.as_str().into()));
            }
        }
    }

    fn streamed(self, reader_id: Name) -> Response {
        let chunks = stream::unfold((self, reader_id), async |(mut work, reader_id)| {
            let mut chunk = Vec::new();
            if work.is_over {
                return None;
            }
            match tokio::time::timeout(KEEP_ALIVE, work.next()).await {
                Ok(records) => records.ok()?.iter().for_each(|record| {
                    chunk.extend_from_slice(b"data: ");
                    write_event(&mut chunk, record, Some(&reader_id));
                    chunk.extend_from_slice(b"\n\n");
                }),
                Err(_) => chunk.extend_from_slice(b": keep-alive\n\n"),
            }
            Some((chunk, (work, reader_id)))
        });
        event_stream(Body::from_stream(chunks.map(Ok::<_, Infallible>)))
    }
}
