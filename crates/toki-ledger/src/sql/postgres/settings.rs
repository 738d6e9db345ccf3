//! Completes a PostgreSQL address from the environment, as libpq does, and makes the driver's
//! settings from it.

use std::{
    collections::BTreeMap,
    error::Error,
    fmt::Display,
    path::{Path, PathBuf},
    sync::Arc,
};

use rustls::{
    ClientConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::{CertifiedKey, SingleCertAndKey},
};
use toki_model::{Code, Problem, Result};
use tokio_postgres::Config;

use super::{
    address::PostgresAddress,
    verifier::{Trust, Verifier},
};

/// Each keyword that a variable supplies if the address lacks it.
const VARIABLES: [(&str, &str); 18] = [
    ("application_name", "PGAPPNAME"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("dbname", "PGDATABASE"),
    ("gssencmode", "PGGSSENCMODE"),
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("load_balance_hosts", "PGLOADBALANCEHOSTS"),
    ("options", "PGOPTIONS"),
    ("password", "PGPASSWORD"),
    ("port", "PGPORT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
    ("sslmode", "PGSSLMODE"),
    ("sslnegotiation", "PGSSLNEGOTIATION"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("user", "PGUSER"),
];

/// Variables that can ask for checks which Toki lacks, each with the values that every connection
/// satisfies. To ignore another value would be to connect where `psql` refuses.
const UNSUPPORTED: [(&str, &[&str]); 9] = [
    ("PGMINPROTOCOLVERSION", &["3.0"]),
    ("PGREQUIREAUTH", &[]),
    ("PGREQUIREPEER", &[]),
    ("PGSERVICE", &[]),
    ("PGSSLCERTMODE", &["allow"]),
    ("PGSSLCRL", &[]),
    ("PGSSLCRLDIR", &[]),
    ("PGSSLMAXPROTOCOLVERSION", &["TLSv1.3"]),
    ("PGSSLMINPROTOCOLVERSION", &["TLSv1", "TLSv1.1", "TLSv1.2"]),
];

/// The keywords that take one of a few words. As in libpq, an empty one is an error and no default.
const CHOICES: [&str; 6] = [
    "channel_binding",
    "gssencmode",
    "load_balance_hosts",
    "sslmode",
    "sslnegotiation",
    "target_session_attrs",
];

/// The folder of the server's socket on most Linux systems. Elsewhere it is `/tmp`.
const SOCKET_FOLDER: &str = "/var/run/postgresql";

/// A connection's parameters, by libpq's keywords.
pub(super) struct Settings {
    parameters: BTreeMap<String, String>,
    /// The folder of the default certificates, `~/.postgresql`.
    folder: Option<PathBuf>,
}

impl Settings {
    /// Completes `address` from the environment that `variable` reads.
    pub(super) fn new(
        address: &PostgresAddress,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Self> {
        let variable = |name| variable(name).filter(|value| !value.is_empty());
        let asks_for_more = |(name, satisfied): &(_, &[&str])| {
            variable(*name)
                .is_some_and(|value| !satisfied.iter().any(|it| it.eq_ignore_ascii_case(&value)))
        };
        if let Some((name, _)) = UNSUPPORTED.into_iter().find(asks_for_more) {
            let message = format!("{name} is set, and Toki cannot connect as it asks");
            let hint = format!("unset {name}, and put the connection's settings in its URL");
            return Err(Problem::new(Code::InvalidConfiguration, message, hint));
        }
        let supplied =
            VARIABLES.iter().filter_map(|(key, name)| Some((key.to_string(), variable(name)?)));
        let mut parameters = BTreeMap::from_iter(supplied);
        parameters.extend(address.parameters.clone());
        parameters.retain(|key, value| !value.is_empty() || CHOICES.contains(&key.as_str()));
        let mode = if parameters.contains_key("sslrootcert") {
            "verify-full"
        } else if variable("PGREQUIRESSL").is_some_and(|value| value.starts_with('1')) {
            "require"
        } else {
            "prefer"
        };
        parameters.entry("sslmode".to_owned()).or_insert_with(|| mode.to_owned());
        let sockets = if Path::new(SOCKET_FOLDER).is_dir() { SOCKET_FOLDER } else { "/tmp" };
        let host = parameters.get("hostaddr").map_or(sockets, String::as_str).to_owned();
        parameters.entry("host".to_owned()).or_insert(host);
        parameters.entry("connect_timeout".to_owned()).or_insert_with(|| "5".to_owned());
        let folder = variable("HOME").map(|home| Path::new(&home).join(".postgresql"));
        Ok(Self { parameters, folder })
    }

    /// Returns the settings of the driver, and those of TLS.
    pub(super) fn into_configs(mut self) -> Result<(Config, ClientConfig)> {
        let has_root = self.parameters.contains_key("sslrootcert");
        let mode = self.parameters["sslmode"].clone();
        let is_local = !self.parameters.contains_key("hostaddr")
            && self.parameters["host"].split(',').all(|host| host.starts_with('/'));
        let over_tcp = match mode.as_str() {
            "disable" => "disable",
            "allow" | "prefer" => "prefer",
            "require" | "verify-ca" | "verify-full" => "require",
            other => return Err(invalid(format!("sslmode cannot be {other:?}"))),
        };
        let use_of_tls = if is_local { "disable" } else { over_tcp };
        let root = self
            .take_file("sslrootcert", "root.crt")
            .filter(|_| has_root || use_of_tls == "require");
        let certificate = self.take_file("sslcert", "postgresql.crt");
        let key = self.take_file("sslkey", "postgresql.key");

        let trust = match root {
            _ if use_of_tls == "disable" => None,
            Some(file) if file != Path::new("system") => {
                Some(Trust::File(certificates("sslrootcert", &file)?))
            }
            Some(_) => Some(Trust::System),
            None => mode.starts_with("verify-").then_some(Trust::System),
        };
        let provider = toki_wire::crypto_provider();
        let verifier = Verifier::new(trust, mode == "verify-full", &provider).map_err(invalid)?;
        let tls = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(Problem::internal)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let tls = match certificate.filter(|_| use_of_tls != "disable") {
            Some(file) => tls.with_client_cert_resolver(Arc::new(client_identity(&file, key)?)),
            None => tls.with_no_client_auth(),
        };
        self.parameters.insert("sslmode".to_owned(), use_of_tls.to_owned());
        Ok((self.driver_config()?, tls))
    }

    /// Removes the parameter that names a file. Without it, the file is the default one if that exists.
    fn take_file(&mut self, keyword: &str, default: &str) -> Option<PathBuf> {
        let default = || Some(self.folder.as_ref()?.join(default)).filter(|file| file.exists());
        self.parameters.remove(keyword).map(PathBuf::from).or_else(default)
    }

    fn driver_config(&self) -> Result<Config> {
        let pair = |(key, value): (&str, &str)| {
            format!("{key}='{}' ", value.replace('\\', r"\\").replace('\'', r"\'"))
        };
        let known = self.parameters.iter().filter_map(|(key, value)| self.for_driver(key, value));
        let parsed = String::from_iter(known.map(pair)).parse();
        parsed.map_err(|error: tokio_postgres::Error| invalid(error.source().unwrap_or(&error)))
    }

    /// Returns one of libpq's parameters in the driver's words, or none if it changes nothing for Toki.
    fn for_driver<'a>(&self, key: &'a str, value: &'a str) -> Option<(&'a str, &'a str)> {
        match (key, value) {
            ("client_encoding" | "sslcompression", _) | ("gssencmode", "disable" | "prefer") => {
                None
            }
            ("fallback_application_name", _) => Some(("application_name", value))
                .filter(|(key, _)| !self.parameters.contains_key(*key)),
            ("keepalives_count", _) => Some(("keepalives_retries", value)),
            // A primary that refuses writes is of no use to a ledger.
            ("target_session_attrs", "primary") => Some((key, "read-write")),
            _ => Some((key, value)),
        }
    }

    /// Returns the hosts or socket folders that a connection tries, with their ports.
    pub(super) fn servers(&self) -> String {
        let ports = self.parameters.get("port").map_or("5432", String::as_str);
        format!("{}, port {ports}", self.parameters["host"])
    }
}

/// Reads the client's certificate and its key.
fn client_identity(certificate: &Path, key: Option<PathBuf>) -> Result<SingleCertAndKey> {
    let chain = certificates("sslcert", certificate)?;
    let file = key.ok_or_else(|| invalid("sslcert needs an sslkey"))?;
    let key =
        PrivateKeyDer::from_pem_file(&file).map_err(|why| unreadable("sslkey", &file, why))?;
    let key = toki_wire::crypto_provider().key_provider.load_private_key(key);
    // rustls's own way of pairing the two refuses an X.509 v1 certificate.
    Ok(CertifiedKey::new(chain, key.map_err(|why| unreadable("sslkey", &file, why))?).into())
}

/// Reads the certificates in the PEM file that `keyword` names.
fn certificates(keyword: &str, file: &Path) -> Result<Vec<CertificateDer<'static>>> {
    match CertificateDer::pem_file_iter(file).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(found) if found.is_empty() => {
            Err(unreadable(keyword, file, "it has no certificate in PEM"))
        }
        found => found.map_err(|why| unreadable(keyword, file, why)),
    }
}

fn unreadable(keyword: &str, file: &Path, why: impl Display) -> Problem {
    invalid(format!("{keyword} {file:?} cannot be read: {why}"))
}

fn invalid(why: impl Display) -> Problem {
    Problem::new(
        Code::InvalidConfiguration,
        format!("the database's address, with the PG variables, cannot be used: {why}"),
        "the form is postgres://USER@HOST/DATABASE?sslmode=verify-full&sslrootcert=FILE",
    )
}

#[cfg(test)]
mod tests {
    use tokio_postgres::config::SslMode;

    use super::*;

    fn config(address: &str, variables: &[(&str, &str)]) -> Result<Config> {
        let variable = |name: &str| Some(variables.iter().find(|it| it.0 == name)?.1.to_owned());
        Ok(Settings::new(&PostgresAddress::parse(address).unwrap(), variable)?.into_configs()?.0)
    }

    #[test]
    fn a_variable_supplies_only_what_the_address_lacks() {
        let variables = [("PGSSLMODE", "require"), ("PGPORT", "7"), ("PGPASSWORD", r"a' user='b\")];
        let bare = config("u@h/d", &variables).unwrap();
        assert_eq!((bare.get_ssl_mode(), bare.get_ports()), (SslMode::Require, &[7][..]));
        assert_eq!((bare.get_user(), bare.get_password()), (Some("u"), Some(&br"a' user='b\"[..])));
        let full = config("h:8/d?sslmode=disable", &variables).unwrap();
        assert_eq!((full.get_ssl_mode(), full.get_ports()), (SslMode::Disable, &[8][..]));
    }

    #[test]
    fn a_check_that_toki_lacks_is_refused_and_not_ignored() {
        assert!(config("h/d", &[("PGSSLCRL", "f")]).unwrap_err().message.contains("PGSSLCRL"));
        assert!(config("h/d?sslcrl=f", &[]).unwrap_err().message.contains("sslcrl"));
        assert!(config("h/d", &[("PGSSLCRL", "")]).is_ok());
        let encrypted = config("h/d", &[("PGGSSENCMODE", "require")]);
        assert!(encrypted.unwrap_err().message.contains("gssencmode"));
        assert!(config("h/d", &[("PGSSLMINPROTOCOLVERSION", "tlsv1.2")]).is_ok());
        let newest = config("h/d", &[("PGSSLMINPROTOCOLVERSION", "TLSv1.3")]);
        assert!(newest.unwrap_err().message.contains("PGSSLMINPROTOCOLVERSION"));
    }

    #[test]
    fn the_older_variable_requires_tls_unless_a_mode_is_given() {
        let mode = |address, variables| config(address, variables).unwrap().get_ssl_mode();
        assert_eq!(mode("h/d", &[("PGREQUIRESSL", "1")]), SslMode::Require);
        assert_eq!(mode("h/d", &[("PGREQUIRESSL", "0")]), SslMode::Prefer);
        assert_eq!(mode("h/d?sslmode=disable", &[("PGREQUIRESSL", "1")]), SslMode::Disable);
        assert_eq!(mode("h/d", &[("PGREQUIRESSL", "1"), ("PGSSLMODE", "prefer")]), SslMode::Prefer);
    }

    #[test]
    fn an_empty_choice_does_not_turn_off_what_a_variable_asks_for() {
        assert!(config("h/d?sslmode=", &[("PGSSLMODE", "verify-full")]).is_err());
        assert!(config("h/d?channel_binding=", &[("PGCHANNELBINDING", "require")]).is_err());
    }

    #[test]
    fn a_fallback_name_yields_to_a_name() {
        let name = |variables| {
            let config = config("h/d?fallback_application_name=a", variables).unwrap();
            config.get_application_name().unwrap().to_owned()
        };
        assert_eq!([name(&[]), name(&[("PGAPPNAME", "b")])], ["a", "b"]);
    }
}
