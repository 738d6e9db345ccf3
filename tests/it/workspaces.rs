//! Tests `toki workspaces` and `toki workspaces drop`.

use serde_json::{Value, json};

use crate::fixture::{Lab, Repo, until};

/// Returns one field of each workspace in a list.
fn column(workspaces: &Value, field: &str) -> Value {
    workspaces.as_array().unwrap().iter().map(|workspace| workspace[field].clone()).collect()
}

#[test]
fn without_a_fleet_a_drop_deletes_only_the_chosen_projects_workspaces() {
    let lab = Lab::new();
    let shop = lab.library("");
    let till = lab.repo("till", &[("Cargo.toml", &Repo::manifest("till", "")), ("src/lib.rs", "")]);
    let home = lab.home("ada");
    let toki = home.within(&shop);
    assert_eq!(toki.json("workspaces"), json!([]));
    toki.run("cargo check").succeeded();
    home.within(&till).run("cargo check").succeeded();

    let listed = toki.json("workspaces");
    let projects = column(&listed, "project");
    assert_eq!(column(&listed, "busy"), json!([false, false]), "{listed}");
    assert!(listed[1]["sizeBytes"].as_u64() > Some(0), "{listed}");
    let table = toki.run("workspaces").succeeded().stdout;
    assert!(
        table.starts_with("WORKER") && table.contains(projects[0].as_str().unwrap()),
        "{table}"
    );

    let outside = home.run("workspaces drop");
    assert!(outside.status != Some(0) && outside.stderr.contains("--project NAME"), "{outside}");
    toki.run("workspaces drop --all --project shop").exited(2);
    assert_eq!(toki.json("workspaces drop --project unknown")["dropped"], json!([]));
    assert_eq!(column(&toki.json("workspaces drop")["dropped"], "project"), json!([projects[1]]));
    assert_eq!(column(&toki.json("workspaces"), "project"), json!([projects[0]]));
    assert!(toki.run("cargo check").succeeded().stderr.contains("Checking shop"));
    assert!(home.run("workspaces drop --all").succeeded().stderr.contains("dropped 2 workspaces"));
    assert_eq!(toki.json("workspaces"), json!([]));
}

#[test]
fn in_a_fleet_an_administrator_drops_every_machines_idle_workspaces() {
    let lab = Lab::new();
    let (repo, controlled) = lab.controlled_library();
    let fleet = lab.fleet("--no-seeds");
    let _workers = [fleet.worker("big1", "--count 2"), fleet.worker("big2", "")];
    let toki = fleet.login("client", "ada").within(&repo);
    toki.run("--worker big2 cargo check").succeeded();
    let id = toki.detach("--worker big1 cargo test");
    let controlled_run = controlled.next_run();

    let listed = toki.json("workspaces");
    assert_eq!(column(&listed, "worker"), json!(["big1", "big2"]));
    assert_eq!(column(&listed, "busy"), json!([true, false]));
    toki.assert_fails_with("workspaces drop", "forbidden");
    let result = fleet.admin.run("--json workspaces drop --all").succeeded().json();
    assert_eq!(column(&result["dropped"], "worker"), json!(["big2"]));
    assert_eq!(column(&result["busy"], "worker"), json!(["big1"]));
    until("the scheduler knows of the drop", || {
        let workers = toki.json("workers");
        (workers.as_array()?.last()?["warm"] == json!([])).then_some(())
    });
    controlled_run.let_pass();
    toki.run(&format!("wait {id}")).succeeded();
}
