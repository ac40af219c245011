//! What a session user can leave outside its own directory.

use std::{
    collections::HashSet,
    ffi::CStr,
    fs::{self, File},
    io,
    ops::Range,
    os::fd::BorrowedFd,
    path::Path,
    thread,
};

use rustix::{
    fs::{Mode, Stat, Uid, fstat},
    thread::set_thread_res_uid,
};

use crate::{
    sys::{self, Ipc},
    tree,
};

pub const SHARED_DIRS: [&str; 3] = ["/tmp", "/var/tmp", "/dev/shm"];

/// Where the kernel lists each kind, and the column of the creator's uid.
const IPC_TABLES: [(Ipc, &str, usize); 3] = [
    (Ipc::Memory, "/proc/sysvipc/shm", 9),
    (Ipc::Queue, "/proc/sysvipc/msg", 9),
    (Ipc::Semaphores, "/proc/sysvipc/sem", 6),
];
const IPC_ID_COLUMN: usize = 1;

/// Which of `uids` own something in the shared directories.
pub fn owners(uids: &Range<u32>, sessions_dir: &Path) -> io::Result<HashSet<u32>> {
    let mut owners = HashSet::new();
    walk_shared(sessions_dir, |_, _, stat| {
        owners.extend(Some(stat.st_uid).filter(|uid| uids.contains(uid)));
        Ok(())
    })?;
    Ok(owners)
}

/// Returns the uids that may still own something.
pub fn remove(uids: &HashSet<u32>, sessions_dir: &Path) -> io::Result<HashSet<u32>> {
    let mut failed = HashSet::new();
    let mut note = |uid: u32, removal: io::Result<()>| {
        if let Err(error) = removal {
            tracing::warn!(uid, %error, "could not clean up after a session user");
            failed.insert(uid);
        }
    };
    walk_shared(sessions_dir, |parent, name, stat| {
        if uids.contains(&stat.st_uid) {
            note(stat.st_uid, tree::remove(parent, name));
        }
        Ok(())
    })?;
    for (kind, table, creator_column) in IPC_TABLES {
        // A kernel without System V IPC has no tables.
        for row in fs::read_to_string(table).unwrap_or_default().lines() {
            let column = |index| row.split_whitespace().nth(index)?.parse::<u32>().ok();
            if let Some(uid) = column(creator_column).filter(|uid| uids.contains(uid))
                && let Some(id) = column(IPC_ID_COLUMN)
            {
                note(uid, remove_ipc_as(uid, kind, id.cast_signed()));
            }
        }
    }
    Ok(failed)
}

/// Root may remove another's object only with `CAP_SYS_ADMIN`, which a container lacks.
fn remove_ipc_as(creator: u32, kind: Ipc, id: i32) -> io::Result<()> {
    let removal = thread::Builder::new().spawn(move || {
        set_thread_res_uid(Uid::ROOT, Uid::from_raw(creator), Uid::ROOT)?;
        sys::remove_ipc(kind, id)
    });
    removal?.join().map_err(|_| io::Error::other("the thread panicked"))?
}

/// Visits the part of the shared directories that is open to every user.
fn walk_shared(
    sessions_dir: &Path,
    mut visit: impl FnMut(BorrowedFd<'_>, &CStr, &Stat) -> io::Result<()>,
) -> io::Result<()> {
    let sessions = tree::if_present(rustix::fs::stat(sessions_dir))?;
    for shared in SHARED_DIRS.iter().filter(|path| Path::new(path).is_dir()) {
        let shared = File::open(shared)?;
        let device = fstat(&shared)?.st_dev;
        tree::walk(shared, |parent, name, stat| {
            visit(parent, name, stat)?;
            Ok(Mode::from_raw_mode(stat.st_mode).contains(Mode::XOTH)
                && stat.st_dev == device
                && !sessions.is_some_and(|sessions| tree::same_file(&sessions, stat)))
        })?;
    }
    Ok(())
}
