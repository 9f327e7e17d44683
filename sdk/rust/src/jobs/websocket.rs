use std::time::Duration;

use super::Incoming;
use crate::Result;
use crate::bindings::modhost::gateway::websockets::Socket;

/// A connection to a granted host. Dropping it cuts the connection.
pub struct WebSocket(Socket);

impl WebSocket {
    /// `url` starts with `ws://` or `wss://`.
    pub fn connect(url: &str, headers: &[(&str, &str)]) -> Result<Self> {
        let headers: Vec<_> = headers.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        Ok(Self(Socket::connect(url, &headers)?))
    }

    /// Sends a text frame.
    pub fn send(&self, text: &str) -> Result {
        Ok(self.0.send(text)?)
    }

    /// The next message, or [`Incoming::Silence`] if none comes within `wait`.
    pub fn receive(&self, wait: Duration) -> Incoming {
        self.0.receive(u32::try_from(wait.as_millis()).unwrap_or(u32::MAX))
    }

    /// Tells the peer why it ends.
    pub fn close(self, code: u16) {
        self.0.close(code);
    }
}
