//! The workers that are connected to one coordinator, indexed so that finding the nearest idle one
//! costs the same in a fleet of any size.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::{DefaultHasher, Hash, Hasher},
};

use crate::{Affinity, Requirements, Selector, Subject, WarmWorkspace, WorkerName, WorkerProfile};

/// `T` is whatever the caller needs to reach a worker.
#[derive(Debug)]
pub struct WorkerIndex<T> {
    machines: BTreeMap<Subject, Machine<T>>,
    /// One for each distinct profile, of which a fleet has few.
    kinds: Vec<Kind>,
    drained: BTreeSet<Subject>,
}

/// The workers of one process, which share their workspaces.
#[derive(Debug)]
struct Machine<T> {
    workers: BTreeMap<WorkerName, Worker<T>>,
    warm: Vec<WarmWorkspace>,
}

#[derive(Debug)]
struct Worker<T> {
    handle: T,
    profile: WorkerProfile,
    is_ready: bool,
}

#[derive(Debug)]
struct Kind {
    profile: WorkerProfile,
    /// Each machine that has an idle worker, under each mark of its free workspaces.
    idle: BTreeSet<Entry>,
}

/// A mark, how many of the machine's workers are busy, and the idle one.
type Entry = (u64, usize, Option<WorkerName>);

/// An idle worker that can take a request.
#[derive(Clone, Debug)]
pub struct Choice<T> {
    pub worker: WorkerName,
    pub handle: T,
    pub profile: WorkerProfile,
    pub nearness: Affinity,
}

impl<T> Default for WorkerIndex<T> {
    fn default() -> Self {
        Self { machines: BTreeMap::new(), kinds: Vec::new(), drained: BTreeSet::new() }
    }
}

impl<T: Clone> WorkerIndex<T> {
    /// Adds a worker that has yet to say that it is ready, in place of any of that name.
    pub fn join(&mut self, name: &WorkerName, handle: T, profile: WorkerProfile) {
        self.change(&name.subject(), |machine| {
            machine.workers.insert(name.clone(), Worker { handle, profile, is_ready: false })
        });
    }

    pub fn leave(&mut self, name: &WorkerName) {
        self.change(&name.subject(), |machine| machine.workers.remove(name));
    }

    pub fn describe(&mut self, name: &WorkerName, profile: WorkerProfile) {
        self.change_worker(name, |worker| worker.profile = profile);
    }

    pub fn set_ready(&mut self, name: &WorkerName, is_ready: bool) {
        if self.worker(name).is_some_and(|worker| worker.is_ready != is_ready) {
            self.change_worker(name, |worker| worker.is_ready = is_ready);
        }
    }

    pub fn set_warm(&mut self, subject: &Subject, warm: Vec<WarmWorkspace>) {
        self.change(subject, |machine| machine.warm = warm);
    }

    pub fn set_drained(&mut self, drained: BTreeSet<Subject>) {
        let changed: Vec<_> = self.drained.symmetric_difference(&drained).cloned().collect();
        changed.iter().for_each(|subject| self.index(subject, false));
        self.drained = drained;
        changed.iter().for_each(|subject| self.index(subject, true));
    }

    pub fn handle(&self, name: &WorkerName) -> Option<&T> {
        self.worker(name).map(|worker| &worker.handle)
    }

    pub fn warm(&self, subject: &Subject) -> &[WarmWorkspace] {
        self.machines.get(subject).map_or(&[], |machine| &machine.warm)
    }

    pub fn is_ready(&self, name: &WorkerName) -> bool {
        self.worker(name).is_some_and(|worker| worker.is_ready)
    }

    /// False only if no worker is ready, drained or not.
    pub fn may_have_idle(&self) -> bool {
        !self.kinds.is_empty() || !self.drained.is_empty()
    }

