//! `toki mcp`, driven with raw JSON-RPC lines and through the official client.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Child, Stdio},
    sync::mpsc::{Receiver, channel},
    thread,
};

use serde_json::{Value, json};

use crate::fixture::{Home, Lab, Process, WAIT_TIMEOUT, isolated_command};

/// A minimal MCP client, with the server that it started.
struct Agent {
    server: Child,
    lines: Receiver<String>,
    /// The id of the latest call.
    calls: u32,
    /// The messages of the progress notifications so far.
    progress: Vec<String>,
}

impl Agent {
    fn new(toki: &Home) -> Self {
        let mut command = toki.command("mcp");
        let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (stdout, (sender, lines)) = (BufReader::new(server.stdout.take().unwrap()), channel());
        thread::spawn(move || {
            stdout.lines().map_while(Result::ok).try_for_each(|it| sender.send(it))
        });
        let mut agent = Self { server, lines, calls: 0, progress: Vec::new() };
        let client = json!({ "name": "test", "version": "1" });
        let hello =
            json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client });
        agent.send(json!({ "id": 0, "method": "initialize", "params": hello }));
        assert_eq!(agent.answer()["result"]["serverInfo"]["name"], "toki");
        agent.send(json!({ "method": "notifications/initialized" }));
        agent
    }

    fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        writeln!(self.server.stdin.as_mut().unwrap(), "{message}").unwrap();
    }

    /// Waits for the answer to the latest call, and checks that every line before it is JSON-RPC.
    fn answer(&mut self) -> Value {
        loop {
            let message: Value = self.lines.recv_timeout(WAIT_TIMEOUT).unwrap().parse().unwrap();
            assert_eq!(message["jsonrpc"], "2.0");
            self.progress.extend(message["params"]["message"].as_str().map(str::to_owned));
            if message["id"] == self.calls {
                return message;
            }
        }
    }

    /// Calls a tool without waiting for the answer.
    fn begin(&mut self, tool: &str, arguments: Value) {
        self.calls += 1;
        let meta = json!({ "progressToken": self.calls });
        let params = json!({ "name": tool, "arguments": arguments, "_meta": meta });
        self.send(json!({ "id": self.calls, "method": "tools/call", "params": params }));
    }

    /// Calls a tool, checks the size of its answer, and returns the answer's document.
    fn call(&mut self, tool: &str, arguments: Value) -> Value {
        self.begin(tool, arguments);
        let result = self.answer()["result"].take();
        let document = &result["structuredContent"];
        assert_eq!(result["isError"], document.get("error").is_some(), "{result}");
        assert!(document.to_string().len() < 20_000, "the answer of {tool} is not bounded");
        document.clone()
    }

    /// Returns every page of a tool's answer about the last run.
    fn pages(&mut self, tool: &str) -> Vec<Value> {
        let mut pages = vec![self.call(tool, json!({ "request": "last" }))];
        while let Some(from) = pages.last().unwrap()["next"].as_u64() {
            pages.push(self.call(tool, json!({ "request": "last", "from": from })));
        }
        pages
    }
}

impl Drop for Agent {
    /// Kills the server, as `kill -9` does.
    fn drop(&mut self) {
        _ = self.server.kill();
        _ = self.server.wait();
    }
}

/// Returns the `run` tool's arguments for `cargo test`.
fn cargo_test(wait_seconds: u64) -> Value {
    json!({ "command": ["cargo", "test"], "waitSeconds": wait_seconds })
}

#[test]
#[ignore = "needs sshd"]
fn a_run_opens_the_tunnel_of_a_login_over_ssh() {
    let lab = Lab::new();
    let big1 = lab.sshd("big1");
    let toki = big1.login(&lab.home("laptop").within(lab.library("#[test] fn passes() {}")));
    toki.run("down").succeeded();
    let summary = Agent::new(&toki).call("run", cargo_test(180));
    assert_eq!(summary["verdict"], "passed", "{summary}");
    assert_eq!(big1.home.json("list")[0]["request"], summary["request"]);
}

