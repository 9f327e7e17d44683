//! What keeps an open page current. A stream carries orders for `console.js`, never events themselves.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use axum::response::Response;
use futures_util::stream;
use maud::Html;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep_until, timeout};

use super::form::Query;
use super::session::Visitor;
use super::view::Rendered;
use crate::event::{Name, Refusal};
use crate::gateway::delivery::Reader;
use crate::transport::http::{KEEP_ALIVE, event_stream};
use crate::transport::v1::selector;

/// However busy the network is, a page is fetched no more often.
const REFRESH_INTERVAL: Duration = Duration::from_millis(300);

pub fn refresh() -> Value {
    json!({ "do": "refresh" })
}

/// `how` is `append`, `prepend` or `fill`.
pub fn put(how: &str, id: &str, markup: Html) -> Value {
    json!({ "do": how, "id": id, "html": markup.into_string() })
}

/// Sends what `next` gives, until it fails or the visitor is signed out. No orders is a keep-alive.
pub fn orders<S: Send + 'static, F: Future<Output = Result<(S, Vec<Value>), Refusal>> + Send>(
    visitor: Visitor,
    state: S,
    next: impl Fn(S) -> F + Copy + Send + 'static,
) -> Response {
    let chunks = stream::unfold((visitor, state), move |(visitor, state)| async move {
        let (state, orders) = visitor.site.stopping.run_until_cancelled(next(state)).await?.ok()?;
        visitor.is_signed_in().then(|| (Ok::<_, Infallible>(format!("data: {}\n\n", json!(orders))), (visitor, state)))
    });
    event_stream(Body::from_stream(chunks))
}

/// Of what the visitor's agent may see from now on.
pub async fn reader(visitor: &Visitor, patterns: &str) -> Result<Reader, Refusal> {
    let mut reader = visitor.site.gateway.reader(Some(&visitor.agent().await?));
    reader.select(selector(Name::default(), [patterns].into_iter(), None, reader.cursor())?);
    reader.count_as_present();
    Ok(reader)
}

struct Watching {
    visitor: Visitor,
    patterns: String,
    reader: Option<Reader>,
    refreshed: Instant,
}

/// Orders a refresh after any event that matches `watch`.
pub async fn changes(visitor: Visitor, query: Query) -> Rendered {
    let watching = Watching {
        visitor: visitor.clone(),
        patterns: query.text("watch").into(),
        reader: None,
        refreshed: Instant::now(),
    };
    Ok(orders(visitor, watching, async |mut watching: Watching| {
        if let Some(mut reader) = watching.reader.take() {
            if timeout(KEEP_ALIVE, reader.next(1)).await.ok().transpose()?.is_none() {
                return Ok((Watching { reader: Some(reader), ..watching }, Vec::new()));
            }
            // Nothing is read meanwhile, since the refresh will show it all.
            drop(reader);
            sleep_until(watching.refreshed + REFRESH_INTERVAL).await;
        }
        let reader = Some(reader(&watching.visitor, &watching.patterns).await?);
        Ok((Watching { reader, refreshed: Instant::now(), ..watching }, vec![refresh()]))
    }))
}
