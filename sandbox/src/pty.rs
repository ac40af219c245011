//! The runner's end of a pseudo-terminal.

use std::{io, os::fd::OwnedFd};

use rustix::{
    io::{Errno, ioctl_fionbio},
    pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt},
    termios::{InputModes, OptionalActions, Winsize, tcgetattr, tcsetattr, tcsetwinsize},
};
use tokio::io::{Interest, unix::AsyncFd};

use crate::{session_dir, sys};

#[derive(Debug)]
pub struct Pty(AsyncFd<OwnedFd>);

impl Pty {
    /// Also gives the program's end, as its stdin, stdout and stderr.
    pub(crate) fn open(owner: Option<u32>) -> io::Result<(Self, [OwnedFd; 3])> {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let ours = openpt(flags)?;
        unlockpt(&ours)?;
        let theirs = ioctl_tiocgptpeer(&ours, flags)?;
        session_dir::give(&theirs, owner)?;
        // Otherwise erasing a character takes back only its last byte.
        let mut modes = tcgetattr(&theirs)?;
        modes.input_modes |= InputModes::IUTF8;
        tcsetattr(&theirs, OptionalActions::Now, &modes)?;
        ioctl_fionbio(&ours, true)?;
        Ok((Self(sys::register(ours)?), [theirs.try_clone()?, theirs.try_clone()?, theirs]))
    }

    pub fn resize(&self, columns: u16, rows: u16) -> io::Result<()> {
        Ok(tcsetwinsize(&self.0, Winsize { ws_col: columns, ws_row: rows, ws_xpixel: 0, ws_ypixel: 0 })?)
    }

    /// Gives 0 once no process has the other end. Cancel-safe.
    pub async fn read(&self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = |pty: &OwnedFd| match rustix::io::read(pty, &mut *buffer) {
            Err(Errno::IO) => Ok(0),
            read => Ok(read?),
        };
        self.0.async_io(Interest::READABLE, read).await
    }

    pub async fn write_all(&self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            let mut ready = self.0.writable().await?;
            // A full terminal that has hung up counts as ready for ever.
            if ready.ready().is_write_closed() {
                return Err(io::ErrorKind::BrokenPipe.into());
            }
            if let Ok(written) = ready.try_io(|pty| Ok(rustix::io::write(pty, bytes)?)) {
                bytes = &bytes[written?..];
            }
        }
        Ok(())
    }
}
