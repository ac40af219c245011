//! The few calls that rustix does not offer.
#![allow(unsafe_code)]

use std::{
    ffi::{c_char, c_int, c_uint},
    fs::File,
    io,
    mem::MaybeUninit,
    os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd},
    ptr,
};

use tokio::io::unix::AsyncFd;

/// Room for one entry of the user or group database. An entry too large for it still counts as found.
const ACCOUNT_BUFFER_BYTES: usize = 4096;

fn check(result: c_int) -> io::Result<c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// Whether a user or a group has this id, in any source that the host consults.
pub fn is_account(id: u32) -> bool {
    type Lookup<T> = unsafe extern "C" fn(u32, *mut T, *mut c_char, usize, *mut *mut T) -> c_int;
    fn finds<T>(lookup: Lookup<T>, id: u32) -> bool {
        let (mut entry, mut found) = (MaybeUninit::uninit(), ptr::null_mut());
        let mut strings = [0; ACCOUNT_BUFFER_BYTES];
        // SAFETY: every pointer is to a live local of the stated size, and the entry is never read.
        let status =
            unsafe { lookup(id, entry.as_mut_ptr(), strings.as_mut_ptr(), strings.len(), &mut found) };
        !found.is_null() || status == libc::ERANGE
    }
    finds(libc::getpwuid_r, id) || finds(libc::getgrgid_r, id)
}

/// Marks every descriptor but stdio close-on-exec.
pub fn withhold_descriptors() -> io::Result<()> {
    // SAFETY: with this flag nothing is closed, so no descriptor's owner is affected.
    let result = unsafe { libc::syscall(libc::SYS_close_range, 3, c_uint::MAX, libc::CLOSE_RANGE_CLOEXEC) };
    check(result as c_int).map(drop)
}

/// Blocks exactly these signals.
fn block_signals(signals: &[c_int]) -> io::Result<libc::sigset_t> {
    let mut set = MaybeUninit::uninit();
    // SAFETY: `sigemptyset` initialises the set before anything reads it.
    unsafe {
        libc::sigemptyset(set.as_mut_ptr());
        for &signal in signals {
            libc::sigaddset(set.as_mut_ptr(), signal);
        }
        check(libc::sigprocmask(libc::SIG_SETMASK, set.as_ptr(), ptr::null_mut()))?;
        Ok(set.assume_init())
    }
}

/// Delivers these signals through a descriptor, one `signalfd_siginfo` a read.
pub fn catch_signals(signals: &[c_int]) -> io::Result<File> {
    let set = block_signals(signals)?;
    // SAFETY: the default action runs no code of ours. An inherited "ignore" would discard exit statuses.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
    // SAFETY: the set is initialised, and the new descriptor has no other owner.
    unsafe { Ok(File::from_raw_fd(check(libc::signalfd(-1, &set, libc::SFD_CLOEXEC))?)) }
}

/// Undoes blocking and ignoring, both of which survive `exec`.
pub fn reset_signals() -> io::Result<()> {
    for signal in 1..=libc::SIGSYS {
        // SAFETY: the default action runs no code of ours. SIGKILL and SIGSTOP refuse, harmlessly.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
    block_signals(&[]).map(drop)
}

/// Has the runtime watch a descriptor.
pub fn register(descriptor: OwnedFd) -> io::Result<AsyncFd<OwnedFd>> {
    // SAFETY: an `OwnedFd` keeps one descriptor open for as long as it lives, and no caller replaces it.
    Ok(unsafe { AsyncFd::register(descriptor) }?)
}

/// Moves this thread into a network namespace of its own.
pub fn enter_new_network() -> io::Result<()> {
    // SAFETY: only unsharing the descriptor table can invalidate what other threads hold.
    Ok(unsafe { rustix::thread::unshare_unsafe(rustix::thread::UnshareFlags::NEWNET) }?)
}

/// Brings up the loopback interface of the namespace that the socket is in.
pub fn raise_loopback(socket: BorrowedFd<'_>) -> io::Result<()> {
    let mut ifr_name = [0; libc::IFNAMSIZ];
    ifr_name[..2].copy_from_slice(&b"lo".map(|byte| byte as c_char));
    let ifr_ifru = libc::__c_anonymous_ifr_ifru { ifru_flags: libc::IFF_UP as i16 };
    let request = libc::ifreq { ifr_name, ifr_ifru };
    // SAFETY: `SIOCSIFFLAGS` reads one `ifreq`, and this one outlives the call.
    check(unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request) }).map(drop)
}

/// The kinds of System V IPC object, which outlive their processes.
#[derive(Clone, Copy)]
pub enum Ipc {
    Memory,
    Queue,
    Semaphores,
}

pub fn remove_ipc(kind: Ipc, id: c_int) -> io::Result<()> {
    // SAFETY: `IPC_RMID` reads and writes no buffer.
    let result = unsafe {
        match kind {
            Ipc::Memory => libc::shmctl(id, libc::IPC_RMID, ptr::null_mut()),
            Ipc::Queue => libc::msgctl(id, libc::IPC_RMID, ptr::null_mut()),
            Ipc::Semaphores => libc::semctl(id, 0, libc::IPC_RMID),
        }
    };
    check(result).map(drop)
}

#[cfg(test)]
mod tests {
    #[test]
    fn tells_accounts_from_unused_ids() {
        assert!(super::is_account(0));
        assert!(!super::is_account(2_900_000));
    }
}
