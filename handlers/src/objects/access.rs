//! Where a store is, and who we are there: a handler's properties over the usual environment variables.

use std::fmt::{self, Display};
use std::sync::Arc;
use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as S3Key};
use object_store::azure::{AzureConfigKey as AzureKey, MicrosoftAzureBuilder};
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey as GoogleKey};
use object_store::{ClientConfigKey, ObjectStore, RetryConfig};
use params::{Scope, Secret};
use trail::{Error, Result};

use super::create_only::CreateOnly;

const INSTANCE_CREDENTIALS: &str = "instanceCredentials";
/// For one request, which has at most one part of a file.
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(300);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Service {
    S3,
    Google,
    Azure,
}

const SCHEMES: [(&str, Service); 4] =
    [("s3", Service::S3), ("s3a", Service::S3), ("gs", Service::Google), ("az", Service::Azure)];

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct BucketName {
    pub service: Service,
    pub name: String,
}

impl BucketName {
    /// The bucket and the key of `s3://bucket/key`.
    pub fn split(url: &str) -> Option<(Self, &str)> {
        let (scheme, rest) = url.split_once("://")?;
        let (_, service) = SCHEMES.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(scheme))?;
        let (name, key) = rest.split_once('/').unwrap_or((rest, ""));
        Some((Self { service, name: name.to_owned() }, key.trim_start_matches('/')))
    }

    /// The name goes into a host's name or a URL's path.
    pub fn check(&self) -> Result<()> {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
        if self.name.starts_with(|c: char| c.is_ascii_alphanumeric()) && self.name.bytes().all(is_plain) {
            return Ok(());
        }
        Err(Error::usage(
            "a bucket's name has only letters, digits, points and hyphens, and is the same for all tables",
        ))
    }
}

impl Display for BucketName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme =
            SCHEMES.iter().find(|(_, service)| *service == self.service).map_or("", |(scheme, _)| scheme);
        write!(f, "{scheme}://{}", self.name)
    }
}

/// Each setting of S3 with its names, ours first and then GoldenGate's.
const S3_KEYS: [(&[&str], &str); 7] = [
    (&["endpoint", "url", "awsS3Endpoint"], "aws_endpoint_url_s3"),
    (&["region", "awsS3Region"], "aws_region"),
    (&["accessKeyId", "awsAccessKeyId"], "aws_access_key_id"),
    (&["secretKey", "awsSecretKey"], "aws_secret_access_key"),
    (&["sessionToken", "awsSessionToken"], "aws_session_token"),
    (&["SSEAlgorithm"], "aws_server_side_encryption"),
    (&["AWSKmsKeyId"], "aws_sse_kms_key_id"),
];

#[derive(Clone, Default)]
pub struct Access {
    /// By their names in `object_store`.
    s3: Vec<(&'static str, Secret)>,
    is_path_style: Option<bool>,
    proxy: Option<Secret>,
    uses_instance: bool,
    /// The handler's, for messages.
    prefix: String,
}

impl Access {
    /// `service` is `None` if only a catalog will tell.
    pub fn read(scope: &Scope, root: &Scope, service: Option<Service>) -> Self {
        let mut access = Self {
            uses_instance: scope.flag(INSTANCE_CREDENTIALS).unwrap_or(false),
            proxy: read_proxy(scope),
            prefix: scope.full_key(""),
            ..Self::default()
        };
        if service.is_some_and(|service| service != Service::S3) {
            return access;
        }
        for (names, setting) in S3_KEYS {
            let mut given = names.iter().filter(|name| scope.has(name));
            let Some(name) = given.next() else { continue };
            given
                .for_each(|other| scope.reject(other, &format!("{name} says the same; keep one of the two")));
            let value = match setting {
                "aws_endpoint_url_s3" => scope.parsed(name, read_endpoint).map(Secret::new),
                "aws_secret_access_key" | "aws_session_token" => scope.secret(name),
                "aws_server_side_encryption" => {
                    scope.choice(name, &[("AES256", "AES256"), ("aws:kms", "aws:kms")]).map(Secret::new)
                }
                _ => scope.text(name).map(Secret::new),
            };
            access.s3.extend(value.filter(|value| !value.expose().is_empty()).map(|value| (setting, value)));
        }
        if access.has("aws_sse_kms_key_id") {
            match scope.text("SSEAlgorithm") {
                None | Some("") => access.s3.push(("aws_server_side_encryption", Secret::new("aws:kms"))),
                Some(algorithm) if algorithm.eq_ignore_ascii_case("aws:kms") => {}
                Some(_) => scope.reject("AWSKmsKeyId", "only SSEAlgorithm=aws:kms uses a key"),
            }
        }
        access.is_path_style = scope.flag("enablePathStyleAccess");
        match ["aws_access_key_id", "aws_secret_access_key"].map(|setting| access.has(setting)) {
            [true, false] => scope.reject("secretKey", "it must be set with accessKeyId"),
            [false, true] => scope.reject("accessKeyId", "it must be set with secretKey"),
            [false, false] => access.read_boot_options(root),
            [true, true] => {}
        }
        access
    }

