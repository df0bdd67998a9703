//! Real OpenTofu, with the backend block of the guide. `.ci/opentofu` runs these.

use std::fs;
use std::io::{self, Write};
use std::net::{Shutdown, TcpListener};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use crate::harness::{Archive, Launch, Nginx, Server, eventually};
use crate::standbys::pair_for_clients;

const GUIDE: &str = include_str!("../../../docs/store-terraform-state.md");

/// Built in, so no provider is downloaded. An apply pauses for as long as the file `pause` exists.
const RESOURCES: &str = r#"
variable "text" { default = "" }
resource "terraform_data" "it" {
  triggers_replace = var.text
  provisioner "local-exec" {
    command = "touch applying; while [ -e pause ]; do sleep 0.1; done"
  }
}
output "text" { value = terraform_data.it.triggers_replace }
"#;

/// A working directory, as one user has it.
struct Tofu {
    directory: PathBuf,
    token: Option<&'static str>,
}

impl Tofu {
    fn init(server: &Server, name: &str, token: Option<&'static str>) -> Self {
        Self::init_at(server, &server.address, name, token)
    }

    fn init_at(server: &Server, address: &str, name: &str, token: Option<&'static str>) -> Self {
        let tofu = Self { directory: server.launch.path(name), token };
        let backend = GUIDE.split("```").find_map(|it| it.strip_prefix("hcl")).unwrap();
        assert!(backend.contains("127.0.0.1:7001"));
        fs::create_dir(&tofu.directory).unwrap();
        tofu.write("main.tf", &(backend.replace("127.0.0.1:7001", address) + RESOURCES));
        tofu.run(0, "init");
        tofu
    }

    fn write(&self, file: &str, text: &str) {
        fs::write(self.directory.join(file), text).unwrap();
    }

    /// Changes the backend block, in which `$` stands for the guide's address.
    fn reconfigure(&self, settings: &[(&str, &str)]) {
        let mut text = fs::read_to_string(self.directory.join("main.tf")).unwrap();
        let address = text.split('"').find(|it| it.starts_with("http://")).unwrap().to_owned();
        for (name, value) in settings {
            let setting = format!("\"http\" {{\n{name} = \"{}\"", value.replace('$', &address));
            text = text.replace(&format!(" {name} "), " # ").replace("\"http\" {", &setting);
        }
        self.write("main.tf", &text);
        self.run(0, "init -reconfigure");
    }