    /// Of the idle workers that fit, the one with the workspace nearest to `sought`, and of those
    /// the one whose machine is least busy.
    pub fn nearest(
        &self,
        needs: &Requirements,
        sought: Option<&WarmWorkspace>,
    ) -> Option<Choice<T>> {
        let (nearness, name) = match &needs.selector {
            Some(Selector::Subject(subject)) => {
                let machine = self.serving(subject)?;
                let fits =
                    |(name, worker): &(&WorkerName, &Worker<T>)| needs.fits(name, &worker.profile);
                let nearness = sought.map(|sought| Affinity::of(machine.free(), sought));
                (nearness.unwrap_or(Affinity::Cold), machine.ready().find(fits)?.0)
            }
            _ => {
                let fitting = |kind: &&Kind| {
                    let any = kind.idle.first().and_then(|(.., name)| name.as_ref());
                    any.is_some_and(|name| needs.fits(name, &kind.profile))
                };
                let kinds: Vec<_> = self.kinds.iter().filter(fitting).collect();
                sought.into_iter().flat_map(marks).chain([ANY]).find_map(|(nearness, mark)| {
                    let firsts =
                        kinds.iter().filter_map(|it| it.idle.range((mark, 0, None)..).next());
                    Some((nearness, firsts.filter(|entry| entry.0 == mark).min()?.2.as_ref()?))
                })?
            }
        };
        let Worker { handle, profile, .. } = self.worker(name)?;
        let (worker, handle, profile) = (name.clone(), handle.clone(), profile.clone());
        Some(Choice { worker, handle, profile, nearness })
    }

    /// Notes that the worker was given a request, which will use its nearest workspace or a new one.
    pub fn take(&mut self, name: &WorkerName, sought: Option<&WarmWorkspace>) {
        self.change(&name.subject(), |Machine { workers, warm }| {
            workers.get_mut(name).into_iter().for_each(|worker| worker.is_ready = false);
            let Some(sought) = sought else { return };
            let free = warm.iter().enumerate().rev().filter(|(_, warm)| !warm.busy);
            let nearest = free.max_by_key(|(_, warm)| warm.nearness(sought));
            if let Some((index, _)) = nearest.filter(|(_, warm)| warm.project == sought.project) {
                warm.remove(index);
            }
            warm.insert(0, WarmWorkspace { busy: true, ..sought.clone() });
        });
    }

    fn worker(&self, name: &WorkerName) -> Option<&Worker<T>> {
        self.machines.get(&name.subject())?.workers.get(name)
    }

    fn serving(&self, subject: &Subject) -> Option<&Machine<T>> {
        self.machines.get(subject).filter(|_| !self.drained.contains(subject))
    }

    fn change_worker(&mut self, name: &WorkerName, change: impl FnOnce(&mut Worker<T>)) {
        self.change(&name.subject(), |machine| machine.workers.get_mut(name).map(change));
    }

    fn change<R>(&mut self, subject: &Subject, change: impl FnOnce(&mut Machine<T>) -> R) {
        self.index(subject, false);
        let new = || Machine { workers: BTreeMap::new(), warm: Vec::new() };
        let machine = self.machines.entry(subject.clone()).or_insert_with(new);
        change(machine);
        if machine.workers.is_empty() {
            self.machines.remove(subject);
        }
        self.index(subject, true);
    }

    /// Puts the machine's entries in, or takes them out.
    fn index(&mut self, subject: &Subject, is_listed: bool) {
        let Self { machines, kinds, drained } = self;
        let Some(machine) = machines.get(subject).filter(|_| !drained.contains(subject)) else {
            return;
        };
        let busy = machine.workers.len() - machine.ready().count();
        let mut listed: Vec<&WorkerProfile> = Vec::new();
        for (name, Worker { profile, .. }) in machine.ready() {
            if listed.contains(&profile) {
                continue;
            }
            listed.push(profile);
            let at = kinds.iter().position(|kind| kind.profile == *profile).unwrap_or_else(|| {
                kinds.push(Kind { profile: profile.clone(), idle: BTreeSet::new() });
                kinds.len() - 1
            });
            let idle = &mut kinds[at].idle;
            for (_, mark) in machine.free().flat_map(marks).chain([ANY]) {
                let entry = (mark, busy, Some(name.clone()));
                _ = if is_listed { idle.insert(entry) } else { idle.remove(&entry) };
            }
            if idle.is_empty() {
                kinds.swap_remove(at);
            }
        }
    }
}

impl<T> Machine<T> {
    fn ready(&self) -> impl Iterator<Item = (&WorkerName, &Worker<T>)> {
        self.workers.iter().filter(|(_, worker)| worker.is_ready)
    }

