//! An index of one coordinator's workers, in which finding the best idle worker for a request does
//! not need a search through all of them.
//!
//! A *machine* is the workers of one subject, which run in one process and share their workspaces.
//! A busy workspace counts like an idle one, since the machine can clone it.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::{DefaultHasher, Hash, Hasher},
};

use crate::{
    Affinity, FullProfile, FullRequirements, Selector, Subject, WarmWorkspace, WorkerName,
};

/// The workers that are connected to one coordinator, indexed by profile and by warm workspace.
/// `T` is the caller's handle for reaching a worker.
#[derive(Debug)]
pub struct WorkerIndex<T> {
    machines: BTreeMap<Subject, WorkerHost<T>>,
    /// One group for each distinct profile, of which a fleet has few.
    groups: Vec<ProfileGroup>,
    /// The subjects that an administrator has drained. Their workers are never chosen.
    drained: BTreeSet<Subject>,
}

/// The workers of one subject, which run in one process and share their workspaces.
#[derive(Debug)]
struct WorkerHost<T> {
    workers: BTreeMap<WorkerName, IndexedWorker<T>>,
    warm: Vec<WarmWorkspace>,
}

/// One connected worker.
#[derive(Debug)]
struct IndexedWorker<T> {
    handle: T,
    profile: FullProfile,
    is_idle: bool,
}

/// The idle workers that have the same profile.
#[derive(Debug)]
struct ProfileGroup {
    profile: FullProfile,
    /// Each machine that has an idle worker, listed under every affinity key of its workspaces.
    idle: BTreeSet<IdleEntry>,
}

/// An affinity key, how many of a machine's workers are busy, and an idle one. The name is `None`
/// only in the lower bound of a search.
type IdleEntry = (u64, usize, Option<WorkerName>);

/// The idle worker that was chosen for a request.
#[derive(Clone, Debug)]
pub struct WorkerChoice<T> {
    /// The worker's name.
    pub worker: WorkerName,
    /// The caller's handle for reaching it.
    pub handle: T,
    /// Its description of itself.
    pub profile: FullProfile,
    /// What its machine's best workspace has in common with the request.
    pub affinity: Affinity,
}

impl<T> Default for WorkerIndex<T> {
    fn default() -> Self {
        Self { machines: BTreeMap::new(), groups: Vec::new(), drained: BTreeSet::new() }
    }
}

impl<T: Clone> WorkerIndex<T> {
    /// Adds a worker that is not idle yet, replacing any of the same name.
    pub fn join(&mut self, name: &WorkerName, handle: T, profile: FullProfile) {
        self.change(&name.subject(), |machine| {
            machine.workers.insert(name.clone(), IndexedWorker { handle, profile, is_idle: false })
        });
    }

    /// Removes a worker.
    pub fn leave(&mut self, name: &WorkerName) {
        self.change(&name.subject(), |machine| machine.workers.remove(name));
    }

    /// Replaces a worker's profile.
    pub fn set_profile(&mut self, name: &WorkerName, profile: FullProfile) {
        self.change_worker(name, |worker| worker.profile = profile);
    }

    /// Sets whether a worker is idle and can take a request.
    pub fn set_idle(&mut self, name: &WorkerName, is_idle: bool) {
        if self.worker(name).is_some_and(|worker| worker.is_idle != is_idle) {
            self.change_worker(name, |worker| worker.is_idle = is_idle);
        }
    }

    /// Replaces the list of a subject's warm workspaces.
    pub fn set_warm(&mut self, subject: &Subject, warm: Vec<WarmWorkspace>) {
        self.change(subject, |machine| machine.warm = warm);
    }

    /// Replaces the set of drained subjects.
    pub fn set_drained(&mut self, drained: BTreeSet<Subject>) {
        let changed: Vec<_> = self.drained.symmetric_difference(&drained).cloned().collect();
        for subject in &changed {
            self.index(subject, false);
        }
        self.drained = drained;
        for subject in &changed {
            self.index(subject, true);
        }
    }

