//! Which workers can take a request.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Capability, Code, Digest, Label, Limit, Platform, Problem, Program, RepoName, Result, Selector,
    ToolchainOffer, ToolchainRequirement, WorkerName,
};

/// What a worker says of itself when it connects.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkerProfile {
    pub platform: Platform,
    pub labels: BTreeSet<Label>,
    pub programs: BTreeSet<Program>,
    pub toolchains: Vec<ToolchainOffer>,
    pub capabilities: BTreeSet<Capability>,
    pub repositories: BTreeSet<RepoName>,
    /// The limits that it can enforce.
    pub limits: BTreeSet<Limit>,
    /// Whether its CAS has had a bad hash, so that it takes no work.
    pub drained: bool,
    /// Its release of Toki.
    pub version: String,
}

impl WorkerProfile {
    /// A Linux worker with Cargo, for tests and benchmarks.
    #[doc(hidden)]
    pub fn example() -> Self {
        Self {
            platform: Platform { os: crate::Os::Linux, arch: crate::Arch::X86_64 },
            labels: [].into(),
            programs: [Program::Cargo].into(),
            toolchains: vec![ToolchainOffer::example(Digest::of(b"tools"))],
            capabilities: [].into(),
            repositories: [].into(),
            limits: [].into(),
            drained: false,
            version: String::new(),
        }
    }

    /// The same for all workers that say the same of themselves.
    pub fn kind(&self) -> Digest {
        Digest::of(&serde_json::to_vec(self).expect("a profile has only string keys"))
    }
}

/// What a request asks of a worker.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Requirements {
    pub selector: Option<Selector>,
    pub platform: Option<Platform>,
    pub program: Program,
    pub toolchain: Option<ToolchainRequirement>,
    /// The request's own, or else the one that its first attempt fixed.
    pub toolchain_digest: Option<Digest>,
    pub capabilities: Vec<Capability>,
    pub repository: Option<RepoName>,
    pub limits: Vec<Limit>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub low_priority: bool,
}

/// Why a worker cannot take a request. A later variant means that the worker came closer.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Mismatch {
    Selector(String),
    Platform { has: Platform, needs: Platform },
    Program(Program),
    Toolchain(String),
    Capability(Capability),
    Repository(RepoName),
    Limit(Limit),
    Drained,
}

impl Requirements {
    pub fn fits(&self, worker: &WorkerName, profile: &WorkerProfile) -> bool {
        self.misfit(worker, profile).is_none()
    }

    /// Whether the worker has what is needed, whoever is selected.
    pub fn suit(&self, profile: &WorkerProfile) -> bool {
        self.lack(profile).is_none()
    }

    fn misfit(&self, worker: &WorkerName, profile: &WorkerProfile) -> Option<Mismatch> {
        let unselected = self.selector.as_ref().filter(|selector| match selector {
            Selector::Subject(subject) => worker.subject() != *subject,
            Selector::Class(label) => !profile.labels.contains(label),
        });
        unselected
            .map(|selector| Mismatch::Selector(selector.to_string()))
            .or_else(|| self.lack(profile))
    }

    fn lack(&self, profile: &WorkerProfile) -> Option<Mismatch> {
        let other_platform = self.platform.filter(|&needs| needs != profile.platform);
        (other_platform.map(|needs| Mismatch::Platform { has: profile.platform, needs }))
            .or((!profile.programs.contains(&self.program))
                .then_some(Mismatch::Program(self.program)))
            .or_else(|| self.toolchain_gap(&profile.toolchains).map(Mismatch::Toolchain))
            .or(first_lacking(&self.capabilities, &profile.capabilities).map(Mismatch::Capability))
            .or(first_lacking(self.repository.as_slice(), &profile.repositories)
                .map(Mismatch::Repository))
            .or(first_lacking(&self.limits, &profile.limits).map(Mismatch::Limit))
            .or(profile.drained.then_some(Mismatch::Drained))
    }

    /// The digest of the toolchain that this worker would use, if that is known.
    pub fn toolchain_on(&self, profile: &WorkerProfile) -> Option<Digest> {
        self.toolchain.as_ref()?.resolve(&profile.toolchains).ok()?.digest
    }