    fn free(&self) -> impl Iterator<Item = &WarmWorkspace> {
        self.warm.iter().filter(|warm| !warm.busy)
    }
}

/// The mark that every idle worker bears.
const ANY: (Affinity, u64) = (Affinity::Cold, 0);

/// A number for each thing that a workspace may have in common with a request, the nearest first.
/// Should two collide, a request merely goes to a colder worker than it might.
fn marks(warm: &WarmWorkspace) -> impl Iterator<Item = (Affinity, u64)> {
    fn mark(
        warm: &WarmWorkspace,
        nearness: Affinity,
        what: Option<impl Hash>,
    ) -> Option<(Affinity, u64)> {
        let mut hasher = DefaultHasher::new();
        (nearness, &warm.project, what?).hash(&mut hasher);
        Some((nearness, hasher.finish()))
    }
    [
        mark(warm, Affinity::SameSource, warm.source),
        mark(warm, Affinity::SameCheckout, warm.checkout),
        mark(warm, Affinity::SameCommit, warm.commit.as_ref()),
        mark(warm, Affinity::SameProject, Some(())),
    ]
    .into_iter()
    .flatten()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::{Digest, Provider, SourceId, scheduling::example::needs};

    fn workspace([project, source, commit, checkout]: [u8; 4]) -> WarmWorkspace {
        WarmWorkspace {
            project: project.to_string().parse().unwrap(),
            source: Some(SourceId { provider: Provider::Git, digest: Digest::of(&[source]) }),
            commit: format!("{commit:040}").parse().ok(),
            checkout: Some(Digest::of(&[checkout])),
            busy: false,
        }
    }

    fn ready(roster: &mut WorkerIndex<()>, name: &str, warm: &[WarmWorkspace]) {
        let name: WorkerName = name.parse().unwrap();
        roster.join(&name, (), WorkerProfile::example());
        roster.set_warm(&name.subject(), warm.to_vec());
        roster.set_ready(&name, true);
    }

    #[test]
    fn a_workspace_that_one_worker_of_a_machine_takes_is_lost_to_the_others() {
        let (mut roster, sought) = (WorkerIndex::default(), workspace([0; 4]));
        ready(&mut roster, "big", &[workspace([0, 1, 1, 1])]);
        ready(&mut roster, "big#2", &[workspace([0, 1, 1, 1])]);
        ready(&mut roster, "small", &[]);
        let taken = [(); 3].map(|()| {
            let Choice { worker, nearness, .. } = roster.nearest(&needs(), Some(&sought)).unwrap();
            roster.take(&worker, Some(&sought));
            format!("{worker} {nearness:?}")
        });
        assert_eq!(taken, ["big SameProject", "small Cold", "big#2 Cold"]);
        assert!(!roster.may_have_idle());
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_index_finds_what_a_look_at_every_worker_would(
            steps in prop::collection::vec((0..6_u8, 0..3_u8, 1..3_u16, [0..3_u8, 0..3, 0..3, 0..3]), 1..40),
        ) {
            let mut roster = WorkerIndex::default();
            for (step, machine, number, drawn) in steps {
                let subject: Subject = format!("m{machine}").parse().unwrap();
                let (name, warm) = (WorkerName::new(&subject, number), workspace(drawn));
                match step {
                    0 => roster.leave(&name),
                    1 => roster.take(&name, Some(&warm)),
                    2 => roster.describe(&name, WorkerProfile { drained: true, ..WorkerProfile::example() }),
                    3 => roster.set_drained([subject].into()),
                    _ => ready(&mut roster, name.as_str(), &[workspace(drawn.map(|it| it / 2))]),
                }
                let able = roster.machines.keys().filter_map(|subject| roster.serving(subject));
                let best = able
                    .filter(|machine| machine.ready().any(|(_, worker)| !worker.profile.drained))
                    .map(|machine| Affinity::of(machine.free(), &warm))
                    .max();
                let chosen = roster.nearest(&needs(), Some(&warm));
                prop_assert_eq!(chosen.as_ref().map(|chosen| chosen.nearness), best);
                prop_assert!(chosen.is_none_or(|chosen| roster.is_ready(&chosen.worker)));
            }
        }
    }
}