    fn has(&self, setting: &str) -> bool {
        self.s3.iter().any(|(own, _)| *own == setting)
    }

    /// GoldenGate's users give the keys to its Java virtual machine.
    fn read_boot_options(&mut self, root: &Scope) {
        for key in ["javawriter.bootoptions", "jvm.bootoptions"] {
            let Some(options) = root.text(key) else { continue };
            let value = |name: &str| {
                options.split_whitespace().find_map(|option| option.strip_prefix(name)).map(Secret::new)
            };
            match value("-Daws.accessKeyId=").zip(value("-Daws.secretKey=")) {
                Some((id, secret)) => {
                    self.s3.extend([("aws_access_key_id", id), ("aws_secret_access_key", secret)]);
                    root.note(key, "its keys for S3 are used, and no Java runs here");
                }
                None => root.no_effect(key, "it has no keys for S3, and no Java runs here"),
            }
        }
    }

    pub(super) fn client(&self, bucket: &BucketName) -> Result<Arc<dyn ObjectStore>> {
        bucket.check()?;
        // The replicat waits out an outage itself, and says so.
        let retry =
            RetryConfig { max_retries: 3, retry_timeout: Duration::from_secs(10), ..RetryConfig::default() };
        let mut options = vec![(ClientConfigKey::Timeout, format!("{}s", REQUEST_TIMEOUT.as_secs()))];
        options.extend(self.proxy.iter().map(|proxy| (ClientConfigKey::ProxyUrl, proxy.expose().to_owned())));
        let options = options.into_iter();
        let client = match bucket.service {
            Service::S3 => {
                let builder = options.fold(self.s3_builder(bucket)?, |all, (key, value)| {
                    all.with_config(S3Key::Client(key), value)
                });
                builder
                    .with_retry(retry)
                    .with_http_connector(CreateOnly)
                    .build()
                    .map(|client| Arc::new(client) as _)
            }
            Service::Google => {
                let builder = GoogleCloudStorageBuilder::from_env().with_bucket_name(&bucket.name);
                let keys = [
                    GoogleKey::ServiceAccount,
                    GoogleKey::ServiceAccountKey,
                    GoogleKey::ApplicationCredentials,
                ];
                let has_keys = keys.iter().any(|key| builder.get_config_value(key).is_some());
                self.require_login(has_keys, bucket, "GOOGLE_APPLICATION_CREDENTIALS")?;
                let builder =
                    options.fold(builder, |all, (key, value)| all.with_config(GoogleKey::Client(key), value));
                builder.with_retry(retry).build().map(|client| Arc::new(client) as _)
            }
            Service::Azure => {
                let builder = MicrosoftAzureBuilder::from_env().with_container_name(&bucket.name);
                let has = |keys: &[AzureKey]| keys.iter().all(|key| builder.get_config_value(key).is_some());
                let is_application = has(&[AzureKey::ClientId, AzureKey::AuthorityId])
                    && (has(&[AzureKey::ClientSecret]) || has(&[AzureKey::FederatedTokenFile]));
                let has_keys = is_application
                    || [AzureKey::AccessKey, AzureKey::SasKey, AzureKey::Token]
                        .iter()
                        .any(|key| has(&[*key]));
                self.require_login(
                    has_keys,
                    bucket,
                    "AZURE_STORAGE_ACCOUNT_NAME and AZURE_STORAGE_ACCOUNT_KEY",
                )?;
                let builder =
                    options.fold(builder, |all, (key, value)| all.with_config(AzureKey::Client(key), value));
                builder.with_retry(retry).build().map(|client| Arc::new(client) as _)
            }
        };
        client.map_err(|cause| {
            Error::usage(format!("cannot tell how to reach {bucket}: {cause}"))
                .hint("Check the handler's properties and the environment.")
        })
    }

