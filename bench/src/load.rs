//! Ways to repeat a piece of work. The first error ends each of them.

use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::TryStreamExt;
use futures_util::stream::FuturesUnordered;

use crate::statistics::median;

pub fn ms_since(start: Instant) -> f64 {
    start.elapsed().as_secs_f64() * 1000.0
}

pub async fn timed<T>(work: impl Future<Output = Result<T>>) -> Result<f64> {
    let start = Instant::now();
    work.await?;
    Ok(ms_since(start))
}

/// The median of each figure over `count` rounds, after some that warm up. A figure and its floor are taken in
/// the same round, so that the machine's drift moves both.
pub async fn medians<const N: usize>(
    count: usize,
    mut round: impl AsyncFnMut() -> Result<[f64; N]>,
) -> Result<[f64; N]> {
    for _ in 0..count.div_ceil(10) {
        round().await?;
    }
    let mut rounds = Vec::new();
    for _ in 0..count {
        rounds.push(round().await?);
    }
    Ok(std::array::from_fn(|index| median(&rounds.iter().map(|round| round[index]).collect::<Vec<_>>())))
}

pub struct Load {
    pub latencies: Vec<f64>,
    pub per_second: f64,
}

/// Keeps `concurrency` pieces of work going for `duration`, and then lets the last ones finish.
pub async fn closed_loop<T>(
    concurrency: usize,
    duration: Duration,
    work: impl AsyncFn() -> Result<T>,
) -> Result<Load> {
    let start = Instant::now();
    let worker = async || {
        let mut latencies = vec![timed(work()).await?];
        while start.elapsed() < duration {
            latencies.push(timed(work()).await?);
        }
        anyhow::Ok(latencies)
    };
    let latencies = (0..concurrency).map(|_| worker()).collect::<FuturesUnordered<_>>().try_concat().await?;
    Ok(Load { per_second: latencies.len() as f64 / start.elapsed().as_secs_f64(), latencies })
}
