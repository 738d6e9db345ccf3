//! Matches a request's requirements against what workers offer.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    AllowedBy, Capability, Code, Command, Digest, Extended, Label, Limit, Operation, Platform,
    Problem, Program, RepoName, Result, Selector, ToolchainOffer, ToolchainRequirement,
    WorkerDetails, WorkerName, tolerant,
};

/// A worker's description of itself, which it sends when it connects.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkerProfile {
    /// Its operating system and architecture.
    pub platform: Platform,
    /// Its labels, which a selector `class:LABEL` matches.
    pub labels: BTreeSet<Label>,
    /// The programs that are on its `PATH`.
    pub programs: BTreeSet<Program>,
    /// The toolchains that it has.
    pub toolchains: Vec<ToolchainOffer>,
    /// The optional commands and kinds of source that it accepts.
    pub capabilities: BTreeSet<Capability>,
    /// The repositories from which it can read a commit itself.
    pub repositories: BTreeSet<RepoName>,
    /// The limits that it can enforce.
    pub limits: BTreeSet<Limit>,
    /// Whether it takes no work because a blob in its content-addressed store was corrupt.
    pub drained: bool,
    /// Its release of Toki.
    pub version: String,
}

tolerant!(WorkerProfile {
    "platform": Platform,
    "programs": Vec<Program>,
    "toolchains": Vec<ToolchainOffer>,
    "capabilities": Vec<Capability>,
    "limits": Vec<Limit>,
});

/// A worker's profile, with its details.
pub type FullProfile = Extended<WorkerProfile, WorkerDetails>;

impl FullProfile {
    /// Lists the commands that the worker runs besides those that every worker does.
    #[doc(hidden)]
    pub fn allowed(&self) -> Vec<String> {
        let has =
            |it: &&Operation| it.capability().is_some_and(|it| self.capabilities.contains(&it));
        let optional = Operation::ALL.iter().filter(has).map(ToString::to_string);
        optional.chain(self.details.allow.iter().map(ToString::to_string)).collect()
    }

    /// Returns the fault for which the worker is out of service, unless requests wait for it to end.
    /// They wait for a full disk, to which other commands give space back.
    #[doc(hidden)]
    pub fn refusing_fault(&self) -> Option<&Problem> {
        self.details.out_of_service.as_ref().filter(|fault| fault.code != Code::DiskFull)
    }

    /// Returns a digest that is equal for workers with equal profiles and details.
    pub fn kind(&self) -> Digest {
        Digest::of(&serde_json::to_vec(self).expect("a profile has only string keys"))
    }
}

impl WorkerProfile {
    /// Returns a Linux worker with Cargo, for tests and benchmarks.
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

    /// Returns a digest of the profile, which is equal for workers with equal profiles.
    pub fn kind(&self) -> Digest {
        Digest::of(&serde_json::to_vec(self).expect("a profile has only string keys"))
    }
}

/// What a worker must offer to run a request.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Requirements {
    /// The subject or label that the worker must have.
    pub selector: Option<Selector>,
    /// The platform that it must be of.
    pub platform: Option<Platform>,
    /// The program that must be on its `PATH`.
    pub program: Program,
    /// The toolchain that it must have, as far as the client could tell.
    pub toolchain: Option<ToolchainRequirement>,
    /// The digest that its toolchain must have: the request's own, or else that of its first attempt.
    pub toolchain_digest: Option<Digest>,
    /// The capabilities that it must offer.
    pub capabilities: Vec<Capability>,
    /// The repository that it must be able to read.
    pub repository: Option<RepoName>,
    /// The limits that it must be able to enforce.
    pub limits: Vec<Limit>,
    /// Whether the request waits while a worker has any other to take.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub low_priority: bool,
}

/// What a worker must offer to run a request with its options.
pub type FullRequirements = Extended<Requirements, RequirementDetails>;

/// What a request's options require of a worker.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RequirementDetails {
    /// The protocol version that it must speak; any if absent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub protocol: Option<u32>,
    /// Whether it is a shard, which goes to a least busy machine and waits for no warm one.
    #[serde(default, rename = "isShard", skip_serializing_if = "std::ops::Not::not")]
    pub is_shard: bool,
    /// The command that it must allow, if Toki does not accept that by itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub custom: Option<CustomCommand>,
}

