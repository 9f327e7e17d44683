use std::io::Read;

use modhost_sdk::jobs::http::{Request, Response};
use modhost_sdk::{Error, Result};
use schemars::JsonSchema;
use serde::Deserialize;

use super::Toolbox;
use crate::Assistant;
use crate::run::Run;
use crate::text::clipped;

const PAGE_CHARS: usize = 8_000;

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
        let host = hop.host()?;
        if config.own_services().any(|own| Request::get(own).host().is_ok_and(|own| own == host)) {
            return Err(Error::forbidden("that host is for the assistant's own use"));
        }
        Ok(())
    })
}

fn fetch(run: &mut Run, Page { url }: Page) -> Result<String> {
    let (response, mut body) = (request(run.config, "GET", &url)?, Vec::new());
    let status = if response.is_success() { String::new() } else { format!("[status {}]\n", response.status()) };
    response.take(4 * PAGE_CHARS as u64 + 1).read_to_end(&mut body)?;
    Ok(status + &clipped(&String::from_utf8_lossy(&body), PAGE_CHARS))
}
