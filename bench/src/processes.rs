//! What `/proc` says about processes.

use std::fs;

use anyhow::{Context, Result};

/// Linux reports CPU time in hundredths of a second, whatever its own tick.
const TICK_MS: f64 = 10.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stat {
    pub pid: u32,
    pub parent: u32,
    pub threads: u32,
    /// User and system time.
    pub cpu_ms: f64,
    /// The same for the children that it has waited for.
    pub reaped_cpu_ms: f64,
}

impl Stat {
    pub fn of(pid: u32) -> Result<Self> {
        let text = fs::read_to_string(format!("/proc/{pid}/stat")).ok();
        text.as_deref().and_then(Self::parse).with_context(|| format!("process {pid} has ended"))
    }

    fn parse(text: &str) -> Option<Self> {
        let fields: Vec<&str> = text.rsplit_once(") ")?.1.split(' ').collect();
        // Numbered as in proc_pid_stat(5).
        let field = |number: usize| fields.get(number - 3)?.parse::<u32>().ok();
        Some(Self {
            pid: text.split(' ').next()?.parse().ok()?,
            parent: field(4)?,
            threads: field(20)?,
            cpu_ms: f64::from(field(14)? + field(15)?) * TICK_MS,
            reaped_cpu_ms: f64::from(field(16)? + field(17)?) * TICK_MS,
        })
    }
}

pub fn descendants(pid: u32) -> Result<Vec<Stat>> {
    let pids = fs::read_dir("/proc")?.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let all: Vec<Stat> = pids.filter_map(|pid| Stat::of(pid).ok()).collect();
    let (mut found, mut parents) = (Vec::new(), vec![pid]);
    while let Some(parent) = parents.pop() {
        for child in all.iter().filter(|process| process.parent == parent) {
            parents.push(child.pid);
            found.push(*child);
        }
    }
    Ok(found)
}

/// The CPU time of all that a process has started, living or not.
pub fn descendants_cpu_ms(pid: u32) -> Result<f64> {
    let reaped = Stat::of(pid)?.reaped_cpu_ms;
    Ok(reaped + descendants(pid)?.iter().map(|process| process.cpu_ms + process.reaped_cpu_ms).sum::<f64>())
}

/// The time that any processor was busy. Sums over many short processes would lose their fractions of a tick.
pub fn machine_cpu_ms() -> Result<f64> {
    let stat = fs::read_to_string("/proc/stat")?;
    let ticks: Vec<f64> = stat.split_whitespace().skip(1).map_while(|ticks| ticks.parse().ok()).collect();
    let [user, nice, system, _idle, _waiting, irq, soft_irq, ..] = ticks[..] else {
        anyhow::bail!("/proc/stat gives too few times");
    };
    Ok((user + nice + system + irq + soft_irq) * TICK_MS)
}

/// In MiB. PSS divides a page among the processes that share it, where RSS counts it for each.
#[derive(Clone, Copy, Default)]
pub struct Memory {
    pub pss: f64,
    pub rss: f64,
}

pub fn memory(pids: &[u32]) -> Result<Memory> {
    pids.iter().try_fold(Memory::default(), |sum, pid| {
        let text = fs::read_to_string(format!("/proc/{pid}/smaps_rollup"))?;
        Ok(Memory { pss: sum.pss + mib(&text, "Pss")?, rss: sum.rss + mib(&text, "Rss")? })
    })
}

pub fn descriptors(pid: u32) -> Result<usize> {
    Ok(fs::read_dir(format!("/proc/{pid}/fd"))?.count())
}

/// The entries of `cmdline` or `environ`.
pub fn strings(pid: u32, file: &str) -> Result<Vec<String>> {
    Ok(fs::read_to_string(format!("/proc/{pid}/{file}"))?.split('\0').map(String::from).collect())
}

/// The value on the line `name: value`.
pub fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let mut fields = text.lines().filter_map(|line| line.split_once(':'));
    Some(fields.find(|(found, _)| found.trim() == name)?.1.trim())
}

pub fn mib(text: &str, name: &str) -> Result<f64> {
    let size = field(text, name).and_then(|size| size.strip_suffix(" kB"));
    Ok(size.with_context(|| format!("/proc gives no {name}"))?.parse::<f64>()? / 1024.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_with_brackets_shifts_no_field() {
        let stat = Stat::parse("42 (a) b) S 7 42 42 0 -1 4194304 90 0 0 0 3 4 50 60 20 0 5 0 1234\n");
        assert_eq!(stat, Some(Stat { pid: 42, parent: 7, threads: 5, cpu_ms: 70.0, reaped_cpu_ms: 1100.0 }));
    }

    #[test]
    fn a_field_is_found_by_its_whole_name() {
        assert_eq!(mib("Pss_Anon:  1024 kB\nPss:  3072 kB\n", "Pss").unwrap(), 3.0);
    }
}