/// A custom command, as a requirement of a worker.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CustomCommand {
    /// The command.
    pub command: Command,
    /// Whose list its request relies on.
    pub allowed_by: AllowedBy,
}

impl CustomCommand {
    /// Whether a worker runs this command.
    pub fn is_allowed_on(&self, worker: &WorkerDetails) -> bool {
        self.allowed_by == AllowedBy::Project && worker.honours_project_allow
            || worker.allow.iter().any(|prefix| prefix.allows(&self.command))
    }
}

/// The reason why a worker cannot take a request. A later variant means a closer match.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Mismatch {
    Selector(String),
    NotAllowed { name: String, allowed: String },
    Platform { has: Platform, required: Platform },
    Program(Program),
    Toolchain(String),
    Capability(Capability),
    Repository(RepoName),
    Limit(Limit),
    Protocol,
    Drained,
    OutOfService { code: String, reason: String, hint: String },
}

impl Requirements {
    /// Returns whether the selector matches this worker and its profile meets the requirements.
    pub fn fits(&self, worker: &WorkerName, profile: &WorkerProfile) -> bool {
        self.mismatch(worker, profile).is_none()
    }

    /// Returns whether the profile meets the requirements, ignoring the selector.
    pub fn is_met_by(&self, profile: &WorkerProfile) -> bool {
        self.profile_mismatch(profile).is_none()
    }

    /// The released name of [`Requirements::is_met_by`].
    #[deprecated(note = "renamed to `is_met_by`")]
    pub fn suit(&self, profile: &WorkerProfile) -> bool {
        self.is_met_by(profile)
    }

    /// Returns the first requirement that the worker does not meet, starting with the selector.
    fn mismatch(&self, worker: &WorkerName, profile: &WorkerProfile) -> Option<Mismatch> {
        let unselected = self.selector.as_ref().filter(|selector| match selector {
            Selector::Subject(subject) => worker.subject() != *subject,
            Selector::Class(label) => !profile.labels.contains(label),
        });
        unselected
            .map(|selector| Mismatch::Selector(selector.to_string()))
            .or_else(|| self.profile_mismatch(profile))
    }

    /// Returns the first requirement, other than the selector, that the profile does not meet.
    fn profile_mismatch(&self, profile: &WorkerProfile) -> Option<Mismatch> {
        let other_platform = self.platform.filter(|&required| required != profile.platform);
        (other_platform.map(|required| Mismatch::Platform { has: profile.platform, required }))
            .or((!profile.programs.contains(&self.program))
                .then_some(Mismatch::Program(self.program)))
            .or_else(|| self.toolchain_mismatch(&profile.toolchains).map(Mismatch::Toolchain))
            .or(first_missing(&self.capabilities, &profile.capabilities).map(Mismatch::Capability))
            .or(first_missing(self.repository.as_slice(), &profile.repositories)
                .map(Mismatch::Repository))
            .or(first_missing(&self.limits, &profile.limits).map(Mismatch::Limit))
            .or(profile.drained.then_some(Mismatch::Drained))
    }

    /// Returns the digest of the toolchain that this worker would use, if that is known.
    pub fn toolchain_on(&self, profile: &WorkerProfile) -> Option<Digest> {
        self.toolchain.as_ref()?.resolve(&profile.toolchains).ok()?.digest
    }

