//! An agent that speaks real gRPC and does what a test tells it to.

use std::time::Duration;

use oclave_protocol::{
    ElementType, Invitation, Layout, Secret,
    api::{DeviceInfo, DeviceLoad, DeviceType, HostLoad, Speed, Timings},
    control::{
        Assignment, Attempt, ControlClient, Data, Ending, FromAgent, HEARTBEAT, Hello, JoinRequest, Joined,
        MESSAGE_BYTES, Outcome, Produced, ToAgent,
    },
};
use serde_json::json;
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{
    Request, Status, Streaming,
    transport::{Certificate, Channel, ClientTlsConfig},
};

use crate::portal::{Caller, Portal, RUNTIME, text};

#[derive(Clone)]
pub struct Agent {
    pub key: Secret,
    pub hello: Hello,
}

impl Agent {
    /// It has one CPU device with 1 GiB.
    pub fn new() -> Self {
        let devices = vec![device(DeviceType::Cpu, 1 << 30)];
        let (name, info, attempts, addresses, slices) = Default::default();
        let descriptions = vec!["described".into(); devices.len()];
        let hello = Hello { instance: 1, name, info, devices, attempts, descriptions, addresses, slices };
        Self { key: Secret::random(), hello }
    }

    pub fn joined(portal: &Portal, name: &str) -> Self {
        let agent = Self::new();
        agent.join(portal, &join_token(portal, 1), name).unwrap();
        agent
    }

    pub fn join(&self, portal: &Portal, token: &Secret, name: &str) -> Result<Joined, Status> {
        let request = JoinRequest { token: token.clone(), key: self.key.clone(), name: name.into() };
        RUNTIME.block_on(async { Ok(client(portal).await.join(request).await?.into_inner()) })
    }

    pub fn connect(&self, portal: &Portal) -> Session {
        self.try_connect(portal).unwrap()
    }

    pub fn try_connect(&self, portal: &Portal) -> Result<Session, Status> {
        let (outbox, messages) = mpsc::unbounded_channel();
        outbox.send(FromAgent::Hello(Box::new(self.hello.clone()))).unwrap();
        let mut request = Request::new(UnboundedReceiverStream::new(messages));
        request.metadata_mut().insert("authorization", format!("Bearer {}", self.key.reveal()).parse().unwrap());
        let inbox = RUNTIME.block_on(async { client(portal).await.session(request).await })?.into_inner();
        let (beats, devices) = (outbox.downgrade(), self.hello.devices.len());
        RUNTIME.spawn(async move {
            let devices = vec![DeviceLoad { busy: 0.5, ..DeviceLoad::default() }; devices];
            let load = || FromAgent::Load { host: HostLoad::default(), devices: devices.clone(), slices: Vec::new() };
            while beats.upgrade().is_some_and(|outbox| outbox.send(load()).is_ok()) {
                tokio::time::sleep(HEARTBEAT).await;
            }
        });
        let mut session = Session { outbox, inbox };
        assert!(matches!(session.next()?, Some(ToAgent::Welcome(_))));
        Ok(session)
    }

    pub fn http(&self, portal: &Portal) -> Caller {
        portal.caller(Some(self.key.reveal()))
    }
}

pub struct Session {
    outbox: mpsc::UnboundedSender<FromAgent>,
    inbox: Streaming<ToAgent>,
}

impl Session {
    /// The next message other than a heartbeat.
    pub fn next(&mut self) -> Result<Option<ToAgent>, Status> {
        let next = async {
            loop {
                match self.inbox.message().await {
                    Ok(Some(ToAgent::Heartbeat)) => {}
                    other => return other,
                }
            }
        };
        RUNTIME.block_on(async { tokio::time::timeout(Duration::from_secs(30), next).await }).expect("a message")
    }

    pub fn send(&self, message: FromAgent) {
        self.outbox.send(message).unwrap();
    }

    #[track_caller]
    pub fn run(&mut self) -> Assignment {
        match self.next() {
            Ok(Some(ToAgent::Run(assignment))) => *assignment,
            other => panic!("expected a run, not {other:?}"),
        }
    }

    #[track_caller]
    pub fn cancelled(&mut self, expected: Attempt) {
        let next = self.next();
        assert!(matches!(next, Ok(Some(ToAgent::Cancel(attempt))) if attempt == expected), "{next:?}");
    }

    /// Reports, waits to be settled, and returns the run that came meanwhile, if any.
    #[track_caller]
    pub fn finish(&mut self, attempt: Attempt, ending: Ending, outputs: Vec<Produced>) -> Option<Assignment> {
        let timings = Timings { kernels: 0.25, build: f64::NAN, ..Timings::default() };
        let outcome = Outcome { ending, log: "printed\0\n".into(), timings, rounds: Default::default(), outputs };
        self.send(FromAgent::Finished { attempt, outcome: Box::new(outcome) });
        let mut run = None;
        loop {
            match self.next() {
                Ok(Some(ToAgent::Settled(settled))) if settled == attempt => return run,
                Ok(Some(ToAgent::Run(assignment))) if run.is_none() => run = Some(*assignment),
                other => panic!("expected to be settled, not {other:?}"),
            }
        }
    }

    /// Answers the job of the manual.
    #[track_caller]
    pub fn succeed(&mut self, attempt: Attempt) -> Option<Assignment> {
        self.finish(attempt, Ending::Succeeded, vec![floats("y", &[3], &[2.0, 4.0, 6.0])])
    }
}

pub fn floats(name: &str, shape: &[u64], values: &[f32]) -> Produced {
    let data = Data::Small(values.iter().flat_map(|value| value.to_le_bytes()).collect());
    Produced { name: name.into(), layout: Layout { element: ElementType::Float32, shape: shape.into() }, data }
}

pub fn join_token(portal: &Portal, uses: u32) -> Secret {
    let token = portal.admin.post("/join-tokens", json!({ "uses": uses })).expect(201);
    Invitation::from_join_token(text(&token["token"])).unwrap().secret
}

pub fn device(kind: DeviceType, memory: u64) -> DeviceInfo {
    let speed = Speed { flops: 1e9, upload: 1e9, download: 1e9 };
    let info = json!({
        "name": "Scripted", "type": kind, "vendor": "", "platform": "", "driver_version": "", "opencl_version": "",
        "compute_units": 1, "memory": memory, "largest_buffer": memory, "extensions": [], "speed": speed,
        "properties": { "CL_DEVICE_ADDRESS_BITS": 64 },
    });
    serde_json::from_value(info).unwrap()
}

async fn client(portal: &Portal) -> ControlClient<Channel> {
    let address = &portal.admin.address;
    let mut endpoint = Channel::from_shared(address.url.to_string()).unwrap();
    if let Some(ca) = &address.ca {
        endpoint = endpoint.tls_config(ClientTlsConfig::new().ca_certificate(Certificate::from_pem(ca))).unwrap();
    }
    ControlClient::new(endpoint.connect().await.unwrap()).max_decoding_message_size(MESSAGE_BYTES)
}