    /// Returns the handle of a connected worker.
    pub fn handle(&self, name: &WorkerName) -> Option<&T> {
        self.worker(name).map(|worker| &worker.handle)
    }

    /// Returns a subject's warm workspaces.
    pub fn warm(&self, subject: &Subject) -> &[WarmWorkspace] {
        self.machines.get(subject).map_or(&[], |machine| &machine.warm)
    }

    /// Returns whether the worker is connected and idle.
    pub fn is_idle(&self, name: &WorkerName) -> bool {
        self.worker(name).is_some_and(|worker| worker.is_idle)
    }

    /// Returns false if there is certainly no idle worker, whether drained or not.
    pub fn may_have_idle(&self) -> bool {
        !self.groups.is_empty() || !self.drained.is_empty()
    }

    /// Chooses an idle worker that meets `requirements`: the one whose workspace has the highest
    /// affinity with the `ideal` one, and among equals the one whose machine is least busy.
    ///
    /// A shard or a low-priority request goes to a least busy machine in any case, so that neither
    /// shards nor the runs of `toki stress` crowd the one that is warm.
    pub fn best_idle_worker(
        &self,
        requirements: &FullRequirements,
        ideal: Option<&WarmWorkspace>,
    ) -> Option<WorkerChoice<T>> {
        let name = match &requirements.selector {
            Some(Selector::Subject(subject)) => {
                let fits = |(name, worker): &(&WorkerName, &IndexedWorker<T>)| {
                    requirements.fits(name, &worker.profile)
                };
                self.undrained(subject)?.idle_workers().find(fits)?.0
            }
            _ => {
                let fitting = |group: &&ProfileGroup| {
                    let any = group.idle.first().and_then(|(.., name)| name.as_ref());
                    any.is_some_and(|name| requirements.fits(name, &group.profile))
                };
                let groups: Vec<_> = self.groups.iter().filter(fitting).collect();
                let least_busy = |key| {
                    let firsts =
                        groups.iter().filter_map(|it| it.idle.range((key, 0, None)..).next());
                    firsts.filter(|entry| entry.0 == key).min()
                };
                let any = least_busy(ANY_WORKER)?;
                let mut warm = ideal.into_iter().flat_map(affinity_keys).filter_map(least_busy);
                let spreads = requirements.low_priority || requirements.details.is_shard;
                let best = warm.find(|(_, busy, _)| !spreads || *busy == any.1);
                best.unwrap_or(any).2.as_ref()?
            }
        };
        let workspaces = self.warm(&name.subject());
        let affinity = ideal.map_or(Affinity::Cold, |ideal| Affinity::of(workspaces, ideal));
        let IndexedWorker { handle, profile, .. } = self.worker(name)?;
        let (worker, handle, profile) = (name.clone(), handle.clone(), profile.clone());
        Some(WorkerChoice { worker, handle, profile, affinity })
    }

    /// Records that the worker was given a request. That is expected to use an idle workspace of the
    /// same checkout or source, or else a new one, until the worker reports what it has.
    pub fn take(&mut self, name: &WorkerName, ideal: Option<&WarmWorkspace>) {
        self.change(&name.subject(), |WorkerHost { workers, warm }| {
            if let Some(worker) = workers.get_mut(name) {
                worker.is_idle = false;
            }
            let Some(ideal) = ideal else { return };
            let is_usable = |warm: &WarmWorkspace| !warm.busy && warm.project == ideal.project;
            let own = warm.iter().position(|it| is_usable(it) && it.checkout == ideal.checkout);
            let shared = || warm.iter().position(|it| is_usable(it) && it.source == ideal.source);
            if let Some(index) = own.or_else(shared) {
                warm.remove(index);
            }
            warm.insert(0, WarmWorkspace { busy: true, ..ideal.clone() });
        });
    }

