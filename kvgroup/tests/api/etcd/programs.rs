//! Unmodified programs that were written for etcd.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use super::*;
use crate::harness::{Archive, Launch, Request, eventually, free_address};
use crate::standbys::pair_for_clients;

const GUIDE: &str = include_str!("../../../../docs/replace-etcd.md");

/// A program in the background, in a server's scratch directory. Dropping it kills it.
pub(super) struct Program {
    child: Child,
    log: PathBuf,
}

impl Program {
    pub(super) fn start(server: &Server, command: &mut Command) -> Self {
        let log = server.launch.path(command.get_program().to_str().unwrap()).with_extension("log");
        let output = File::options().create(true).append(true).open(&log).unwrap();
        let command =
            isolate(&server.launch, command).stdout(output.try_clone().unwrap()).stderr(output);
        Self { child: command.spawn().unwrap(), log }
    }

    fn output(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
        if std::thread::panicking() {
            let output = self.output();
            let last = output.lines().skip(output.lines().count().saturating_sub(30));
            eprintln!("{} ends with:\n{}", self.log.display(), Vec::from_iter(last).join("\n"));
        }
    }
}

fn isolate<'a>(launch: &Launch, command: &'a mut Command) -> &'a mut Command {
    command.env_clear().env("PATH", std::env::var("PATH").unwrap()).env("HOME", launch.path(""));
    command.current_dir(launch.path("")).stdin(Stdio::null())
}

/// Runs a shell script, and returns what it prints.
#[track_caller]
fn shell(launch: &Launch, script: &str) -> String {
    let mut bash = Command::new("timeout");
    bash.args(["120", "bash", "-euo", "pipefail", "-c", script]);
    let output = isolate(launch, &mut bash).output().unwrap();
    let [printed, errors] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    assert!(output.status.success(), "{script}\n{printed}{errors}");
    printed
}

