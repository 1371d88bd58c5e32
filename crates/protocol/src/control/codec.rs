use std::marker::PhantomData;

use bytes::{Buf, BufMut};
use serde::{Serialize, de::DeserializeOwned};
use tonic::{
    Status,
    codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder},
};

/// gRPC messages as MessagePack with named fields, so that a field can be added without breaking older ends.
pub struct MessagePack<Sent, Received>(PhantomData<fn(Sent) -> Received>);

impl<Sent, Received> Default for MessagePack<Sent, Received> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

impl<Sent: Serialize + Send + 'static, Received: DeserializeOwned + Send + 'static> Codec
    for MessagePack<Sent, Received>
{
    type Encode = Sent;
    type Decode = Received;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self::default()
    }

    fn decoder(&mut self) -> Self {
        Self::default()
    }
}

impl<Sent: Serialize, Received> Encoder for MessagePack<Sent, Received> {
    type Item = Sent;
    type Error = Status;

    fn encode(&mut self, message: Sent, buffer: &mut EncodeBuf) -> Result<(), Status> {
        rmp_serde::encode::write_named(&mut buffer.writer(), &message)
            .map_err(|error| Status::internal(error.to_string()))
    }
}

impl<Sent, Received: DeserializeOwned> Decoder for MessagePack<Sent, Received> {
    type Item = Received;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf) -> Result<Option<Received>, Status> {
        let message = rmp_serde::from_slice(&buffer.copy_to_bytes(buffer.remaining()));
        message.map(Some).map_err(|error| Status::invalid_argument(format!("unreadable message: {error}")))
    }
}
