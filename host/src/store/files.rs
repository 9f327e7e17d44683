use std::fs::File;
use std::io;
use std::path::Path;

use cap_std::fs::{Dir, OpenOptions};

use crate::gateway::ports::{DiskSpace, Files};

/// Files in one folder, which no name can lead out of.
pub struct FileFolder(Dir);

impl FileFolder {
    pub fn open(path: &Path) -> io::Result<Self> {
        super::folder::create_private(path)?;
        Dir::open_ambient_dir(path, cap_std::ambient_authority()).map(Self)
    }
}

impl Files for FileFolder {
    fn append(&self, name: &str) -> io::Result<File> {
        Ok(self.0.open_with(name, OpenOptions::new().create(true).append(true))?.into_std())
    }

    fn open(&self, name: &str) -> io::Result<File> {
        Ok(self.0.open(name)?.into_std())
    }

    fn is_here(&self, name: &str) -> bool {
        self.0.exists(name)
    }

    fn sync(&self, names: &[&str]) -> io::Result<()> {
        // The folder's own handle is opened only for looking up paths, and cannot be synced.
        names.iter().chain(&["."]).try_for_each(|name| self.0.open(name)?.sync_all())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        match self.0.remove_file(name) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            result => result,
        }
    }

    fn space(&self) -> io::Result<DiskSpace> {
        let disk = rustix::fs::fstatvfs(&self.0)?;
        Ok(DiskSpace { free: disk.f_bavail * disk.f_frsize, total: disk.f_blocks * disk.f_frsize })
    }

    fn list(&self) -> io::Result<Vec<String>> {
        self.0.entries()?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }
}
