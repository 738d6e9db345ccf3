//! Parses a PostgreSQL URL as libpq does. Its grammar is wider than that of the web's URLs: it has
//! lists of hosts, a user without a host, and a `+` that is no space.

use std::{collections::BTreeMap, fmt};

use percent_encoding::percent_decode_str;

/// The address of a PostgreSQL database. It is displayed without its user, password and parameters.
#[derive(Clone, PartialEq, Eq)]
pub struct PostgresAddress {
    /// Its hosts and database, as they were written.
    place: String,
    /// Its parts, by libpq's keywords.
    pub(super) parameters: BTreeMap<String, String>,
}

impl PostgresAddress {
    /// Parses what follows a URL's `://`. An error never repeats the text, which may hold a password.
    pub(in crate::sql) fn parse(text: &str) -> Result<Self, &'static str> {
        const UNESCAPED: &str = "has a `/`, `?` or `#` that must be percent-encoded";
        let (before, query) = text.split_once('?').unwrap_or((text, ""));
        let (authority, path) = before.split_at(before.find('/').unwrap_or(before.len()));
        let (login, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let pairs = query.split('&').filter(|pair| !pair.is_empty());
        let pairs = Vec::from_iter(pairs.map(|pair| pair.split_once('=').unwrap_or((pair, ""))));
        // An unescaped delimiter ends a password early, and leaves its rest in a part that is shown.
        if text.contains('#') || path.contains('@') || pairs.iter().any(|it| it.0.contains('@')) {
            return Err(UNESCAPED);
        }

        let (names, ports): (Vec<_>, Vec<_>) = hosts.split(',').map(host_and_port).unzip();
        if ports.iter().any(|port| !port.is_empty() && port.parse::<u16>().is_err()) {
            return Err("has a port that is not a number up to 65535");
        }
        let (names, ports) = (names.join(","), ports.join(","));
        let parts = [
            ("user", user),
            ("password", password),
            ("host", &names),
            ("port", &ports),
            ("dbname", path.strip_prefix('/').unwrap_or_default()),
        ];
        // This is JDBC's spelling, which libpq takes in a URL.
        let pairs = pairs
            .into_iter()
            .map(|it| if it == ("ssl", "true") { ("sslmode", "require") } else { it });
        let given = parts.into_iter().filter(|(_, value)| !value.is_empty());
        let decode = |text| match percent_decode_str(text).decode_utf8() {
            Ok(text) => Ok(text.into_owned()),
            Err(_) => Err("has percent-encoded bytes that are not UTF-8"),
        };
        let parameters = given.chain(pairs).map(|(key, value)| Ok((decode(key)?, decode(value)?)));
        let parameters = parameters.collect::<Result<BTreeMap<_, _>, &str>>()?;
        let is_keyword = |key: &String| {
            !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'_')
        };
        if !parameters.keys().all(is_keyword) {
            return Err("has a parameter whose name is not a word");
        }
        Ok(Self { place: format!("{hosts}{path}"), parameters })
    }
}

/// Splits `HOST[:PORT]`, in which an IPv6 address stands in brackets.
fn host_and_port(text: &str) -> (&str, &str) {
    match text.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((address, port)) => (address, port.strip_prefix(':').unwrap_or(port)),
        None => text.split_once(':').unwrap_or((text, "")),
    }
}

impl fmt::Display for PostgresAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "postgres://{}", self.place)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parameters(text: &str) -> String {
        let parameters = PostgresAddress::parse(text).unwrap().parameters;
        Vec::from_iter(parameters.iter().map(|(key, value)| format!("{key}={value}"))).join(" ")
    }

    #[test]
    fn each_part_becomes_its_keyword() {
        assert_eq!(parameters(""), "");
        assert_eq!(
            parameters("u:p%2F+@a:1,[::1],c:3/d"),
            "dbname=d host=a,::1,c password=p/+ port=1,,3 user=u"
        );
        assert_eq!(parameters("u@/d?host=/run/pg&port=2"), "dbname=d host=/run/pg port=2 user=u");
        assert_eq!(parameters("%2Frun%2Fpg/d?dbname=e&user=a@b"), "dbname=e host=/run/pg user=a@b");
    }

    #[test]
    fn no_password_is_shown_however_it_is_written() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..10_000 {
            let password: String =
                (0..4).filter_map(|_| random.choice(*b"/?#@:,[]%&=x")).map(char::from).collect();
            if let Ok(address) = PostgresAddress::parse(&format!("u:x{password}secret@h:1/d")) {
                assert!(!address.to_string().contains("secret"), "{password}");
            }
        }
    }
}