    fn worker(&self, name: &WorkerName) -> Option<&IndexedWorker<T>> {
        self.machines.get(&name.subject())?.workers.get(name)
    }

    /// Returns the subject's machine, unless it is drained.
    fn undrained(&self, subject: &Subject) -> Option<&WorkerHost<T>> {
        self.machines.get(subject).filter(|_| !self.drained.contains(subject))
    }

    fn change_worker(&mut self, name: &WorkerName, change: impl FnOnce(&mut IndexedWorker<T>)) {
        self.change(&name.subject(), |machine| machine.workers.get_mut(name).map(change));
    }

    /// Applies `change` to the subject's machine, and keeps the index up to date.
    fn change<R>(&mut self, subject: &Subject, change: impl FnOnce(&mut WorkerHost<T>) -> R) {
        self.index(subject, false);
        let new = || WorkerHost { workers: BTreeMap::new(), warm: Vec::new() };
        let machine = self.machines.entry(subject.clone()).or_insert_with(new);
        change(machine);
        if machine.workers.is_empty() {
            self.machines.remove(subject);
        }
        self.index(subject, true);
    }

    /// Adds the machine's entries to the index if `is_listed`, and removes them otherwise.
    fn index(&mut self, subject: &Subject, is_listed: bool) {
        let Self { machines, groups, drained } = self;
        let Some(machine) = machines.get(subject).filter(|_| !drained.contains(subject)) else {
            return;
        };
        let busy = machine.workers.len() - machine.idle_workers().count();
        let mut listed: Vec<&FullProfile> = Vec::new();
        for (name, IndexedWorker { profile, .. }) in machine.idle_workers() {
            if listed.contains(&profile) {
                continue;
            }
            listed.push(profile);
            let at =
                groups.iter().position(|group| group.profile == *profile).unwrap_or_else(|| {
                    groups.push(ProfileGroup { profile: profile.clone(), idle: BTreeSet::new() });
                    groups.len() - 1
                });
            let idle = &mut groups[at].idle;
            for key in machine.warm.iter().flat_map(affinity_keys).chain([ANY_WORKER]) {
                let entry = (key, busy, Some(name.clone()));
                _ = if is_listed { idle.insert(entry) } else { idle.remove(&entry) };
            }
            if idle.is_empty() {
                groups.swap_remove(at);
            }
        }
    }
}

impl<T> WorkerHost<T> {
    fn idle_workers(&self) -> impl Iterator<Item = (&WorkerName, &IndexedWorker<T>)> {
        self.workers.iter().filter(|(_, worker)| worker.is_idle)
    }
}

/// The affinity key under which every idle worker is listed.
const ANY_WORKER: u64 = 0;