    /// A toolchain that has not been measured yet may fit. The worker checks before it begins.
    fn toolchain_gap(&self, offers: &[ToolchainOffer]) -> Option<String> {
        let candidates = match self.toolchain.as_ref().map(|ask| ask.resolve(offers)) {
            Some(Ok(offer)) => std::slice::from_ref(offer),
            Some(Err(gap)) => return Some(gap),
            None => offers,
        };
        let needed = self.toolchain_digest?;
        if candidates.iter().any(|offer| offer.digest.is_none_or(|digest| digest == needed)) {
            return None;
        }
        let has: Vec<_> =
            candidates.iter().filter_map(|offer| Some(offer.digest?.short())).collect();
        Some(format!("has the toolchain digest {}, not {}", has.join(" and "), needed.short()))
    }

    /// The platform on which the request will run, or why no worker of `fleet` could ever take
    /// it. How busy the workers are plays no part.
    pub fn place<'a>(
        &self,
        fleet: impl IntoIterator<Item = (&'a WorkerName, &'a WorkerProfile)>,
    ) -> Result<Platform> {
        let mut platforms = BTreeSet::new();
        let mut misfits = Vec::new();
        for (worker, profile) in fleet {
            match self.misfit(worker, profile) {
                Some(misfit) => misfits.push((worker, misfit)),
                None => drop(platforms.insert(profile.platform)),
            }
        }
        match Vec::from_iter(platforms)[..] {
            [] => Err(self.refusal(misfits)),
            [only] => Ok(only),
            ref several => Err(Problem::new(
                Code::PlatformAmbiguous,
                format!(
                    "workers of several platforms could run this request: {}",
                    several.iter().map(Platform::to_string).collect::<Vec<_>>().join(", ")
                ),
                "choose one with --platform, or with `platform` in toki.toml",
            )),
        }
    }

    fn refusal(&self, mut misfits: Vec<(&WorkerName, Mismatch)>) -> Problem {
        const LISTED: usize = 20;
        misfits.sort_by(|(a_name, a), (b_name, b)| b.cmp(a).then(a_name.cmp(b_name)));
        let Some((_, closest)) = misfits.first() else {
            let code = if self.platform.is_some() {
                Code::RequiredPlatformUnavailable
            } else {
                Code::NoMatchingWorker
            };
            return Problem::new(
                code,
                "no worker is connected",
                "start one with `toki worker --join INVITE`, or pass --local",
            );
        };
        let (code, hint) = closest.advice();
        let mut message = "no connected worker can run this request".to_owned();
        let width =
            misfits.iter().take(LISTED).map(|(name, _)| name.as_str().len()).max().unwrap_or(0);
        for (name, misfit) in misfits.iter().take(LISTED) {
            message += &format!("\n{name:width$}  {}", misfit.reason());
        }
        if misfits.len() > LISTED {
            message += &format!("\nand {} more", misfits.len() - LISTED);
        }
        Problem::new(code, message, hint)
    }
}

fn first_lacking<T: Ord + Clone>(needed: &[T], offered: &BTreeSet<T>) -> Option<T> {
    needed.iter().find(|item| !offered.contains(item)).cloned()
}

impl Mismatch {
    fn reason(&self) -> String {
        match self {
            Self::Selector(selector) => format!("is not {selector}"),
            Self::Platform { has, needs } => format!("is {has}, not {needs}"),
            Self::Program(program) => format!("has no {program} on its PATH"),
            Self::Toolchain(gap) => gap.clone(),
            Self::Drained => "is drained, because its CAS has had a bad hash".to_owned(),
            Self::Capability(capability) => format!("does not offer {capability}"),
            Self::Repository(name) => format!("has no repository named {name}"),
            Self::Limit(limit) => format!("cannot enforce --{limit}"),
        }
    }

