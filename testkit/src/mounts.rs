//! A mount namespace for one command. It needs root.

use std::ffi::{CString, c_ulong};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::{io, ptr};

use rustix::fs::Mode;

#[derive(Default)]
pub struct Mounts(Vec<(CString, CString, c_ulong)>);

impl Mounts {
    /// Makes `directory`, with all that is mounted in it, appear at `place`.
    pub fn bind(self, directory: &Path, place: &Path) -> Self {
        self.add(directory, place, libc::MS_BIND | libc::MS_REC)
    }

    /// Puts an empty file system at `place`.
    pub fn empty(self, place: &Path) -> Self {
        self.add(Path::new("tmpfs"), place, 0)
    }

    fn add(mut self, source: &Path, place: &Path, flags: c_ulong) -> Self {
        let [source, place] = [source, place].map(|path| CString::new(path.as_os_str().as_bytes()).unwrap());
        self.0.push((source, place, flags));
        self
    }

    /// Mounts them in order, making each place that is missing.
    #[expect(unsafe_code)]
    pub fn apply_to(self, command: &mut Command) {
        let check = |result| if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) };
        let enter = move || {
            let (none, private) = (ptr::null(), libc::MS_REC | libc::MS_PRIVATE);
            // SAFETY: it takes no pointer.
            check(unsafe { libc::unshare(libc::CLONE_NEWNS) })?;
            // SAFETY: each pointer is null or a string that outlives the call.
            check(unsafe { libc::mount(none, c"/".as_ptr(), none, private, none.cast()) })?;
            for (source, place, flags) in &self.0 {
                _ = rustix::fs::mkdir(place.as_c_str(), Mode::RWXU);
                // SAFETY: as above. A bind ignores the type.
                check(unsafe {
                    libc::mount(source.as_ptr(), place.as_ptr(), c"tmpfs".as_ptr(), *flags, none.cast())
                })?;
            }
            Ok(())
        };
        // SAFETY: the closure only makes system calls.
        unsafe { command.pre_exec(enter) };
    }
}