    fn spawn(&self, arguments: &str) -> Child {
        let mut command = Command::new("tofu");
        command.args(arguments.split(' ')).current_dir(&self.directory).env_clear();
        command.env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", &self.directory);
        command.env("CHECKPOINT_DISABLE", "1").env("TF_CLI_ARGS", "-no-color");
        if let Some(token) = self.token {
            command.env("TF_HTTP_USERNAME", "tofu").env("TF_HTTP_PASSWORD", token);
        }
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    #[track_caller]
    fn run(&self, code: i32, arguments: &str) -> String {
        finish(self.spawn(arguments), code)
    }

    /// Starts an apply, and returns once that holds the lock and is changing a resource.
    fn pause_in_apply(&self, text: &str) -> Child {
        self.write("pause", "");
        let apply = self.spawn(&format!("apply -auto-approve -var text={text}"));
        eventually("it applies", || self.directory.join("applying").exists());
        apply
    }

    #[track_caller]
    fn resume(&self, apply: Child, code: i32) -> String {
        fs::remove_file(self.directory.join("pause")).unwrap();
        finish(apply, code)
    }
}

#[track_caller]
fn finish(child: Child, code: i32) -> String {
    let output = child.wait_with_output().unwrap();
    let [out, errors] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    assert_eq!(output.status.code(), Some(code), "{out:.2000}{errors:.2000}");
    out + &errors
}

fn holder(server: &Server) -> String {
    let lock = server.request("GET /v1/keys/tf/prod.lock").send().is(200).json();
    lock["ID"].as_str().unwrap().to_owned()
}

#[test]
#[ignore = "needs OpenTofu; .ci/opentofu runs it"]
fn of_two_applies_one_is_refused_and_the_lock_survives_a_kill() {
    let mut server = Server::start();
    let [first, second] = ["first", "second"].map(|name| Tofu::init(&server, name, None));
    let apply = first.pause_in_apply("first");
    server.restart();
    let refusal = second.run(1, "apply -auto-approve -var text=second");
    assert!(refusal.contains("already locked") && refusal.contains(&holder(&server)), "{refusal}");

    first.resume(apply, 0);
    server.restart();
    assert_eq!(second.run(0, "output -raw text"), "first");
    second.run(0, "plan -detailed-exitcode -var text=first");
}

#[test]
#[ignore = "needs OpenTofu; .ci/opentofu runs it"]
fn a_run_that_was_force_unlocked_cannot_overwrite_its_successor() {
    let server = Server::start();
    let [stale, next] = ["stale", "next"].map(|name| Tofu::init(&server, name, None));
    let apply = stale.pause_in_apply("stale");
    next.run(1, "force-unlock -force another-id");
    next.run(0, &format!("force-unlock -force {}", holder(&server)));
    next.run(0, "apply -auto-approve -var text=next");

    let refusal = stale.resume(apply, 1);
    assert!(refusal.contains("409") && refusal.contains("errored.tfstate"), "{refusal}");
    assert_eq!(next.run(0, "output -raw text"), "next");
}

#[test]
#[ignore = "needs OpenTofu; .ci/opentofu runs it"]
fn a_state_past_the_limit_is_kept_aside_and_pushed_once_the_limit_is_raised() {
    let mut server =
        Launch::new("kvgroup").tokens("t write tf/").flags(&["--max-value=1MiB"]).start();
    let tofu = Tofu::init(&server, "large", Some("t"));
    let text = "0123456789".repeat(300_000);
    tofu.write("terraform.tfvars.json", &format!(r#"{{"text":"{text}"}}"#));
    let refusal = tofu.run(1, "apply -auto-approve").replace(&text, "");
    assert!(refusal.contains("413") && refusal.contains("errored.tfstate"), "{refusal}");

    server.launch.flags.pop();
    server.restart();
    tofu.run(0, "state push errored.tfstate");
    server.restart();
    assert!(tofu.run(0, "state pull").len() > 5 << 20);
    assert!(tofu.run(0, "output -raw text") == text);
}

#[test]
#[ignore = "needs OpenTofu; .ci/opentofu runs it"]
fn the_lock_settings_of_other_backends_are_refused_before_anything_changes() {
    let server = Server::start();
    let owner = Tofu::init(&server, "owner", None);
    owner.reconfigure(&[("update_method", "PUT")]);
    owner.run(0, "apply -auto-approve -var text=kept");
    let methods = [("lock_method", "POST"), ("unlock_method", "DELETE")];
    let addresses = [("lock_address", "$/lock"), ("unlock_address", "$/lock")];
    for (name, settings) in [("methods", methods), ("addresses", addresses)] {
        let tofu = Tofu::init(&server, name, None);
        tofu.reconfigure(&settings);
        let refusal = tofu.run(1, "apply -auto-approve -var text=lost");
        assert!(refusal.contains("state lock") && refusal.contains("400"), "{refusal}");
        assert!(!tofu.directory.join("applying").exists());
        tofu.run(1, "force-unlock -force any");
        assert_eq!(owner.run(0, "output -raw text"), "kept");
    }
}

#[test]
#[ignore = "needs OpenTofu; .ci/opentofu runs it"]
fn the_last_save_outlasts_a_takeover() {
    let mut server = Server::start();
    let [tofu, hasty] = ["patient", "hasty"].map(|name| Tofu::init(&server, name, None));
    hasty.reconfigure(&[("retry_max", "0")]);
    let apply = tofu.pause_in_apply("saved");
    server.kill();
    let fenced = TcpListener::bind(&server.address).unwrap();
    let refuse = |count| {
        for mut client in fenced.incoming().take(count).map(Result::unwrap) {
            let answer = "HTTP/1.1 503 Unavailable\r\nRetry-After: 1\r\nConnection: close\r\n\r\n";
            client.peek(&mut [0]).unwrap();
            client.write_all(answer.as_bytes()).unwrap();
            client.shutdown(Shutdown::Write).unwrap();
            io::copy(&mut client, &mut io::sink()).unwrap();
        }
    };
    let pull = hasty.spawn("state pull");
    refuse(1);
    let refusal = finish(pull, 1);
    assert!(refusal.contains("giving up after") && !refusal.contains(" 503"), "{refusal}");

    fs::remove_file(tofu.directory.join("pause")).unwrap();
    // As many attempts as a client makes by default.
    refuse(3);
    drop(fenced);
    server.restart();
    finish(apply, 0);
    assert_eq!(hasty.run(0, "output -raw text"), "saved");
}

#[test]
#[ignore = "needs OpenTofu and nginx; .ci/opentofu runs it"]
fn an_apply_and_curl_ride_out_a_failover_behind_nginx() {
    let archive = Archive::new().marked();
    let [mut owner, standby] = pair_for_clients(&archive, &[]);
    let guide = include_str!("../../../docs/run-a-standby.md");
    let site = guide.split("```").find_map(|it| it.strip_prefix("nginx")).unwrap();
    let site =
        site.replace("127.0.0.1:7001", &owner.address).replace("127.0.0.1:7002", &standby.address);
    let nginx = Nginx::start(archive.scratch.path(), &site);
    let address = format!("{}/kv", nginx.address);
    let push = |retries: &str, name: &str| {
        let mut curl = Command::new("curl");
        curl.args(["-q", "-fsS", "--noproxy", "*", "--retry", retries, "--retry-delay", "1"]);
        curl.args(["-H", &format!("Idempotency-Key: {name}"), "-d", name]);
        assert!(curl.arg(format!("{address}/v1/keys/jobs/")).output().unwrap().status.success());
    };
    // Whichever server nginx tries first, a client sees only the owner.
    ["a", "b", "c", "d"].into_iter().for_each(|name| push("0", name));

    let tofu = Tofu::init_at(&standby, &address, "tofu", None);
    let apply = tofu.pause_in_apply("saved");
    owner.kill();
    std::thread::scope(|scope| {
        scope.spawn(|| ["e", "a"].map(|name| push("60", name)));
        tofu.resume(apply, 0);
    });
    assert_eq!(tofu.run(0, "output -raw text"), "saved");
    let jobs = standby.request("GET /v1/keys?prefix=jobs/").send().json();
    assert_eq!(jobs["keys"].as_array().unwrap().len(), 5);
}
