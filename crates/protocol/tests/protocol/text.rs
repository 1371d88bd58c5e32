//! What travels as a string.

use std::time::Duration;

use oclave_protocol::{Digest, Invitation, JobId, Secret, Size, Span, from_json};
use proptest::{collection::vec, option, prelude::*, sample::select};

use crate::seeded;

#[test]
fn sizes_and_spans() {
    for (text, bytes) in [("8GiB", 8 << 30), ("1.5 gib", 3 << 29), ("2MB", 2_000_000), ("512", 512), ("0B", 0)] {
        assert_eq!(text.parse(), Ok(Size(bytes)));
    }
    for (text, millis) in [("90s", 90_000), ("1h 30m", 5_400_000), ("250ms", 250)] {
        assert_eq!(text.parse(), Ok(Span(Duration::from_millis(millis))));
    }
    for text in ["", "lots", "-1GiB", "8 GiBs"] {
        assert!(text.parse::<Size>().unwrap_err().starts_with(&format!("{text:?} is not a size")));
    }
    for text in ["", "90", "-1s", "99999999999999999999h"] {
        assert!(text.parse::<Span>().unwrap_err().starts_with(&format!("{text:?} is not a duration")));
    }
}

#[test]
fn what_is_no_invitation() {
    for link in ["", "https://lab/jobs/1", "https://lab/sign-in/s?ca=12", "https://lab/sign-in/s?or=x"] {
        assert!(Invitation::from_link(link).is_none(), "{link}");
    }
    for token in ["", "oclave-join-", "oclave-join-!", "https://lab/sign-in/s"] {
        assert!(Invitation::from_join_token(token).is_none(), "{token}");
    }
}

const ADDRESSES: &[&str] = &["https://lab.example/", "http://127.0.0.1:8642/", "https://[fd00::1]:8642/"];

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn sizes_spans_and_ids_survive_json(bits: u64, right in 0..64, left in 0..64) {
        let number = bits >> right << left;
        let all = (Size(number), Span(Duration::from_nanos(number)), JobId(number.cast_signed()));
        prop_assert_eq!(from_json(&serde_json::to_vec(&all)?), Ok(all));
    }

    #[test]
    fn invitations_survive_links_and_tokens(addresses in vec(select(ADDRESSES), 1..4), ca in option::of(any::<[u8; 4]>())) {
        let mut addresses: Vec<_> = addresses.iter().map(|address| address.parse().unwrap()).collect();
        let (ca, secret) = (ca.map(|text| Digest::of(&text)), Secret::random());
        let sent = Invitation { portal: addresses.remove(0), other_addresses: addresses, ca, secret };
        prop_assert!(!format!("{sent:?}").contains(sent.secret.reveal()), "the secret shows");
        let pasted = format!(" {}\n", sent.to_join_token());
        for received in [Invitation::from_link(sent.to_link().as_str()), Invitation::from_join_token(&pasted)] {
            let received = received.unwrap();
            prop_assert!(received.addresses().eq(sent.addresses()));
            prop_assert_eq!((received.ca, received.secret.reveal()), (sent.ca, sent.secret.reveal()));
        }
    }
}
