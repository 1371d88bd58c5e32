use std::{
    io::{ErrorKind, Read, Write},
    os::unix::net::UnixStream,
    thread,
};

use oclave_link::*;
use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() }
}

/// A client's end and a worker's, the client having shown `pass` and expected `trusted`. The lanes arrive in `order`.
fn over_tls(worker: Identity, trusted: &Identity, pass: &[u8], order: &[usize]) -> [std::io::Result<Link>; 2] {
    let pairs = order.iter().map(|_| UnixStream::pair().unwrap());
    let (near, far): (Vec<_>, Vec<_>) = pairs.map(|(near, far)| (near.into(), far)).unzip();
    let shuffled = Socket::with_lanes(order.iter().map(|&lane| far[lane].try_clone().unwrap().into()).collect());
    let accepted = thread::spawn(move || Link::accept(shuffled, &worker, b"pass"));
    [Link::connect(Socket::with_lanes(near), &trusted.certificate, pass), accepted.join().unwrap()]
}

#[test]
fn tls_needs_the_pinned_certificate_and_the_pass() {
    let (identity, impostor) = (Identity::generate().unwrap(), Identity::generate().unwrap());
    let [client, _] = over_tls(impostor, &identity, b"pass", &[0]);
    assert_eq!(client.err().unwrap().kind(), ErrorKind::InvalidData);
    let [_, worker] = over_tls(identity.clone(), &identity, b"past", &[0]);
    assert_eq!(worker.err().unwrap().kind(), ErrorKind::PermissionDenied);
    let [_, worker] = over_tls(identity.clone(), &identity, b"pass", &[0, 2, 1]);
    assert!(worker.is_err(), "shuffled lanes are refused");
}

#[test]
fn a_binary_loads_only_whole_and_on_its_own_device() {
    let binary = Binary { info: ProgramInfo { prints: true, ..ProgramInfo::default() }, vendor: vec![1, 2, 3] };
    let bytes = binary.to_bytes("gpu");
    assert_eq!(Binary::from_bytes(&bytes, "gpu"), Some(binary));
    assert_eq!(Binary::from_bytes(&bytes, "cpu"), None);
    assert!((0..bytes.len()).all(|length| Binary::from_bytes(&bytes[..length], "gpu").is_none()));
}

/// The addresses of a place's bytes in packed order, with an image laid out at generous pitches.
fn addresses(place: Place) -> Vec<usize> {
    let (offset, size, [row, slice]) = match place {
        Place::Span { offset, size } => (offset, [size, 1, 1], [0, 0]),
        Place::Rectangle { offset, size, pitch } => (offset, size, pitch),
        Place::Pixels { origin: [x, y, z], size: [width, height, depth], bytes } => {
            (x * bytes + (y << 10) + (z << 20), [width * bytes, height, depth], [1 << 10, 1 << 20])
        }
    };
    let rows = (0..size[2]).flat_map(|z| (0..size[1]).map(move |y| offset + z * slice + y * row));
    rows.flat_map(|start| start..start + size[0]).collect()
}

fn places() -> impl Strategy<Value = Place> {
    let three = |range: std::ops::Range<usize>| [range.clone(), range.clone(), range];
    prop_oneof![
        (0..99usize, 1..999usize).prop_map(|(offset, size)| Place::Span { offset, size }),
        (0..99usize, three(1..9)).prop_map(|(offset, size)| Place::Rectangle { offset, size, pitch: [11, 121] }),
        (three(0..5), three(1..9), 1..=16usize).prop_map(|(origin, size, bytes)| Place::Pixels { origin, size, bytes }),
    ]
}

