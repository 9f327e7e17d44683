use std::io::{self, Read};
use std::time::Duration;

use serde::de::DeserializeOwned;
use wasip2::clocks::monotonic_clock;
use wasip2::http::types::{IncomingBody, IncomingResponse, http_error_code};
use wasip2::io::poll::poll;
use wasip2::io::streams::{InputStream, StreamError};

use super::wire;
use crate::{Error, Result, json};

const WHOLE_BODY_BYTES: u64 = 32 << 20;

/// A response whose head has come. Its body is read whole, or as a stream through [`Read`].
pub struct Response {
    status: u16,
    headers: Vec<(String, Vec<u8>)>,
    host: String,
    // The stream must be dropped before the body that it belongs to.
    stream: InputStream,
    _body: IncomingBody,
}

impl Response {
    pub(super) fn new(response: IncomingResponse, host: String) -> Self {
        let (headers, body) = (response.headers().entries(), response.consume().expect("the body is taken once"));
        Self {
            status: response.status(),
            headers,
            host,
            stream: body.stream().expect("the stream is taken once"),
            _body: body,
        }
    }

    /// Such as 200.
    pub fn status(&self) -> u16 {
        self.status
    }

    /// Whether the status is from 200 to 299.
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// The first header of this name, if its value is text.
    pub fn header(&self, name: &str) -> Option<&str> {
        let found = self.headers.iter().find(|(each, _)| each.eq_ignore_ascii_case(name));
        found.and_then(|(_, value)| str::from_utf8(value).ok())
    }

    /// The wait that `Retry-After-Ms` or `Retry-After` asks for.
    pub fn retry_after(&self) -> Option<Duration> {
        let number = |name| self.header(name)?.trim().parse::<f64>().ok();
        let date = || {
            Some(
                httpdate::parse_http_date(self.header("retry-after")?)
                    .ok()?
                    .duration_since(std::time::SystemTime::now())
                    .unwrap_or_default(),
            )
        };
        let seconds = number("retry-after-ms").map(|milliseconds| milliseconds / 1e3).or_else(|| number("retry-after"));
        seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).or_else(date)
    }

    /// Waits at most this long for more of the body, or its end, and tells whether that has come.
    pub fn wait_for_more(&self, longest: Duration) -> bool {
        let timer = monotonic_clock::subscribe_duration(longest.as_nanos().try_into().unwrap_or(u64::MAX));
        poll(&[&self.stream.subscribe(), &timer]).contains(&0)
    }

    /// The whole body, of up to 32 MiB.
    pub fn bytes(mut self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        if self.by_ref().take(WHOLE_BODY_BYTES + 1).read_to_end(&mut bytes)? as u64 > WHOLE_BODY_BYTES {
            return Err(Error::too_large(format!(
                "the response of {} is over {} MiB",
                self.host,
                WHOLE_BODY_BYTES >> 20
            )));
        }
        Ok(bytes)
    }

    /// As [`Response::bytes`], with what is not UTF-8 replaced.
    pub fn text(self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes()?).into())
    }

    /// As [`Response::bytes`], parsed.
    pub fn json<T: DeserializeOwned>(self) -> Result<T> {
        let host = self.host.clone();
        json::parse(&self.text()?)
            .map_err(|error| Error::internal(format!("the response of {host} is not as expected: {error}")))
    }
}

impl Read for Response {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while !buffer.is_empty() {
            match self.stream.blocking_read(buffer.len() as u64) {
                Ok(bytes) if bytes.is_empty() => {}
                Ok(bytes) => return bytes.as_slice().read(buffer),
                Err(StreamError::Closed) => break,
                Err(StreamError::LastOperationFailed(error)) => {
                    let failure = http_error_code(&error).map(|code| wire::failure(&self.host, &code).to_string());
                    return Err(io::Error::other(
                        failure.unwrap_or_else(|| format!("the connection to {} broke", self.host)),
                    ));
                }
            }
        }
        Ok(0)
    }
}
