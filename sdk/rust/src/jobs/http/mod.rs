//! Requests to granted hosts, over `wasi:http`.
//!
//! An error names the host and never the rest of the URL, which may hold a token.

mod response;
mod wire;

use std::net::Ipv6Addr;
use std::time::Duration;

use fluent_uri::pct_enc::EString;
use fluent_uri::pct_enc::encoder::Data;
use fluent_uri::{Iri, IriRef, Uri};
pub use response::Response;
use serde::Serialize;

use super::Backoff;
use crate::{Error, RefusalKind, Result, json};

const REDIRECTS: usize = 10;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
/// A server that asks for a longer wait than this is not waited for.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(120);

/// A request being put together.
#[derive(Clone)]
#[must_use = "nothing is sent until `send` is called"]
pub struct Request {
    method: String,
    url: Result<Uri<String>>,
    headers: Vec<(String, String)>,
    body: Result<Vec<u8>>,
    timeout: Duration,
    retries: u32,
}

/// Escapes text for a part of a URL's path or query.
pub fn escape(text: &str) -> String {
    let mut escaped = EString::<Data>::new();
    escaped.encode_str::<Data>(text);
    escaped.into_string()
}

fn parse(url: &str) -> Result<Uri<String>> {
    let parsed = Iri::parse(url.trim().replace(' ', "%20"))
        .map_err(|(error, _)| Error::invalid(format!("not a URL: {error}")))?;
    match parsed.scheme().as_str().to_ascii_lowercase().as_str() {
        "http" | "https" if parsed.authority().is_some_and(|authority| authority.userinfo().is_none()) => {
            Ok(parsed.to_uri())
        }
        _ => Err(Error::invalid("a URL starts with http:// or https:// and a host, and has no user name")),
    }
}

impl Request {
    /// With any method.
    pub fn new(method: &str, url: &str) -> Self {
        Self {
            method: method.into(),
            url: parse(url),
            headers: Vec::new(),
            body: Ok(Vec::new()),
            timeout: DEFAULT_TIMEOUT,
            retries: 0,
        }
    }

    /// A `GET`.
    pub fn get(url: &str) -> Self {
        Self::new("GET", url)
    }

    /// A `POST`.
    pub fn post(url: &str) -> Self {
        Self::new("POST", url)
    }

    /// Adds a header.
    pub fn header(mut self, name: &str, value: impl Into<String>) -> Self {
        self.headers.push((name.to_ascii_lowercase(), value.into()));
        self
    }

    /// Sets the body.
    pub fn body(self, bytes: impl Into<Vec<u8>>) -> Self {
        Self { body: Ok(bytes.into()), ..self }
    }

    /// Sets the body, and its type.
    pub fn json(self, value: &impl Serialize) -> Self {
        Self { body: json::to_string(value).map(String::into_bytes), ..self }.header("content-type", "application/json")
    }

    /// The longest wait for the response to begin, and for each further part of it: 30 s by default.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Tries this many times more after a failed connection or a status of 408, 429 or from 500. It waits
    /// for as long as `Retry-After` asks, up to two minutes, or else from half a second, doubling.
    pub fn retries(self, retries: u32) -> Self {
        Self { retries, ..self }
    }

    /// The host that it goes to, in lower case and with an address in its shortest form, and the port.
    pub fn host(&self) -> Result<(String, u16)> {
        let url = self.url.as_ref().map_err(Error::clone)?;
        let authority = url.authority().ok_or_else(|| Error::invalid("the URL has no host"))?;
        let port = authority.port_to_u16().map_err(|_| Error::invalid("the URL's port is too high"))?;
        let is_plain = url.scheme().as_str().eq_ignore_ascii_case("http");
        let address = authority.host().trim_matches(['[', ']']).parse::<Ipv6Addr>();
        let host = address.map_or_else(|_| authority.host().to_ascii_lowercase(), |address| format!("[{address}]"));
        Ok((host, port.unwrap_or(if is_plain { 80 } else { 443 })))
    }

    /// Sends it, and follows up to ten redirects, each to a granted host. No status is an error.
    pub fn send(self) -> Result<Response> {
        self.send_if(|_| Ok(()))
    }

    /// As [`Request::send`], asking `allow` before the first request and before each redirect.
    pub fn send_if(mut self, allow: impl Fn(&Self) -> Result) -> Result<Response> {
        for _ in 0..=REDIRECTS {
            allow(&self)?;
            let response = self.send_with_retries()?;
            match response.header("location").filter(|_| matches!(response.status(), 301..=303 | 307 | 308)) {
                Some(location) => self = self.redirected(response.status(), location)?,
                None => return Ok(response),
            }
        }
        Err(Error::invalid(format!("there were more than {REDIRECTS} redirects")))
    }

    fn send_with_retries(&self) -> Result<Response> {
        let mut backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(60));
        for _ in 0..self.retries {
            let result = wire::send(self);
            match &result {
                Err(error) if error.kind() == RefusalKind::Internal => backoff.wait(),
                Ok(response) if matches!(response.status(), 408 | 429 | 500..) => match response.retry_after() {
                    Some(wait) if wait > LONGEST_RETRY_AFTER => return result,
                    Some(wait) => std::thread::sleep(wait),
                    None => backoff.wait(),
                },
                _ => return result,
            }
        }
        wire::send(self)
    }

    fn redirected(self, status: u16, location: &str) -> Result<Self> {
        let (origin, base) = (self.host()?, Iri::from(self.url.clone()?));
        let resolved = IriRef::parse(location.replace(' ', "%20"))
            .ok()
            .and_then(|to| to.resolve_against(&base.strip_fragment()).ok());
        let url = resolved
            .ok_or_else(|| Error::invalid(format!("{} redirected to something that is not a URL", origin.0)))?;
        let mut next = Self { url: parse(url.as_str()), ..self };
        if status <= 303 && next.method != "HEAD" {
            (next.method, next.body) = ("GET".into(), Ok(Vec::new()));
        }
        // Any other header may hold a credential, which is for the first host alone.
        if next.host()? != origin {
            next.headers.retain(|(name, _)| matches!(name.as_str(), "accept" | "content-type" | "user-agent"));
        }
        Ok(next)
    }
}