/// Well-formed frames, which mutation takes deeper into the decoder than noise would get.
fn sample_frames() -> Vec<u8> {
    let (memory, place) = (MemoryId(7), Place::Rectangle { offset: 3, size: [2, 3, 4], pitch: [8, 64] });
    let code = Code::Source { text: "kernel".into(), headers: [("a.h".into(), "text".into())].into() };
    let arguments = vec![Argument::Value(vec![1; 8]), Argument::Memory { memory, written: true }, Argument::Local(9)];
    let range = Range { dimensions: 2, offset: [0; 3], global: [9; 3], local: Some([3; 3]) };
    let commands = [
        Command::Create(memory, Allocation::Buffer { size: 1 << 40 }),
        Command::Write(memory, place),
        Command::Build(ProgramId(1), Box::new(Build { recipe: Recipe::Executable(code), options: "-w".into() })),
        Command::Launch { program: ProgramId(1), kernel: 0, range, arguments },
    ];
    let (near, mut far) = UnixStream::pair().unwrap();
    let mut link = Link::plain(Socket::new(near));
    for command in commands {
        link.sender.send_with(&Request { command, watch: Watch::End }, &[5; 24]).unwrap();
    }
    link.sender.flush().unwrap();
    drop(link);
    let mut bytes = Vec::new();
    far.read_to_end(&mut bytes).unwrap();
    bytes
}

/// How many messages `bytes` hold before the error that must end them.
fn decode<T: serde::de::DeserializeOwned>(bytes: &[u8]) -> (usize, ErrorKind) {
    let (mut near, far) = UnixStream::pair().unwrap();
    near.write_all(bytes).unwrap();
    drop(near);
    let mut receiver = Link::plain(Socket::new(far)).receiver;
    (0..).find_map(|count| receiver.receive::<T>().err().map(|error| (count, error.kind()))).unwrap()
}

#[test]
fn an_oversized_frame_is_refused_from_its_header() {
    assert_eq!(decode::<Request>(&sample_frames()), (4, ErrorKind::UnexpectedEof));
    assert_eq!(decode::<Request>(&[255, 255, 255, 255, 0, 0, 0, 0]), (0, ErrorKind::InvalidData));
    assert_eq!(decode::<Request>(&[1, 0, 0, 0, 1, 0, 16, 0]), (0, ErrorKind::InvalidData));
}

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn pieces_cover_a_place_once_and_in_order(place in places(), limit in 16..600usize) {
        let pieces: Vec<_> = place.pieces(limit).collect();
        prop_assert!(pieces.iter().all(|piece| (1..=limit).contains(&piece.bytes())));
        prop_assert_eq!(pieces.into_iter().flat_map(addresses).collect::<Vec<_>>(), addresses(place));
    }

    #[test]
    fn damaged_frames_end_in_an_error(changes in vec(any::<(prop::sample::Index, u8)>(), 1..8), cut in 0..40usize) {
        let mut bytes = sample_frames();
        bytes.truncate(bytes.len() - cut);
        changes.into_iter().for_each(|(index, byte)| *index.get_mut(&mut bytes) = byte);
        for (_, error) in [decode::<Request>(&bytes), decode::<Notice>(&bytes)] {
            prop_assert!(matches!(error, ErrorKind::UnexpectedEof | ErrorKind::InvalidData));
        }
    }
}

proptest! {
    #![proptest_config(seeded(16))]

    /// Both ends send more than a socket holds while they receive.
    #[test]
    fn frames_of_any_size_cross_both_ways_at_once(
        sizes in vec((prop_oneof![0..99usize, 0..99_000usize], prop_oneof![0..99usize, 0..=PIECE_BYTES]), 1..8),
        lanes in 0..4usize,
        in_parts: bool,
    ) {
        let identity = Identity::generate().unwrap();
        let ends = match lanes {
            0 => Link::pair().unwrap().into(),
            _ => over_tls(identity.clone(), &identity, b"pass", &[0, 1, 2][..lanes]).map(Result::unwrap),
        };
        let payload = |size: usize| (0..=250).cycle().skip(size % 7).take(size).collect::<Vec<u8>>();
        let frames: &Vec<_> = &sizes.iter().map(|&(message, size)| ("x".repeat(message), payload(size))).collect();
        thread::scope(|scope| {
            for Link { mut sender, mut receiver, .. } in ends {
                scope.spawn(move || {
                    frames.iter().for_each(|(message, payload)| sender.send_with(message, payload).unwrap());
                    sender.flush().unwrap();
                });
                scope.spawn(move || {
                    for (message, payload) in frames {
                        assert_eq!(receiver.receive::<String>().unwrap(), (message.clone(), payload.len()));
                        let mut received = vec![0; if in_parts { payload.len() / 3 } else { payload.len() }];
                        receiver.read_exact(&mut received).unwrap();
                        receiver.read_to_end(&mut received).unwrap();
                        assert!(received == *payload);
                    }
                });
            }
        });
    }
}
