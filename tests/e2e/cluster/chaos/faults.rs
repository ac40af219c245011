//! What can be done to a cluster. Each fault is mended before the next.

use std::time::Duration;

use rand::RngExt;
use rand::rngs::StdRng;
use terret_testkit::{Caller, Cluster, Cut, eventually};
use tokio::time::sleep;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    KillGateway,
    KillEveryGateway,
    KillRunner,
    ResetLink,
    SilenceLink,
    OutlastLease,
    KillRedis,
    CrashPostgres,
    CutOffBlobs,
}

impl Fault {
    pub const ALL: [Self; 9] = [
        Self::KillGateway,
        Self::KillEveryGateway,
        Self::KillRunner,
        Self::ResetLink,
        Self::SilenceLink,
        Self::OutlastLease,
        Self::KillRedis,
        Self::CrashPostgres,
        Self::CutOffBlobs,
    ];

    /// `command` is running on `runner`. It is released in the middle of a fault that it can survive.
    pub async fn inflict(self, cluster: &mut Cluster, runner: usize, command: Caller, random: &mut StdRng) {
        let (length, coin) = (Duration::from_millis(random.random_range(0..1500)), random.random_bool(0.5));
        let outage = async |command: Caller| {
            command.release().await;
            sleep(length).await;
        };
        let link = &cluster.runners[runner].link;
        match self {
            Self::KillGateway | Self::KillEveryGateway => {
                let doomed =
                    if self == Self::KillGateway { usize::from(coin)..=usize::from(coin) } else { 0..=1 };
                for gateway in &mut cluster.gateways[doomed.clone()] {
                    gateway.process.kill().await;
                }
                outage(command).await;
                for gateway in &mut cluster.gateways[doomed] {
                    gateway.start_again().await;
                }
            }
            Self::KillRunner => {
                cluster.runners[runner].process.kill().await;
                command.until_dead().await;
                sleep(length).await;
                cluster.runners[runner].process.start_again();
            }
            Self::ResetLink | Self::SilenceLink => {
                link.cut(if self == Self::ResetLink { Cut::Reset } else { Cut::Silence }).await;
                outage(command).await;
                link.heal();
            }
            Self::OutlastLease => {
                link.cut(if coin { Cut::Reset } else { Cut::Silence }).await;
                command.until_dead().await;
                let is_gone = async || cluster.status_of(runner).await.is_none().then_some(());
                eventually("the runner to be given up", is_gone).await;
                sleep(length).await;
                link.heal();
            }
            Self::KillRedis => {
                cluster.redis.stop().await;
                outage(command).await;
                cluster.redis.start_again().await;
            }
            Self::CrashPostgres => {
                cluster.postgres.crash().await;
                outage(command).await;
                cluster.postgres.start_again().await;
            }
            Self::CutOffBlobs => {
                cluster.s3_link.cut(Cut::Reset).await;
                outage(command).await;
                cluster.s3_link.heal();
            }
        }
    }
}
