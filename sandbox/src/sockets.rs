//! A seccomp filter for the ways onto the network that Landlock's TCP rules do not see.

use std::collections::BTreeMap;

use libc::c_int;
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen,
    SeccompCmpOp::{self, Eq, MaskedEq, Ne},
    SeccompCondition, SeccompFilter, SeccompRule,
};

/// The bits of a socket's type that are not flags.
const TYPE_MASK: u64 = 0xf;
/// Marks the calls of x32, which reach a filter as x86-64's but under other numbers.
const X32: i64 = 0x4000_0000;

/// Whether the kernel takes the filter.
pub fn can_filter() -> bool {
    // A filter binds only the thread that applies it.
    let trial = || filter().is_ok_and(|filter| seccompiler::apply_filter(&filter).is_ok());
    std::thread::Builder::new().spawn(trial).is_ok_and(|thread| thread.join().unwrap_or(false))
}

/// Leaves plain TCP, Unix and netlink sockets. A program of another architecture is killed.
pub fn filter() -> Result<BpfProgram, BackendError> {
    let internet = [libc::AF_INET, libc::AF_INET6];
    let families = [libc::AF_UNIX, libc::AF_NETLINK].into_iter().chain(internet);
    let mut sockets = vec![rule(families.map(|family| (0, Ne, family)))?];
    for family in internet {
        // Such as MPTCP and SCTP.
        sockets.push(rule([(0, Eq, family), (2, Ne, 0), (2, Ne, libc::IPPROTO_TCP)])?);
        for kind in (0..=TYPE_MASK as c_int).filter(|&kind| kind != libc::SOCK_STREAM) {
            sockets.push(rule([(0, Eq, family), (1, MaskedEq(TYPE_MASK), kind)])?);
        }
    }
    // Fast Open connects without `connect`.
    let fast_open = |flags| rule([(flags, MaskedEq(libc::MSG_FASTOPEN as u64), libc::MSG_FASTOPEN)]);
    let refused = [
        (libc::SYS_socket, 41, sockets),
        (libc::SYS_sendto, 44, vec![fast_open(3)?]),
        (libc::SYS_sendmsg, 518, vec![fast_open(2)?]),
        (libc::SYS_sendmmsg, 538, vec![fast_open(3)?]),
        // A ring makes sockets without a system call.
        (libc::SYS_io_uring_setup, 425, Vec::new()),
    ];
    let mut rules = BTreeMap::new();
    for (number, on_x32, cases) in refused {
        if cfg!(target_arch = "x86_64") {
            rules.insert(X32 | on_x32, cases.clone());
        }
        rules.insert(number, cases);
    }
    let refusal = SeccompAction::Errno(libc::EPERM as u32);
    SeccompFilter::new(rules, SeccompAction::Allow, refusal, std::env::consts::ARCH.try_into()?)?.try_into()
}

/// Matches a call of which every comparison holds, each being of the argument with that index.
fn rule(all: impl IntoIterator<Item = (u8, SeccompCmpOp, c_int)>) -> Result<SeccompRule, BackendError> {
    let condition = |(index, comparison, value): (u8, SeccompCmpOp, c_int)| {
        SeccompCondition::new(index, SeccompCmpArgLen::Dword, comparison, value as u64)
    };
    SeccompRule::new(all.into_iter().map(condition).collect::<Result<_, _>>()?)
}
