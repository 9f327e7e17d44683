//! Reads `personas/*.yaml`, `subagents/*.yaml`, `skills/*/SKILL.md` and `HEARTBEAT.md`, again whenever one changes.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use modhost_sdk::jobs::Job;
use modhost_sdk::limit::Limit;
use modhost_sdk::{Error, Level, Result, log};
use serde::de::DeserializeOwned;

use super::{Library, Persona, READ, Skill, merged};
use crate::config::LIBRARY;

const INTERVAL: Duration = Duration::from_secs(1);
const BYTES: Limit = Limit::of(1 << 20);

pub(super) fn watch(job: &Job) -> Result {
    let (root, mut last) = (job.folder(LIBRARY)?, None);
    loop {
        let files = files(&root);
        let stamps: Vec<_> = files
            .iter()
            .map(|path| (path.clone(), fs::metadata(path).ok().map(|file| (file.len(), file.modified().ok()))))
            .collect();
        if last.as_ref() != Some(&stamps) {
            let sizes = stamps.iter().filter_map(|(_, stamp)| stamp.map(|(size, _)| size));
            let read = BYTES.check("the bytes of its files", sizes.sum()).and_then(|()| read(job, &root, &files));
            if let Err(error) = read.and_then(|library| job.report::<()>(READ, &library)) {
                log(Level::Error, format!("the library stays as it was: {error}"));
            }
            last = Some(stamps);
        }
        std::thread::sleep(INTERVAL);
    }
}

fn files(root: &Path) -> Vec<PathBuf> {
    let entries = |folder: &str| {
        let entries = fs::read_dir(root.join(folder)).into_iter().flatten().flatten();
        let mut paths: Vec<_> = entries
            .filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."))
            .map(|entry| entry.path())
            .collect();
        paths.sort();
        paths.into_iter()
    };
    let is_yaml = |path: &PathBuf| {
        path.extension()
            .is_some_and(|extension| extension.eq_ignore_ascii_case("yaml") || extension.eq_ignore_ascii_case("yml"))
    };
    let texts = entries("skills").map(|folder| folder.join("SKILL.md")).chain([root.join("HEARTBEAT.md")]);
    entries("personas").chain(entries("subagents")).filter(is_yaml).chain(texts.filter(|path| path.exists())).collect()
}

fn read(job: &Job, root: &Path, files: &[PathBuf]) -> Result<Library> {
    let mut library = Library::default();
    for path in files {
        let name = path.strip_prefix(root).unwrap_or(path);
        let added = fs::read_to_string(path)
            .map_err(Error::from)
            .and_then(|text| add(job, &mut library, name, text.trim_start_matches('\u{feff}')));
        match added.map_err(|error| Error::invalid(format!("{}: {error}", name.display()))) {
            // A skill only adds to the prompt, so the rest is safe without it.
            Err(error) if name.starts_with("skills") => log(Level::Error, format!("a skill is skipped: {error}")),
            other => other?,
        }
    }
    Ok(Library { skills: merged(library.skills, |skill| &skill.name), ..library })
}

fn add(job: &Job, library: &mut Library, name: &Path, text: &str) -> Result {
    let parts: Vec<_> = name.iter().map(|part| part.to_str().unwrap_or_default()).collect();
    match parts[..] {
        ["personas", _] => Persona::check(library.personas.push_mut(parse_yaml(text)?))?,
        ["subagents", _] => library.subagents.push(parse_yaml(text)?),
        ["skills", folder, _] => library.skills.push(Skill::parse(job, folder, text)?),
        _ => library.heartbeat = text.into(),
    }
    Ok(())
}

pub(super) fn parse_yaml<T: DeserializeOwned>(text: &str) -> Result<T> {
    let options = serde_saphyr::options! { with_snippet: false, coerce_quoted_scalars: true };
    serde_saphyr::from_str_with_options(text, options)
        .map_err(|error| Error::invalid(error.render_with_formatter(&serde_saphyr::UserMessageFormatter)))
}