    fn s3_builder(&self, bucket: &BucketName) -> Result<AmazonS3Builder> {
        let mut builder = AmazonS3Builder::new().with_bucket_name(&bucket.name);
        let inherited = std::env::vars_os().filter_map(|(name, value)| {
            let name = name.to_str().filter(|name| name.starts_with("AWS_"))?.to_ascii_lowercase();
            Some((name, Secret::new(value.into_string().ok().filter(|value| !value.is_empty())?)))
        });
        // The environment's session token belongs to the environment's keys.
        let inherited =
            inherited.filter(|(name, _)| !(self.has("aws_access_key_id") && name.ends_with("_token")));
        for (name, value) in
            inherited.chain(self.s3.iter().map(|(name, value)| ((*name).to_owned(), value.clone())))
        {
            if let Ok(key) = name.parse::<S3Key>() {
                // The request could not be made, and that would look like an outage.
                if value.expose().contains(char::is_control) {
                    return Err(Error::usage(format!("the setting {} has a control character", name.to_uppercase()))
                        .hint("Remove it from the variable or the property. A file with Windows line ends leaves one."));
                }
                builder = builder.with_config(key, value.expose());
            }
        }
        let has = |keys: &[S3Key]| keys.iter().all(|key| builder.get_config_value(key).is_some());
        let logins: [&[S3Key]; 4] = [
            &[S3Key::AccessKeyId],
            &[S3Key::WebIdentityTokenFile, S3Key::RoleArn],
            &[S3Key::ContainerCredentialsRelativeUri],
            &[S3Key::ContainerCredentialsFullUri, S3Key::ContainerAuthorizationTokenFile],
        ];
        let keys = format!(
            "{}accessKeyId and secretKey, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
            self.prefix
        );
        self.require_login(logins.into_iter().any(has), bucket, &keys)?;
        let Some(endpoint) =
            builder.get_config_value(&S3Key::S3Endpoint).or(builder.get_config_value(&S3Key::Endpoint))
        else {
            // Amazon's certificate does not cover a bucket with a point in its name.
            return Ok(builder.with_virtual_hosted_style_request(
                !self.is_path_style.unwrap_or(bucket.name.contains('.')),
            ));
        };
        let mut endpoint = read_endpoint(&endpoint).map_err(|error| error.at("AWS_ENDPOINT_URL"))?;
        let is_path_style = self.is_path_style.unwrap_or(true);
        if !is_path_style {
            endpoint = endpoint.replacen("://", &format!("://{}.", bucket.name), 1);
        }
        Ok(builder
            .with_allow_http(endpoint.starts_with("http://"))
            .with_virtual_hosted_style_request(!is_path_style)
            .with_config(S3Key::S3Endpoint, endpoint))
    }

    /// With no keys the client would ask the host's metadata service, which on other hosts may be anybody.
    fn require_login(&self, has_keys: bool, bucket: &BucketName, keys: &str) -> Result<()> {
        if has_keys || self.uses_instance {
            return Ok(());
        }
        Err(Error::usage(format!("there are no credentials for {bucket}")).hint(format!(
            "Set {keys}. To use the role of this cloud instance, set {}{INSTANCE_CREDENTIALS}=true.",
            self.prefix
        )))
    }
}

/// With no scheme it is HTTPS, as in Amazon's own clients.
fn read_endpoint(text: &str) -> Result<String> {
    let url = if text.contains("://") { text.to_owned() } else { format!("https://{text}") };
    let is_plain = |url: &reqwest::Url| {
        matches!(url.scheme(), "http" | "https")
            && url.username().is_empty()
            && url.password().is_none()
            && url.query().is_none()
    };
    match reqwest::Url::parse(&url).ok().filter(is_plain) {
        Some(url) => Ok(url.as_str().trim_end_matches('/').to_owned()),
        None => Err(Error::usage("it must be an address such as https://HOST:9000, with no login in it")),
    }
}

fn read_proxy(scope: &Scope) -> Option<Secret> {
    for key in
        ["proxyPort", "proxyUsername", "proxyPassword"].into_iter().filter(|_| !scope.has("proxyServer"))
    {
        scope.refuse(key, "it needs proxyServer");
    }
    let mut url = scope.parsed("proxyServer", |host| {
        let url = if host.contains("://") { host.to_owned() } else { format!("http://{host}") };
        reqwest::Url::parse(&url)
            .ok()
            .filter(reqwest::Url::has_host)
            .ok_or_else(|| Error::usage("it must be a host's name"))
    })?;
    let port = scope.number("proxyPort").or(url.port());
    url.set_port(port).ok()?;
    if let Some(user) = scope.text("proxyUsername") {
        url.set_username(user).ok()?;
        url.set_password(scope.secret("proxyPassword").as_ref().map(Secret::expose)).ok()?;
    }
    Some(Secret::new(url))
}

#[cfg(test)]
mod tests {
    use params::Properties;

    use super::*;

    #[test]
    fn a_kms_key_alone_asks_for_encryption_with_it() {
        let properties =
            Properties::parse("h.props".as_ref(), "accessKeyId=a\nsecretKey=b\nAWSKmsKeyId=arn:k");
        let (scope, (bucket, _)) = (properties.scope(""), BucketName::split("s3://lake").unwrap());
        let builder = Access::read(&scope, &scope, Some(Service::S3)).s3_builder(&bucket).unwrap();
        let setting = builder.get_config_value(&"aws_server_side_encryption".parse().unwrap());
        assert_eq!(setting.as_deref(), Some("aws:kms"));
    }
}
