//! One exchange over `wasi:http`.

use std::io::Write;

use wasip2::http::outgoing_handler;
use wasip2::http::types::{ErrorCode, Fields, Method, OutgoingBody, OutgoingRequest, RequestOptions, Scheme};

use super::{Request, Response};
use crate::grants::{self, Grant};
use crate::{Error, Result};

pub(super) fn send(request: &Request) -> Result<Response> {
    let ((name, port), body) = (request.host()?, request.body.as_ref().map_err(Error::clone)?);
    let host = format!("{name}:{port}");
    grants::require(Grant::Host(host.clone()))?;
    let outgoing = head(request, body.len())?;
    let options = RequestOptions::new();
    let timeout = u64::try_from(request.timeout.as_nanos()).ok();
    options.set_first_byte_timeout(timeout).and(options.set_between_bytes_timeout(timeout)).ok();

    let writing = outgoing.body().expect("the body is taken once");
    let pending = outgoing_handler::handle(outgoing, Some(options)).map_err(|code| failure(&host, &code))?;
    // If the write fails, the response says why.
    writing.write().expect("the stream is taken once").write_all(body).ok();
    OutgoingBody::finish(writing, None).ok();
    pending.subscribe().block();
    let response = pending.get().and_then(Result::ok).expect("it is ready, and is taken once");
    let response = response.map_err(|code| failure(&host, &code))?;
    Ok(Response::new(response, host))
}

fn head(request: &Request, body_bytes: usize) -> Result<OutgoingRequest> {
    let (headers, url) = (Fields::new(), request.url.as_ref().map_err(Error::clone)?);
    let length = (body_bytes > 0 || request.method != "GET").then(|| ("content-length".into(), body_bytes.to_string()));
    for (name, value) in request.headers.iter().chain(&length) {
        headers
            .append(name, value.as_bytes())
            .map_err(|_| Error::invalid(format!("the header {name:?} cannot be sent, or not with that value")))?;
    }
    let outgoing = OutgoingRequest::new(headers);
    let scheme = if url.scheme().as_str().eq_ignore_ascii_case("http") { Scheme::Http } else { Scheme::Https };
    let path = if url.path().is_empty() { "/" } else { url.path().as_str() };
    let query = url.query().map(|query| format!("?{query}")).unwrap_or_default();
    let parts = [
        outgoing.set_method(&Method::Other(request.method.clone())),
        outgoing.set_scheme(Some(&scheme)),
        outgoing.set_authority(url.authority().map(|authority| authority.as_str())),
        outgoing.set_path_with_query(Some(&format!("{path}{query}"))),
    ];
    if parts.contains(&Err(())) {
        Err(Error::invalid("the request's method or URL is not valid"))
    } else {
        Ok(outgoing)
    }
}

pub(super) fn failure(host: &str, code: &ErrorCode) -> Error {
    let cause = match code {
        ErrorCode::DestinationIpProhibited => {
            return Error::forbidden(format!(
                "{host} is a private address: to allow it, name both it and its address under `grants.hosts` in network.yaml"
            ));
        }
        ErrorCode::DnsError(_) => "there is no such host".into(),
        ErrorCode::ConnectionRefused => "it refused the connection".into(),
        ErrorCode::ConnectionTimeout | ErrorCode::ConnectionReadTimeout => "it did not answer in time".into(),
        ErrorCode::HttpProtocolError | ErrorCode::HttpResponseIncomplete => "the connection broke".into(),
        ErrorCode::InternalError(Some(cause)) => cause.clone(),
        other => format!("{other:?}"),
    };
    Error::internal(format!("the request to {host} failed: {cause}"))
}
