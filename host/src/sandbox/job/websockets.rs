use std::time::Duration;

use axum::http::{HeaderName, HeaderValue};
use futures_util::{SinkExt, StreamExt};
use tokio::time::{Instant, timeout, timeout_at};
use tokio_tungstenite::{WebSocketStream, client_async_with_config};
use tungstenite::Message;
use tungstenite::client::IntoClientRequest;
use tungstenite::protocol::{CloseFrame, WebSocketConfig};
use wasmtime::Result;
use wasmtime::component::Resource;

use super::connect::{Connection, Failure, connect};
use super::wit::websockets::{self, Incoming};
use crate::event::{Code, Refusal};
use crate::gateway::mods::RunningMod;
use crate::limits;
use crate::sandbox::convert::refusal_for_mod;
use crate::sandbox::guest::Guest;
use crate::sandbox::imports::Refusable;

const CLOSE_TIME: Duration = Duration::from_secs(2);

pub struct Socket(WebSocketStream<Connection>);

fn broke(cause: impl std::fmt::Display) -> Refusal {
    Refusal::new(Code::ModFailed, format!("the WebSocket failed: {cause}"))
}

async fn open(running: &RunningMod, url: &str, headers: Vec<(String, String)>) -> Result<Socket, Refusal> {
    let request =
        url.into_client_request().ok().filter(|request| matches!(request.uri().scheme_str(), Some("ws" | "wss")));
    let mut request =
        request.ok_or_else(|| Refusal::invalid("a WebSocket's URL starts with ws:// or wss:// and a host"))?;
    for (name, value) in headers {
        // Another `Host` could lead past the grant, to another site at the same address.
        let header =
            HeaderName::try_from(&name).ok().filter(|name| name != "host").zip(HeaderValue::try_from(value).ok());
        let (name, value) = header
            .ok_or_else(|| Refusal::invalid(format!("the header {name:?} cannot be sent, or not with that value")))?;
        request.headers_mut().try_insert(name, value).map_err(|_| Refusal::too_large("there are too many headers"))?;
    }
    let stream = connect(running, request.uri()).await.map_err(|failure| match failure {
        Failure::Denied(refusal) => refusal,
        Failure::Private(_) => Refusal::forbidden(failure.to_string()),
        _ => broke(failure),
    })?;
    let most = Some(limits::SOCKET_MESSAGE_BYTES);
    let config = WebSocketConfig::default().read_buffer_size(16 << 10).max_message_size(most).max_frame_size(most);
    let opened = timeout(limits::CONNECT_TIME, client_async_with_config(request, stream, Some(config))).await;
    Ok(Socket(opened.map_err(broke)?.map_err(broke)?.0))
}

impl websockets::Host for Guest {}

impl websockets::HostSocket for Guest {
    async fn connect(&mut self, url: String, headers: Vec<(String, String)>) -> Refusable<Resource<Socket>> {
        let running = self.running()?;
        match open(&running, &url, headers).await {
            Ok(socket) => Ok(Ok(self.resources.push(socket)?)),
            Err(refusal) => Ok(Err(refusal_for_mod(refusal))),
        }
    }

    async fn send(&mut self, socket: Resource<Socket>, text: String) -> Refusable<()> {
        let sent = timeout(limits::CONNECT_TIME, self.resources.get_mut(&socket)?.0.send(Message::text(text))).await;
        Ok(sent.map_err(broke).and_then(|sent| sent.map_err(broke)).map_err(refusal_for_mod))
    }

    async fn receive(&mut self, socket: Resource<Socket>, wait_ms: u32) -> Result<Incoming> {
        let (Socket(stream), deadline) =
            (self.resources.get_mut(&socket)?, Instant::now() + Duration::from_millis(wait_ms.into()));
        loop {
            return Ok(match timeout_at(deadline, stream.next()).await {
                Err(_) => Incoming::Silence,
                Ok(Some(Ok(Message::Text(text)))) => Incoming::Text(text.as_str().into()),
                Ok(Some(Ok(Message::Binary(bytes)))) => Incoming::Binary(bytes.into()),
                Ok(Some(Ok(Message::Close(frame)))) => Incoming::Closed(frame.map(|frame| frame.code.into())),
                Ok(Some(Ok(_))) => continue,
                Ok(Some(Err(_)) | None) => Incoming::Closed(None),
            });
        }
    }

    async fn close(&mut self, socket: Resource<Socket>, code: u16) -> Result<()> {
        let frame = CloseFrame { code: code.into(), reason: "".into() };
        timeout(CLOSE_TIME, self.resources.get_mut(&socket)?.0.close(Some(frame))).await.ok();
        Ok(())
    }

    async fn drop(&mut self, socket: Resource<Socket>) -> Result<()> {
        Ok(self.resources.delete(socket).map(drop)?)
    }
}
