use std::collections::VecDeque;

use truesync_http::{HttpClient, HttpError, HttpRequest, HttpResponse};
use truesync_testkit::{mock_provider::MockProvider, mock_server::Response};

pub type ScriptedServer = MockProvider<VecDeque<Response>>;

/// Starts a server that sends `responses` in order, and then repeats the last one.
pub fn start_scripted_server(responses: impl IntoIterator<Item = Response>) -> ScriptedServer {
    MockProvider::new(responses.into_iter().collect(), |responses, _| {
        if responses.len() > 1 { responses.pop_front().unwrap() } else { responses[0].clone() }
    })
}

pub fn create_client(server: &ScriptedServer) -> HttpClient {
    HttpClient::new(&server.url).unwrap()
}

pub fn build_get(client: &HttpClient) -> HttpRequest {
    HttpRequest::get(client.build_url(&["items"], &[]))
}

pub fn send_get(client: &HttpClient) -> Result<HttpResponse, HttpError> {
    client.send(build_get(client))
}

pub fn download(client: &HttpClient) -> Result<Vec<u8>, HttpError> {
    send_get(client)?.into_content()
}

pub fn build_redirect(status: u16, location: &str) -> Response {
    Response::new(status, "").with_header("Location", location)
}

/// Returns the header `name` of each request since the last call; empty where it is missing.
pub fn take_header_values(server: &ScriptedServer, name: &str) -> Vec<String> {
    server.take_requests().iter().map(|request| request.get_header(name).to_owned()).collect()
}
