//! Detects the current CI job from the variables of GitHub Actions, GitLab and Buildkite.

use toki_model::{Arch, Branch, CiRunId, ObjectId, Platform};

/// What a CI service says about the current job. A field is `None` if it is unknown.
#[derive(Debug, Default)]
pub(super) struct CiJob {
    pub(super) commit: Option<ObjectId>,
    pub(super) branch: Option<Branch>,
    pub(super) platform: Option<Platform>,
    pub(super) run_id: Option<CiRunId>,
}

impl CiJob {
    /// Returns `None` outside CI. A value that cannot be parsed, such as Buildkite's commit `HEAD`,
    /// is treated as unknown.
    pub(super) fn detect(variable: impl Fn(&str) -> Option<String>) -> Option<Self> {
        let get = |name: &str| variable(name).filter(|value| !value.is_empty());
        let is_set = |name| get(name).is_some_and(|value| value == "true");
        let joined = |names: &[&str]| {
            Some(names.iter().filter_map(|name| get(name)).collect::<Vec<_>>().join("/"))
        };
        let (commit, branch, platform, run_id) = if is_set("GITHUB_ACTIONS") {
            let pushed =
                get("GITHUB_REF_NAME").filter(|_| get("GITHUB_REF_TYPE").as_deref() != Some("tag"));
            (
                get("GITHUB_SHA"),
                get("GITHUB_HEAD_REF").or(pushed),
                joined(&["RUNNER_OS", "RUNNER_ARCH"]),
                joined(&["GITHUB_RUN_ID", "GITHUB_RUN_ATTEMPT", "GITHUB_JOB"]),
            )
        } else if is_set("GITLAB_CI") {
            (
                get("CI_COMMIT_SHA"),
                get("CI_COMMIT_REF_NAME").filter(|_| get("CI_COMMIT_TAG").is_none()),
                // `CI_RUNNER_EXECUTABLE_ARCH` is the runner manager's, and the job may run elsewhere.
                None,
                get("CI_JOB_ID"),
            )
        } else if is_set("BUILDKITE") {
            (get("BUILDKITE_COMMIT"), get("BUILDKITE_BRANCH"), None, get("BUILDKITE_JOB_ID"))
        } else {
            return None;
        };
        Some(Self {
            commit: commit.and_then(|commit| commit.parse().ok()),
            branch: branch.and_then(|branch| branch.parse().ok()),
            platform: match platform.filter(|named| !named.is_empty()) {
                Some(named) => parse_platform(&named),
                None => Platform::host().ok(),
            },
            run_id: run_id.and_then(|id| id.parse().ok()),
        })
    }
}

/// Parses GitHub's name for a platform, such as `Linux/X64`.
fn parse_platform(named: &str) -> Option<Platform> {
    let named = named.to_ascii_lowercase();
    let (os, arch) = named.split_once('/')?;
    let arch = match arch {
        "x64" => Arch::X86_64,
        "arm64" => Arch::Aarch64,
        _ => return None,
    };
    Some(Platform { os: os.parse().ok()?, arch })
}

#[cfg(test)]
mod tests {
    use super::*;

    const SHA: &str = "0123456789012345678901234567890123456789";

    /// Returns the commit, branch, platform and run id detected from these `NAME=VALUE` words.
    fn detect(variables: &str) -> Option<String> {
        fn text(value: Option<impl ToString>) -> String {
            value.map_or("-".to_owned(), |value| value.to_string())
        }
        let job = CiJob::detect(|name| {
            let mut pairs = variables.split_whitespace().filter_map(|pair| pair.split_once('='));
            pairs.find(|(key, _)| *key == name).map(|(_, value)| value.replace("SHA", SHA))
        })?;
        let facts = [text(job.commit), text(job.branch), text(job.platform), text(job.run_id)];
        Some(facts.join(" ").replace(SHA, "SHA"))
    }

    #[test]
    fn each_service_gives_the_commit_branch_platform_and_run() {
        let github = "GITHUB_ACTIONS=true GITHUB_SHA=SHA RUNNER_OS=macOS RUNNER_ARCH=ARM64 \
                      GITHUB_RUN_ID=7 GITHUB_RUN_ATTEMPT=2 GITHUB_JOB=test";
        for (event, branch) in [
            ("GITHUB_HEAD_REF= GITHUB_REF_NAME=main", "main"),
            ("GITHUB_HEAD_REF=fix/tax GITHUB_REF_NAME=5/merge", "fix/tax"),
            ("GITHUB_REF_TYPE=tag GITHUB_REF_NAME=v1", "-"),
        ] {
            let expected = format!("SHA {branch} macos-aarch64 7/2/test");
            assert_eq!(detect(&format!("{github} {event}")), Some(expected));
        }
        let gitlab = "GITLAB_CI=true CI_COMMIT_SHA=SHA CI_COMMIT_REF_NAME=main CI_JOB_ID=9 \
                      CI_RUNNER_EXECUTABLE_ARCH=windows/arm64";
        assert_eq!(detect(gitlab), Some(format!("SHA main {} 9", Platform::host().unwrap())));
        let buildkite =
            "BUILDKITE=true BUILDKITE_COMMIT=HEAD BUILDKITE_BRANCH=main BUILDKITE_JOB_ID=j";
        assert_eq!(detect(buildkite), Some(format!("- main {} j", Platform::host().unwrap())));
        assert_eq!(detect("CI=true GITHUB_SHA=SHA"), None);
    }
}