#[test]
#[ignore = "needs etcdctl; .ci/etcd runs it"]
fn etcdctl_runs_its_commands() {
    let server = Launch::new("kvgroup").tokens("secret admin").start();
    let setup = format!("export ETCDCTL_ENDPOINTS={} ETCDCTL_USER=ada:secret", server.address);
    for (script, expected) in [
        ("etcdctl put a 1; etcdctl put a 2 --prev-kv; etcdctl put b 3", "OK OK a 1 OK"),
        ("etcdctl get a --rev 2; etcdctl get a --from-key --order DESCEND --limit 1", "a 1 b 3"),
        (r#"printf 'value("a") = "9"\n\ndel a\n\nput c 4\nget c\n\n' | etcdctl txn"#, "FAILURE OK c 4"),
        ("etcdctl del b d --prev-kv", "2 b 3 c 4"),
        ("exec 3< <(exec etcdctl watch a --rev 3 --prev-kv); head -n5 <&3; kill $!", "PUT a 1 a 2"),
        ("etcdctl compact 3; etcdctl get a --rev 2 2>&1 | tail -n1 || true", &format!("compacted revision 3 Error: etcdserver: {COMPACTED}")),
        (
            "id=$(etcdctl lease grant 600 | cut -d' ' -f2); etcdctl put d 5 --lease $id
             { etcdctl lease keep-alive --once $id; etcdctl lease list; etcdctl lease timetolive $id --keys | cut -d, -f3
               etcdctl lease revoke $id; etcdctl get d; } | sed s/$id/ID/",
            "OK lease ID keepalived with TTL(600) found 1 leases ID attached keys([d]) lease ID revoked",
        ),
        ("for _ in 1 2 3; do etcdctl lock job -- sh -c 'echo in; sleep 0.2; echo out' & done; wait", "in out in out in out"),
        (
            "exec 3< <(exec etcdctl elect boss ada); ada=$!; head -n2 <&3 | tail -n1
             exec 4< <(exec etcdctl elect boss bob); bob=$!; kill -INT $ada; head -n2 <&4 | tail -n1
             exec 5< <(exec etcdctl elect --listen boss); head -n2 <&5 | tail -n1; kill $! $bob",
            "ada bob bob",
        ),
        ("etcdctl endpoint health 2>&1 | cut -d' ' -f2,3; etcdctl endpoint status | cut -d, -f3,5", "is healthy: 3.6.11, true"),
        ("etcdctl member list | cut -d, -f2,3; etcdctl alarm list; etcdctl defrag | cut -c-8", "started, kvgroup Finished"),
        ("etcdctl snapshot save file 2>&1 | tail -n1 | grep -o 'kvctl backup' || true", "kvctl backup"),
    ] {
        let printed = shell(&server.launch, &format!("{setup}\n{script}"));
        assert_eq!(Vec::from_iter(printed.split_whitespace()).join(" "), expected, "{script}");
    }
}

#[test]
#[ignore = "needs Traefik; .ci/etcd runs it"]
fn traefik_follows_its_routes_through_a_restart() {
    let (mut server, address) = (Server::start(), free_address());
    let route = |server: &Server, path: &str| {
        let ops = [
            ("routers/kv/rule", format!("Path(`{path}`)")),
            ("routers/kv/service", "kv".to_owned()),
            ("services/kv/loadbalancer/servers/0/url", server.url()),
        ];
        Etcd::of(server)
            .txn(then(ops.map(|(key, value)| put(&format!("traefik/http/{key}"), &value).op())))
            .unwrap();
    };
    let is_routed = |line| Request::new(&address, line).try_send().is_ok_and(|it| it.status == 200);
    route(&server, "/version");
    let mut traefik = Command::new("traefik");
    traefik.args(["--global.checknewversion=false", "--global.sendanonymoususage=false"]);
    traefik.arg(format!("--entrypoints.web.address={address}"));
    let _traefik = Program::start(
        &server,
        traefik.arg(format!("--providers.etcd.endpoints={}", server.address)),
    );
    eventually("the first route works", || is_routed("GET /version"));
    server.restart();
    route(&server, "/health");
    eventually("the second replaces it", || is_routed("GET /health") && !is_routed("GET /version"));
}

#[test]
#[ignore = "needs etcd3gw; .ci/etcd runs it"]
fn etcd3gw_works_through_the_gateway() {
    let server = Server::start();
    let (script, port) =
        (concat!(env!("CARGO_MANIFEST_DIR"), "/tests/etcd3gw/exercise.py"), &server.address[10..]);
    shell(&server.launch, &format!("python '{script}' {port}"));
}

/// The certificates that kubeadm makes, under its names.
const CERTIFICATES: &str = r#"
mkdir -p pki/etcd && cd pki
new() { openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout $1.key -out $1.crt -subj "$2" "${@:3}"; }
leaf() { new "$@" -CA etcd/ca.crt -CAkey etcd/ca.key -addext basicConstraints=CA:false -addext subjectAltName=IP:127.0.0.1; }
new etcd/ca /CN=etcd-ca
leaf etcd/server /CN=server
leaf apiserver-etcd-client /CN=kube-apiserver-etcd-client
leaf apiserver /CN=kube-apiserver
echo 'secret,admin,admin,system:masters' >tokens.csv
"#;

/// The flags that the guide gives `program`.
fn flags_in_guide(program: &str, address: &str) -> Vec<String> {
    let command = GUIDE.split("```console\n").find_map(|it| it.strip_prefix(program)).unwrap();
    let words = command.split("```").next().unwrap().split_whitespace();
    let flags = words.filter(|word| word.starts_with("--") && !word.starts_with("--listen"));
    flags
        .map(|it| {
            it.replace("/etc/kubernetes/", "")
                .replace("/var/lib/kvgroup", "data")
                .replace("127.0.0.1:2379", address)
        })
        .collect()
}

struct Kubernetes {
    url: String,
    authority: PathBuf,
}

impl Kubernetes {
    /// Starts an API server in the directory of `server`, which has the certificates.
    fn start(server: &Server, addresses: &str) -> (Self, Program) {
        let address = free_address();
        let api = Kubernetes {
            url: format!("https://{address}"),
            authority: server.launch.path("pki/etcd/ca.crt"),
        };

        let mut apiserver = Command::new("kube-apiserver");
        apiserver.args(flags_in_guide("kube-apiserver", addresses)).args(
        "--bind-address=127.0.0.1 --advertise-address=127.0.0.1 --endpoint-reconciler-type=none \
         --tls-cert-file=pki/apiserver.crt --tls-private-key-file=pki/apiserver.key --token-auth-file=pki/tokens.csv \
         --service-account-key-file=pki/apiserver.crt --service-account-signing-key-file=pki/apiserver.key \
         --service-account-issuer=https://127.0.0.1 --service-cluster-ip-range=10.0.0.0/24 --etcd-compaction-interval=5s"
            .split_whitespace(),
    );
        let apiserver =
            Program::start(server, apiserver.arg(format!("--secure-port={}", &address[10..])));
        eventually("the API server listens", || api.get("/version")["major"] == "1");
        eventually("it has made its namespaces", || {
            api.get("/api/v1/namespaces/default")["kind"] == "Namespace"
        });
        (api, apiserver)
    }

    fn curl(&self, path: &str) -> Command {
        let mut curl = Command::new("curl");
        curl.args(["-q", "--silent", "--no-buffer", "--noproxy", "*", "--cacert"])
            .arg(&self.authority);
        curl.args(["--header", "Authorization: Bearer secret", &format!("{}{path}", self.url)]);
        curl
    }

    /// The answer, or null if it is not JSON. A `body` that is a string is sent as YAML.
    fn call(&self, method: &str, path: &str, body: Value) -> Value {
        let mut curl = self.curl(path);
        curl.args(["--max-time", "30", "--request", method]);
        if let Some(yaml) = body.as_str() {
            curl.args(["--header", "Content-Type: application/yaml", "--data-binary", yaml]);
        } else if !body.is_null() {
            curl.args(["--header", "Content-Type: application/json", "--data", &body.to_string()]);
        }
        serde_json::from_slice(&curl.output().unwrap().stdout).unwrap_or_default()
    }

    fn get(&self, path: &str) -> Value {
        self.call("GET", path, Value::Null)
    }

    /// Tries until the object is there.
    fn create(&self, path: &str, object: Value) {
        eventually("the object is created", || {
            let answer = self.call("POST", path, object.clone());
            answer["metadata"]["uid"].is_string() || answer["reason"] == "AlreadyExists"
        });
    }

    fn await_count(&self, path: &str, count: usize) {
        eventually(&format!("{path} has {count} items"), || {
            self.get(path)["items"].as_array().map(Vec::len) == Some(count)
        });
    }
}

#[test]
#[ignore = "needs Kubernetes; .ci/etcd runs it"]
fn kubernetes_runs_a_deployment_through_a_kill() {
    const MAPS: &str = "/api/v1/namespaces/default/configmaps";
    const PODS: &str = "/api/v1/namespaces/default/pods";
    const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/default/deployments";
    let mut launch = Launch::new("kvgroup");
    shell(&launch, CERTIFICATES);
    launch.flags = flags_in_guide("kvgroup", "");
    let mut server = launch.start();
    let (api, apiserver) = Kubernetes::start(&server, &server.address);
    let config = json!({"apiVersion": "v1", "kind": "Config", "current-context": "it",
        "clusters": [{"name": "it", "cluster": {"server": api.url, "certificate-authority": api.authority}}],
        "users": [{"name": "it", "user": {"token": "secret"}}],
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}]});
    fs::write(server.launch.path("kubeconfig"), config.to_string()).unwrap();
    let mut manager = Command::new("kube-controller-manager");
    manager.args(["--kubeconfig=kubeconfig", "--secure-port=0", "--leader-elect=false"]);
    let _manager = Program::start(
        &server,
        manager.arg("--controllers=deployment,replicaset,garbagecollector,serviceaccount"),
    );

    let map = |number: usize| json!({"metadata": {"name": format!("map-{number:02}")}});
    (0..25).for_each(|number| api.create(MAPS, map(number)));
    let first = api.get(&format!("{MAPS}?limit=20"));
    let next_page =
        format!("{MAPS}?limit=20&continue={}", first["metadata"]["continue"].as_str().unwrap());
    assert_eq!(first["metadata"]["remainingItemCount"], 5);
    api.await_count(&next_page, 5);
    let revision = first["metadata"]["resourceVersion"].as_str().unwrap();
    let watch =
        Program::start(&server, &mut api.curl(&format!("{MAPS}?watch&resourceVersion={revision}")));
    api.create(MAPS, map(25));
    eventually("the watch sees the new object", || watch.output().contains("map-25"));
    let stale = &first["items"][0];
    let mut changed = stale.clone();
    changed["data"] = json!({"a": "1"});
    assert_eq!(api.call("PUT", &format!("{MAPS}/map-00"), changed)["data"]["a"], "1");
    assert_eq!(api.call("PUT", &format!("{MAPS}/map-00"), stale.clone())["reason"], "Conflict");

    let labels = json!({"app": "web"});
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "web", "image": "web"}]}});
    let spec = json!({"replicas": 20, "selector": {"matchLabels": labels}, "template": template});
    api.create(DEPLOYMENTS, json!({"metadata": {"name": "web"}, "spec": spec}));
    eventually("pods are being made", || api.get(PODS)["items"][0].is_object());
    server.restart();
    api.await_count(PODS, 20);
    api.create(MAPS, map(26));
    eventually("the watch goes on", || watch.output().contains("map-26"));
    eventually("compaction ends the paged list", || api.get(&next_page)["reason"] == "Expired");

    assert_eq!(api.call("DELETE", &format!("{DEPLOYMENTS}/web"), Value::Null)["status"], "Success");
    api.await_count(PODS, 0);
    api.await_count(MAPS, 27);
    assert!(!apiserver.output().contains("RequestWatchProgress feature is not supported"));
}

