//! What a process uses, as the kernel counts it.

use std::fs;
use std::time::Instant;

use crate::harness::pause;

#[derive(Clone, Copy)]
pub(crate) struct Process(pub(crate) u32);

impl Process {
    /// The newest whose command line has these words.
    pub(crate) fn find(words: &str) -> Self {
        Self(ids_by_command_line(|line| line.contains(words)).max().unwrap())
    }

    /// Those of pods whose images have one of these programs at their root.
    pub(crate) fn running(programs: &[&str]) -> Vec<Self> {
        let is_one = |line: &str| programs.iter().any(|it| line.starts_with(&format!("/{it}\0")));
        ids_by_command_line(is_one).map(Self).collect()
    }

    /// Of all its threads, the kernel's share included.
    pub(crate) fn cpu_seconds(self) -> f64 {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.0)).unwrap();
        let ticks = stat.rsplit_once(") ").unwrap().1.split(' ').skip(11).take(2);
        ticks.map(|ticks| ticks.parse::<f64>().unwrap() / 100.0).sum()
    }

    /// Until it uses under a quarter of a core.
    pub(crate) fn await_rest(self) {
        let mut before = f64::MIN;
        while self.cpu_seconds() - before > 0.5 {
            before = self.cpu_seconds();
            pause(2);
        }
    }

    pub(crate) fn resident_mib(self) -> f64 {
        self.mib("status", "VmRSS:")
    }

    pub(crate) fn peak_mib(self) -> f64 {
        self.mib("status", "VmHWM:")
    }

    /// A page that several processes share is divided among them.
    pub(crate) fn proportional_mib(self) -> f64 {
        self.mib("smaps_rollup", "Pss:")
    }

    pub(crate) fn descriptors(self) -> f64 {
        fs::read_dir(format!("/proc/{}/fd", self.0)).unwrap().count() as f64
    }

    fn mib(self, file: &str, key: &str) -> f64 {
        let status = fs::read_to_string(format!("/proc/{}/{file}", self.0)).unwrap();
        status.split(key).nth(1).unwrap().split_whitespace().next().unwrap().parse::<f64>().unwrap()
            / 1024.0
    }
}

fn ids_by_command_line(matches: impl Fn(&str) -> bool) -> impl Iterator<Item = u32> {
    let entries = fs::read_dir("/proc").unwrap();
    let ids = entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    ids.filter(move |id| {
        fs::read_to_string(format!("/proc/{id}/cmdline")).is_ok_and(|it| matches(&it))
    })
}

pub(crate) fn millis(work: impl FnOnce()) -> f64 {
    let began = Instant::now();
    work();
    began.elapsed().as_secs_f64() * 1e3
}
