use std::cell::Cell;
use std::net::{TcpListener, UdpSocket};
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicU16, Ordering};

use rustix::thread::UnshareFlags;

/// As root, moves this thread, and all that it starts from now on, into a network with only loopback,
/// so that no CLI can reach anything outside. Tests run on one thread, so call it before opening a socket.
#[expect(unsafe_code)]
pub fn isolate_network() {
    thread_local!(static ISOLATED: Cell<bool> = const { Cell::new(false) });
    #[expect(deprecated, reason = "it is the provider that Terret uses")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    if !rustix::process::geteuid().is_root() || ISOLATED.replace(true) {
        return;
    }
    // SAFETY: only unsharing the descriptor table can invalidate what other threads hold.
    unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWNET) }
        .expect("root can make a network namespace");

    let socket = UdpSocket::bind("0.0.0.0:0").unwrap();
    let mut ifr_name = [0; libc::IFNAMSIZ];
    ifr_name[..2].copy_from_slice(&b"lo".map(|byte| byte as libc::c_char));
    let request =
        libc::ifreq { ifr_name, ifr_ifru: libc::__c_anonymous_ifr_ifru { ifru_flags: libc::IFF_UP as i16 } };
    // SAFETY: SIOCSIFFLAGS reads one `ifreq`, and this one outlives the call.
    let result = unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request) };
    assert_eq!(result, 0, "cannot bring loopback up: {}", std::io::Error::last_os_error());
    // Newer kernels buffer up to 32 MiB, which could swallow an answer that a test leaves unread.
    _ = std::fs::write("/proc/sys/net/ipv4/tcp_rmem", "4096 131072 6291456");
}

/// A port below the range that the kernel hands out, so that it stays free while its server is stopped.
pub fn reserve_port() -> u16 {
    static NEXT: AtomicU16 = AtomicU16::new(20000);
    isolate_network();
    std::iter::repeat_with(|| NEXT.fetch_add(1, Ordering::Relaxed))
        .find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok())
        .unwrap()
}

pub async fn is_listening(port: u16) -> bool {
    tokio::net::TcpStream::connect(("127.0.0.1", port)).await.is_ok()
}
