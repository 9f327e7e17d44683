//! Keeps web pages of other sites from using a browser to reach the network.

use std::net::IpAddr;

use axum::http::header::{self, HeaderMap, HeaderValue};
use axum::http::uri::Authority;
use axum::response::Response;

use crate::config::Listener;
use crate::event::Refusal;

/// Gives the origin that the reply must name, if the request comes from another that is listed.
pub fn admit(listener: &Listener, headers: &HeaderMap) -> Result<Option<HeaderValue>, Refusal> {
    let host = headers.get(header::HOST).map(|host| host.to_str().unwrap_or("?"));
    // A site can point its own name at 127.0.0.1, and its pages then count as the same origin.
    let is_on_loopback = listener.address.is_some_and(|address| address.ip().is_loopback());
    if let Some(host) = host.filter(|host| is_on_loopback && !is_ours(host, listener)) {
        return Err(Refusal::forbidden(format!("the host {host:?} is not in this transport's allowed_hosts")));
    }
    let Some(origin) = headers.get(header::ORIGIN) else { return Ok(None) };
    let text = origin.to_str().unwrap_or("?");
    if text.split_once("://").zip(host).is_some_and(|((_, authority), host)| authority.eq_ignore_ascii_case(host)) {
        Ok(None)
    } else if is_listed(text, &listener.allowed_origins) {
        Ok(Some(origin.clone()))
    } else {
        Err(Refusal::forbidden(format!("the origin {text:?} is not in this transport's allowed_origins")))
    }
}

fn is_ours(host: &str, listener: &Listener) -> bool {
    if host.starts_with("127.0.0.1:") {
        return true;
    }
    let Ok(authority) = host.parse::<Authority>() else { return false };
    let name = authority.host();
    name.eq_ignore_ascii_case("localhost")
        || name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
        || is_listed(name, &listener.allowed_hosts)
        || is_listed(host, &listener.allowed_hosts)
}

fn is_listed(text: &str, list: &[String]) -> bool {
    list.iter().any(|listed| listed == "*" || listed.eq_ignore_ascii_case(text))
}

pub fn allow(origin: Option<HeaderValue>, mut response: Response) -> Response {
    if let Some(origin) = origin {
        let headers = response.headers_mut();
        headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
        headers.insert(
            header::ACCESS_CONTROL_EXPOSE_HEADERS,
            HeaderValue::from_static("retry-after, content-disposition, mcp-session-id"),
        );
        headers.append(header::VARY, HeaderValue::from_static("origin"));
    }
    response
}

pub fn preflight() -> Response {
    let mut response = Response::default();
    let headers = response.headers_mut();
    headers.insert(header::ACCESS_CONTROL_ALLOW_METHODS, HeaderValue::from_static("GET, POST, PUT, DELETE"));
    headers.insert(
        header::ACCESS_CONTROL_ALLOW_HEADERS,
        HeaderValue::from_static("authorization, content-type, last-event-id, mcp-session-id, mcp-protocol-version"),
    );
    response
}
