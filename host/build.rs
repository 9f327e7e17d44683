//! Compiles the crates in `mods/` to components and lists them for the binary to embed. Also lists
//! the files that `modhost mod new` writes, and generates the gRPC service.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const TARGET: &str = "wasm32-wasip2";

fn main() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    for input in ["mods", "sdk/rust/src", "sdk/rust/Cargo.toml", "wit", "Cargo.toml", "Cargo.lock"] {
        println!("cargo::rerun-if-changed={}", root.join(input).display());
    }
    if !target_is_installed() {
        println!("cargo::error=the built-in mods need the {TARGET} target: run `rustup target add {TARGET}`");
        return;
    }
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    // OUT_DIR is somewhere under TARGET_DIR/PROFILE/build. Beside the profiles, every build shares one copy.
    let target_dir =
        out.ancestors().skip_while(|folder| !folder.ends_with("build")).nth(2).unwrap_or(&out).join("mods");

    println!("cargo::rerun-if-changed=proto");
    let service = protox::compile(["agent_service.proto"], ["proto"]).expect("the gRPC interface is valid");
    tonic_prost_build::configure()
        .build_client(false)
        .btree_map(".")
        .compile_fds(service)
        .expect("OUT_DIR is writable");

    let metadata = metadata(&root);
    fs::write(out.join("for_authors.rs"), files_for_authors(&root, &metadata)).expect("OUT_DIR is writable");

    let mods = built_in_mods(&metadata);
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

fn metadata(root: &Path) -> serde_json::Value {
    let platform = env::var("TARGET").expect("cargo sets TARGET");
    let output = cargo(root)
        .args(["metadata", "--format-version", "1", "--filter-platform", &platform])
        .output()
        .expect("cargo runs");
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&output.stderr)))
}

fn packages(metadata: &serde_json::Value) -> &[serde_json::Value] {
    metadata["packages"].as_array().expect("a workspace has packages")
}

/// A table of paths and their texts.
fn files_for_authors(root: &Path, metadata: &serde_json::Value) -> String {
    // Python's bindings are made from the WIT of the WASI that the host serves.
    let http = packages(metadata).iter().find(|package| package["name"] == "wasmtime-wasi-http");
    let http = Path::new(http.and_then(|package| package["manifest_path"].as_str()).expect("it is a dependency"));
    let mut pending = vec![("wasi".to_owned(), http.with_file_name("wit/deps"))];
    pending.extend(
        ["wit", "sdk/rust", "sdk/rust-test", "sdk/python", "templates"].map(|path| (path.into(), root.join(path))),
    );
    pending.extend(
        ["src", "tests"]
            .map(|part| (format!("templates/rust/{part}"), root.join("examples/mods/rust/greeter").join(part))),
    );

    let mut rows = Vec::new();
    while let Some((name, path)) = pending.pop() {
        let Ok(entries) = fs::read_dir(&path) else {
            // Not its folder, which running Python writes to.
            println!("cargo::rerun-if-changed={}", path.display());
            rows.push(format!("    ({name:?}, include_str!({path:?})),\n"));
            continue;
        };
        let entries =
            entries.map(|entry| entry.expect("the source can be read").file_name().to_string_lossy().into_owned());
        let is_source = |entry: &String| {
            (!entry.starts_with('.') || entry.ends_with(".in")) && entry != "__pycache__" && entry != "target"
        };
        pending.extend(entries.filter(is_source).map(|entry| (format!("{name}/{entry}"), path.join(entry))));
    }
    rows.sort();
    format!("&[\n{}]\n", rows.concat())
}

/// Each package with a `package.metadata.modhost.name`, and that name.
fn built_in_mods(metadata: &serde_json::Value) -> Vec<(String, String)> {
    let named = |package: &serde_json::Value| {
        Some((package["name"].as_str()?.to_owned(), package["metadata"]["modhost"]["name"].as_str()?.to_owned()))
    };
    packages(metadata).iter().filter_map(named).collect()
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
