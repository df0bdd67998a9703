//! The directory of results: for each scenario JSON and plots, and one table of them all.
//!
//! The JSON holds every sample, and the rest is drawn from it. Runs accumulate, so a long comparison
//! can be made in parts, and one case measured again.

mod case;
mod metric;
mod plot;
mod statistics;
mod table;

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

pub(super) use case::{Case, Role, Row};
pub(super) use metric::{Figures, Metric};
pub(super) use table::number;

pub(super) struct Directory {
    path: PathBuf,
    /// The name and the description of every scenario, in the order of the page.
    scenarios: Vec<(String, String)>,
}

impl Directory {
    /// Makes it if need be, and makes sure now that its earlier results can be read later.
    pub(super) fn open(path: &Path, scenarios: Vec<(String, String)>) -> Result<Self> {
        fs::create_dir_all(path).with_context(|| format!("cannot make {}", path.display()))?;
        let page = path.join("results.md");
        let ours = fs::read(&page).ok().is_none_or(|old| {
            String::from_utf8_lossy(&old).lines().next() == table::PREAMBLE.lines().next()
        });
        ensure!(ours, "{} is not kvbench's and would be lost; pick another --out", page.display());
        let directory = Self { path: path.to_owned(), scenarios };
        directory.write_table()?;
        Ok(directory)
    }

    /// Stores `cases` in place of earlier ones of the same names, and gives their table.
    pub(super) fn add(&self, name: &str, about: &str, cases: Vec<Case>) -> Result<String> {
        let table = table::section(name, about, &cases);
        let mut all = self.read(name)?;
        all.retain(|old| cases.iter().all(|new| new.name != old.name));
        // A plot has one point for each client count, which is the newest.
        for old in &mut all {
            old.clients.take_if(|&mut old| cases.iter().any(|new| new.clients == Some(old)));
        }
        all.extend(cases);
        all.sort_by_key(|case| case.clients.unwrap_or(u32::MAX));
        self.write(&format!("{name}.json"), &serde_json::to_string_pretty(&all)?)?;
        for (suffix, svg) in plot::all(name, &all)? {
            self.write(&format!("{name}-{suffix}.svg"), &svg)?;
        }
        self.write_table()?;
        Ok(table)
    }

    fn write_table(&self) -> Result<()> {
        let mut page = table::PREAMBLE.to_owned();
        for (name, about) in &self.scenarios {
            let cases = self.read(name)?;
            if !cases.is_empty() {
                page += &format!("\n{}", table::section(name, about, &cases));
            }
        }
        self.write("results.md", &page)
    }

    fn read(&self, name: &str) -> Result<Vec<Case>> {
        let path = self.path.join(format!("{name}.json"));
        let cases = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            Err(error) => Err(anyhow::Error::from(error)),
            Ok(json) => {
                serde_json::from_reader(kvctl::wire::text_reader(&json[..])).map_err(Into::into)
            }
        };
        cases.with_context(|| format!("cannot read the earlier results in {}", path.display()))
    }

    fn write(&self, name: &str, text: &str) -> Result<()> {
        let path = self.path.join(name);
        fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn open(path: &Path) -> Result<Directory> {
        Directory::open(path, ["writes", "reads"].map(|name| (name.into(), String::new())).into())
    }

    fn case(clients: u32, ours: f64, theirs: f64) -> Case {
        let mut rows = vec![Row::new("kvgroup", Role::Variant), Row::new("a|<b>", Role::Rival)];
        for _ in 0..3 {
            rows[0].add(vec![(Metric::PerSecond, ours), (Metric::P99Ms, 1.0)]);
            rows[1].add(vec![(Metric::PerSecond, theirs), (Metric::P99Ms, 4.0)]);
        }
        Case { clients: Some(clients), ..Case::new(format!("{clients} clients"), rows) }
    }

    #[test]
    fn runs_accumulate_and_a_case_measured_again_replaces_the_old() {
        let path = tempfile::tempdir().unwrap();
        let add = |cases| open(path.path()).unwrap().add("writes", "", cases);
        add(vec![case(64, 7777.0, 1000.0), case(8, 2000.0, 1000.0)]).unwrap();
        add(vec![case(64, 30000.0, 10000.0)]).unwrap();

        let page = fs::read_to_string(path.path().join("results.md")).unwrap();
        assert!(page.contains("| 8 clients | kvgroup | 3 | 2,000 | 1.00 |"), "{page}");
        let ratio = r"| 64 clients | kvgroup ÷ a\|\<b\> | 3.00 (3.00–3.00) | 0.25 (0.25–0.25) |";
        assert!(page.contains(ratio), "{page}");
        assert!(!page.contains("7,777"), "{page}");
        let plot = fs::read_to_string(path.path().join("writes-throughput.svg")).unwrap();
        assert!(plot.contains("a|&lt;b&gt;"), "{plot}");
    }

    #[test]
    fn a_damaged_or_foreign_file_is_named_and_left_alone() {
        for name in ["reads.json", "results.md"] {
            let path = tempfile::tempdir().unwrap();
            fs::write(path.path().join(name), "[{").unwrap();
            let error = open(path.path()).err().unwrap();
            assert!(error.to_string().contains(name), "{error}");
            assert_eq!(fs::read(path.path().join(name)).unwrap(), b"[{");
        }
    }
}
