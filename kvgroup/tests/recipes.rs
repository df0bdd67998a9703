//! Runs the shell recipes of the manual as they are written, each on an empty store.

mod harness;

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::process::Command;

use harness::{Server, Signal, binary, eventually};
use rustix::process::{Pid, kill_process_group};

#[test]
fn each_recipe_prints_what_the_manual_says() {
    let manual = include_str!("../../docs/recipes.md");
    let blocks = |language| manual.split("```").filter_map(move |it| it.strip_prefix(language));
    assert_eq!((blocks("sh\n").count(), blocks("text\n").count()), (7, 7));

    for (script, expected) in blocks("sh\n").zip(blocks("text\n")) {
        let server = Server::start();
        let output = server.launch.path("output");
        let programs = binary("kvctl").with_file_name("");
        let mut shell = Command::new("bash")
            .args(["-euo", "pipefail", "-c", script])
            .env_clear()
            .env("KV", server.url())
            .env("PATH", format!("{}:{}", programs.display(), std::env::var("PATH").unwrap()))
            .current_dir(server.launch.path(""))
            .stdout(File::create(&output).unwrap())
            .process_group(0)
            .spawn()
            .unwrap();
        eventually("the recipe ends", || shell.try_wait().unwrap().is_some());
        // What a recipe leaves running in the background, if anything.
        let _ = kill_process_group(Pid::from_child(&shell), Signal::KILL);
        assert!(shell.wait().unwrap().success(), "{script}");
        assert_eq!(fs::read_to_string(output).unwrap().trim_end(), expected.trim_end(), "{script}");
    }
}