/// Returns a hash for each thing that a workspace can have in common with a request, highest affinity
/// first. If two hashes collide, a request merely goes to a colder worker than it could have.
fn affinity_keys(warm: &WarmWorkspace) -> impl Iterator<Item = u64> {
    fn key(warm: &WarmWorkspace, affinity: Affinity, what: Option<impl Hash>) -> Option<u64> {
        let mut hasher = DefaultHasher::new();
        (affinity, &warm.project, what?).hash(&mut hasher);
        Some(hasher.finish())
    }
    [
        key(warm, Affinity::SameSource, warm.source),
        key(warm, Affinity::SameCheckout, warm.checkout),
        key(warm, Affinity::SameCommit, warm.commit.as_ref()),
        key(warm, Affinity::SameProject, Some(())),
    ]
    .into_iter()
    .flatten()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::{Digest, Provider, SourceId, WorkerProfile, scheduling::example::requirements};

    fn workspace([project, source, commit, checkout]: [u8; 4]) -> WarmWorkspace {
        WarmWorkspace {
            project: project.to_string().parse().unwrap(),
            source: Some(SourceId { provider: Provider::Git, digest: Digest::of(&[source]) }),
            commit: format!("{commit:040}").parse().ok(),
            checkout: Some(Digest::of(&[checkout])),
            busy: false,
        }
    }

    fn idle_workers(index: &mut WorkerIndex<()>, name: &str, warm: &[WarmWorkspace]) {
        let name: WorkerName = name.parse().unwrap();
        index.join(&name, (), WorkerProfile::example().into());
        index.set_warm(&name.subject(), warm.to_vec());
        index.set_idle(&name, true);
    }

    /// Returns a warm machine with two idle workers, and a cold one with one.
    fn big_and_small() -> WorkerIndex<()> {
        let mut index = WorkerIndex::default();
        idle_workers(&mut index, "big", &[workspace([0, 1, 1, 1])]);
        idle_workers(&mut index, "big#2", &[workspace([0, 1, 1, 1])]);
        idle_workers(&mut index, "small", &[]);
        index
    }

    /// Gives a request to the best worker, and returns that worker's name and affinity.
    fn place(index: &mut WorkerIndex<()>, ideal: [u8; 4], low_priority: bool) -> String {
        let (mut requirements, ideal) = (requirements(), workspace(ideal));
        requirements.low_priority = low_priority;
        let choice = index.best_idle_worker(&requirements, Some(&ideal)).unwrap();
        index.take(&choice.worker, Some(&ideal));
        format!("{} {:?}", choice.worker, choice.affinity)
    }

    #[test]
    fn a_machine_whose_workspace_is_busy_is_warm_for_its_idle_workers() {
        let mut index = big_and_small();
        let taken = [[0, 2, 1, 1], [0, 3, 3, 3], [0; 4]].map(|it| place(&mut index, it, false));
        assert_eq!(taken, ["big SameCheckout", "big#2 SameProject", "small Cold"]);
        assert!(!index.may_have_idle());
    }

    #[test]
    fn low_priority_requests_spread_over_the_machines() {
        let mut index = big_and_small();
        let taken = [(); 3].map(|()| place(&mut index, [0, 1, 1, 1], true));
        assert_eq!(taken, ["big SameSource", "small Cold", "big#2 SameSource"]);
    }

    #[test]
    fn a_checkout_returns_to_its_machine_while_another_checkout_runs_there() {
        let mut index = big_and_small();
        assert_eq!(place(&mut index, [0, 2, 2, 2], false), "big SameProject");
        idle_workers(&mut index, "small", &[workspace([0, 3, 1, 3])]);
        assert_eq!(place(&mut index, [0, 4, 1, 1], false), "big#2 SameCheckout");
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_index_agrees_with_a_linear_search(
            steps in prop::collection::vec((0..6_u8, 0..3_u8, 1..3_u16, [0..3_u8, 0..3, 0..3, 0..3]), 1..40),
        ) {
            let mut index = WorkerIndex::default();
            for (step, machine, number, drawn) in steps {
                let subject: Subject = format!("m{machine}").parse().unwrap();
                let (name, warm) = (WorkerName::new(&subject, number), workspace(drawn));
                match step {
                    0 => index.leave(&name),
                    1 => index.take(&name, Some(&warm)),
                    2 => index.set_profile(&name, WorkerProfile { drained: true, ..WorkerProfile::example() }.into()),
                    3 => index.set_drained([subject].into()),
                    _ => idle_workers(&mut index, name.as_str(), &[workspace(drawn.map(|it| it / 2))]),
                }
                let able = index.machines.keys().filter_map(|subject| index.undrained(subject));
                let best = able
                    .filter(|machine| machine.idle_workers().any(|(_, worker)| !worker.profile.drained))
                    .map(|machine| Affinity::of(&machine.warm, &warm))
                    .max();
                let chosen = index.best_idle_worker(&requirements(), Some(&warm));
                prop_assert_eq!(chosen.as_ref().map(|chosen| chosen.affinity), best);
                prop_assert!(chosen.is_none_or(|chosen| index.is_idle(&chosen.worker)));
            }
        }
    }
}
