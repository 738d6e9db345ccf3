//! Describes why workers are out of service.

use std::collections::BTreeMap;

use toki_model::Problem;
use toki_wire::FullWorkerStatus;

/// Returns a line for each machine that is out of service, with its fault. The line is not escaped.
pub(crate) fn worker_faults(workers: &[FullWorkerStatus]) -> Vec<(String, &Problem)> {
    let faults = (workers.iter())
        .filter_map(|it| Some((it.name.subject(), it.details.out_of_service.as_ref()?)));
    let mut lines = Vec::new();
    for (machine, fault) in BTreeMap::from_iter(faults) {
        let reason = fault.message.replace('\n', ": ");
        lines.push((format!("{machine} is out of service: {reason} ({})", fault.code), fault));
    }
    lines
}
