//! Merging Cargo's configuration.

use toki_model::Environment;

use crate::fixture::{folder_with, resolve_with};

#[test]
fn definitions_rank_from_cargos_home_up_to_the_command_line() {
    let folder = folder_with(&[
        ("home/config.toml", "build.target-dir = 'home'"),
        ("repo/.cargo/config.toml", "include = ['more.toml']\nbuild.target-dir = 'far'"),
        ("repo/.cargo/more.toml", "include = ['config.toml']\nbuild.target-dir = 'included'"),
        ("repo/sub/.cargo/config", "build.target-dir = 'near'"),
        ("repo/sub/.cargo/config.toml", "build.target-dir = 'shadowed'"),
    ]);
    let home = folder.path().join("home");
    let environment: Environment =
        [("CARGO_HOME", home.to_str().unwrap()), ("CARGO_BUILD_TARGET_DIR", "variable")]
            .into_iter()
            .collect();
    let line = "test --config build.target-dir='../given'";
    let invocation = resolve_with(&folder.path().join("repo/sub"), &environment, line);
    let config = invocation.cargo().unwrap().config().unwrap();

    let paths: Vec<_> = (config.definitions(&["build", "target-dir"]).iter())
        .map(|setting| setting.path().unwrap())
        .collect();
    let expected =
        ["home", "repo/included", "repo/far", "repo/sub/near", "repo/sub/variable", "repo/given"];
    assert_eq!(paths, expected.map(|path| folder.path().join(path)));
    assert!(config.keys(&["build"]).contains("target-dir"));
}
