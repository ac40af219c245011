//! A small file system that a test can really fill.

use std::ffi::CString;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr;

pub struct Volume {
    path: CString,
    ballast: PathBuf,
}

impl Volume {
    /// Only this thread, and what it starts from now on, sees it. It needs root.
    #[expect(unsafe_code)]
    pub fn mount(directory: &Path, megabytes: u32) -> Self {
        fs::create_dir_all(directory).unwrap();
        let path = CString::new(directory.as_os_str().as_bytes()).unwrap();
        let options = CString::new(format!("size={megabytes}m")).unwrap();
        let (tmpfs, private) = (c"tmpfs".as_ptr(), libc::MS_REC | libc::MS_PRIVATE);
        // SAFETY: each pointer is null or a string that outlives the call.
        let failed = unsafe {
            libc::unshare(libc::CLONE_NEWNS) != 0
                || libc::mount(ptr::null(), c"/".as_ptr(), ptr::null(), private, ptr::null()) != 0
                || libc::mount(tmpfs, path.as_ptr(), tmpfs, 0, options.as_ptr().cast()) != 0
        };
        assert!(!failed, "cannot mount a volume: {}", io::Error::last_os_error());
        Self { path, ballast: directory.join("ballast") }
    }

    pub fn fill(&self) {
        let mut ballast = File::options().create(true).append(true).open(&self.ballast).unwrap();
        let refusal = io::copy(&mut io::repeat(1).take(1 << 30), &mut ballast).unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::StorageFull);
    }

    pub fn make_room(&self, bytes: u64) {
        let ballast = File::options().write(true).open(&self.ballast).unwrap();
        ballast.set_len(ballast.metadata().unwrap().len().saturating_sub(bytes)).unwrap();
    }
}

impl Drop for Volume {
    #[expect(unsafe_code)]
    fn drop(&mut self) {
        // SAFETY: the string outlives the call.
        unsafe { libc::umount2(self.path.as_ptr(), libc::MNT_DETACH) };
    }
}
