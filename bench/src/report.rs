//! The table, and what it was measured on.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::{Options, processes};

pub struct Row {
    measure: String,
    figure: String,
    floor: String,
    target: String,
    met: Option<bool>,
}

impl Row {
    pub fn new(measure: impl Into<String>, figure: impl Into<String>) -> Self {
        let (floor, target) = Default::default();
        Self { measure: measure.into(), figure: figure.into(), floor, target, met: None }
    }

    pub fn failed(measure: String) -> Self {
        Self::new(measure, "error").target("", false)
    }

    pub fn floor(self, floor: String) -> Self {
        Self { floor, ..self }
    }

    pub fn target(self, target: impl Into<String>, met: bool) -> Self {
        Self { target: target.into(), met: Some(met), ..self }
    }

    pub fn at_most(self, figure: f64, limit: f64, unit: &str) -> Self {
        self.target(format!("≤ {limit} {unit}").trim_end(), figure <= limit)
    }

    pub fn at_least(self, figure: f64, limit: f64) -> Self {
        self.target(format!("≥ {limit}"), figure >= limit)
    }

    pub fn is_missed(&self) -> bool {
        self.met == Some(false)
    }
}

/// Milliseconds, with no more digits than mean something.
pub fn ms(value: f64) -> String {
    let decimals = [100.0, 10.0, 1.0].into_iter().filter(|&bound| value.abs() < bound).count();
    format!("{value:.decimals$} ms")
}

pub fn table(rows: &[Row]) -> String {
    let line = |Row { measure, figure, floor, target, met }: &Row| {
        let verdict = met.map_or("", |met| if met { "met" } else { "**missed**" });
        format!("| {measure} | {figure} | {floor} | {target} | {verdict} |\n")
    };
    let head = "| Measure | Figure | Floor | Target | |\n|---|--:|--:|--:|---|\n".to_owned();
    head + &rows.iter().map(line).collect::<String>()
}

/// The hardware and the build. It fails if the data would not be on a disk.
pub fn setting(options: &Options) -> Result<String> {
    let scratch = terret_testkit::scratch_dir();
    let found = Command::new("df").arg("--output=fstype").arg(scratch.path()).output().context("no df")?;
    let found = String::from_utf8(found.stdout)?;
    let file_system = found.lines().nth(1).context("df named no file system")?;
    ensure!(!["tmpfs", "ramfs"].contains(&file_system), "{} is not on a disk", scratch.path().display());

    let (cpus, load) = (fs::read_to_string("/proc/cpuinfo")?, fs::read_to_string("/proc/loadavg")?);
    Ok(format!(
        "{} cores ({}), {:.0} GiB, Linux {}, {file_system}; load {} at the start. {} build, {}{}. Times are medians.",
        std::thread::available_parallelism()?,
        processes::field(&cpus, "model name").unwrap_or(std::env::consts::ARCH),
        processes::mib(&fs::read_to_string("/proc/meminfo")?, "MemTotal")? / 1024.0,
        fs::read_to_string("/proc/sys/kernel/osrelease")?.trim(),
        load.split(' ').next().unwrap_or_default(),
        if cfg!(debug_assertions) { "Debug" } else { "Release" },
        if options.postgres { "PostgreSQL with Redis" } else { "SQLite" },
        options.size("", ", tiny sizes"),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_is_met_up_to_its_limit() {
        let rows = [
            Row::new("a", ms(0.0142)).floor(ms(212.4)).at_most(2.0, 2.0, "ms"),
            Row::new("b", ms(12.34)).at_most(2.1, 2.0, "ms"),
            Row::new("c", "199").at_least(199.0, 200.0),
            Row::new("d", "1"),
        ];
        let expected = [
            "| a | 0.014 ms | 212 ms | ≤ 2 ms | met |",
            "| b | 12.3 ms |  | ≤ 2 ms | **missed** |",
            "| c | 199 |  | ≥ 200 | **missed** |",
            "| d | 1 |  |  |  |",
        ];
        assert_eq!(table(&rows).lines().skip(2).collect::<Vec<_>>(), expected);
    }
}