    /// Describes why none of `offers` meets the toolchain requirement, if none does. A toolchain that
    /// has not been measured yet counts as a match; the worker checks it before it begins.
    fn toolchain_mismatch(&self, offers: &[ToolchainOffer]) -> Option<String> {
        let candidates =
            match self.toolchain.as_ref().map(|requirement| requirement.resolve(offers)) {
                Some(Ok(offer)) => std::slice::from_ref(offer),
                Some(Err(reason)) => return Some(reason),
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

    /// Returns the platform on which the request will run, or why no worker of `fleet` could ever
    /// take it. How busy the workers are plays no part.
    pub fn place<'a>(
        &self,
        fleet: impl IntoIterator<Item = (&'a WorkerName, &'a WorkerProfile)>,
    ) -> Result<Platform> {
        self.choose_platform(
            fleet.into_iter().map(|(name, it)| (name, it.platform, self.mismatch(name, it))),
        )
    }

    /// Returns the one platform of the workers that have no mismatch.
    fn choose_platform<'a>(
        &self,
        fleet: impl Iterator<Item = (&'a WorkerName, Platform, Option<Mismatch>)>,
    ) -> Result<Platform> {
        let mut platforms = BTreeSet::new();
        let mut mismatches = Vec::new();
        for (worker, platform, mismatch) in fleet {
            match mismatch {
                Some(mismatch) => mismatches.push((worker, mismatch)),
                None => drop(platforms.insert(platform)),
            }
        }
        match Vec::from_iter(platforms)[..] {
            [] => Err(self.refusal(mismatches)),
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

    /// Builds the error that lists each worker's mismatch. The closest match decides code and hint.
    fn refusal(&self, mut mismatches: Vec<(&WorkerName, Mismatch)>) -> Problem {
        const LISTED: usize = 20;
        mismatches.sort_by(|(a_name, a), (b_name, b)| b.cmp(a).then(a_name.cmp(b_name)));
        let Some((_, closest)) = mismatches.first() else {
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
            mismatches.iter().take(LISTED).map(|(name, _)| name.as_str().len()).max().unwrap_or(0);
        for (name, mismatch) in mismatches.iter().take(LISTED) {
            message += &format!("\n{name:width$}  {}", mismatch.reason());
        }
        if mismatches.len() > LISTED {
            message += &format!("\nand {} more", mismatches.len() - LISTED);
        }
        Problem::new(code, message, hint)
    }
}

impl FullRequirements {
    /// Returns whether the worker meets the requirements, and knows the request's options.
    pub fn fits(&self, worker: &WorkerName, profile: &FullProfile) -> bool {
        self.mismatch(worker, profile).is_none()
    }

    /// Does what [`Requirements::place`] does, among the workers that know the request's options.
    pub fn place<'a>(
        &self,
        fleet: impl IntoIterator<Item = (&'a WorkerName, &'a FullProfile)>,
    ) -> Result<Platform> {
        self.choose_platform(
            fleet.into_iter().map(|(name, it)| (name, it.platform, self.mismatch(name, it))),
        )
    }

    fn mismatch(&self, worker: &WorkerName, profile: &FullProfile) -> Option<Mismatch> {
        let is_too_old = profile.details.protocol < self.details.protocol;
        let refused = self.details.custom.as_ref().filter(|it| !it.is_allowed_on(&profile.details));
        let not_allowed = refused.map(|custom| Mismatch::NotAllowed {
            name: custom.command.name(),
            allowed: profile.allowed().join(", "),
        });
        (self.base.mismatch(worker, profile).into_iter().chain(not_allowed).min())
            .or(is_too_old.then_some(Mismatch::Protocol))
            .or_else(|| profile.refusing_fault().map(Mismatch::out_of_service))
    }
}

fn first_missing<T: Ord + Clone>(needed: &[T], offered: &BTreeSet<T>) -> Option<T> {
    needed.iter().find(|item| !offered.contains(item)).cloned()
}

impl Mismatch {
    fn out_of_service(Problem { code, message, hint }: &Problem) -> Self {
        let reason = message.replace('\n', ": ");
        Self::OutOfService { code: code.to_string(), reason, hint: hint.clone() }
    }

    /// Describes the mismatch, worded to follow a worker's name.
    fn reason(&self) -> String {
        match self {
            Self::Selector(selector) => format!("is not {selector}"),
            Self::NotAllowed { name, allowed } if allowed.is_empty() => {
                format!("does not allow `{name}`; it allows only the usual commands")
            }
            Self::NotAllowed { name, allowed } => {
                format!("does not allow `{name}`; besides the usual commands it allows {allowed}")
            }
            Self::Platform { has, required } => format!("is {has}, not {required}"),
            Self::Program(program) => format!("has no {program} on its PATH"),
            Self::Toolchain(reason) => reason.clone(),
            Self::Drained => "is drained, because a blob in its store (CAS) was corrupt".to_owned(),
            Self::OutOfService { reason, .. } => format!("is out of service: {reason}"),
            Self::Capability(capability) => format!("does not offer {capability}"),
            Self::Repository(name) => format!("has no repository named {name}"),
            Self::Limit(limit) => format!("cannot enforce --{limit}"),
            Self::Protocol => "has a Toki that is too old for the request's options".to_owned(),
        }
    }

    /// Returns the error code and the hint for this mismatch.
    fn advice(&self) -> (Code, String) {
        match self {
            Self::Selector(_) => {
                (Code::NoMatchingWorker, "see `toki workers`, or leave out --worker".to_owned())
            }
            Self::NotAllowed { name, .. } => (
                Code::CommandNotAllowed,
                format!(
                    "start a worker that has the program with `toki worker --allow '{name}'`; \
                     `allow` in toki.toml counts only with --local"
                ),
            ),
            Self::Platform { required, .. } => (
                Code::RequiredPlatformUnavailable,
                format!(
                    "start a {required} worker with `toki worker --join INVITE`, or leave out --platform"
                ),
            ),
            Self::Program(program) => (
                Code::ToolchainUnavailable,
                format!(
                    "install {program} on the PATH that a worker was started with, or restart it with \
                     another PATH (for the background one: `toki down`)"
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
            Self::OutOfService { code, hint, .. } => {
                let Ok(code) = code.parse();
                (code, format!("on that worker, {hint}; it then returns to service by itself"))
            }
            Self::Capability(Capability::Gin) => {
                (Code::NoMatchingWorker, "install gin on a worker and restart it".to_owned())
            }
            Self::Capability(Capability::Nextest) => (
                Code::NoMatchingWorker,
                "install cargo-nextest on a worker, and start it with `toki worker --allow nextest` \
                 (for the background one: `toki down`)"
                    .to_owned(),
            ),
            Self::Capability(capability) => (
                Code::NoMatchingWorker,
                format!("start a worker with `toki worker --allow {capability}`"),
            ),
            Self::Repository(name) => (
                Code::UnknownRepository,
                format!("start a worker with `toki worker --repo {name}=LOCATION`"),
            ),
            Self::Limit(limit) => (Code::LimitUnsupported, format!("leave out --{limit}")),
            Self::Protocol => (Code::VersionUnsupported, "upgrade Toki on a worker".to_owned()),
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
        let mut requirements = Requirements {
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
        adjust(&mut requirements);
        requirements.place(fleet.iter().map(|(name, profile)| (name, profile)))
    }

    #[test]
    fn a_request_that_fits_several_platforms_must_choose_one() {
        assert_eq!(place(|_| ()).unwrap_err().code, Code::PlatformAmbiguous);
        assert_eq!(
            place(|requirements| requirements.selector = "class:big".parse().ok())
                .unwrap_err()
                .code,
            Code::PlatformAmbiguous
        );
        assert_eq!(
            place(|requirements| requirements.selector = "mac".parse().ok()),
            Ok("macos-aarch64".parse().unwrap())
        );
    }

    #[test]
    fn a_refusal_gives_each_workers_reason_and_the_closest_ones_code() {
        let refusal = place(|requirements| {
            requirements.platform = "macos-aarch64".parse().ok();
            requirements.program = Program::Node;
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
            place(|requirements| requirements.toolchain_digest = Some(Digest::of(tools.as_bytes())))
        };
        assert_eq!(on("mac"), Ok("macos-aarch64".parse().unwrap()));
        assert_eq!(on("other").unwrap_err().code, Code::ToolchainUnavailable);
    }

    #[test]
    fn a_limit_that_nobody_enforces_is_refused() {
        assert_eq!(
            place(|requirements| requirements.limits = vec![Limit::Memory]).unwrap_err().code,
            Code::LimitUnsupported
        );
    }
}
