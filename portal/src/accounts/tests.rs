//! Browser sessions, which REST does not reach.

use std::net::{IpAddr, Ipv4Addr};

use oclave_protocol::Invitation;

use super::*;

const HERE: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);
const PASSWORD: &str = "correct horse";

/// Accounts whose admin has a sign-in link.
async fn accounts(database: &tempfile::NamedTempFile) -> (Accounts, Secret) {
    let url = "http://127.0.0.1".parse().unwrap();
    let site = Site { url, other_addresses: Vec::new(), ca_pem: String::new(), pinned: false };
    let accounts = Accounts::new(Store::open(None, database.path()).await.unwrap(), site, None);
    accounts.first_admin().await.unwrap();
    let link = Invitation::from_link(&accounts.issue_link("admin").await.unwrap().link).unwrap().secret;
    (accounts, link)
}

fn refusal<T>(result: Result<T>) -> Option<u16> {
    result.err().map(|error| error.status.as_u16())
}

#[tokio::test]
async fn a_link_sets_a_password_whose_change_ends_other_sessions() {
    let database = tempfile::NamedTempFile::new().unwrap();
    let (accounts, link) = accounts(&database).await;
    assert_eq!(refusal(accounts.sign_in("admin", "", HERE).await), Some(401));
    assert_eq!(refusal(accounts.set_password_by_link(&link, "short").await), Some(422));
    assert_eq!(accounts.peek_link(&link).await.unwrap().name, "admin");
    let first = accounts.set_password_by_link(&link, PASSWORD).await.unwrap().secret;
    assert_eq!(refusal(accounts.peek_link(&link).await), Some(401));
    assert_eq!(refusal(accounts.by_token(&first).await), Some(401));

    let second = accounts.sign_in(" Admin", PASSWORD, HERE).await.unwrap().secret;
    accounts.by_session(&first).await.unwrap();
    let caller = accounts.by_session(&second).await.unwrap();
    assert_eq!(refusal(accounts.change_password(&caller, "wrong", "battery staple").await), Some(422));
    accounts.change_password(&caller, PASSWORD, "battery staple").await.unwrap();
    assert_eq!(refusal(accounts.by_session(&first).await), Some(401));
    assert_eq!(refusal(accounts.sign_in("admin", PASSWORD, HERE).await), Some(401));
    accounts.sign_out(&accounts.by_session(&second).await.unwrap()).await.unwrap();
    assert_eq!(refusal(accounts.by_session(&second).await), Some(401));
    accounts.store.close().await;
}

#[tokio::test]
async fn guessing_stops_the_guesser_and_not_the_user() {
    let database = tempfile::NamedTempFile::new().unwrap();
    let (accounts, link) = accounts(&database).await;
    accounts.set_password_by_link(&link, PASSWORD).await.unwrap();
    let stranger = Ipv4Addr::new(127, 0, 0, 2).into();
    for _ in 0..10 {
        assert_eq!(refusal(accounts.sign_in("admin", "guess", stranger).await), Some(401));
    }
    assert_eq!(refusal(accounts.sign_in("ADMIN", PASSWORD, stranger).await), Some(429));
    assert_eq!(refusal(accounts.sign_in("admin", PASSWORD, HERE).await), None);
    accounts.store.close().await;
}
