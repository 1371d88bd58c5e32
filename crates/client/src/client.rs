//! Requests in general; `calls` has one method for each REST call.

use std::{
    fs::File,
    io::{self, Read},
    time::Duration,
};

use oclave_protocol::{Secret, api::Page};
use serde::{Serialize, de::DeserializeOwned};
use ureq::{
    Agent, AsSendBody,
    http::{HeaderValue, Method, Request, StatusCode, header, request::Builder},
};
use url::Url;

use crate::{Address, Error, address::Response};

/// A caller of one portal. Its clones share their connections.
#[derive(Clone, Debug)]
pub struct Client {
    address: Address,
    token: Secret,
    authorization: HeaderValue,
    agent: Agent,
    /// The limit on a whole request.
    timeout: Option<Duration>,
}

impl Client {
    pub fn new(address: Address, token: Secret) -> Result<Self, Error> {
        let mut authorization = HeaderValue::try_from(format!("Bearer {}", token.reveal()))
            .map_err(|_| Error::Setting("the token has a control character; copy it again".into()))?;
        authorization.set_sensitive(true);
        Ok(Self { agent: address.agent()?, address, token, authorization, timeout: None })
    }

    /// The same caller, giving up on any request that takes longer.
    pub(crate) fn within(&self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self.clone() }
    }

    pub fn address(&self) -> &Address {
        &self.address
    }

    pub fn token(&self) -> &Secret {
        &self.token
    }

    /// Streams what is at an absolute path, from byte `from` on. An answer cut short is a read error.
    pub fn download(&self, path: &str, from: u64) -> Result<impl Read + use<>, Error> {
        let mut request = self.request(Method::GET, &self.address.at(path));
        if from > 0 {
            request = request.header(header::RANGE, format!("bytes={from}-"));
        }
        let response = self.send(request, ())?;
        let ranged = response.status() == StatusCode::PARTIAL_CONTENT;
        let mut body = response.into_body().into_reader();
        if !ranged {
            // HTTP lets a server, or a proxy, answer a range with the whole.
            io::copy(&mut body.by_ref().take(from), &mut io::sink()).map_err(|error| self.lost(error.into()))?;
        }
        Ok(body)
    }

    /// Sends the rest of a file, from its current position, to an absolute path.
    pub fn upload(&self, path: &str, file: &File) -> Result<(), Error> {
        self.send(self.request(Method::PUT, &self.address.at(path)), file).map(drop)
    }

    /// A URL under `/api/v1`. Segments and values are escaped, so names stay names.
    pub(crate) fn url(&self, segments: &[&str], query: &[(&str, Option<String>)]) -> Url {
        let mut url = self.address.at("/api/v1");
        url.path_segments_mut().expect("an HTTP URL has a path").extend(segments);
        for (key, value) in query.iter().filter_map(|(key, value)| Some((key, value.as_ref()?))) {
            url.query_pairs_mut().append_pair(key, value);
        }
        url
    }

    pub(crate) fn request(&self, method: Method, url: &Url) -> Builder {
        Request::builder().method(method).uri(url.as_str()).header(header::AUTHORIZATION, &self.authorization)
    }

    pub(crate) fn send(&self, request: Builder, body: impl AsSendBody) -> Result<Response, Error> {
        let request =
            request.body(body).map_err(|error| Error::Setting(format!("cannot make the request: {error}")))?;
        self.address.accept(self.agent.run(self.agent.configure_request(request).timeout_global(self.timeout).build()))
    }

    pub(crate) fn send_json<T: DeserializeOwned>(&self, request: Builder, body: &impl Serialize) -> Result<T, Error> {
        let json = serde_json::to_vec(body).expect("every body of the API is JSON");
        self.decode(self.send(request.header(header::CONTENT_TYPE, "application/json"), json)?)
    }

    pub(crate) fn change<T: DeserializeOwned>(
        &self,
        method: Method,
        segments: &[&str],
        body: &impl Serialize,
    ) -> Result<T, Error> {
        self.send_json(self.request(method, &self.url(segments, &[])), body)
    }

    /// A POST without a body.
    pub(crate) fn act<T: DeserializeOwned>(&self, segments: &[&str]) -> Result<T, Error> {
        self.decode(self.send(self.request(Method::POST, &self.url(segments, &[])), &[])?)
    }

    pub(crate) fn get<T: DeserializeOwned>(&self, url: &Url) -> Result<T, Error> {
        self.decode(self.send(self.request(Method::GET, url), ())?)
    }

    pub(crate) fn stream(&self, url: &Url) -> Result<impl Read + use<>, Error> {
        Ok(self.send(self.request(Method::GET, url), ())?.into_body().into_reader())
    }

    pub(crate) fn delete(&self, segments: &[&str]) -> Result<(), Error> {
        self.send(self.request(Method::DELETE, &self.url(segments, &[])), ()).map(drop)
    }

    /// Fetches each page when its first item is wanted, and ends after an error.
    pub(crate) fn list<T: DeserializeOwned>(&self, first: Url) -> impl Iterator<Item = Result<T, Error>> + use<'_, T> {
        let mut next = Some(first.clone());
        let pages = std::iter::from_fn(move || {
            Some(self.get(&next.take()?).map(|page: Page<T>| {
                next = page.next.map(|cursor| {
                    let mut url = first.clone();
                    url.query_pairs_mut().append_pair("cursor", &cursor);
                    url
                });
                page.items
            }))
        });
        pages.flat_map(|page| page.map_or_else(|error| vec![Err(error)], |items| items.into_iter().map(Ok).collect()))
    }

    pub(crate) fn bytes(&self, response: Response) -> Result<Vec<u8>, Error> {
        const LARGEST_DOCUMENT: u64 = 256 << 20;
        response.into_body().into_with_config().limit(LARGEST_DOCUMENT).read_to_vec().map_err(|error| self.lost(error))
    }

    pub(crate) fn decode<T: DeserializeOwned>(&self, response: Response) -> Result<T, Error> {
        let status = Some(response.status().as_u16());
        oclave_protocol::from_json(&self.bytes(response)?).map_err(|invalid| Error::Unexpected {
            url: self.address.url.clone(),
            status,
            cause: invalid.to_string(),
        })
    }

    fn lost(&self, error: ureq::Error) -> Error {
        Error::transport(&self.address.url, error)
    }
}
