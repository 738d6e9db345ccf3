//! Parses the address of an S3 bucket, and connects to it as the `AWS_` environment variables say.

mod objects;

use std::{env, fmt, sync::Arc, time::Duration};

use object_store::{
    ClientOptions, RetryConfig,
    aws::{AmazonS3Builder, AmazonS3ConfigKey},
    path::Path,
};
use toki_blob::Objects;
use toki_model::{Code, Problem, Result};

use self::objects::S3;

/// How long S3 may stall. It is well within a client's time-out and the default lease, since either
/// may be waiting on the call.
const READ_TIMEOUT: Duration = Duration::from_secs(15);
/// How long a failed call is retried. Clients and workers retry longer outages themselves.
const RETRY_FOR: Duration = Duration::from_secs(2);

/// An S3 bucket, and the prefix under which blobs are stored in it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bucket {
    name: String,
    prefix: Path,
    /// Whether the credentials of this machine or pod may be used when no keys are set.
    pub instance_credentials: bool,
}

impl Bucket {
    /// Parses `BUCKET/PREFIX`.
    pub(super) fn at(address: &str) -> Result<Self, &'static str> {
        let (name, prefix) = address.split_once('/').unwrap_or((address, ""));
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b".-_".contains(&byte);
        if !name.starts_with(char::is_alphanumeric) || !name.bytes().all(is_plain) {
            return Err("does not start with a bucket's name");
        }
        let prefix = (Path::parse(prefix).ok().filter(|_| !prefix.contains(['?', '#'])))
            .ok_or("has a prefix with an empty part, `.`, `..`, `?` or `#`")?;
        Ok(Self { name: name.to_owned(), prefix, instance_credentials: false })
    }

    /// Connects to the bucket, and checks that objects can be written, read, listed and deleted.
    pub(super) fn connect(&self) -> Result<Arc<dyn Objects>> {
        let variables = env::vars_os()
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let builder = self.configure(variables)?;
        // `object_store` uses the process's default provider. Installing it fails only if there is
        // one already.
        _ = Arc::unwrap_or_clone(toki_wire::crypto_provider()).install_default();
        let client = builder.build().map_err(|error| self.unusable(error, CHECK_VARIABLES))?;
        let objects = S3::new(client, &self.prefix);
        objects.probe().map_err(|problem| Problem {
            message: format!("{self}: {}", problem.message),
            ..problem
        })?;
        Ok(Arc::new(objects))
    }

    /// Builds the client's settings from these environment variables. Fails if there are no
    /// credentials or the endpoint is unsafe.
    fn configure(
        &self,
        variables: impl IntoIterator<Item = (String, String)>,
    ) -> Result<AmazonS3Builder> {
        use AmazonS3ConfigKey::{AccessKeyId, Client, Endpoint, S3Endpoint, SecretAccessKey};

        // A download may take any time, as long as it makes progress.
        let options = ClientOptions::new().with_timeout_disabled().with_read_timeout(READ_TIMEOUT);
        let retry = RetryConfig { retry_timeout: RETRY_FOR, max_retries: 3, ..Default::default() };
        let mut builder = AmazonS3Builder::new().with_client_options(options).with_retry(retry);
        // Objects are deleted one at a time, and some servers lack the bulk call.
        builder = builder.with_disable_bulk_delete(true);
        for (name, value) in variables {
            if name.starts_with("AWS_")
                && !value.is_empty()
                && let Ok(key) = name.to_ascii_lowercase().parse()
            {
                builder = builder.with_config(key, value);
            }
        }
        let get = |key| builder.get_config_value(&key);
        let has_keys = get(AccessKeyId).and(get(SecretAccessKey)).is_some();
        if !has_keys && !self.instance_credentials {
            let hint = "set both, or pass --s3-instance-credentials to use the role of this machine or pod";
            let why = "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY are not both set";
            return Err(self.unusable(why, hint));
        }
        if let Some(endpoint) = get(S3Endpoint).or(get(Endpoint)) {
            let allow_http = get(Client(object_store::ClientConfigKey::AllowHttp));
            let uri = endpoint.parse::<axum::http::Uri>().ok().filter(|_| !endpoint.contains('@'));
            match uri.as_ref().and_then(|uri| uri.scheme_str()) {
                Some("https") => {}
                Some("http") if allow_http.is_some_and(|value| value != "false") => {}
                Some("http") => {
                    let hint = "use https://, or set AWS_ALLOW_HTTP=true on a network you trust";
                    return Err(self.unusable("the endpoint is not encrypted", hint));
                }
                _ => {
                    let hint = "write AWS_ENDPOINT_URL as https://HOST:PORT";
                    return Err(self.unusable("the endpoint is not a plain URL", hint));
                }
            }
        }
        Ok(builder.with_bucket_name(&self.name))
    }

    fn unusable(&self, why: impl fmt::Display, hint: &str) -> Problem {
        Problem::new(Code::InvalidConfiguration, format!("{self} cannot be used: {why}"), hint)
    }
}

const CHECK_VARIABLES: &str = "check the AWS_ variables";

impl fmt::Display for Bucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "s3://{}/{}", self.name, self.prefix)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// This builds only the settings and no client, so no credential service is contacted.
    #[test]
    fn the_cloud_is_asked_for_credentials_only_if_the_operator_says_so() {
        let mut bucket = Bucket::at("builds/toki").unwrap();
        let set = |id: &str, secret: &str| {
            [("AWS_ACCESS_KEY_ID", id), ("AWS_SECRET_ACCESS_KEY", secret)]
                .map(|(name, value)| (name.to_owned(), value.to_owned()))
        };
        assert!(bucket.configure(set("id", "secret")).is_ok());
        for keys in [set("", ""), set("id", ""), set("", "secret")] {
            let refusal = bucket.configure(keys).unwrap_err();
            assert!(refusal.hint.contains("--s3-instance-credentials"), "{refusal}");
        }
        bucket.instance_credentials = true;
        assert!(bucket.configure([]).is_ok());
    }
}
