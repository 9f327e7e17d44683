//! The requests that are at once an event, a REST route and one of the model's tools, under one role.

use modhost_sdk::json::Payload;
use modhost_sdk::{Manifest, Result};
use schemars::JsonSchema;
use serde::Serialize;

use crate::roles::User;
use crate::{Assistant, cron, memory, projects};

#[derive(Clone, Copy)]
pub struct Request {
    pub tool: &'static str,
    pub event: &'static str,
    /// A method, a space and a path.
    pub route: &'static str,
    pub description: &'static str,
}

pub type Handler<P, A> = fn(&Assistant, &User, P) -> Result<A>;

/// The manifest, or a turn's toolbox.
pub trait Offers {
    fn offer<P: Payload + 'static, A: Serialize + JsonSchema + 'static>(
        &mut self,
        request: Request,
        handler: Handler<P, A>,
    );
}

impl Offers for Manifest<Assistant> {
    fn offer<P: Payload + 'static, A: Serialize + JsonSchema + 'static>(
        &mut self,
        request: Request,
        handler: Handler<P, A>,
    ) {
        let Request { tool, event, route, description } = request;
        self.answer(event, move |this, _, payload| handler(this, &this.user_of(tool)?, payload));
        add_route::<P>(self, route, event, description);
    }
}

pub fn offer_all(offers: &mut impl Offers) {
    memory::offer(offers);
    cron::offer(offers);
    projects::offer(offers);
}

/// For a request that is no tool, and that any user may send.
pub fn serve<P: Payload + 'static, A: Serialize + JsonSchema + 'static>(
    manifest: &mut Manifest<Assistant>,
    (event, route): (&'static str, &str),
    description: &str,
    handler: Handler<P, A>,
) {
    manifest.answer(event, move |this, _, payload| handler(this, &this.user()?, payload));
    add_route::<P>(manifest, route, event, description);
}

fn add_route<P: Payload>(manifest: &mut Manifest<Assistant>, route: &str, event: &'static str, description: &str) {
    let (method, path) = route.split_once(' ').unwrap_or_default();
    manifest.route::<P>(method, path, event, description);
}

/// Takes nothing.
#[derive(serde::Deserialize, JsonSchema)]
pub struct Nothing {}

#[derive(Serialize, JsonSchema)]
pub struct Deleted {
    /// False if there was nothing to delete.
    pub deleted: bool,
}
