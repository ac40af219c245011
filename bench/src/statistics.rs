//! Summaries of samples. Each panics if it is given too few.

/// By nearest rank, so the result is always one of the samples.
pub fn percentile(samples: &[f64], percent: usize) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() * percent).div_ceil(100).saturating_sub(1)]
}

pub fn median(samples: &[f64]) -> f64 {
    percentile(samples, 50)
}

/// How far evenly spaced samples rise from first to last, by the median of all slopes, which ignores spikes.
pub fn rise(samples: &[f64]) -> f64 {
    let pairs = (0..samples.len()).flat_map(|later| (0..later).map(move |earlier| (earlier, later)));
    let slopes: Vec<f64> = pairs
        .map(|(earlier, later)| (samples[later] - samples[earlier]) / (later - earlier) as f64)
        .collect();
    median(&slopes) * (samples.len() - 1) as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percentile_is_the_sample_of_nearest_rank() {
        let samples: Vec<f64> = (1..=200).rev().map(f64::from).collect();
        assert_eq!([0, 50, 99, 100].map(|percent| percentile(&samples, percent)), [1.0, 100.0, 198.0, 200.0]);
        assert_eq!(median(&[9.0, 1.0, 5.0]), 5.0);
        assert_eq!(percentile(&[9.0, 1.0, 5.0], 99), 9.0);
        assert_eq!(median(&[4.0]), 4.0);
    }

    #[test]
    fn a_steady_leak_rises_even_behind_a_spike() {
        assert_eq!(rise(&[900.0, 12.0, 14.0, 16.0, 18.0, 20.0, 22.0]), 12.0);
        assert_eq!(rise(&[3.0, 2.0, 1.0]), -2.0);
    }

    #[test]
    fn neither_a_spike_nor_a_wobble_rises() {
        assert_eq!(rise(&[5.0, 5.0, 5.0, 5.0, 5.0, 900.0]), 0.0);
        assert_eq!(rise(&[5.0, 9.0, 5.0, 9.0, 5.0, 9.0, 5.0, 9.0]), 0.0);
    }
}
