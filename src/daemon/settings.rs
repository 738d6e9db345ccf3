//! Converts the daemons' command-line options to the settings of their libraries.

use std::{collections::BTreeSet, env, ffi::OsString};

use toki_coordinator::CertificateFiles;
use toki_ledger::{Location, Policy};
use toki_model::{Code, Problem, Result};

use crate::{
    cli::{Allowance, CoordinatorOptions, WorkerOptions},
    home::{CoordinatorFolder, Home},
};

/// Converts a coordinator's options to its settings. Default locations are in `folder`.
pub(super) fn coordinator_settings(
    folder: &CoordinatorFolder,
    options: CoordinatorOptions,
) -> Result<toki_coordinator::Settings> {
    let certificate = match (options.tls_cert, options.tls_key, options.tls_authority) {
        (None, None, None) => None,
        (Some(chain), Some(key), authority) => Some(CertificateFiles { chain, key, authority }),
        _ => {
            let message = "a certificate of your own needs both --tls-cert and --tls-key";
            let hint = "give both, or no --tls option to use the built-in authority";
            return Err(Problem::new(Code::InvalidConfiguration, message, hint));
        }
    };
    Ok(toki_coordinator::Settings {
        listen: options.listen,
        advertise: options.advertise,
        certificate,
        database: options
            .database
            .map_or_else(|| Ok(Location::Sqlite(folder.database())), |text| text.parse())?,
        blobs: options.blobs.location(folder)?,
        policy: Policy {
            client_timeout: options.client_timeout.0,
            max_queued: options.max_queued,
            max_queued_per_subject: options.max_queued_per_subject,
            default_platform: options.default_platform,
            history_retention: options.keep_history.0,
            retention: options.retention.retention(),
            backups: Some(folder.backups()),
            ..Policy::with_lease(options.lease.0)
        },
        max_body: options.max_body.0.try_into().unwrap_or(usize::MAX),
        // `--max-upload` limits the size of one upload, and each upload is one blob.
        max_blob: options.max_upload.0,
        max_report: options.max_report.0,
        max_report_depth: options.max_report_depth,
        max_connections: options.max_connections.get(),
        // `--max-uploading` limits the total size of one subject's uploads in progress.
        max_uploading: options.max_uploading.0,
        peer_timeout: options.peer_timeout.0,
        idle_exit: None,
    })
}

/// Converts a worker's options to its settings. `--env NAME` takes its value from this process.
pub(super) fn worker_settings(
    home: &Home,
    options: WorkerOptions,
) -> Result<toki_worker::Settings> {
    let variable = |text: &String| match text.split_once('=') {
        Some((name, value)) => Ok((OsString::from(name), OsString::from(value))),
        None => env::var_os(text).map(|value| (text.into(), value)).ok_or_else(|| {
            Problem::new(
                Code::Usage,
                format!("--env names {text:?}, which is not set"),
                "set it, or write NAME=VALUE",
            )
        }),
    };
    let (mut allow, mut allow_custom) = (BTreeSet::new(), BTreeSet::new());
    for allowance in options.allow {
        match allowance {
            Allowance::Capability(capability) => allow.insert(capability),
            Allowance::Custom(prefix) => allow_custom.insert(prefix),
        };
    }
    Ok(toki_worker::Settings {
        toolchains: home.toolchains(),
        count: options.count.get(),
        labels: options.label.into_iter().collect(),
        allow,
        allow_custom,
        honours_project_allow: false,
        env: options.env.iter().map(variable).collect::<Result<_>>()?,
        repositories: options.repo.into_iter().collect(),
        disk_budget: options.disk_budget.0,
        observe: !options.no_observe,
        fixed_path: !options.no_fixed_path,
        max_log: options.max_log.0,
    })
}
