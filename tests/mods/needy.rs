//! Wants two grants, and imports two interfaces that the host does not serve.

use modhost_sdk::grants::Grant;
use modhost_sdk::json::Any;
use modhost_sdk::{Load, Manifest, Mod, Result};

modhost_sdk::export!(Needy);

#[allow(unsafe_code)]
mod unserved {
    wit_bindgen::generate!({
        inline: "package other:devices; interface camera { snap: func(); } interface printer { print: func(); }
                 world needy { import camera; import printer; }",
    });
}

struct Needy;

impl Mod for Needy {
    type Config = Any;

    fn describe(manifest: &mut Manifest<Self>) {
        manifest.shows_source();
        manifest.needs(Grant::Host("api.example.com".into()));
    }

    fn load(_: Any, _: Load) -> Result<Self> {
        unserved::other::devices::camera::snap();
        unserved::other::devices::printer::print();
        Ok(Self)
    }
}