#[test]
fn a_run_takes_run_time_variables_and_kept_paths() {
    let lab = Lab::new();
    let repo = lab.library(
        r#"#[test] fn sees() { assert!(std::env::var("SERVER").is_ok() && option_env!("SERVER").is_none()) }"#,
    );
    let mut agent = Agent::new(&lab.home("user").within(&repo));
    let mut arguments = cargo_test(180);
    arguments["options"] = json!(["--runtime-env=SERVER=test", "--keep=target/criterion"]);
    for summary in [agent.call("run", arguments), agent.call("wait", json!({ "request": "last" }))]
    {
        assert_eq!(summary["verdict"], "passed", "{summary}");
        assert_eq!(summary["keep"], json!(["target/criterion"]));
        assert!(summary["observation"]["mode"].is_string(), "{summary}");
        assert_eq!(summary["start"], "empty");
    }
}

#[test]
fn a_run_with_many_failures_is_read_completely_in_bounded_pages() {
    let lab = Lab::new();
    let test = |n| format!("#[test] fn t{n:02}() {{ panic!(\"{{}}\", \"é\".repeat(1500)) }}\n");
    let repo = lab.library(&(0..30).map(test).collect::<String>());
    let toki = lab.home("user");
    let mut agent = Agent::new(&toki);

    assert_eq!(agent.call("run", cargo_test(180))["error"]["code"], "not_a_repository");
    let mut elsewhere = cargo_test(180);
    elsewhere["directory"] = json!(repo.0);
    let summary = agent.call("run", elsewhere);
    assert!(summary["exitStatus"] == 101 && summary["tests"]["failed"] == 30, "{summary}");
    assert_eq!(summary["failedTests"].as_array().unwrap().len(), 30);
    let id = summary["request"].as_str().unwrap();
    assert!(agent.progress.iter().any(|message| message.starts_with(id)));

    let pages = agent.pages("failures");
    let names = pages.iter().flat_map(|page| page["failures"].as_array().unwrap());
    assert!(names.map(|it| it["name"].clone()).eq((0..30).map(|n| json!(format!("t{n:02}")))));

    let log: String = agent.pages("logs").iter().map(|it| it["text"].as_str().unwrap()).collect();
    assert_eq!(log.matches('é').count(), 30 * 1500);
    let found = agent.call("logs", json!({ "request": id, "contains": "Compiling" }));
    assert!(found["text"].as_str().unwrap().ends_with("Compiling shop v0.1.0 (.)\n"), "{found}");
    let tail = agent.call("logs", json!({ "request": id, "tail": true, "limit": 3 }));
    let tail = tail["text"].as_str().unwrap();
    assert!(log.ends_with(tail) && tail.lines().count() == 3);

    let history = agent.call("test_history", json!({ "name": "t07", "directory": repo.0 }));
    assert_eq!(history["results"][0]["outcome"], "failed", "{history}");
    assert_eq!(history["results"][0]["run"]["request"], id);
}

