//! Tools whose arguments are the payload of a request.

use std::marker::PhantomData;

use modhost_sdk::json::Payload;
use modhost_sdk::{Emit, Manifest, Mod, Result, Visibility};

/// Described as a `P` and left as text, since the request's handler parses it.
struct Arguments<P>(String, PhantomData<P>);

impl<P: Payload> Payload for Arguments<P> {
    fn parse(json: &str) -> Result<Self> {
        Ok(Self(json.into(), PhantomData))
    }

    fn schema() -> String {
        P::schema()
    }
}

/// Offers the request `event_name`, whose payload is a `P`, as a tool.
pub fn tool<P: Payload>(manifest: &mut Manifest<impl Mod>, name: &str, event_name: &'static str, description: &str) {
    manifest.tool(name, description, move |_, arguments: Arguments<P>| Ok(request(event_name, arguments.0)));
}

/// The event that carries out a tool's call.
pub fn request(event_name: &str, payload: String) -> Emit {
    Emit::from_json(event_name, payload).visibility(Visibility::ModOnly)
}