#[test]
#[ignore = "needs etcdctl; .ci/etcd runs it"]
fn etcdctl_keeps_its_watch_and_its_lease_through_a_failover() {
    let archive = Archive::new().marked();
    let [owner, standby] = pair_for_clients(&archive, &[]);
    let script = format!(
        "export ETCDCTL_ENDPOINTS={},{}
         lease=$(etcdctl lease grant 20 | cut -d' ' -f2)
         exec 4< <(exec etcdctl lease keep-alive $lease 2>/dev/null); renewer=$!
         read -r <&4 # Until its first answer, etcdctl allows only seconds for one.
         exec 3< <(exec etcdctl watch a --rev 1 2>/dev/null); watcher=$!
         trap 'kill $renewer $watcher' EXIT
         etcdctl put a 1 --lease $lease; head -n3 <&3
         kill -9 {}
         etcdctl put a 2 --lease $lease --command-timeout 60s; head -n3 <&3; kill -0 $renewer",
        owner.address,
        standby.address,
        owner.pid()
    );
    assert_eq!(shell(&standby.launch, &script), "OK\nPUT\na\n1\nOK\nPUT\na\n2\n");
}

#[test]
#[ignore = "needs Kubernetes; .ci/etcd runs it"]
fn kubernetes_rides_out_a_failover_and_takes_our_manifest() {
    const MAPS: &str = "/api/v1/namespaces/default/configmaps";
    let (archive, mut host) = (Archive::new().marked(), Server::start());
    host.stop();
    shell(&host.launch, CERTIFICATES);
    let pki = format!("={}", host.launch.path("pki").display());
    let flags =
        Vec::from_iter(flags_in_guide("kvgroup", "").iter().map(|it| it.replace("=pki", &pki)));
    let [mut owner, standby] = pair_for_clients(&archive, &flags);
    let addresses = format!("{},https://{}", owner.address, standby.address);
    let (api, _apiserver) = Kubernetes::start(&host, &addresses);

    let guide = include_str!("../../../../docs/run-in-a-container.md");
    let manifest = guide.split("```").find_map(|it| it.strip_prefix("yaml")).unwrap();
    let paths =
        ["/apis/apps/v1/namespaces/default/statefulsets", "/api/v1/namespaces/default/services"];
    for (path, object) in paths.into_iter().zip(manifest.split("\n---\n")) {
        let answer = api.call("POST", &format!("{path}?fieldValidation=Strict"), object.into());
        assert_eq!(answer["metadata"]["name"], "kvgroup", "{answer}");
    }

    let watch = Program::start(&host, &mut api.curl(&format!("{MAPS}?watch")));
    api.create(MAPS, json!({"metadata": {"name": "before"}}));
    eventually("the watch runs", || watch.output().contains("before"));
    owner.kill();
    api.create(MAPS, json!({"metadata": {"name": "after"}}));
    eventually("the watch goes on", || watch.output().contains("after"));
    api.await_count(MAPS, 2);
}
