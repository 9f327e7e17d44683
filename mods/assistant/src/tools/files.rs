//! Files of the user's current project. The host keeps every path and link within the workspace.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Component, Path, PathBuf};

use modhost_sdk::grants::Grant;
use modhost_sdk::{Error, Result};
use schemars::JsonSchema;
use serde::Deserialize;
use walkdir::WalkDir;

use super::Toolbox;
use crate::config::{WORKSPACE, is_granted};
use crate::run::Run;

const READ_BYTES: u64 = 1 << 20;
const WALKED: usize = 100_000;
const SKIPPED: [&str; 4] = [".git", ".venv", "node_modules", "target"];
const LISTED: usize = 50;
const FOUND: usize = 30;
const ENTRIES: usize = 200;

pub fn is_on() -> bool {
    is_granted(Grant::Folder(WORKSPACE.into()))
}

pub(super) fn offer(toolbox: &mut Toolbox) {
    if is_on() {
        toolbox.add("file_read", "Read a text file.", read);
        toolbox.add("file_write", "Write a text file, in place of any that is there.", write);
        toolbox.add("file_list", "List the files that match a glob.", list);
        toolbox.add("file_search", "Find the lines that match a regular expression.", search);
        toolbox.add("list_dir", "List one folder.", list_dir);
    }
}

#[derive(Deserialize, JsonSchema)]
struct Named {
    path: String,
    /// The line to start at, from 1, for a file that was cut.
    from_line: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
struct Write {
    path: String,
    content: String,
}

#[derive(Deserialize, JsonSchema)]
struct List {
    /// `**/*` if absent.
    glob: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Search {
    pattern: String,
    /// The files to look in: `**/*` if absent.
    glob: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Folder {
    /// The project's root if absent.
    path: Option<String>,
}

pub fn relative(path: &str) -> Result<PathBuf> {
    let parts = Path::new(path).components().filter(|part| *part != Component::CurDir);
    let checked = parts.map(|part| matches!(part, Component::Normal(_)).then_some(part));
    checked
        .collect::<Option<_>>()
        .ok_or_else(|| Error::forbidden("a path starts from the project's root, and has no `..`"))
}

pub(super) fn in_workspace(run: &Run, path: &str) -> Result<PathBuf> {
    Ok(run.job.folder(WORKSPACE)?.join(relative(path)?))
}

fn in_project(run: &Run, path: &str) -> Result<PathBuf> {
    Ok(in_workspace(run, &run.project.path)?.join(relative(path)?).components().collect())
}

fn text_of(path: &Path) -> Result<String> {
    // A pipe would never end.
    let (kind, mut text) = (fs::metadata(path)?, String::new());
    if !kind.is_file() || kind.len() > READ_BYTES {
        return Err(Error::too_large("that is not a file of up to 1 MiB"));
    }
    File::open(path)?.take(READ_BYTES).read_to_string(&mut text)?;
    Ok(text)
}

fn read(run: &mut Run, Named { path, from_line }: Named) -> Result<String> {
    Ok(text_of(&in_project(run, &path)?)?
        .split_inclusive('\n')
        .skip(from_line.unwrap_or(1).saturating_sub(1))
        .collect())
}

fn write(run: &mut Run, Write { path, content }: Write) -> Result<String> {
    let file = in_project(run, &path)?;
    file.parent().into_iter().try_for_each(fs::create_dir_all)?;
    fs::write(file, &content)?;
    Ok(format!("wrote {} bytes to {path}", content.len()))
}

/// Each file's path from the project's root, and its whole path.
fn matching(run: &Run, glob: Option<String>) -> Result<impl Iterator<Item = (String, PathBuf)>> {
    let pattern = glob::Pattern::new(glob.as_deref().unwrap_or("**/*").trim_start_matches("./"))
        .map_err(|error| Error::invalid(format!("glob: {error}")))?;
    let (root, options) =
        (in_project(run, "")?, glob::MatchOptions { require_literal_separator: true, ..glob::MatchOptions::new() });
    let entries = WalkDir::new(&root)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(|entry| entry.depth() == 0 || !SKIPPED.iter().any(|name| entry.file_name() == *name));
    let files = entries.flatten().take(WALKED).filter(|entry| entry.file_type().is_file());
    let named = files.filter_map(move |entry| {
        Some((entry.path().strip_prefix(&root).ok()?.to_string_lossy().into_owned(), entry.into_path()))
    });
    Ok(named.filter(move |(name, _)| pattern.matches_with(name, options)))
}

fn first_of(mut lines: impl Iterator<Item = String>, most: usize, counted: usize) -> String {
    let shown: Vec<_> = lines.by_ref().take(most).collect();
    match (shown.len(), lines.take(counted).count()) {
        (0, _) => "there are none".into(),
        (_, 0) => shown.join("\n"),
        (_, more) => format!("{}\n[and {more}{} more]", shown.join("\n"), if more == counted { " or" } else { "" }),
    }
}

fn list(run: &mut Run, List { glob }: List) -> Result<String> {
    Ok(first_of(matching(run, glob)?.map(|(name, _)| name), LISTED, WALKED))
}

fn search(run: &mut Run, Search { pattern, glob }: Search) -> Result<String> {
    let pattern = regex_lite::Regex::new(&pattern).map_err(|error| Error::invalid(format!("pattern: {error}")))?;
    let hits = matching(run, glob)?.flat_map(|(name, path)| {
        let text = text_of(&path).unwrap_or_default();
        let lines = text.lines().zip(1..).filter(|(line, _)| pattern.is_match(line));
        lines
            .map(|(line, number)| format!("{name}:{number}: {}", line.trim().chars().take(300).collect::<String>()))
            .collect::<Vec<_>>()
    });
    Ok(first_of(hits, FOUND, 100))
}

fn list_dir(run: &mut Run, Folder { path }: Folder) -> Result<String> {
    let entries = fs::read_dir(in_project(run, &path.unwrap_or_default())?)?.flatten().take(WALKED);
    let ending = |entry: &fs::DirEntry| if entry.file_type().is_ok_and(|kind| kind.is_dir()) { "/" } else { "" };
    let mut names: Vec<_> = entries.map(|entry| format!("{}{}", entry.file_name().display(), ending(&entry))).collect();
    names.sort();
    Ok(first_of(names.into_iter(), ENTRIES, WALKED))
}
