//! The files that this binary carries for authors: the templates, and the SDKs, which no registry has.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::project::{Language, Project};
use crate::event::check_event_name;

/// By path. `build.rs` gathers them.
const FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/for_authors.rs"));
/// The mod's name in the templates.
const PLACEHOLDER: &str = "greeter";
/// Within a project.
pub const SDK_FOLDER: &str = ".modhost";

fn files_under(prefix: &str) -> impl Iterator<Item = (&'static str, &'static str)> {
    FILES.iter().filter(move |(path, _)| path.starts_with(prefix)).copied()
}

pub fn create(folder: &Path, language: Language) -> Result<Project> {
    let name = folder.file_name().unwrap_or_default().to_string_lossy().replace('-', "_");
    ensure!(
        !name.contains('.') && name != "system" && check_event_name(&format!("{name}.hello")).is_ok(),
        "{name:?} cannot name a mod, whose events start with its name: use two or more lower-case letters, digits and `_`, as in task_board"
    );
    let is_free = fs::read_dir(folder).map_or(!folder.exists(), |mut entries| entries.next().is_none());
    ensure!(is_free, "{} exists, and is not an empty folder", folder.display());
    let prefix = format!("templates/{}/", language.name());
    for (path, text) in files_under(&prefix) {
        // The suffix keeps tools that search the source from taking a template for a project.
        let path = path[prefix.len()..].trim_end_matches(".in").replace(PLACEHOLDER, &name);
        write_if_changed(&folder.join(path), text.replace(PLACEHOLDER, &name).as_bytes())?;
    }
    let project = Project { root: std::path::absolute(folder)?, language };
    write_sdk(&project).map(|()| project)
}

/// Brings the project's copy of the SDK up to this binary's.
pub fn write_sdk(project: &Project) -> Result<()> {
    let folder = project.root.join(SDK_FOLDER);
    let parts: &[_] = match project.language {
        Language::Rust => &["wit/", "sdk/rust/", "sdk/rust-test/"],
        Language::Python => &["wit/", "wasi/", "sdk/python/"],
    };
    for (path, text) in parts.iter().flat_map(|prefix| files_under(prefix)) {
        write_if_changed(&folder.join(path), text.as_bytes())?;
    }
    write_if_changed(&folder.join(".gitignore"), b"*\n")?;
    // So that the test kit finds a binary that is not on the PATH.
    write_if_changed(&folder.join("binary"), std::env::current_exe()?.as_os_str().as_encoded_bytes())
}

/// Whole or not at all. A file that is already right keeps its time, so that nothing is rebuilt for it.
pub fn write_if_changed(path: &Path, bytes: &[u8]) -> Result<()> {
    if fs::read(path).is_ok_and(|present| present == bytes) {
        return Ok(());
    }
    let draft = path.with_added_extension(format!("{}.tmp", std::process::id()));
    let written = path
        .parent()
        .map_or(Ok(()), fs::create_dir_all)
        .and_then(|()| fs::write(&draft, bytes))
        .and_then(|()| fs::rename(&draft, path));
    written.with_context(|| format!("cannot write {}", path.display()))
}
