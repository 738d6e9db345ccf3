//! `toki coordinator`: opens the ledger and the blob store, and serves until it is signalled.

use toki_coordinator::{BlobLocation, Coordinator, Settings};
use toki_ledger::Location;
use toki_model::{Result, Role};

use super::{
    Daemon, credentials::enrol, monitor::Monitor, settings::coordinator_settings,
    storage::LastStorage,
};
use crate::{
    cli::{CoordinatorOptions, SupervisionOptions},
    home::Home,
    signals::Signals,
    variables,
};

impl Daemon for CoordinatorOptions {
    type Plan = Settings;

    fn supervision(&self) -> &SupervisionOptions {
        &self.supervision
    }

    fn plan(mut self, home: &Home) -> Result<Settings> {
        self.database = self.database.or(variables::read(variables::DATABASE)?);
        let settings = coordinator_settings(&home.coordinator(), self)?;
        settings.check().map(|()| settings)
    }

    async fn serve(home: &Home, settings: Settings, mut monitor: Option<Monitor>) -> Result<()> {
        let folder = home.coordinator();
        let _lock = folder.lock()?;
        let signals = Signals::catch()?;
        let database = settings.database.clone();
        if let Some(monitor) = &mut monitor {
            if let Location::Sqlite(file) = &database {
                monitor.disks.push(("ledger", file.clone()));
            }
            if let BlobLocation::Folder(blobs) = &settings.blobs {
                monitor.disks.push(("blobs", blobs.clone()));
            }
        }

        let record = LastStorage::of(&database, &settings.blobs)?;
        let coordinator = Coordinator::open(settings).await?;
        record.save(&folder)?;
        toki_blob::replace(
            &folder.0.join("authority.pem"),
            coordinator.authority_certificate().as_bytes(),
        )?;
        enrol(&coordinator, Coordinator::ADMIN, Role::Admin, &folder.credential())?;
        if let Some(mut monitor) = monitor {
            coordinator.measure(&mut monitor.registry);
            monitor.serve(coordinator.readiness(), signals.first.clone());
        }
        tracing::info!(
            "listening on {}, advertised as {}, with the ledger at {database}",
            coordinator.listening_on(),
            coordinator.endpoint().address
        );
        let stopping = coordinator.stopping();
        let stop = async {
            signals.first.cancelled().await;
            stopping.cancel();
        };
        let served = futures_util::future::join(coordinator.serve(), stop);
        signals.second.run_until_cancelled(served).await;
        Ok(())
    }
}