#[test]
fn a_failure_longer_than_a_page_is_marked_as_cut_and_a_run_has_its_warnings() {
    let lab = Lab::new();
    let repo = lab.library(r#"#[test] fn t() { assert_eq!("\"".repeat(20_000), "short") }"#);
    let mut agent = Agent::new(&lab.home("user").within(&repo));
    let mut arguments = cargo_test(180);
    arguments["options"] = json!(["--env=UNSET"]);
    let summary = agent.call("run", arguments);
    assert_eq!(summary["warnings"], json!(["--env names UNSET, which is not set here"]));

    let page = agent.call("failures", json!({ "request": "last" }));
    let entry = &page["failures"][0];
    assert!(entry["cut"] == true && page["more"].is_string(), "{page}");
    assert!(entry["output"].as_str().unwrap().ends_with(" right: \"short\""), "{page}");
}

#[test]
fn a_run_outlasts_its_call_but_not_a_cancellation_or_its_server() {
    let lab = Lab::new();
    let (repo, controlled) = lab.controlled_library();
    std::fs::remove_file(repo.0.join("Cargo.lock")).unwrap();
    let toki = lab.home("user").within(&repo);
    let mut agent = Agent::new(&toki);
    let last = || json!({ "request": "last" });

    assert_eq!(agent.call("run", cargo_test(0))["exitStatus"], Value::Null);
    let mut controlled_run = controlled.next_run();
    assert_eq!(agent.call("failures", last())["error"]["code"], "no_receipt");
    controlled_run.instruct("pass");
    assert_eq!(agent.call("wait", last())["exitStatus"], 0);
    assert!(repo.read("Cargo.lock").contains("shop"));

    agent.call("run", cargo_test(0));
    let controlled_run = controlled.next_run();
    assert_eq!(agent.call("cancel", last())["exitStatus"], 130);
    controlled_run.wait_until_gone();

    agent.begin("run", cargo_test(180));
    let (controlled_run, call) = (controlled.next_run(), agent.calls);
    agent.send(json!({ "method": "notifications/cancelled", "params": { "requestId": call } }));
    controlled_run.wait_until_gone();
    assert_eq!(toki.json("wait last")["code"], "cancelled_by_user");

    agent.call("run", cargo_test(0));
    let controlled_run = controlled.next_run();
    drop(agent);
    controlled_run.wait_until_gone();
    assert_eq!(toki.json("wait last")["code"], "cancelled_by_user");
}

#[test]
fn closing_the_servers_input_cancels_an_attached_run_but_not_a_detached_one() {
    let lab = Lab::new();
    let (repo, controlled) = lab.controlled_library();
    let toki = lab.home("user").within(&repo);
    let mut agent = Agent::new(&toki);
    let attached = agent.call("run", cargo_test(0))["request"].take();
    let controlled_run = controlled.next_run();
    let detached =
        agent.call("run", json!({ "command": ["cargo", "test"], "options": ["--detach"] }));

    // `wait` closes the server's stdin first.
    assert!(agent.server.wait().unwrap().success());
    controlled_run.wait_until_gone();
    let wait = |id: &Value| toki.json(&format!("wait {}", id.as_str().unwrap()));
    assert_eq!(wait(&attached)["code"], "cancelled_by_user");
    controlled.next_run().instruct("pass");
    assert_eq!(wait(&detached["request"])["verdict"], "passed");
}

#[test]
fn paths_in_options_start_from_the_calls_directory() {
    let lab = Lab::new();
    let repo = lab.library("#[test] fn passes() {}");
    repo.write(
        "must.json",
        json!({ "tests": [{ "suite": "shop", "name": "passes" }] }).to_string(),
    );
    let mut arguments = cargo_test(180);
    arguments["directory"] = json!(repo.0);
    arguments["options"] = json!(["--select=must.json", "--artifact=src/lib.rs", "--out=kept"]);

    let summary = Agent::new(&lab.home("user")).call("run", arguments);
    assert_eq!(summary["exitStatus"], 0, "{summary}");
    assert_eq!(repo.read("kept/src/lib.rs"), repo.read("src/lib.rs"));
}

#[test]
fn bad_calls_get_a_code_and_the_server_ends_with_its_input() {
    let lab = Lab::new();
    let mut agent = Agent::new(&lab.home("user").within(lab.library("")));
    for (tool, arguments, code) in [
        ("run", json!({ "command": ["cargo", "run"] }), "command_not_allowed"),
        ("run", json!({ "command": [] }), "usage"),
        ("run", json!({ "command": "cargo test" }), "usage"),
        ("run", json!({ "command": ["cargo", "test"], "options": ["--timout=1s"] }), "usage"),
        ("run", json!({ "command": ["cargo", "test"], "options": ["--help"] }), "usage"),
        ("run", json!({ "command": ["cargo", "test"], "directory": "nowhere" }), "io_error"),
        ("wait", json!({ "request": "" }), "usage"),
        ("logs", json!({ "request": "last", "lines": 5 }), "usage"),
    ] {
        assert_eq!(agent.call(tool, arguments.clone())["error"]["code"], code, "{arguments}");
    }
    agent.begin("deploy", json!({}));
    assert_eq!(agent.answer()["error"]["code"], -32602);
    assert!(agent.server.wait().unwrap().success());
}

#[test]
#[ignore = "needs Node, and `npm ci` in tests/mcp"]
fn the_official_client_uses_every_tool() {
    let lab = Lab::new();
    let repo = lab.library(
        "#[test] fn fails() { panic!(\"on purpose\") }\n\
         #[test] #[ignore] fn hangs() { loop { std::thread::park() } }",
    );
    let mut node = isolated_command("node");
    node.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/mcp/client.mjs"));
    node.arg(env!("CARGO_BIN_EXE_toki")).env("TOKI_HOME", lab.home("user").path).current_dir(&repo);
    Process::start(node).finish().succeeded();
}

#[test]
fn an_agent_brings_files_back_and_starts_no_program() {
    let lab = Lab::new();
    let repo = lab.library(
        r#"#[test] fn writes() { for name in ["expected", "a.snap.new"] { std::fs::write(name, "new\n").unwrap() } }"#,
    );
    repo.write(".gitignore", "target\n*.new\n");
    let mut agent = Agent::new(&lab.home("user").within(&repo));
    let refused = agent.call("run", json!({ "command": ["cargo", "run"] }));
    assert_eq!(refused["error"]["code"], "command_not_allowed");
    assert!(refused["error"]["hint"].as_str().unwrap().contains("--pull"), "{refused}");
    assert_eq!(
        agent.call("run", json!({ "command": ["cargo", "test"] }))["leftFiles"],
        json!(["a.snap.new"])
    );
    let preview = agent.call("apply", json!({ "request": "last", "diff": true }));
    assert!(
        preview["diff"].as_str().unwrap().ends_with("+new\n") && !repo.0.join("expected").exists()
    );
    assert_eq!(agent.call("apply", json!({ "request": "last" }))["applied"], json!(["expected"]));
    agent.call("fetch", json!({ "request": "last" }));
    assert_eq!(repo.read("expected") + &repo.read("a.snap.new"), "new\nnew\n");
}

#[test]
fn a_call_reports_progress_and_is_answered_while_its_source_is_still_being_read() {
    let lab = Lab::new();
    let repo = lab.library("#[test] fn passes() {}");
    let gate = lab.path("gate");
    repo.write(".gitattributes", "slow filter=gate");
    repo.write("slow", "text");
    let filter = format!(
        "[filter \"gate\"]\nclean = \"until [ -e {} ]; do sleep 0.1; done; cat\"\n",
        gate.display()
    );
    repo.write(".git/config", repo.read(".git/config") + &filter);
    let mut agent = Agent::new(&lab.home("user").within(&repo));
    let early = agent.call("run", json!({ "command": ["cargo", "test"], "waitSeconds": 0 }));
    std::fs::write(gate, "").unwrap();
    assert_eq!(
        (&early["state"], agent.progress[0].as_str()),
        (&json!("submitting"), "sending the source")
    );
    assert_eq!(agent.call("wait", json!({ "request": "last" }))["verdict"], "passed");

    // After a call that made no request, `last` is not that earlier pass.
    for refused in [json!({ "command": ["cargo", "publish"] }), json!({ "command": 1 })] {
        agent.call("run", refused);
        assert_eq!(agent.call("wait", json!({ "request": "last" }))["error"]["code"], "not_found");
    }
}

#[test]
fn triage_and_bisect_go_on_between_calls_and_quarantine_changes_the_exit_status() {
    let lab = Lab::new();
    let repo = lab.library("#[test] fn t() {}");
    repo.write("src/lib.rs", "#[test] fn t() { panic!() }");
    repo.write("toki.toml", "quarantine = [{ suite = 'shop', name = 't' }]");
    let broken = repo.commit();
    let mut agent = Agent::new(&lab.home("user").within(&repo));
    let run = json!({ "command": ["cargo", "test"], "options": ["--allow-quarantined"] });
    let summary = agent.call("run", run);
    assert_eq!((&summary["verdict"], &summary["exitStatus"]), (&json!("failed"), &json!(0)));
    assert_eq!(agent.call("test_history", json!({ "name": "t" }))["quarantined"][0]["name"], "t");

    assert_eq!(agent.call("triage", json!({ "waitSeconds": 0 }))["state"], "running");
    let triaged = agent.call("triage", json!({ "waitSeconds": 170 }));
    assert_eq!(
        (&triaged["request"], &triaged["tests"][0]["cause"]),
        (&summary["request"], &json!("this-change"))
    );
    let bisect = json!({ "command": ["cargo", "test"], "good": "HEAD~1", "waitSeconds": 170 });
    assert_eq!(agent.call("bisect", bisect)["firstBad"], broken);
    assert!(
        agent.progress.iter().any(|line| line != "starting" && !line.starts_with("req-")),
        "{:?}",
        agent.progress
    );
}
