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

#[test]
fn a_tool_is_chosen_by_its_variable_and_then_by_its_setting() {
    let folder = folder_with(&[
        (".cargo/config.toml", "build.rustc-wrapper = 'tools/wrap'\nbuild.rustdoc = 'bare'"),
        ("sub/file", ""),
    ]);
    let tool = |name, value: Option<&str>| {
        let environment = value.map(|value| ("RUSTC_WRAPPER", value)).into_iter().collect();
        resolve_with(&folder.path().join("sub"), &environment, "test").cargo().unwrap().tool(name)
    };
    assert_eq!(tool("rustc-wrapper", None), Some(folder.path().join("tools/wrap")));
    assert_eq!(tool("rustc-wrapper", Some("./own")), Some(folder.path().join("sub/own")));
    assert_eq!(tool("rustc-wrapper", Some("")), Some("".into()));
    assert_eq!(tool("rustdoc", None), Some("bare".into()));
}

#[test]
fn a_folder_inherits_the_configuration_above_it_unless_that_is_cargos_home() {
    let folder = folder_with(&[(".cargo/config.toml", ""), ("slot/w/.cargo/config.toml", "")]);
    let (above, slot) = (folder.path().join(".cargo"), folder.path().join("slot"));
    for (home, expected) in [(folder.path().join("home"), Some(above.clone())), (above, None)] {
        let environment = [("CARGO_HOME", home.to_str().unwrap())].into_iter().collect();
        let invocation = resolve_with(&slot.join("w"), &environment, "test");
        assert_eq!(invocation.cargo().unwrap().config().unwrap().inherited_by(&slot), expected);
    }
}
