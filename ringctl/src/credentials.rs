//! Makes the credentials of a ring.

use std::fs::{DirBuilder, OpenOptions};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::PathBuf;

use anyhow::{Context, ensure};
use namering_common::access::SERVER_NAME;
use namering_shell::Report;
use rcgen::ExtendedKeyUsagePurpose::{ClientAuth, ServerAuth};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, KeyUsagePurpose};

const FILES: [&str; 3] = ["authority.pem", "server.pem", "client.pem"];

/// Make the TLS credentials of a ring: server.pem for its servers, client.pem for its clients
#[derive(clap::Args)]
pub struct CredentialsArgs {
    /// The folder to put them in
    folder: PathBuf,
    /// Names or addresses of the servers, for Redis clients and browsers that check them
    #[arg(long = "host", value_name = "HOST", value_delimiter = ',')]
    hosts: Vec<String>,
}

fn parameters(title: &str, names: Vec<String>) -> anyhow::Result<CertificateParams> {
    let mut parameters = CertificateParams::new(names).context("a --host is not a name or address")?;
    parameters.distinguished_name.push(DnType::CommonName, title);
    parameters.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    parameters.use_authority_key_identifier_extension = true;
    Ok(parameters)
}

/// The authority's key is not kept, so nobody can make more credentials for this ring.
pub fn make(CredentialsArgs { folder, hosts }: &CredentialsArgs) -> anyhow::Result<Report> {
    for path in FILES.map(|name| folder.join(name)) {
        ensure!(!path.exists(), "{} exists, and a ring may depend on it; choose another folder", path.display());
    }
    let mut authority = parameters("namering authority", Vec::new())?;
    authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    authority.key_usages.push(KeyUsagePurpose::KeyCertSign);
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
    let issue = |title, names, usages| {
        let (key, mut parameters) = (KeyPair::generate()?, parameters(title, names)?);
        parameters.extended_key_usages = usages;
        anyhow::Ok(key.serialize_pem() + &parameters.signed_by(&key, &authority)?.pem() + &authority.pem())
    };
    let names = [SERVER_NAME, "localhost", "127.0.0.1", "::1"].map(String::from).into_iter().chain(hosts.clone());
    let server = issue("namering server", names.collect(), vec![ServerAuth, ClientAuth])?;
    let client = issue("namering client", Vec::new(), vec![ClientAuth])?;

    let cannot_write = || format!("cannot write to {}", folder.display());
    DirBuilder::new().recursive(true).mode(0o700).create(folder).with_context(cannot_write)?;
    for (name, text) in FILES.into_iter().zip([authority.pem(), server, client]) {
        let file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(folder.join(name));
        file.and_then(|mut file| file.write_all(text.as_bytes())).with_context(cannot_write)?;
    }
    let [_, server, client] = FILES.map(|name| folder.join(name).display().to_string());
    Ok(Report::new()
        .line(format_args!("Start every server with --credentials {server}"))
        .line(format_args!("Give clients --credentials {client}"))
        .field("server", server)
        .field("client", client))
}
