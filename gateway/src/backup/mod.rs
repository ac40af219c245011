//! The database and its blobs as one stream, which either database and either blob store can take back.

mod format;
mod restore;
mod save;
#[cfg(test)]
mod tests;

pub use self::restore::{check, restore};
pub use self::save::save;

#[derive(Debug, Default, PartialEq)]
pub struct Contents {
    pub rows: u64,
    pub objects: u64,
    /// Of the objects.
    pub bytes: u64,
}

#[derive(Debug)]
pub struct Summary {
    pub contents: Contents,
    /// The fingerprints of the keys that its secrets need.
    pub master_keys: Vec<String>,
    /// The objects that the blob store had lost or altered.
    pub unsound: Vec<String>,
}
