use std::io::Read;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use modhost_sdk::jobs::http::{Request, Response};
use modhost_sdk::{Error, Result};
use schemars::JsonSchema;
use serde::Deserialize;

use super::Toolbox;
use crate::Assistant;
use crate::run::Run;
use crate::text::clipped;

const PAGE_CHARS: usize = 8_000;
const PAGE_TIME: Duration = Duration::from_secs(30);

pub(super) fn offer(toolbox: &mut Toolbox) {
    toolbox.add("web_fetch", "Fetch a URL, and give the start of its body.", fetch);
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Page {
    pub url: String,
}

/// The host checks each hop against the grants. The model's server and the WebDriver are granted too, and
/// are kept from users here.
pub(super) fn request(config: &Assistant, method: &str, url: &str) -> Result<Response> {
    Request::new(method, url).header("user-agent", "modhost-assistant").send_if(|hop| {
        let place = place_of(hop)?;
        if config.own_services().any(|own| place_of(&Request::get(own)).is_ok_and(|own| own == place)) {
            return Err(Error::forbidden("that host is for the assistant's own use"));
        }
        Ok(())
    })
}

/// Every name of this machine counts as one.
fn place_of(request: &Request) -> Result<(String, u16)> {
    let (host, port) = request.host()?;
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>().map(|address| address.to_canonical());
    let is_local =
        host.ends_with(".localhost") || address.is_ok_and(|address| address.is_loopback() || address.is_unspecified());
    Ok((if is_local { "localhost".into() } else { host }, port))
}

fn fetch(run: &mut Run, Page { url }: Page) -> Result<String> {
    let (response, mut body) = (request(run.config, "GET", &url)?, Vec::new());
    let status = if response.is_success() { String::new() } else { format!("[status {}]\n", response.status()) };
    let (mut rest, mut part, began) = (response.take(4 * PAGE_CHARS as u64 + 1), [0; 8_192], Instant::now());
    while let length @ 1.. = rest.read(&mut part)? {
        if began.elapsed() > PAGE_TIME {
            return Err(Error::too_large(format!("the page took more than {PAGE_TIME:?} to come")));
        }
        body.extend_from_slice(&part[..length]);
    }
    Ok(status + &clipped(&String::from_utf8_lossy(&body), PAGE_CHARS))
}
