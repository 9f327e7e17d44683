use std::fs::File;
use std::io;

/// A flat set of files that are written once and then only read.
pub trait Files: Send + Sync {
    /// Opens a file for appending, creating it if need be.
    fn append(&self, name: &str) -> io::Result<File>;
    /// In a cluster it first fetches a file that is not here.
    fn open(&self, name: &str) -> io::Result<File>;
    fn is_here(&self, name: &str) -> bool;
    /// Makes these files, and their names, last through a power cut. In a cluster, any node can then open them.
    fn sync(&self, names: &[&str]) -> io::Result<()>;
    fn remove(&self, name: &str) -> io::Result<()>;
    fn list(&self) -> io::Result<Vec<String>>;
    /// Of the disk that the files are on.
    fn space(&self) -> io::Result<DiskSpace>;
}

/// In bytes.
pub struct DiskSpace {
    pub free: u64,
    pub total: u64,
}
