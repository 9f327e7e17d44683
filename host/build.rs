//! Compiles the crates in `mods/` to components and lists them for the binary to embed. Also generates
//! the gRPC service.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const TARGET: &str = "wasm32-wasip2";

fn main() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    for input in ["mods", "sdk/rust/src", "sdk/rust/Cargo.toml", "wit", "Cargo.toml"] {
        println!("cargo::rerun-if-changed={}", root.join(input).display());
    }
    if !target_is_installed() {
        println!("cargo::error=the built-in mods need the {TARGET} target: run `rustup target add {TARGET}`");
        return;
    }
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    // OUT_DIR is TARGET_DIR/PROFILE/build/PACKAGE/out. Beside the profiles, every build shares one copy.
    let target_dir = out.ancestors().nth(4).unwrap_or(&out).join("mods");

    println!("cargo::rerun-if-changed=proto");
    let service = protox::compile(["agent_service.proto"], ["proto"]).expect("the gRPC interface is valid");
    tonic_prost_build::configure()
        .build_client(false)
        .btree_map(".")
        .compile_fds(service)
        .expect("OUT_DIR is writable");

    let mods = built_in_mods(&root);
    let mut build = cargo(&root);
    build.args(["build", "--target", TARGET, "--profile", "mod", "--target-dir"]).arg(&target_dir);
    build.args(mods.iter().map(|(package, _)| format!("--package={package}")));
    assert!(build.status().expect("cargo runs").success(), "the built-in mods did not compile");

    let mut table = String::from("&[\n");
    for (package, name) in mods {
        let wasm = target_dir.join(TARGET).join("mod").join(format!("{package}.wasm"));
        writeln!(table, "    ({name:?}, include_bytes!({wasm:?})),").expect("a string takes any text");
    }
    fs::write(out.join("built_in.rs"), table + "]\n").expect("OUT_DIR is writable");
}

/// Each package with a `package.metadata.modhost.name`, and that name.
fn built_in_mods(root: &Path) -> Vec<(String, String)> {
    let output = cargo(root).args(["metadata", "--no-deps", "--format-version", "1"]).output().expect("cargo runs");
    let metadata: serde_json::Value = serde_json::from_slice(&output.stdout).expect("cargo describes the workspace");
    let packages = metadata["packages"].as_array().expect("a workspace has packages");
    let named = |package: &serde_json::Value| {
        Some((package["name"].as_str()?.to_owned(), package["metadata"]["modhost"]["name"].as_str()?.to_owned()))
    };
    packages.iter().filter_map(named).collect()
}

fn cargo(root: &Path) -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").expect("cargo sets CARGO"));
    // These are meant for the host's build. Clippy's wrapper would also make each run rebuild the mods.
    for variable in ["CARGO_ENCODED_RUSTFLAGS", "RUSTFLAGS", "RUSTC_WORKSPACE_WRAPPER", "CARGO_INCREMENTAL"] {
        cargo.env_remove(variable);
    }
    cargo.current_dir(root);
    cargo
}

fn target_is_installed() -> bool {
    let mut rustc = Command::new(env::var_os("RUSTC").expect("cargo sets RUSTC"));
    let output = rustc.args(["--print", "target-libdir", "--target", TARGET]).output().expect("rustc runs");
    Path::new(String::from_utf8_lossy(&output.stdout).trim()).is_dir()
}