    fn advice(&self) -> (Code, String) {
        match self {
            Self::Selector(_) => {
                (Code::NoMatchingWorker, "see `toki workers`, or leave out --worker".to_owned())
            }
            Self::Platform { needs, .. } => (
                Code::RequiredPlatformUnavailable,
                format!(
                    "start a {needs} worker with `toki worker --join INVITE`, or leave out --platform"
                ),
            ),
            Self::Program(program) => (
                Code::ToolchainUnavailable,
                format!(
                    "install {program} on a worker and restart it (for the background one: `toki down`)"
                ),
            ),
            Self::Toolchain(_) => (
                Code::ToolchainUnavailable,
                "run `toki toolchain provision` in a checkout on a worker, or use rustup there"
                    .to_owned(),
            ),
            Self::Drained => (
                Code::CasCorrupt,
                "check the worker's disk, then run `toki cas release` there".to_owned(),
            ),
            Self::Capability(Capability::Gin) => {
                (Code::NoMatchingWorker, "install gin on a worker and restart it".to_owned())
            }
            Self::Capability(capability) => (
                Code::NoMatchingWorker,
                format!("start a worker with `toki worker --allow {capability}`"),
            ),
            Self::Repository(name) => (
                Code::UnknownRepository,
                format!("start a worker with `toki worker --repo {name}=LOCATION`"),
            ),
            Self::Limit(limit) => (Code::LimitUnsupported, format!("leave out --{limit}")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn worker(name: &str, platform: &str) -> (WorkerName, WorkerProfile) {
        let profile = WorkerProfile {
            platform: platform.parse().unwrap(),
            labels: ["big".parse().unwrap()].into(),
            programs: [Program::Cargo].into(),
            toolchains: vec![ToolchainOffer::example(Digest::of(name.as_bytes()))],
            drained: false,
            capabilities: [].into(),
            repositories: [].into(),
            limits: [].into(),
            version: String::new(),
        };
        (name.parse().unwrap(), profile)
    }

    fn place(adjust: impl FnOnce(&mut Requirements)) -> Result<Platform> {
        let fleet = [worker("big1", "linux-x86_64"), worker("mac", "macos-aarch64")];
        let mut needs = Requirements {
            selector: None,
            platform: None,
            program: Program::Cargo,
            toolchain: Some(ToolchainRequirement::Rust(crate::RustRequirement::default())),
            toolchain_digest: None,
            capabilities: vec![],
            repository: None,
            limits: vec![],
            low_priority: false,
        };
        adjust(&mut needs);
        needs.place(fleet.iter().map(|(name, profile)| (name, profile)))
    }

    #[test]
    fn load_never_chooses_the_platform() {
        assert_eq!(place(|_| ()).unwrap_err().code, Code::PlatformAmbiguous);
        assert_eq!(
            place(|needs| needs.selector = "class:big".parse().ok()).unwrap_err().code,
            Code::PlatformAmbiguous
        );
        assert_eq!(
            place(|needs| needs.selector = "mac".parse().ok()),
            Ok("macos-aarch64".parse().unwrap())
        );
    }

    #[test]
    fn a_refusal_gives_each_workers_reason_and_the_closest_ones_code() {
        let refusal = place(|needs| {
            needs.platform = "macos-aarch64".parse().ok();
            needs.program = Program::Node;
        })
        .unwrap_err();
        assert_eq!(refusal.code, Code::ToolchainUnavailable);
        assert_eq!(
            refusal.message,
            "no connected worker can run this request\n\
             mac   has no node on its PATH\n\
             big1  is linux-x86_64, not macos-aarch64"
        );
    }

    #[test]
    fn a_toolchain_digest_picks_its_worker_or_is_refused() {
        let on = |tools: &str| {
            place(|needs| needs.toolchain_digest = Some(Digest::of(tools.as_bytes())))
        };
        assert_eq!(on("mac"), Ok("macos-aarch64".parse().unwrap()));
        assert_eq!(on("other").unwrap_err().code, Code::ToolchainUnavailable);
    }

    #[test]
    fn a_limit_that_nobody_enforces_is_refused() {
        assert_eq!(
            place(|needs| needs.limits = vec![Limit::Memory]).unwrap_err().code,
            Code::LimitUnsupported
        );
    }
}
